"""Turns Ctrl+C, a shutdown and the closing of the terminal into a stop that saves a checkpoint."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from lenscast.runs.run import Run

_CTRL_CLOSE_EVENT = 2  # and after it, those for logging off and shutting down


@contextmanager
def stopping_on_signals(run: Run) -> Iterator[set[int]]:
    """A second Ctrl+C does not wait. Yields the signals received, with SIGTERM for all that should end the program."""
    received: set[int] = set()

    def stop(number: int, frame: object) -> None:
        if number == signal.SIGINT and run.stop_requested and "TORCHELASTIC_RUN_ID" not in os.environ:
            raise KeyboardInterrupt
        received.add(number if number == signal.SIGINT else signal.SIGTERM)
        run.request_stop()

    with ExitStack() as restore:
        if sys.platform == "win32":
            restore.enter_context(_delaying_console_close(run.request_stop))
            hang_up = signal.SIGBREAK
        else:
            hang_up = signal.SIGHUP
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM, hang_up:
                if number != hang_up or signal.getsignal(number) != signal.SIG_IGN:  # as nohup sets it
                    restore.callback(signal.signal, number, signal.signal(number, stop))
        yield received


if sys.platform == "win32":

    @contextmanager
    def _delaying_console_close(stop: Callable[[], None]) -> Iterator[None]:
        """Windows ends the process when a console's handler returns, or after five seconds. So this one waits."""
        saved = threading.Event()

        def handle(event: int) -> bool:
            if event < _CTRL_CLOSE_EVENT:
                return False
            stop()
            return saved.wait()

        handler = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(handle)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        try:
            yield
        finally:
            saved.set()
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, False)
