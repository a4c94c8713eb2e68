"""What the monitor shows in place of curves for an anomaly model: the scores of good and bad pictures."""

from PySide6.QtWidgets import QStackedWidget, QWidget

from lenscast.runs.run import Run
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.jobs import LatestJob, in_thread
from lenscast_ui.outcomes.threshold_plots import ScoreHistogram
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import ElidedLabel, Text


class ScoreSpread(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot, self.note = ScoreHistogram(("Good", "Bad"), movable=False), ElidedLabel("", "caption")
        self._waiting = Text("", "caption", wrap=True, centred=True)
        self._waiting.setProperty("placeholder", True)
        self._loads = LatestJob(self, lambda failure: self._waiting.setText(failure.message))
        self._stack = QStackedWidget()
        for page in (self._waiting, self.plot):
            self._stack.addWidget(page)
        self.setLayout(column(row(Text("Scores", "strong"), (self.note, 1), gap=12), (self._stack, 1), gap=6))

    def clear(self) -> None:
        self._loads.cancel()
        self.note.setText("")
        self._waiting.setText("Appears when the good pictures have been learnt")
        self._stack.setCurrentWidget(self._waiting)

    def read(self, run: Run) -> None:
        self._loads.run(lambda: in_thread(self, RunEvaluation.of, run), self._show)

    def _show(self, result: RunEvaluation | None) -> None:
        if result and (inspection := result.inspection):
            self.plot.draw(inspection.curve.good_alarms, inspection.curve.bad_alarms, result.training_scores)
            inspection.shade(self.plot)
            counts = inspection.counts
            rates = {"False rejects": counts.rejected, "Escapes": counts.escaped}
            self.note.setText(" ".join(f"{name}: {rate.error_text}." for name, rate in rates.items()))
            self._stack.setCurrentWidget(self.plot)
