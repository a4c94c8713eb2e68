"""The outline tool. Targets: on Penn-Fudan, a mask IoU of 0.85 from a box and 0.80 from three clicks; from a click to
its outline in 150 ms; the window never frozen for 100 ms.

python tests/benchmarks/outline.py [accuracy] [window] [--pictures N] [--data FOLDER]

`accuracy` outlines every person in a seeded random sample of pictures (`--pictures 170` is all). The box is the tight
one; the rough box has each side moved out by up to 15%. A simulated user makes the first click at the deepest point of
the person and each further one at the deepest point of the error. Random clicks are all on the person.
`window` clicks in the real editor while the next images are being embedded, and times each click until its outline is
painted. A freeze is the longest gap between the ticks of a 5 ms timer. It needs a display, or `xvfb-run`.
"""

import argparse
import itertools
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from commands import DATA, report
from PIL import Image

from lenscast.core.images import read_image
from lenscast.labels import rle
from lenscast.labels.outlines import Click, Prompt


def sample(folder, count):
    files = sorted((folder / "PNGImages").glob("*.png"))
    if not files:
        sys.exit(f"{folder} does not hold Penn-Fudan's PNGImages; docs/figures.md says where they are.")
    random.Random(0).shuffle(files)
    return files[:count]


def people(file):
    numbers = np.asarray(Image.open(file.parents[1] / "PedMasks" / f"{file.stem}_mask.png"))
    return [numbers == number for number in np.unique(numbers) if number]


def deepest(region, on_object=True):
    """How deep the deepest point of a region is, and a click there."""
    depths = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    y, x = np.unravel_index(depths.argmax(), depths.shape)
    return depths.max(), Click(x + 0.5, y + 0.5, on_object)


def outlines_of(person, outliner, embedded, rng):
    """Yields each way of asking, and the mask that it gives."""

    def mask(prompt):
        found, patch = np.zeros_like(person), outliner.outline(embedded, prompt).patch
        patch.of(found)[:] = patch.inside
        return found

    box = np.reshape(rle.bounds(person), (2, 2))
    yield "box", mask(Prompt(tuple(box.ravel())))
    rough = box + np.outer((-1, 1), box[1] - box[0]) * rng.uniform(0, 0.15, (2, 2))
    yield "rough_box", mask(Prompt(tuple(rough.clip(0, person.shape[::-1]).ravel())))
    clicks, found = (), np.zeros_like(person)
    for name in ("one_click", "two_clicks", "three_clicks"):
        clicks += (max(deepest(person & ~found), deepest(found & ~person, False))[1],)
        yield name, (found := mask(Prompt(clicks=clicks)))
    spots = rng.choice(np.argwhere(person), 3) + 0.5
    yield "three_random_clicks", mask(Prompt(clicks=tuple(Click(x, y) for y, x in spots)))


def accuracy(files):
    from lenscast.models.device import configure_device
    from lenscast.models.outline import Outliner

    outliner, ious, rng = Outliner(), defaultdict(list), np.random.default_rng(0)
    configure_device(outliner.device)
    for file in files:
        image = read_image(file)
        embedded = outliner.embed(image, (0, 0, *image.shape[1::-1]))
        for person in people(file):
            for name, found in outlines_of(person, outliner, embedded, rng):
                ious[name].append((found & person).sum() / (found | person).sum())
    means = {name: round(statistics.mean(values), 3) for name, values in ious.items()}
    report("outline_accuracy", pictures=len(files), people=len(ious["box"]), **means)


def window(files, scratch):
    from PySide6.QtCore import QEventLoop, QPointF, Qt, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    from lenscast.datasets import edits
    from lenscast.datasets.importing.importer import import_data
    from lenscast_ui.dataset.page import DataPage
    from lenscast_ui.theme import theme
    from lenscast_ui.workspace import Workspace

    (scratch / "pictures").mkdir()
    for file in files:
        shutil.copy(file, scratch / "pictures")
    project = import_data(scratch / "pictures", scratch / "project", task="detect")
    edits.add_class(project, "person")
    _app = QApplication([])
    theme.apply("light")
    page, gaps = DataPage(Workspace(project)), []
    page.resize(1280, 800)
    page.show()

    def wait(act=lambda: None):
        """Gives the seconds from the act until the page has no more work and is painted."""
        loop, timer = QEventLoop(), QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        times = [time.perf_counter()]

        def tick():
            times.append(time.perf_counter())
            if not page.busy():
                loop.quit()

        timer.timeout.connect(tick)
        timer.start()
        act()
        loop.exec()
        page.repaint()
        times.append(time.perf_counter())
        gaps.extend(after - before for before, after in itertools.pairwise(times))
        return times[-1] - times[0]

    wait()
    wait(lambda: page.browser.view.activated.emit(1))
    canvas, tool, rng = page.viewer.canvas, page.viewer.toolbox.outline, np.random.default_rng(0)
    gaps.clear()
    first, clicks = wait(lambda: QTest.keyClick(canvas, "O")), []
    if tool.banner.isVisible():
        sys.exit(tool.banner.message.text())
    person = people(files[0].with_name(Path(page.viewer.record.path).name))[0]
    for number, (y, x) in enumerate(rng.choice(np.argwhere(person), 15), 1):
        at = canvas.view().map(QPointF(x, y)).toPoint()
        clicks.append(wait(lambda at=at: QTest.mouseClick(canvas, Qt.MouseButton.LeftButton, pos=at)))
        if number % 3 == 0:
            wait(lambda: QTest.keyClick(canvas, Qt.Key.Key_Return))
    report(
        "outline_window",
        first_picture_s=round(first, 1),
        click_ms=round(statistics.median(clicks) * 1000),
        slowest_click_ms=round(max(clicks) * 1000),
        freeze_ms=round(max(gaps) * 1000),
        objects=len(canvas.shapes),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["accuracy", "window"])
    parser.add_argument("--pictures", type=int, default=40)
    parser.add_argument("--data", type=Path, default=DATA / "pennfudan")
    options = parser.parse_args()
    if "accuracy" in options.parts:
        accuracy(sample(options.data, options.pictures))
    if "window" in options.parts:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            os.environ["LENSCAST_HOME"] = scratch
            window(sample(options.data, 3), Path(scratch))


if __name__ == "__main__":
    main()
