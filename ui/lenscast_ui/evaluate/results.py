"""An evaluation on the page: its figures, its views, their samples, and one of those up close."""

from collections.abc import Iterator

from PySide6.QtCore import QRectF, Signal
from PySide6.QtWidgets import QApplication, QBoxLayout, QTabBar, QWidget

from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui.evaluate.choosers import ClassesView, ErrorsView, MatrixView, ScatterView, SuspectsView, View
from lenscast_ui.evaluate.escapes import EscapesView
from lenscast_ui.evaluate.figures import Figures
from lenscast_ui.evaluate.fixing import FixBar
from lenscast_ui.evaluate.inspector import Inspector
from lenscast_ui.evaluate.mistakes import CharactersView, MistakesView
from lenscast_ui.evaluate.samples import Samples
from lenscast_ui.evaluate.scored import Drift, Scored
from lenscast_ui.evaluate.threshold import ThresholdView
from lenscast_ui.widgets import Card, Divider, column, row
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

_VIEWS: tuple[type[View], ...] = (
    MistakesView,
    MatrixView,
    ScatterView,
    ClassesView,
    ErrorsView,
    CharactersView,
    SuspectsView,
    ThresholdView,
    EscapesView,
)
_SHARES = {"beside": (3, 2), "below": (1, 1), "filtered": (0, 1), "alone": (0, 1), "nowhere": (1, 0)}


class Results(QWidget):
    """It is ready for `present` once `build` has been run to its end."""

    threshold_chosen = Signal(object, object)  # as a view's

    def __init__(self, parent: QWidget, workspace: Workspace, worker: Worker) -> None:
        super().__init__(parent)
        self._workspace, self._worker = workspace, worker
        self._kinds: list[type[View]] = []  # those of the tabs
        self._views: dict[type[View], View] = {}

    def build(self, scored: Scored) -> Iterator[QWidget]:
        """A part at a time, each for a turn of the event loop, since all at once can be felt."""
        project = self._workspace.project
        self.figures, self.tabs, self._content = Figures(), QTabBar(expanding=False), row(gap=12)
        self._main = Card(column(self.tabs, Divider(), gap=0), (self._content, 1), margin=(16, 6, 16, 14))
        lower = row((self._main, 1), gap=12)
        self.setLayout(column(self.figures, (lower, 1), gap=12))
        yield self
        self.samples = Samples(project, scored)
        self._content.addWidget(self.samples)
        yield self.samples
        self.fixes = FixBar(self._workspace, scored.kind)
        self._main.body.addWidget(self.fixes)
        yield self.fixes
        self.inspector = inspector = Inspector(project, self._worker, scored)
        lower.addWidget(inspector)
        yield inspector
        if kind := next((kind for kind in _VIEWS if kind.title(scored)), None):
            yield self._view(kind)
        self.tabs.currentChanged.connect(self._show_view)
        self.samples.selection_changed.connect(self._follow_selection)
        self.samples.opened.connect(self._open)
        inspector.stepped.connect(self.samples.step)
        inspector.enlarge.toggled.connect(self._main.setHidden)
        inspector.close_up.fix_asked.connect(self.fixes.make)
        inspector.close_up.place_asked.connect(self._open)

    def build_views(self) -> Iterator[QWidget]:
        """Those of the other tabs, in the same way."""
        return map(self._view, list(self._kinds))

    @property
    def view(self) -> View:
        return self._view(self._kinds[self.tabs.currentIndex()])

    def present(self, scored: Scored, drift: Drift) -> None:
        self.scored, self._drift = scored, drift
        self.figures.present(scored)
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
        self.figures.show_drift(drift)
        self.samples.view.mark(drift)
        self.inspector.refresh()

    def _view(self, kind: type[View]) -> View:
        if kind not in self._views:
            view = self._views[kind] = kind()
            view.picked.connect(self._show_samples)
            view.threshold_chosen.connect(self.threshold_chosen)
            self._content.insertWidget(0, view)
            view.hide()
        return self._views[kind]

    def _show_view(self) -> None:
        if not self._kinds:
            return
        shown, direction = self.view, QBoxLayout.Direction
        if self._main.isAncestorOf(QApplication.focusWidget() or self):
            self.tabs.setFocus()  # or hiding its holder would send it to the top of the window
        for part in (*self._views.values(), self.samples, self.fixes):
            part.hide()  # first, or for a moment they would need more room, and the window would grow
        self._content.setDirection(direction.LeftToRight if shown.place == "beside" else direction.TopToBottom)
        self._content.setSpacing(0 if shown.place == "filtered" else 12)
        for part, share in zip((shown, self.samples), _SHARES[shown.place], strict=True):
            self._content.setStretchFactor(part, share)
        shown.setVisible(shown.place != "alone")
        self.samples.setVisible(shown.place != "nowhere")
        self.fixes.setVisible(shown.place != "nowhere")
        shown.present(self.scored)

    def _show_samples(self, heading: str, outcomes: list[Outcome]) -> None:
        view = self.view
        self.samples.present(self.scored, self._drift, (heading, outcomes), view.marks_style, view.when_empty)
        if view.place == "nowhere":
            self._inspect(self.samples.outcomes)
        elif self.inspector.close_up.roomy and self.samples.outcomes:
            self.samples.step(0)  # so much room is not left empty
        else:
            self._follow_selection()

    def _follow_selection(self) -> None:
        chosen = self.samples.selected()
        self.fixes.offer(chosen)
        self._inspect(chosen)

    def _inspect(self, chosen: list[Outcome]) -> None:
        if len(chosen) == 1 and (records := self._workspace.project.index.get([chosen[0].id])):
            self.inspector.inspect(chosen[0], records[0], self.view.marks_style)
        else:
            self.inspector.clear()

    def _open(self, sample: int, place: QRectF | None = None) -> None:
        self._workspace.go("data", sample=sample, place=place)
