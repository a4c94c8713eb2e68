"""The window's log: what was opened and what went wrong, in a few files of limited size."""

import logging
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from lenscast.core import home

_MOST_BYTES, _OLD_FILES = 1_000_000, 2


def log_file() -> Path:
    return home.logs_folder() / "lenscast.log"


def start_log() -> None:
    """Faults also go to the terminal. A full or read-only disk only costs the file."""
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    handlers: list[logging.Handler] = [terminal]
    with suppress(OSError):
        log_file().parent.mkdir(parents=True, exist_ok=True)
        handlers.append(RotatingFileHandler(log_file(), "a", _MOST_BYTES, _OLD_FILES, "utf-8", errors="replace"))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers)
    logging.captureWarnings(True)
    logging.getLogger(__name__).info("The window starts")
