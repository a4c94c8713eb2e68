"""Lays out an evaluation: its metrics, its tabs, the selected samples and the inspector."""

from collections.abc import Iterator
from dataclasses import replace

from PySide6.QtCore import QRectF, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QApplication, QBoxLayout, QTabBar, QWidget

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.evaluate.error_views import CharactersView, MistakesView
from lenscast_ui.evaluate.fix_bar import FixBar
from lenscast_ui.evaluate.inspector import SampleInspector
from lenscast_ui.evaluate.run_evaluation import DataChanges, RunEvaluation, class_rank
from lenscast_ui.evaluate.samples import SampleList
from lenscast_ui.evaluate.threshold_view import ThresholdView
from lenscast_ui.evaluate.verdict_view import VerdictView
from lenscast_ui.evaluate.views import (
    ClassesView,
    ErrorsView,
    EvaluationView,
    MatrixView,
    ScatterView,
    ScoresView,
    UnfamiliarView,
    WrongLabelsView,
)
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.outcomes.metrics import explain_metric, rate_note
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, row
from lenscast_ui.widgets.panels import Card, Stat
from lenscast_ui.widgets.text import ElidedLabel, Text, plain_tip
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_VIEWS: tuple[type[EvaluationView], ...] = (
    MistakesView,
    MatrixView,
    ScatterView,
    ClassesView,
    ErrorsView,
    CharactersView,
    WrongLabelsView,
    ThresholdView,
    VerdictView,
    ScoresView,
    UnfamiliarView,
)
_STRETCH_FACTORS = {"beside": (3, 2), "below": (1, 1), "filtered": (0, 1), "alone": (0, 1), "nowhere": (1, 0)}
_MINOR = {  # beside each of these metrics, others share one small line under a heading, since not all would fit
    "mask_map50": ("Boxes alone", ("map50", "map")),
    "oks_map50": ("Boxes, and the points on them", ("map50", "map", "landmark_error")),
    "e2e_hmean": ("Lines found, however they were read", ("precision", "recall", "hmean_iou")),
}


class MetricsBar(Card):
    """An evaluation's metrics in a row, with a notice if the data has changed since."""

    def __init__(self) -> None:
        self._row, self.outdated, self._notes = row(gap=28), ElidedLabel("", "warning"), Text("", "warning", wrap=True)
        self.rescore = Button("Score again", "refresh")
        self._notice = boxed(row(self.outdated, self.rescore, gap=12))
        self._minor = ElidedLabel("", "caption")
        super().__init__(
            row(self._row, STRETCH, self._notice), self._minor, self._notes, gap=4, margin=(20, 10, 16, 10)
        )

    def present(self, result: RunEvaluation) -> None:
        evaluation = result.evaluation
        metrics = evaluation.metrics
        heading, minor = next((_MINOR[name] for name in metrics if name in _MINOR), ("", ()))
        stats = [_stat(metric_title(name), name, evaluation, result.kind) for name in metrics if name not in minor]
        figures = (f"{metric_title(name)} {metric_text(name, metrics[name])}" for name in minor if name in metrics)
        self._minor.setText(f"{heading}: {' · '.join(figures)}")
        self._minor.setVisible(bool(minor))
        if (folded := result.cross_validated) and (name := next(iter(folded.metrics), None)):
            stats.insert(1, _stat(f"By {folded.folds}-fold cross-validation", name, folded, result.kind))
            stats[1].setToolTip(plain_tip(" ".join(folded.notes)))
        if len(evaluation.classes) > 1:
            weakest = min(evaluation.classes, key=class_rank)
            name, value = next(iter(weakest.metrics.items()), ("f1", weakest.f1))
            if value < 1:
                stats.append(Stat("Weakest class", weakest.name, f"{metric_title(name)} {value:.1%}"))
                stats[-1].setMaximumWidth(200)
        clear(self._row)
        for stat in stats:
            self._row.addWidget(stat)
            stat.show()  # left to Qt, the card would first be drawn empty
        self._notes.setText(" ".join(result.warnings[:3]))
        self._notes.setToolTip(plain_tip("\n".join(result.warnings)))
        self._notes.setVisible(bool(result.warnings))

    def show_changes(self, changes: DataChanges) -> None:
        self.outdated.setText(changes.message)
        self._notice.setVisible(bool(changes.message))


