"""Compares the ticked runs: overlaid curves, the settings that differ, and the significance test."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHeaderView, QWidget

from lenscast.runs import compare
from lenscast.runs.compare import Summary
from lenscast.runs.history import LOSS, RATE, VAL_LOSS, History
from lenscast.runs.run import Run
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.setting_names import model_title, setting_title
from lenscast_ui.widgets.buttons import SegmentedControl, Select
from lenscast_ui.widgets.curves import CurveControls, CurvePlot
from lenscast_ui.widgets.layout import STRETCH, row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import Text, plain_tip

_TITLES = {LOSS: "Training loss", VAL_LOSS: "Validation loss", RATE: "Learning rate"}
_PROVENANCE = {"data": "Samples and labels", "git": "Git commit"}


@dataclass(frozen=True, slots=True)
class _ComparisonData:
    rows: list[Summary]
    curves: dict[Path, dict[str, dict[str, np.ndarray]]]  # by run and name: 'step', 'second' and 'value'
    differences: dict[str, list[Any]]
    message: str


class RunComparison(QWidget):
    failed = Signal(Failure)

    def __init__(self, has_curves: bool) -> None:
        super().__init__()
        self.plot = CurvePlot("")
        self.curve, self.axis = Select(name="Curve"), SegmentedControl({"step": "Steps", "second": "Time"})
        self.curve.setMinimumWidth(150)
        self.controls = CurveControls(self.plot)
        self.verdict, self.differences = Text("", "muted", wrap=True), TableWidget("Settings that differ")
        curves = Card(row(self.curve, self.axis, STRETCH, self.controls), (self.plot, 1), gap=4, margin=(14, 12, 14, 8))
        settings = Card(self.verdict, (self.differences, 1), title="Differences", gap=6, margin=(14, 14, 14, 8))
        self.setLayout(row((curves, 3), (settings, 2), gap=12))
        if not has_curves:
            curves.hide()
        self._histories: dict[Path, History] = {}  # only the working thread touches them
        self._colours: dict[Path, int] = {}
        self._compared = _ComparisonData([], {}, {}, "")
        self._next: list[Summary] | None = None
        self._busy = False
        self.curve.chosen.connect(self._redraw)
        self.axis.chosen.connect(self._redraw)

    def show_runs(self, rows: list[Summary], colours: dict[Path, int]) -> None:
        self._next, self._colours = rows, dict(colours)
        if not self._busy:
            self._work()

    def _work(self) -> None:
        rows, self._next, self._busy = self._next, None, self._next is not None
        if rows is not None:
            job = in_thread(self, _compare, rows, self._histories, self._compared)
            job.then(self._present, self.failed.emit).ended.connect(self._work)

    def _present(self, compared: _ComparisonData) -> None:
        before, self._compared = self._compared, compared
        first = [f"val_{row.metric}" for row in compared.rows]
        names = dict.fromkeys([*first, *_TITLES, *(name for curves in compared.curves.values() for name in curves)])
        choices = {name: _TITLES.get(name) or metric_title(name.removeprefix("val_")) for name in names}
        if compared.rows and list(choices.values()) != [self.curve.itemText(n) for n in range(self.curve.count())]:
            self.curve.set_choices(choices)
        self.curve.setVisible(bool(self.curve.count()))
        self._draw()
        self.verdict.setText(compared.message)
        if compared.differences is not before.differences:
            cells = [_difference(key, values) for key, values in compared.differences.items()]
            numbers = [row.name.partition("-")[0] for row in compared.rows]
            self.differences.fill(["Setting", *numbers] if cells else [], cells)
            for number, key in enumerate(compared.differences):
                if item := self.differences.item(number, 0):
                    item.setToolTip(plain_tip(key))
            header = self.differences.horizontalHeader()
            header.setMaximumSectionSize(180)  # a chain would push the other runs out of sight
            header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
            header.setStretchLastSection(True)

    def _redraw(self) -> None:
        self.plot.clear()
        self._draw()

    def _draw(self) -> None:
        name, axis = self.curve.value(), self.axis.value()
        shown = {row.caption: row.run for row in self._compared.rows if name in self._compared.curves[row.run]}
        for gone in set(self.plot.curves) - set(shown):
            self.plot.remove(gone)
        self.plot.x_name, self.plot.metric_name = axis, (name or "").removeprefix("val_")
        for title, folder in shown.items():
            curve = self._compared.curves[folder][name]
            marks = name not in (LOSS, RATE)
            self.plot.set_curve(title, curve[axis], curve["value"], self._colours.get(folder, 0), marks)


def _difference(key: str, values: list[Any]) -> list[str]:
    """Return a row of the table. The digests of the data are numbered, since they say nothing to a reader."""

    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "On" if value else "Off"
        if value and key == "data":
            return f"Version {list(dict.fromkeys(filter(None, values))).index(value) + 1}"
        return model_title(value) if value and key == "backbones.name" else compare.setting_text(value)

    return [_PROVENANCE.get(key) or setting_title(key), *map(text, values)]


def _compare(rows: list[Summary], histories: dict[Path, History], before: _ComparisonData) -> _ComparisonData:
    runs, curves = [Run(row.run) for row in rows], {}
    for folder in set(histories) - {run.folder for run in runs}:
        del histories[folder]
    for run in runs:
        history = histories[run.folder] = histories.get(run.folder) or History(run)
        history.update()
        curves[run.folder] = {
            name: {"step": np.array(c.steps), "second": np.array(c.seconds), "value": np.array(c.values)}
            for name, c in history.curves.items()
        }
    if rows and rows == before.rows:
        return _ComparisonData(rows, curves, before.differences, before.message)
    if len(runs) < 2:
        return _ComparisonData(rows, curves, {}, "Tick two runs or more to compare them.")
    differences, verdict = compare.differences(runs), compare.verdict_on_best(runs)
    message = [verdict.message if verdict else "", "" if differences else "Their settings and data are the same."]
    return _ComparisonData(rows, curves, differences, " ".join(filter(None, message)))
