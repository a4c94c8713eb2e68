"""An evaluation on the page: its figures, its views, their samples, and one of those up close."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QStackedWidget, QTabBar, QWidget

from lenscast.runtime.evaluation import Outcome
from lenscast.runtime.review import metric_text, metric_title
from lenscast_ui.evaluate.choosers import ClassesView, ErrorsView, MatrixView, ScatterView, SuspectsView, View
from lenscast_ui.evaluate.fixing import FixBar
from lenscast_ui.evaluate.inspector import Inspector
from lenscast_ui.evaluate.samples import Samples
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.evaluate.threshold import ThresholdView
from lenscast_ui.widgets import STRETCH, Button, Card, Divider, Line, Stat, boxed, clear, column, row
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_VIEWS: tuple[type[View], ...] = MatrixView, ScatterView, ClassesView, ErrorsView, SuspectsView, ThresholdView


class Results(QWidget):
    rescore_requested = Signal()

    def __init__(self, workspace: Workspace, worker: Worker) -> None:
        super().__init__()
        self._project = workspace.project
        self.stats: dict[str, Stat] = {}
        self._kinds: list[type[View]] = []  # those of the tabs
        self._views: dict[type[View], View] = {}  # each is built when its tab is first chosen
        self._figures, self.outdated = row(gap=40), Line("", "warning")
        self.rescore = Button("Score again", "refresh", on_click=self.rescore_requested.emit)
        self.tabs = QTabBar(expanding=False)
        self.samples, self.fixes = Samples(self._project), FixBar(workspace)
        self.inspector = Inspector(self._project, worker)
        self._stack = QStackedWidget()
        self._content = row((self._stack, 4), (self.samples, 3), gap=12)
        self._notice = boxed(row(self.outdated, self.rescore, gap=12))
        top = Card(row(self._figures, STRETCH, self._notice), margin=(20, 12, 16, 12))
        main = Card(column(self.tabs, Divider(), gap=0), (self._content, 1), self.fixes, margin=(16, 6, 16, 14))
        self.setLayout(column(top, (row((main, 1), self.inspector, gap=12), 1), gap=12))
        self.tabs.currentChanged.connect(self._show_view)
        self.samples.selection_changed.connect(self._follow_selection)
        self.samples.grid.opened.connect(lambda sample: workspace.go("data", sample=sample))

    @property
    def view(self) -> View:
        kind = self._kinds[self.tabs.currentIndex()]
        if kind not in self._views:
            self._views[kind] = kind()
            self._views[kind].picked.connect(self._show_samples)
            self._stack.addWidget(self._views[kind])
        return self._views[kind]

    def present(self, scored: Scored, drift: Drift) -> None:
        self.scored, self._drift = scored, drift
        self._show_figures()
        self.inspector.set_model(scored)
        before = type(self.view) if self._kinds else None
        titles = {kind: title for kind in _VIEWS if (title := kind.title(scored))}
        self._kinds = []
        while self.tabs.count():
            self.tabs.removeTab(0)
        for kind, title in titles.items():
            number = self.tabs.addTab(title)
            if kind is before:
                self.tabs.setCurrentIndex(number)
        self._kinds = list(titles)
        self._show_view()
        self.show_drift(drift)

    def show_drift(self, drift: Drift) -> None:
        self._drift = drift
        self.outdated.setText(drift.words)
        self._notice.setVisible(bool(drift.words))
        self.samples.mark(drift)

    def _show_figures(self) -> None:
        evaluation = self.scored.evaluation
        clear(self._figures)
        self.stats = {}
        for name, value in evaluation.metrics.items():
            bounds = " to ".join(metric_text(name, bound) for bound in evaluation.intervals.get(name, ()))
            self.stats[name] = Stat(metric_title(name), metric_text(name, value), bounds and f"95% interval {bounds}")
        if evaluation.classes:
            errors = f"{len(self.scored.errors):,}"
            self.stats["errors"] = Stat("Errors", errors, f"of {evaluation.samples:,}")
            weakest = min(evaluation.classes, key=lambda figures: (not figures.samples, figures.f1))
            if weakest.f1 < 1:
                self.stats["weakest"] = Stat("Weakest class", weakest.name, f"F1 {weakest.f1:.1%}")
                self.stats["weakest"].setMaximumWidth(200)
        for stat in self.stats.values():
            self._figures.addWidget(stat)

    def _show_view(self) -> None:
        if not self._kinds:
            return
        place, direction = self.view.place, QBoxLayout.Direction
        self._stack.setCurrentWidget(self.view)
        self._stack.setVisible(place != "alone")
        self.samples.setVisible(place != "nowhere")
        self.fixes.setVisible(place != "nowhere")
        self._content.setDirection(direction.TopToBottom if place == "below" else direction.LeftToRight)
        self._content.setStretch(1, 4 if place == "below" else 3)
        self.view.present(self.scored)

    def _show_samples(self, heading: str, outcomes: list[Outcome]) -> None:
        self.samples.present(self.scored, self._drift, heading, outcomes, self.view.when_empty)
        self._follow_selection()
        if self.view.place == "nowhere":
            self._inspect(self.samples.outcomes)

    def _follow_selection(self) -> None:
        chosen = self.samples.selected()
        self.fixes.offer(chosen, bool(self.scored.evaluation.classes))
        self._inspect(chosen)

    def _inspect(self, chosen: list[Outcome]) -> None:
        if len(chosen) == 1 and (records := self._project.index.get([chosen[0].id])):
            self.inspector.inspect(chosen[0], records[0])
        else:
            self.inspector.clear()
