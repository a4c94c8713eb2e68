"""Imports on a thread. The engine takes longer to load than the window may take to appear, or may stand still."""

import gc
import importlib
import sys

from PySide6.QtCore import QObject

from lenscast_ui.jobs import Job, in_thread


def load(owner: QObject, *modules: str) -> Job:
    return in_thread(owner, _import, modules)


def _import(modules: tuple[str, ...]) -> None:
    for name in modules:
        fresh = name not in sys.modules
        importlib.import_module(name)
        if fresh:
            gc.freeze()  # a collection that walked all that is loaded would stall the window
