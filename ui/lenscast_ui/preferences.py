"""The window's preferences, which are stored between starts."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from lenscast.core import home, storage

FORMAT_VERSION = 1
_MAX_RECENT = 8


@dataclass(frozen=True)
class Preferences:
    """Not a pydantic model, since loading pydantic would hold up the first page."""

    format_version: int = FORMAT_VERSION
    recent: list[Path] = field(default_factory=list)  # project folders, newest first
    scheme: str | None = None  # 'light' or 'dark'; None follows the system
    geometry: str = ""  # Qt's own, in hexadecimal
    pattern: str = ""  # of the text that was last rendered


def preferences() -> Preferences:
    try:
        stored = json.loads(_file().read_bytes())
        scheme = stored["scheme"] if stored["scheme"] in ("light", "dark") else None
        recent, pattern = [*map(Path, stored["recent"])], str(stored.get("pattern", ""))
        return Preferences(int(stored["format_version"]), recent, scheme, str(stored["geometry"]), pattern)
    except (OSError, ValueError, LookupError, TypeError):
        return Preferences()


def remember(**changes: Any) -> None:
    """Store changes. Errors are ignored: on a full or read-only disk, only the preferences are lost."""
    stored = preferences()
    if stored.format_version <= FORMAT_VERSION:
        with suppress(OSError, ValueError):
            _file().parent.mkdir(parents=True, exist_ok=True)
            storage.write_text(_file(), json.dumps(asdict(replace(stored, **changes)), indent=2, default=str))


def remember_project(folder: Path) -> None:
    remember(recent=list(dict.fromkeys([folder, *preferences().recent]))[:_MAX_RECENT])


def forget_project(folder: Path) -> None:
    remember(recent=[known for known in preferences().recent if known != folder])


def _file() -> Path:
    return home.settings_folder() / "window.json"
