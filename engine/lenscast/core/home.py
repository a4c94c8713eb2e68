"""The user's folders for settings, logs, projects, weights and caches. `LENSCAST_HOME` moves all of them."""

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
    """Return the folder in which a dropped data set gets its project."""
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "projects") if home else platformdirs.user_documents_path() / "Lenscast"


def weights_folder() -> Path:
    """Return the folder for published weights that were fetched on another computer."""
    home = os.environ.get("LENSCAST_HOME")
    return Path(home or platformdirs.user_data_path("Lenscast", appauthor=False), "weights")


def cache_folder() -> Path:
    """Return a folder whose contents are safe to delete."""
    home = os.environ.get("LENSCAST_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("Lenscast", appauthor=False)
