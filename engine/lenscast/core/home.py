"""Where Lenscast keeps what belongs to the user and not to one project. `LENSCAST_HOME` moves all of it."""

import os
from pathlib import Path

import platformdirs


def settings_folder() -> Path:
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "settings") if home else platformdirs.user_config_path("Lenscast", appauthor=False)


def logs_folder() -> Path:
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "logs") if home else platformdirs.user_log_path("Lenscast", appauthor=False)


def projects_folder() -> Path:
    """Where a dropped data set gets its project."""
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "projects") if home else platformdirs.user_documents_path() / "Lenscast"


def cache_folder() -> Path:
    """What is safe to delete."""
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("Lenscast", appauthor=False)
