"""Milliseconds to draw one frame of a noisy curve of a million points, beside pyqtgraph's own downsampling.

python tests/benchmarks/curves.py

It needs a display, or `xvfb-run`. Each figure is the median of 30 frames at 1000 by 400 pixels.
"""

import statistics
import time

import numpy as np
import pyqtgraph as pg
from commands import report
from PySide6.QtWidgets import QApplication

from lenscast_ui.theme import theme
from lenscast_ui.widgets.curves import CurvePlot

POINTS = 1_000_000


def measure(name, widget, change):
    times = []
    for frame in range(30):
        began = time.perf_counter()
        change(frame)
        widget.grab()
        times.append(time.perf_counter() - began)
    report(name, ms=round(statistics.median(times) * 1000, 1), slowest_ms=round(max(times) * 1000, 1))


def main():
    app = QApplication([])
    theme.apply("light")
    x = np.arange(POINTS, dtype=float)
    y = 2 * np.exp(-x / 2e5) + np.random.default_rng(0).gamma(2, 0.1, POINTS)
    ours, plain = CurvePlot("Loss"), pg.PlotWidget()
    ours.set_curve("training", x, y)
    theirs = plain.plot(x, y, autoDownsample=True, downsampleMethod="peak")
    for widget in (ours, plain):
        widget.resize(1000, 400)
        widget.show()
    while not ours.legend.entries:
        app.processEvents()

    def add_point(frame):
        ours.extend("training", [ours.curves["training"].series.x[-1] + 1], [0.2])
        ours.redraw()

    def zoom(frame):
        view = ours.canvas.view
        view.scaleBy(x=0.8)
        view.sigRangeChangedManually.emit([True, False])
        ours.redraw()

    measure("pyqtgraph: new point", plain, lambda frame: theirs.setData(x[: frame - 30], y[: frame - 30]))
    measure("new point", ours, add_point)
    ours.set_smoothing(0.5)
    measure("new point, smoothed", ours, add_point)
    ours.set_log(True)
    measure("new point, smoothed, log scale", ours, add_point)
    measure("cursor", ours, lambda frame: ours.set_cursor(frame * POINTS / 30))
    measure("zoom", ours, zoom)


if __name__ == "__main__":
    main()
