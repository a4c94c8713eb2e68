"""What has been exported before."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy

from lenscast.cast.result import Exported
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.export.wording import cells_of
from lenscast_ui.widgets import Card, Table, Text


class Earlier(Card):
    chosen = Signal(Exported)

    def __init__(self, metric: str) -> None:
        self.table = Table("Earlier exports", wide=1)
        self.table.setMinimumHeight(96)
        self.table.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        self._none = Text("None yet. Each export is listed here with its proof.", "muted", centred=True)
        super().__init__((self.table, 1), (self._none, 1), title="Earlier exports", margin=20)
        self._metric = metric
        self.results: list[Exported] = []
        for signal in (self.table.activated, self.table.clicked):
            signal.connect(lambda index: self.chosen.emit(self.results[index.row()]))

    def fill(self, results: list[Exported]) -> None:
        self.results = results
        rows = [[result.run, *cells_of(result, self._metric)] for result in results]
        self.table.fill(("Run", "Target", "Result", metric_title(self._metric), "Latency", "Size"), rows, (3, 4, 5))
        self.table.setVisible(bool(results))
        self._none.setVisible(not results)
