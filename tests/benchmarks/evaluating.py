"""The longest freeze when the Evaluate page first opens, and on each of its tabs. Target: under 100 ms.

python tests/benchmarks/evaluating.py PROJECT

The project needs a finished run. It needs a display, or `xvfb-run`. A freeze is the longest gap between the ticks of a
5 ms timer, by the clock and by the CPU time of the whole process; the idle window is the baseline.
"""

import itertools
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from lenscast_studio.app import open_window


def watch(name, act=lambda: None, done=lambda: True, at_least=1):
    loop, timer = QEventLoop(), QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
    ticks = []

    def tick():
        ticks.append((time.perf_counter(), time.process_time()))
        if len(ticks) == 1:
            act()
        elif ticks[-1][0] - ticks[0][0] > at_least and done():
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    timer.stop()
    clock, cpu = (max(b - a for a, b in itertools.pairwise(times)) for times in zip(*ticks, strict=True))
    if name:
        print(f"{name:<28}longest freeze {1000 * clock:4.0f} ms ({1000 * cpu:.0f} ms of CPU)")
    return clock


def main(project):
    _app = QApplication([])
    window = open_window(Path(project))
    watch("", done=lambda: "lenscast_ui.runs" in sys.modules and window.view and window.view.page, at_least=4)
    watch("idle")
    view = window.view
    shown = lambda: view.page.key == "evaluate" and view.page.subtitle.text()  # noqa: E731
    freezes, tabs = [watch("first opening", view.rail.steps["evaluate"].click, shown, 2)], view.page.results.tabs
    freezes += [watch(tabs.tabText(tab), partial(tabs.setCurrentIndex, tab)) for tab in range(1, tabs.count())]
    window.close()
    return 0 if max(freezes) < 0.1 else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LENSCAST_HOME"] = scratch
        sys.exit(main(*sys.argv[1:]))
