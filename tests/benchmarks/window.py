"""The real window through the whole job. Targets: visible in 1.5 s, under 300 MB, never frozen for 100 ms.

python tests/benchmarks/window.py [FOLDER_OF_CLASS_FOLDERS] [--set KEY=VALUE]...

It needs a display, or `xvfb-run`. Start-up is from the start of the process to the first paint, as the median of three.
A freeze is the longest gap between the ticks of a 5 ms timer. Memory is the window's process, without its workers.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from commands import FLOWERS, report

START = """
import os, time
from PySide6.QtWidgets import QMainWindow
QMainWindow.paintEvent = lambda *_: (print(time.time(), flush=True), os._exit(0))
"""
LENSCAST = "from lenscast_studio.cli import main; main()"
BARE_QT = "from PySide6.QtWidgets import QApplication; a = QApplication([]); w = QMainWindow(); w.show(); a.exec()"


def seconds_to_paint(program):
    def once():
        began = time.time()
        return float(subprocess.check_output([sys.executable, "-c", START + program])) - began

    return statistics.median(once() for _ in range(3))


def whole_job(source, assignments):
    """Gives the longest freeze in seconds, and the most memory in bytes."""
    import psutil
    from PySide6.QtCore import QEventLoop, Qt, QTimer
    from PySide6.QtWidgets import QApplication

    from lenscast.config import parse_assignments
    from lenscast_studio.app import open_window

    _app = QApplication([])
    window, process = open_window(None), psutil.Process()
    freezes, memory = [], []

    def watch(name, act=lambda: None, done=lambda: True, at_least=0.5):
        loop, timer = QEventLoop(), QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        times = [time.perf_counter()]

        def tick():
            times.append(time.perf_counter())
            if len(times) == 2:
                act()
            elif len(times) % 20 == 3:
                memory.append(process.memory_info().rss)
                if window.banner.isVisible() or (times[-1] - times[0] > at_least and done()):
                    loop.quit()

        timer.timeout.connect(tick)
        timer.start()
        loop.exec()
        timer.stop()
        for banner in (window.banner, *(page.banner for page in (window.view.pages.values() if window.view else ()))):
            if banner.tone == "error":
                sys.exit(banner.message.text())
        freezes.append(max(after - before for before, after in itertools.pairwise(times)))
        took = times[-1] - times[0]
        print(f"{name:<18}{took:6.1f} s   longest freeze {freezes[-1] * 1000:4.0f} ms   {max(memory) / 1e6:4.0f} MB")

    def visit(key, done=lambda: True):
        watch(f"open {key}", window.view.rail.steps[key].click, lambda: window.view.page.key == key and done())
        return window.view.page

    watch("welcome", at_least=1)
    watch("import", lambda: window.open(source), lambda: not window.importer.busy)
    train = visit("train")
    train.draft.set({"core.preset": "fast", **parse_assignments(assignments)})
    watch("train", train.primary.click, lambda: not train.controller.live)
    watch("expert settings", lambda: train.tabs.setCurrentIndex(1), at_least=1)
    watch("runs", lambda: train.tabs.setCurrentIndex(2))
    visit("evaluate", lambda: window.view.page.subtitle.text())
    export = visit("export")
    watch("export", export.primary.click, lambda: export.step != "working")
    window.close()
    return max(freezes), max(memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", default=FLOWERS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LENSCAST_HOME"] = scratch
        start, bare = seconds_to_paint(LENSCAST), seconds_to_paint(BARE_QT)
        freeze, memory = whole_job(options.folder, options.set)
    report(
        "window",
        visible_s=round(start, 2),
        empty_qt_window_s=round(bare, 2),
        memory_mb=round(memory / 1e6),
        freeze_ms=round(freeze * 1000),
    )


if __name__ == "__main__":
    main()
