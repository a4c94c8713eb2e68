"""The pages of a project, and their loading on a thread.

The engine takes longer to import than the window may take to appear, so each page is imported inside a function.
"""

import gc
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject

from lenscast_ui.jobs import Job, in_thread

if TYPE_CHECKING:
    from lenscast_ui.page import Page


class PageEntry(NamedTuple):
    title: str
    page_class: Callable[[], type["Page"]]


def _data() -> type["Page"]:
    from lenscast_ui.dataset.page import DataPage

    return DataPage


def _augment() -> type["Page"]:
    from lenscast_ui.aug.page import AugmentPage

    return AugmentPage


def _train() -> type["Page"]:
    from lenscast_ui.training.page import TrainPage

    return TrainPage


def _evaluate() -> type["Page"]:
    from lenscast_ui.evaluate.page import EvaluatePage

    return EvaluatePage


def _export() -> type["Page"]:
    from lenscast_ui.export.page import ExportPage

    return ExportPage


def _serve() -> type["Page"]:
    from lenscast_ui.serve.page import ServePage

    return ServePage


PAGES = {
    "data": PageEntry("Data", _data),
    "augment": PageEntry("Augment", _augment),
    "train": PageEntry("Train", _train),
    "evaluate": PageEntry("Evaluate", _evaluate),
    "export": PageEntry("Export", _export),
    "serve": PageEntry("Serve", _serve),
}


def import_status() -> None:
    import lenscast_ui.status  # noqa: F401


def import_runs_panel() -> None:
    import lenscast_ui.runs.panel  # noqa: F401


def preload(owner: QObject, *importers: Callable[[], object]) -> Job[None]:
    """Call functions that import modules, on a thread."""

    def import_all() -> None:
        for importer in importers:
            before = len(sys.modules)
            importer()
            if len(sys.modules) > before:
                gc.freeze()  # a collection that walked all that is loaded would stall the window

    return in_thread(owner, import_all)