def _stat(title: str, name: str, evaluation: Evaluation, kind: AnswerKind) -> Stat:
    """A rate stands with its count and interval, and any other metric with its interval or its meaning."""
    rate, meaning = evaluation.rates.get(name), explain_metric(name, kind)
    bounds = " to ".join(metric_text(name, bound) for bound in evaluation.intervals.get(name, ()))
    note = rate_note(rate) if rate and rate.total else f"95% interval {bounds}" if bounds else meaning
    title = "All labels right" if (name, kind) == ("accuracy", AnswerKind.LABELS) else title
    stat = Stat(title, metric_text(name, evaluation.metrics[name]), note)
    stat.setToolTip(plain_tip(f"{meaning}\n{rate.success_text}, with 95% confidence".strip() if rate else meaning))
    if rate or bounds:  # where room is short, the meanings give way
        stat.note.setMinimumWidth(stat.note.fontMetrics().horizontalAdvance(note) * 12 // 13)
    return stat


class ResultsPanel(QWidget):
    """`present` may be called once `build` has run to its end."""

    threshold_chosen = Signal(object, object, object)  # as a view's
    teach_requested = Signal(object)  # as a detail view's

    def __init__(self, parent: QWidget, workspace: Workspace, worker: Worker) -> None:
        super().__init__(parent)
        self._workspace, self._worker = workspace, worker
        self._view_types: list[type[EvaluationView]] = []  # those of the tabs
        self._views: dict[type[EvaluationView], EvaluationView] = {}

    def build(self, result: RunEvaluation) -> Iterator[QWidget]:
        """Build one part in each turn of the event loop, so that the window stays responsive."""
        project, self.kind = self._workspace.project, result.kind
        self.figures, self.tabs, self._content = MetricsBar(), QTabBar(expanding=False), row(gap=12)
        self._main = Card((self._content, 1), gap=6, margin=(14, 12, 14, 12))
        lower = row((self._main, 1), gap=12)
        self.setLayout(column(self.figures, 4, self.tabs, 8, (lower, 1), gap=0))
        yield self
        self.samples = SampleList(project, result)
        self._content.addWidget(self.samples)
        yield self.samples
        self.fixes = FixBar(self._workspace, result.kind)
        self._main.body.addWidget(self.fixes)
        yield self.fixes
        self.inspector = inspector = SampleInspector(project, self._worker, result)
        inspector.fit_to(self.width())
        lower.addWidget(inspector)
        yield inspector
        if view_type := next((view_type for view_type in _VIEWS if view_type.title(result)), None):
            yield self._view(view_type)
        self.tabs.currentChanged.connect(self._show_view)
        self.samples.selection_changed.connect(self._follow_selection)
        self.samples.opened.connect(self._open)
        inspector.stepped.connect(self.samples.step)
        inspector.enlarge.toggled.connect(self._main.setHidden)
        inspector.enlarge.toggled.connect(self.tabs.setHidden)
        inspector.close_up.fix_requested.connect(self.fixes.make)
        inspector.close_up.teach_requested.connect(self.teach_requested)
        self.fixes.teach_requested.connect(self.teach_requested)
        inspector.close_up.open_requested.connect(self._open)

    def resizeEvent(self, event: QResizeEvent) -> None:
        for inspector in self.findChildren(SampleInspector):  # none, while it is being built
            inspector.fit_to(self.width())

    def build_views(self) -> Iterator[QWidget]:
        """Build the views of the other tabs in the same way."""
        return map(self._view, list(self._view_types))

    @property
    def view(self) -> EvaluationView:
        return self._view(self._view_types[self.tabs.currentIndex()])

    def present(self, result: RunEvaluation, changes: DataChanges) -> None:
        self.result, self._changes = result, changes
        self.figures.present(result)
        self.inspector.set_model(result)
        before = type(self.view) if self._view_types else None
        titles = {view_type: title for view_type in _VIEWS if (title := view_type.title(result))}
        self._view_types = []
        while self.tabs.count():
            self.tabs.removeTab(0)
        for view_type, title in titles.items():
            number = self.tabs.addTab(title)
            if view_type is before:
                self.tabs.setCurrentIndex(number)
        self._view_types = list(titles)
        self._show_view()
        self.show_changes(changes)

    def show_changes(self, changes: DataChanges) -> None:
        self._changes = changes
        self.figures.show_changes(changes)
        self.samples.view.mark(changes)
        self.inspector.refresh()

    def _view(self, view_type: type[EvaluationView]) -> EvaluationView:
        if view_type not in self._views:
            view = self._views[view_type] = view_type()
            view.picked.connect(self._show_samples)
            view.threshold_chosen.connect(self.threshold_chosen)
            self._content.insertWidget(0, view)
            view.hide()
        return self._views[view_type]

    def _show_view(self) -> None:
        if not self._view_types:
            return
        shown, direction = self.view, QBoxLayout.Direction
        if self._main.isAncestorOf(QApplication.focusWidget() or self):
            self.tabs.setFocus()  # or hiding its holder would send it to the top of the window
        for part in (*self._views.values(), self.samples, self.fixes):
            part.hide()  # first, or for a moment they would need more room, and the window would grow
        self._content.setDirection(direction.LeftToRight if shown.place == "beside" else direction.TopToBottom)
        self._content.setSpacing(0 if shown.place == "filtered" else 12)
        shares = shown.shares or _STRETCH_FACTORS[shown.place]
        for part, share in zip((shown, self.samples), shares, strict=True):
            self._content.setStretchFactor(part, share)
        shown.setVisible(shown.place != "alone")
        self.samples.setVisible(shown.place != "nowhere")
        self.fixes.setVisible(shown.place != "nowhere")
        self.samples.set_narrow(shown.place == "beside")
        self.samples.captions_verdicts = isinstance(shown, VerdictView)
        shown.present(self.result)

    def _show_samples(self, heading: str, outcomes: list[Outcome]) -> None:
        view = self.view
        self.samples.present(self.result, self._changes, (heading, outcomes), self._style(), view.empty_text)
        if view.place == "nowhere":
            self._inspect(self.samples.outcomes)
        elif self.inspector.close_up.is_wide and self.samples.outcomes:
            self.samples.step(0)  # so much room is not left empty
        else:
            self._follow_selection()

    def _style(self) -> MarkStyle:
        """The view's style. Unless the view tries a threshold of its own, verdicts are those that the model gives."""
        style, kept = (
            replace(self.view.marks_style, skeleton=self.result.signature.details.skeleton),
            self.result.inspection,
        )
        return style if style.judge or not kept else replace(style, threshold=kept.threshold, judge=kept.verdict)

    def _follow_selection(self) -> None:
        chosen = self.samples.selected()
        self.fixes.offer(chosen)
        self._inspect(chosen)

    def _inspect(self, chosen: list[Outcome]) -> None:
        if len(chosen) == 1 and (records := self._workspace.project.index.get([chosen[0].id])):
            self.inspector.inspect(chosen[0], records[0], self._style())
        else:
            self.inspector.clear()

    def _open(self, sample: int, place: QRectF | None = None) -> None:
        self._workspace.go("data", sample=sample, place=place)
