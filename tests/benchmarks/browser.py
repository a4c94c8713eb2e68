"""The real window on a project of a million samples: time to open, memory, and the longest freeze.

python tests/benchmarks/browser.py [--samples N] [--task classify|detect|regress] [--folder DIR] [--health]
    [--proposals]

The samples are links to a thousand JPEGs, so each thumbnail is really decoded. `--folder` keeps the project for the
next run. The project is opened from the welcome page, once that has loaded what it loads in the background. A freeze
is the longest gap between the ticks of a 5 ms timer. With `--proposals`, nine samples in ten have proposals in place of
labels, and they are reviewed too.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from commands import report

FILES, CLASSES = 1000, 20
CLASS = f"'class ' || ((n * 7919 + {{}}) % 104729 % {CLASSES})"
SHAPES = (f"json_object('label', {CLASS.format(k)}, 'box', json('[{k * 90},50,{k * 90 + 80},200]'))" for k in range(3))
CELLS = (f"'x{k}', n * {k} % 977 / 8.0" for k in range(8))
LABELS = {  # SQL for the label and the annotation of sample n
    "classify": f"{CLASS.format(0)}, NULL",
    "detect": f"NULL, json_object('shapes', json_array({', '.join(SHAPES)}))",
    "regress": f"NULL, json_object('values', json_object({', '.join(CELLS)}, 'y', n % 20 * 1.0))",
}


def build(folder, samples, task, proposals):
    import cv2
    import numpy as np

    from lenscast.project import Project

    chance, files = np.random.default_rng(0), folder / "source" / "files"
    files.mkdir(parents=True)
    for number in range(FILES):
        picture = cv2.resize(chance.integers(0, 255, (30, 40, 3), np.uint8), (500, 375), interpolation=cv2.INTER_CUBIC)
        cv2.imwrite(str(files / f"image_{number:04}.jpg"), picture)
    for batch in range(-(-samples // FILES)):
        (files.parent / f"batch_{batch:04}").symlink_to(files, target_is_directory=True)

    project = Project.create(folder / "project", task)
    classes = [] if task == "regress" else [f"class {kind}" for kind in range(CLASSES)]
    project.update(classes=classes, details={"target": "y"} if task == "regress" else {})
    with project.index.transaction() as db:
        db.execute(
            "INSERT INTO sources (root, origin, format, checked) VALUES (?1, ?1, 'folders', 1)", (str(files.parent),)
        )
        db.execute(
            f"""WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT {samples})
                INSERT INTO samples (source, path, label, annotation, split, digest, fingerprint, width, height, stamp)
                SELECT 1, printf('batch_%04d/image_%04d.jpg', n / {FILES}, n % {FILES}), {LABELS[task]},
                       iif(n % 5, 'train', 'val'), randomblob(16), randomblob(124), 500, 375,
                       NULL FROM numbers"""
        )
        if proposals:
            db.execute("UPDATE samples SET label = NULL, annotation = NULL, split = NULL WHERE id % 10")
            for k in range(5 if task == "detect" else 1):
                box = f"{k * 90}, 50, {k * 90 + 80}, 200" if task == "detect" else "NULL, NULL, NULL, NULL"
                db.execute(
                    f"""INSERT INTO proposals (sample, kind, status, score, model, class, x1, y1, x2, y2)
                        SELECT n, 'label', 'pending', (n * 31 + {k * 277}) % 997 / 997.0, 'run', {CLASS.format(k)},
                               {box}
                        FROM (SELECT id AS n FROM samples WHERE id % 10)"""
                )
    project.index.close()


def measure(project, health):
    import psutil
    from PySide6.QtCore import QEventLoop, Qt, QTimer
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    from lenscast_studio.app import open_window

    app = QApplication([])
    window, process = open_window(None), psutil.Process()
    app.processEvents()
    peak = 0

    def weigh():
        nonlocal peak
        peak = max(peak, sum(part.memory_info().rss for part in [process, *process.children(recursive=True)]))

    def watch(name, act, done, ticks=1):
        """Call `act` on `ticks` ticks, then wait for `done`."""
        loop, timer = QEventLoop(), QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer)
        times = [time.perf_counter()]

        def tick():
            times.append(time.perf_counter())
            if len(times) % 50 == 0:
                weigh()
            if len(times) - 1 <= ticks:
                act(len(times) - 2)
            elif window.banner.isVisible() or done():
                loop.quit()

        timer.timeout.connect(tick)
        timer.start()
        loop.exec()
        timer.stop()
        if window.banner.isVisible():
            sys.exit(window.banner.message.text())
        weigh()
        freeze = max(after - before for before, after in itertools.pairwise(times))
        print(
            f"{name:<28}{times[-1] - times[0]:7.2f} s   longest freeze {freeze * 1000:4.0f} ms   {peak / 1e6:4.0f} MB"
        )
        return times[-1] - times[0], freeze

    def browsable():
        page = window.view and window.view.page
        if not (page and page.browser.view.count()):
            return False
        view = page.browser.current_view()
        view.viewport().repaint()
        return page.project.task == "regress" or not view.pictures.busy()

    def painted():
        return not window.view.page.busy() and browsable()

    watch(
        "the welcome page", lambda _: None, lambda: "lenscast_ui.runs" in sys.modules and threading.active_count() == 1
    )
    opening, _ = watch("open, to a full grid", lambda _: window.open(project), browsable)
    counting, worst = watch("all samples and the counts", lambda _: None, painted)
    opened_memory = peak
    page = window.view.page
    browser, view = page.browser, page.browser.view
    bar = view.verticalScrollBar()

    def pick(choices, position):
        QTest.mouseClick(choices.viewport(), Qt.MouseButton.LeftButton, pos=choices.cell_rect(position).center())

    def press(key):
        QTest.keyClick(page.viewer.canvas if page.viewer else browser.current_view(), key)

    def sort(position):
        browser.sort.setCurrentIndex(position)
        browser.sort.activated.emit(position)

    steps = [
        ("scroll by wheel", lambda _: bar.setValue(bar.value() + 108), 150),
        ("drag the scroll bar", lambda step: bar.setValue(bar.maximum() * step // 99), 100),
        ("select all", lambda _: view.select_all(), 1),
        ("filter by split", lambda _: pick(browser.sidebar.splits, 0), 1),
        ("clear the filter", lambda _: browser.show_subset(), 1),
        ("search", lambda _: browser.search.setText("image_07" if page.project.classes else "x1 > 100"), 1),
        ("clear the search", lambda _: browser.show_subset(), 1),
        ("sort", lambda _: sort(1 if page.project.classes else 2), 1),
    ]
    if page.project.classes:
        steps.append(("filter by class", lambda _: pick(browser.sidebar.classes, 3), 1))
    steps += [
        ("move one to test", lambda _: (view.go_to(0), browser.labelling.move("test")), 1),
        ("undo", lambda _: page.undo_button.click(), 1),
    ]
    if page.proposals and page.proposals.review.active:
        steps += [
            ("show the proposals", lambda _: browser.show_state("proposed"), 1),
            ("scroll them", lambda _: bar.setValue(bar.value() + 108), 100),
            ("move the slider", lambda step: browser.bar.slider.setValue(step), 50),
            ("accept ten, one by one", lambda step: press("Y") if step else view.go_to(view.visible().start), 11),
            ("accept a thousand", lambda _: (view.chosen[:1000].fill(True), press("Y")), 1),
            ("undo that", lambda _: page.undo_button.click(), 1),
        ]
        if browser.mode.isVisible():
            crops = browser.crops
            steps += [
                ("show the crops", lambda _: browser.mode.buttons["objects"].click(), 1),
                ("scroll them", lambda step: crops.verticalScrollBar().setValue(108 * step), 100),
                ("accept 5,000 crops", lambda _: (crops.select_all(), press("Y")), 1),
            ]
        steps += [("open an image", lambda _: press(Qt.Key.Key_Return), 1), ("accept it", lambda _: press("Y"), 1)]
    if health:
        steps += [("Health", lambda _: page.tabs.setCurrentIndex(1), 1)]
    for name, act, ticks in steps:
        worst = max(worst, watch(name, act, painted, ticks)[1])
    report(
        "browser",
        open_s=round(opening, 2),
        with_all_counts_s=round(opening + counting, 2),
        memory_when_open_mb=round(opened_memory / 1e6),
        memory_mb=round(peak / 1e6),
        freeze_ms=round(worst * 1000),
    )
    window.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--task", choices=LABELS, default="classify")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--health", action="store_true", help="open Health too")
    parser.add_argument("--proposals", action="store_true", help="review proposals too")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)  # in a fresh process, with nothing loaded
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure, options.health)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        if not (folder / "project").exists():
            build(folder, options.samples, options.task, options.proposals)
        command = [sys.executable, __file__, "--measure", folder / "project", *sys.argv[1:]]
        return subprocess.run(command, env=os.environ | {"LENSCAST_HOME": scratch}).returncode


if __name__ == "__main__":
    sys.exit(main())
