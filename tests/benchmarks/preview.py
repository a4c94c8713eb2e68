"""From a slider's move until twelve new previews are painted, on the real Augment page. Target: 100 ms.

python tests/benchmarks/preview.py [DATA_SET...]

The first step's first slider is moved by key, at 224 px, with the default chain and with a ready-made one.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from commands import DATA, FLOWERS, report

MOVES = 30


def measure(project, name, chain):
    from PySide6.QtCore import QEventLoop, Qt
    from PySide6.QtTest import QTest

    from lenscast_ui.aug.page import AugmentPage
    from lenscast_ui.workspace import Workspace

    project.configure({"aug.chain": chain, "core.image_size": 224})
    page, loop = AugmentPage(Workspace(project)), QEventLoop()
    page.resize(1064, 720)
    page.show()
    page.previewer.listed.connect(loop.quit)
    loop.exec()
    page.viewer.canvas.painted.connect(lambda: page.preview.request.text == page.document.text and loop.quit())
    slider, times = next(iter(page.editor.inspector.controls.values())).slider, []
    for move in range(MOVES):
        start = time.perf_counter()
        QTest.keyClick(slider, Qt.Key.Key_Right if move < MOVES / 2 else Qt.Key.Key_Left)
        loop.exec()
        times.append(1000 * (time.perf_counter() - start))
        assert len(page.viewer.canvas.draws) == 12
    report(f"{project.name}, {name}", median_ms=round(statistics.median(times)), worst_ms=round(max(times)))
    page.previewer.restart()
    page.close()
    return statistics.median(times)


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    import lenscast
    from lenscast.aug import DetectionComposer, PhotoComposer
    from lenscast.aug.composers import composer_as_text
    from lenscast_ui.theme import theme

    _app = QApplication([])
    theme.apply("light")
    medians = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LENSCAST_HOME"] = f"{scratch}/home"
        for source in map(Path, sys.argv[1:] or (FLOWERS, DATA / "bccd")):
            project = lenscast.import_data(source, Path(scratch, source.name))
            composer = DetectionComposer if project.task == "detect" else PhotoComposer
            chains = {"default chain": None, composer.__name__: composer_as_text(composer)}
            medians += [measure(project, *each) for each in chains.items()]
    report("preview", slowest_median_ms=round(max(medians)))


if __name__ == "__main__":
    main()
