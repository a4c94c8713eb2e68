"""What the window remembers between starts."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from lenscast import home, storage

FORMAT_VERSION = 1
_MOST_RECENT = 8


class Preferences(BaseModel):
    format_version: int = FORMAT_VERSION
    recent: list[Path] = []  # project folders, newest first
    scheme: Literal["light", "dark"] | None = None  # None follows the system
    geometry: str = ""  # Qt's own, in hexadecimal


def preferences() -> Preferences:
    try:
        return Preferences.model_validate_json(_file().read_bytes())
    except (OSError, ValidationError):
        return Preferences()


def remember(**changes: Any) -> None:
    """Nothing here is worth an error: a full or read-only disk only makes the window forget."""
    stored = preferences()
    if stored.format_version <= FORMAT_VERSION:
        with suppress(OSError, ValueError):
            _file().parent.mkdir(parents=True, exist_ok=True)
            storage.write_text(_file(), stored.model_copy(update=changes).model_dump_json(indent=2))


def remember_project(folder: Path) -> None:
    remember(recent=list(dict.fromkeys([folder, *preferences().recent]))[:_MOST_RECENT])


def forget_project(folder: Path) -> None:
    remember(recent=[known for known in preferences().recent if known != folder])


def _file() -> Path:
    return home.settings_folder() / "window.json"
