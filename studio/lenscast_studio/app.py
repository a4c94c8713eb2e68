"""Starts the application."""

import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from lenscast.core.errors import LenscastError
from lenscast_studio import system_libraries
from lenscast_studio.diagnostics import start_log

if TYPE_CHECKING:
    from lenscast_studio.window import MainWindow


def launch(path: Path | None) -> int:
    """Show the window, with a project or a data set if one is given, until it is closed."""
    if path and not path.expanduser().exists():
        raise LenscastError(f"{path} does not exist.")
    _check_desktop()
    # Pages are imported on a thread, and PySide crashes if two threads are the first to use one of its lazy classes.
    os.environ["PYSIDE6_OPTION_LAZY"] = "0"

    from PySide6.QtWidgets import QApplication  # only now, since Qt aborts where a library is missing

    start_log()
    app = QApplication(["lenscast"])
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Qt's loop would swallow Ctrl+C
    window = open_window(path)
    sys.excepthook = partial(_show_fault, window)
    return app.exec()


def open_window(path: Path | None) -> "MainWindow":
    """Needs a `QApplication`."""
    from PySide6.QtCore import QTimer
    from PySide6.QtWidgets import QApplication

    from lenscast_studio.window import MainWindow
    from lenscast_ui.preferences import preferences
    from lenscast_ui.theme import theme

    QApplication.setApplicationName("Lenscast")
    theme.apply(preferences().scheme)
    window = MainWindow()
    window.show()
    QApplication.processEvents()
    # Painting asks for the GIL many times a frame, and a busy thread makes it wait each time.
    sys.setswitchinterval(0.0002)
    window.warm_up()
    if path:
        QTimer.singleShot(0, window, partial(window.open, path))
    return window


def _check_desktop() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise LenscastError("There is no display to open the window on. See 'lenscast --help' for the commands.")
    if message := system_libraries.missing_libraries(window=True):
        raise LenscastError(message)


def _show_fault(window: "MainWindow", kind: type, error: BaseException, trace: TracebackType | None) -> None:
    """Log and show an uncaught exception, and keep the window running."""
    from lenscast_ui.failure import Failure

    failure = Failure.of(error)
    failure.log()
    if threading.current_thread() is threading.main_thread():
        window.banner.fail(failure)
