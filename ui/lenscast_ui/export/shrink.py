"""The wizard's pages for shrinking: the budget, and then the candidates on a plot of score against latency."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDoubleSpinBox, QGridLayout

from lenscast.cast.candidates import MINUTES, Budget, Candidate, Shrunk
from lenscast.cast.destinations import DESTINATIONS
from lenscast.core.wording import counted
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.export.tradeoff import Dot, TradeoffPlot
from lenscast_ui.export.wording import milliseconds, score_text
from lenscast_ui.formatting import file_size
from lenscast_ui.icons import icon
from lenscast_ui.setting_names import model_title, with_setting_titles
from lenscast_ui.widgets.buttons import Select
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import Text

_ABOUT = (
    "A small network learns to give this model's answers, from your labelled and unlabelled pictures. A lower "
    "resolution, fewer blocks and INT8 are tried too. The result is a new run with the same rules, and this one stays."
)
_TEACHER = -1  # the key of its dot


class ShrinkForm(Card):
    def __init__(self) -> None:
        self.place = Select({name: place.title for name, place in DESTINATIONS.items()}, "Where it will run")
        self.max_ms, self.max_mb = _limit("Longest latency", " ms"), _limit("Largest file", " MB")
        self.minutes = QDoubleSpinBox(decimals=1, minimum=0.5, maximum=10_000, value=MINUTES, suffix=" minutes")
        self.minutes.setAccessibleName("Time to use")
        self._arithmetic = Text("", "caption", wrap=True)
        fields = (
            (self.place, self._arithmetic),
            (self.max_ms, Text("From file to answer, on this computer. A small device is slower.", "caption")),
            (self.max_mb, Text("Of the model, as an ONNX file.", "caption")),
            (self.minutes, Text("At most. More time gives a more accurate model.", "caption")),
        )
        grid = QGridLayout()
        grid.setHorizontalSpacing(16)
        grid.setVerticalSpacing(10)
        grid.setColumnStretch(2, 1)
        for line, (field, hint) in enumerate(fields):
            field.setFixedWidth(210)
            for place, part in enumerate((Text(field.accessibleName(), "muted"), field, hint)):
                grid.addWidget(part, line, place)
        super().__init__(Text(_ABOUT, "muted", wrap=True), 4, grid, title="Shrink", margin=20)
        self.place.chosen.connect(self._show_place)
        self.max_ms.valueChanged.connect(self._show_arithmetic)

    def offer(self, run: str, place: str) -> None:
        """Where the place sets no limit, the usual reason to shrink is a small board."""
        self.heading.setText(f"Shrink {run}")
        self.place.set_value(place if DESTINATIONS[place].max_mb else "raspberry")
        self._show_place()

    def options(self) -> dict[str, float]:
        """Return what differs from the defaults, by the names of `shrink`'s parameters."""
        values = {"max_ms": self.max_ms.value(), "max_mb": self.max_mb.value(), "minutes": self.minutes.value()}
        usual = {"max_mb": DESTINATIONS[self.place.value()].max_mb, "minutes": MINUTES}
        return {name: value for name, value in values.items() if value and value != usual.get(name)}

    def _show_place(self) -> None:
        usual = DESTINATIONS[self.place.value()].max_mb
        self.max_mb.setSpecialValueText("" if usual else "No limit")
        self.max_mb.setMinimum(0.1 if usual else 0)
        self.max_mb.setValue(usual or 0)
        self._show_arithmetic()

    def _show_arithmetic(self) -> None:
        gflop = Budget.of(self.place.value(), self.max_ms.value() or None).max_gflop
        self._arithmetic.setText(f"Without a latency, a picture may take {gflop:g} GFLOP." if gflop else "")


def _limit(name: str, unit: str) -> QDoubleSpinBox:
    box = QDoubleSpinBox(decimals=1, maximum=100_000, suffix=unit)
    box.setSpecialValueText("No limit")
    box.setAccessibleName(name)
    return box


class CandidateChoice(Card):
    changed = Signal()

    def __init__(self) -> None:
        self.shrunk: Shrunk | None = None
        self.verdict, self.message = Text("", "heading"), Text("", "muted", wrap=True)
        self.table = TableWidget("Candidates", wide=0)
        self.plot = TradeoffPlot("Latency in ms. A dot's area is its size", log=True)
        self.notes = Text("", "caption", wrap=True)
        for part in self.table, self.plot:
            part.setMinimumHeight(200)
        sides = row((self.table, 5), (self.plot, 3), gap=12)
        super().__init__(self.verdict, self.message, (sides, 1), self.notes, gap=8, margin=(20, 16, 20, 14))
        self.table.itemSelectionChanged.connect(self._show_selected)
        self.plot.chosen.connect(self.table.selectRow)  # the teacher's key is no row, which it ignores

    def value(self) -> int | None:
        """Return the index of the selected candidate, unless its export would fail."""
        rows = self.table.selected_rows()
        return rows[0] if self.shrunk and rows and not self.shrunk.candidates[rows[0]].fault else None

    def fill(self, shrunk: Shrunk) -> None:
        self.table.clearSelection()
        self.shrunk, metric = shrunk, shrunk.metric
        before, rows = shrunk.teacher_metrics[metric], []
        dots = {_TEACHER: Dot(shrunk.teacher_latency_ms, before, shrunk.teacher_bytes, "muted", "T")}
        for index, each in enumerate(shrunk.candidates):
            figures = score_text(each.metrics, metric), milliseconds(each.latency_ms), file_size(each.bytes)
            rows.append([f"{index + 1}  {each.title(model_title(each.backbone))}", *figures])
            dots[index] = Dot(each.latency_ms, each.metrics[metric], each.bytes, _tone(each), str(index + 1))
        self.table.fill(("Model", metric_title(metric), "Latency", "Size"), rows, (1, 2, 3))
        for index, each in enumerate(shrunk.candidates):
            if cell := self.table.item(index, 0):
                cell.setIcon(icon(_tone(each), _tone(each)))
        self.plot.show_dots(dots, metric, before, shrunk.budget.max_ms)
        met = any(each.meets_budget and not each.fault for each in shrunk.candidates)
        within = f" within {shrunk.budget.text}" if shrunk.budget != Budget() else ""
        self.verdict.setText(f"Choose a model{within}" if met else f"No model is{within}")
        teacher = f"{milliseconds(shrunk.teacher_latency_ms)} and {file_size(shrunk.teacher_bytes)}"
        measured = (
            f"The teacher (T) takes {teacher}. Scores are of {counted(shrunk.samples, 'validation sample')}. "
            f"Latency was measured in ONNX Runtime on {shrunk.computer}; another device may rank these differently."
        )
        self.notes.setText(" ".join([measured, *shrunk.notes]))
        self.table.selectRow(shrunk.chosen)

    def _show_selected(self) -> None:
        for index in self.table.selected_rows() if self.shrunk else ():
            assert self.shrunk
            candidate = self.shrunk.candidates[index]
            self.message.setText(with_setting_titles(self.shrunk.describe(candidate, model_title(candidate.backbone))))
            self.plot.select(index)
        self.changed.emit()


def _tone(candidate: Candidate) -> str:
    return "error" if candidate.fault else "success" if candidate.meets_budget else "warning"
