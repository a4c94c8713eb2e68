"""The wizard's last page: a comparison of the exports, a recommendation, and the selected one's verification."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from lenscast.cast.destinations import recommend
from lenscast.cast.result import Exported
from lenscast.core.wording import listed
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.export.tradeoff import TradeoffPlot
from lenscast_ui.export.verification import VerificationCard
from lenscast_ui.export.wording import shown_metric, table_cells, title_of
from lenscast_ui.widgets.layout import STRETCH, clear, column, row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import ElidedLabel, Text

_ROW, _ROWS = 32, range(5, 8)  # pixels; and how many the table has room for, with its heading


class ExportHistory(Card):
    chosen = Signal(Exported)

    def __init__(self, metric: str) -> None:
        self.table = TableWidget("Earlier exports", wide=1)
        self.table.setMinimumHeight(96)
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self._none = Text("None yet. Each export is listed here with its proof.", "muted", centred=True)
        super().__init__((self.table, 1), (self._none, 1), title="Earlier exports", margin=20)
        self._metric = metric
        self.results: list[Exported] = []
        for signal in (self.table.activated, self.table.clicked):
            signal.connect(lambda index: self.chosen.emit(self.results[index.row()]))

    def fill(self, results: list[Exported]) -> None:
        self.results, metric = results, shown_metric(self._metric, results)
        rows = [[result.run, *table_cells(result, metric)] for result in results]
        self.table.fill(("Run", "Target", "Result", metric_title(metric), "Latency", "Size"), rows, (3, 4, 5))
        self.table.setVisible(bool(results))
        self._none.setVisible(not results)


class ExportResults(QWidget):
    qat_requested = Signal()
    serve_requested = Signal(Path)
    selected = Signal(Exported)

    def __init__(self, metric: str, rows: bool) -> None:
        super().__init__()
        self._main_metric, self._metric, self._rows = metric, metric, rows
        self.results: Sequence[Exported] = []
        self.proof: VerificationCard | None = None
        self._offer_qat = False
        self.advice, self.reason = Text("", "heading"), ElidedLabel("", "muted")
        self.table, self.plot = TableWidget("Exports", wide=0), TradeoffPlot()
        self.computer = Text("", "caption", wrap=True)
        self._proof, self._evidence = column(), column()
        sides = row((self.table, 6), (self.plot, 5), gap=16)
        self._comparison = Card(
            row(self.advice, (self.reason, 1), gap=12), sides, self.computer, margin=(20, 16, 20, 14)
        )
        self.setLayout(column(self._comparison, self._proof, (self._evidence, 1000), STRETCH, gap=12))
        self.table.itemSelectionChanged.connect(self._show_selected)
        self.plot.chosen.connect(self.table.selectRow)

    def fill(self, results: Sequence[Exported], offer_qat: bool, selected: Exported | None = None) -> None:
        self.table.clearSelection()
        self.results, self._offer_qat = results, offer_qat
        self._metric = shown_metric(self._main_metric, results)
        best, reason = recommend(results)
        self.advice.setText(f"Recommended: {title_of(best)}" if best else "No recommendation")
        self.reason.setText(reason)
        rows = [table_cells(result, self._metric) for result in results]
        for number, cells in enumerate(rows, 1):
            cells[0] = f"{number}   {cells[0]}"  # as in the plot
        self.table.fill(("Target", "Result", metric_title(self._metric), "Latency", "Size"), rows, (2, 3, 4))
        for part in (self.table, self.plot):
            part.setFixedHeight(_ROW * min(max(len(rows) + 1, _ROWS[0]), _ROWS[-1]) + 6)
        several = len(results) > 1
        self.plot.fill(results if several else [], self._metric)
        self._comparison.setVisible(several)
        computers = dict.fromkeys(result.computer for result in results if result.latency_ms is not None)
        self.computer.setText(
            f"Latency was measured on {listed(computers)}. Another device may rank these differently."
            if computers
            else "Latency was not measured, since none of these ran on this computer."
        )
        self.table.selectRow(results.index(selected or best or results[0]))

    def show_evidence(self, evidence: QWidget) -> None:
        self._evidence.addWidget(evidence)

    def _show_selected(self) -> None:
        for number in self.table.selected_rows():
            clear(self._proof)
            clear(self._evidence)
            self.proof = VerificationCard(self.results[number], self._metric, self._rows, self._offer_qat)
            self.proof.qat_requested.connect(self.qat_requested)
            self.proof.serve_requested.connect(self.serve_requested)
            self._proof.addWidget(self.proof)
            self.plot.select(number)
            self.selected.emit(self.results[number])
