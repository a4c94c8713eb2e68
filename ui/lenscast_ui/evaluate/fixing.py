"""Fixes the labels of the selected samples, through the same edits as the Data page."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from lenscast.datasets import edits
from lenscast.labels.task_spec import AnswerKind
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.widgets import STRETCH, Button, Select, row
from lenscast_ui.workspace import Workspace

Edit = Callable[[], object]


class FixBar(QWidget):
    failed = Signal(Failure)

    def __init__(self, workspace: Workspace, kind: AnswerKind) -> None:
        super().__init__()
        self._workspace, self._project = workspace, workspace.project
        self._chosen: list[Outcome] = []
        self._made: list[list[int]] = []  # for each fix, the numbers of its edits in the project's journal
        self._waiting: deque[Callable[[], list[int] | None]] = deque()
        self.accept = Button(
            "Accept the answer", "check", on_click=self._accept, tip="Make the model's answer the label"
        )
        self.label = Select(name="Label as")
        self.label.setMinimumWidth(130)
        self.label.setPlaceholderText("Label as…")
        self.exclude = Button("Exclude", on_click=self._exclude, tip="Leave out of training and evaluation")
        self.undo = Button("Undo", "undo", "quiet", self._undo)
        self.browse = Button("Open in Data", "data", "quiet", self._browse)
        self.setLayout(row(self.accept, self.label, self.exclude, self.undo, STRETCH, self.browse))
        self._set = edits.set_text if kind == AnswerKind.TEXT else edits.set_label
        if kind not in (AnswerKind.CLASS, AnswerKind.TEXT):
            self.accept.hide()
        if kind != AnswerKind.CLASS:
            self.label.hide()
        self.label.chosen.connect(self._relabel)
        workspace.data_changed.connect(self._refresh)
        self._refresh()

    def make(self, *steps: Edit) -> None:
        """As one fix, which Undo takes back."""
        self._work(partial(_numbered, self._project, steps))

    def offer(self, chosen: list[Outcome]) -> None:
        self._chosen = chosen
        self.accept.setEnabled(any(outcome.answer != outcome.truth for outcome in chosen))
        for widget in (self.label, self.exclude, self.browse):
            widget.setEnabled(bool(chosen))

    def _refresh(self) -> None:
        self.label.set_choices({name: name for name in self._project.classes})
        self.label.setCurrentIndex(-1)
        self.undo.setVisible(bool(self._made) and self._made[-1][-1] == self._project.index.journal.last_edit())

    def _ids(self) -> list[int]:
        return [outcome.id for outcome in self._chosen]

    def _accept(self) -> None:
        by_answer = defaultdict(list)
        for outcome in self._chosen:
            by_answer[str(outcome.answer)].append(outcome.id)
        self.make(*(partial(self._set, self._project, ids, answer) for answer, ids in by_answer.items()))

    def _relabel(self, name: str) -> None:
        self.make(partial(edits.set_label, self._project, self._ids(), name))

    def _exclude(self) -> None:
        self.make(partial(edits.exclude, self._project, self._ids()))

    def _browse(self) -> None:
        self._workspace.go("data", ids=self._ids(), title="From Evaluate")

    def _undo(self) -> None:
        self._work(partial(_take_back, self._project, self._made.pop()))

    def _work(self, work: Callable[[], list[int] | None]) -> None:
        """In order, and on a thread, since an import may hold the index."""
        self._waiting.append(work)
        if len(self._waiting) == 1:
            self._next()

    def _next(self) -> None:
        self.setEnabled(not self._waiting)
        if self._waiting:
            job = in_thread(self, self._waiting[0])
            job.then(lambda made: self._made.extend([made] if made else []), self.failed.emit)
            job.ended.connect(self._announce)

    def _announce(self) -> None:
        self._waiting.popleft()
        self._next()
        self._workspace.announce_data()


def _numbered(project: Project, steps: tuple[Edit, ...]) -> list[int]:
    before, made = project.index.journal.last_edit(), []
    for step in steps:
        step()
        if (
            (number := project.index.journal.last_edit()) and number != before and number not in made
        ):  # or it changed nothing
            made.append(number)
    return made


def _take_back(project: Project, made: list[int]) -> None:
    for number in reversed(made):
        if project.index.journal.last_edit() == number:
            edits.undo(project)
