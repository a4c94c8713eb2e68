"""The window's log of opened projects and errors, and the diagnostics for a bug report."""

import logging
import platform
import re
import shutil
from collections import deque
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import psutil

from lenscast.core import home
from lenscast.core.environment import processor_name
from lenscast_ui.formatting import file_size

_MAX_BYTES, _BACKUPS = 1_000_000, 2
_LOG_LINES = 80


def log_file() -> Path:
    return home.logs_folder() / "lenscast.log"


def start_log() -> None:
    """Log to the file, and warnings also to the terminal. On a full or read-only disk, only the terminal is used."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    handlers: list[logging.Handler] = [terminal]
    with suppress(OSError):
        log_file().parent.mkdir(parents=True, exist_ok=True)
        handlers.append(RotatingFileHandler(log_file(), "a", _MAX_BYTES, _BACKUPS, "utf-8", errors="replace"))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers)
    logging.captureWarnings(True)
    logging.getLogger(__name__).info("The window starts")


def diagnostics(screen: str, project: Path | None) -> str:
    """Return text for a bug report, without importing the packages. The user's home folder is written as ~."""
    from importlib import metadata  # slow to import, and not needed to open the window

    memory = psutil.virtual_memory()
    lines = [
        f"Lenscast {metadata.version('lenscast')}, Python {platform.python_version()}, {platform.platform()}",
        f"Processor: {processor_name()}",
        f"Memory: {file_size(memory.available)} free of {file_size(memory.total)}",
        f"Screen: {screen}",
        f"Packages: {', '.join(_packages())}",
    ]
    if project:
        with suppress(OSError):
            lines.append(f"Project: {project}, with {file_size(shutil.disk_usage(project).free)} free on its disk")
    with suppress(OSError), log_file().open(encoding="utf-8", errors="replace") as log:
        lines += ["", f"The end of {log_file()}:", "".join(deque(log, _LOG_LINES))]
    return re.sub(rf"{re.escape(str(Path.home()))}(?![\w.-])", "~", "\n".join(lines))


def _packages() -> list[str]:
    """Those of Lenscast's requirements that are installed."""
    from importlib import metadata

    found = {}
    for requirement in metadata.requires("lenscast") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            if "extra == 'test'" not in requirement:
                found[name] = metadata.version(name)
    return [f"{name} {version}" for name, version in found.items()]
