"""An evaluation's figures in a row, and a notice when the data has changed since."""

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics.evaluation import ClassFigures
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.outcomes.metrics import meaning_of
from lenscast_ui.widgets import STRETCH, Button, Card, Line, Stat, Text, boxed, clear, row


class Figures(Card):
    def __init__(self) -> None:
        self._row, self.outdated, self._notes = row(gap=36), Line("", "warning"), Text("", "warning", wrap=True)
        self.rescore = Button("Score again", "refresh")
        self._notice = boxed(row(self.outdated, self.rescore, gap=12))
        super().__init__(row(self._row, STRETCH, self._notice), self._notes, gap=4, margin=(20, 12, 16, 12))

    def present(self, scored: Scored) -> None:
        evaluation, stats = scored.evaluation, []
        for name, value in evaluation.metrics.items():
            bounds = " to ".join(metric_text(name, bound) for bound in evaluation.intervals.get(name, ()))
            note = f"95% interval {bounds}" if bounds else meaning_of(name)
            stats.append(Stat(metric_title(name), metric_text(name, value), note))
            stats[-1].setToolTip(meaning_of(name))
        if scored.kind in (AnswerKind.CLASS, AnswerKind.TEXT):
            stats.append(Stat("Errors", f"{len(scored.errors):,}", f"of {evaluation.samples:,}"))
        if len(evaluation.classes) > 1:
            weakest = min(evaluation.classes, key=strength)
            name, value = next(iter(weakest.metrics.items()), ("f1", weakest.f1))
            if value < 1:
                stats.append(Stat("Weakest class", weakest.name, f"{metric_title(name)} {value:.1%}"))
                stats[-1].setMaximumWidth(200)
        clear(self._row)
        for stat in stats:
            self._row.addWidget(stat)
            stat.show()  # left to Qt, the card would first be drawn empty
        self._notes.setText(" ".join(evaluation.notes[:3]))
        self._notes.setVisible(bool(evaluation.notes))

    def show_drift(self, drift: Drift) -> None:
        self.outdated.setText(drift.words)
        self._notice.setVisible(bool(drift.words))


def strength(figures: ClassFigures) -> tuple[bool, float]:
    """By the task's own figure, or else by F1. A class with no samples comes last."""
    return not figures.samples, next(iter(figures.metrics.values()), figures.f1)
