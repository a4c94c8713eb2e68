"""The bar that fixes the labels of the selected samples, using the same edits as the Data page."""

from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from lenscast.datasets import edits
from lenscast.labels.task_spec import AnswerKind
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui.evaluate.anomaly_detail import TEACH_TIP
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import STRETCH, row
from lenscast_ui.workspace import Workspace

Edit = Callable[[], object]


class FixBar(QWidget):
    failed = Signal(Failure)
    teach_requested = Signal(object)  # outcomes that are good

    def __init__(self, workspace: Workspace, kind: AnswerKind) -> None:
        super().__init__()
        self._workspace, self._project = workspace, workspace.project
        self._selected: list[Outcome] = []
        self._fix_edits: list[list[int]] = []  # for each fix, the numbers of its edits in the project's journal
        self._queue: deque[Callable[[], list[int] | None]] = deque()
        self.accept = Button(
            "Accept the answer", "check", on_click=self._accept, tip="Make the model's answer the label"
        )
        self.label = Select(name="Label as")
        self.label.setMinimumWidth(130)
        self._toggles = kind == AnswerKind.LABELS
        self.label.setPlaceholderText("Add or remove…" if self._toggles else "Label as…")
        self.exclude = Button("Exclude", on_click=self._exclude, tip="Leave out of training and evaluation")
        self.undo = Button("Undo", "undo", "quiet", self._undo)
        self.browse = Button("Open in Data", "data", "quiet", self._browse)
        self.teach = Button("", on_click=lambda: self.teach_requested.emit(self._selected), tip=TEACH_TIP)
        self.teach.hide()
        self._teaches = kind == AnswerKind.ANOMALY
        self.setLayout(row(self.teach, self.accept, self.label, self.exclude, self.undo, STRETCH, self.browse))
        setters: dict[AnswerKind, Callable[..., None]] = {
            AnswerKind.TEXT: edits.set_text,
            AnswerKind.LABELS: edits.set_labels,
        }
        self._set = setters.get(kind, edits.set_label)
        if kind not in (AnswerKind.CLASS, AnswerKind.LABELS, AnswerKind.TEXT):
            self.accept.hide()
        if kind not in (AnswerKind.CLASS, AnswerKind.LABELS):
            self.label.hide()
        self.label.chosen.connect(self._relabel)
        workspace.data_changed.connect(self._refresh)
        self._refresh()

    def make(self, *steps: Edit) -> None:
        """Apply the edits as one fix, which a single Undo reverts."""
        self._enqueue(partial(_apply_edits, self._project, steps))

    def offer(self, chosen: list[Outcome]) -> None:
        self._selected = chosen
        self.teach.set(f"These {len(chosen):,} are good", "check")
        self.teach.setVisible(self._teaches and len(chosen) > 1)  # one alone has its button in the inspector
        self.accept.setEnabled(any(outcome.answer != outcome.truth for outcome in chosen))
        for widget in (self.label, self.exclude, self.browse):
            widget.setEnabled(bool(chosen))

    def _refresh(self) -> None:
        self.label.set_choices({name: name for name in self._project.classes})
        self.label.setCurrentIndex(-1)
        self.undo.setVisible(
            bool(self._fix_edits) and self._fix_edits[-1][-1] == self._project.index.journal.last_edit()
        )

    def _ids(self) -> list[int]:
        return [outcome.id for outcome in self._selected]

    def _accept(self) -> None:
        by_answer = defaultdict(list)
        for outcome in self._selected:
            by_answer[str(outcome.answer) if outcome.named is None else tuple(outcome.named)].append(outcome.id)
        self.make(*(partial(self._set, self._project, ids, answer) for answer, ids in by_answer.items()))

    def _relabel(self, name: str) -> None:
        self.make(partial(edits.toggle_label if self._toggles else edits.set_label, self._project, self._ids(), name))

    def _exclude(self) -> None:
        self.make(partial(edits.exclude, self._project, self._ids()))

    def _browse(self) -> None:
        self._workspace.go("data", ids=self._ids(), title="From Evaluate")

    def _undo(self) -> None:
        self._enqueue(partial(_undo_edits, self._project, self._fix_edits.pop()))

    def _enqueue(self, work: Callable[[], list[int] | None]) -> None:
        """Run edits in order on a thread, because an import may hold the index."""
        self._queue.append(work)
        if len(self._queue) == 1:
            self._next()

    def _next(self) -> None:
        self.setEnabled(not self._queue)
        if self._queue:
            job = in_thread(self, self._queue[0])
            job.then(lambda edit_ids: self._fix_edits.extend([edit_ids] if edit_ids else []), self.failed.emit)
            job.ended.connect(self._on_edit_done)

    def _on_edit_done(self) -> None:
        self._queue.popleft()
        self._next()
        self._workspace.announce_data()


def _apply_edits(project: Project, steps: tuple[Edit, ...]) -> list[int]:
    before, edit_ids = project.index.journal.last_edit(), []
    for step in steps:
        step()
        if (
            (number := project.index.journal.last_edit()) and number != before and number not in edit_ids
        ):  # or it changed nothing
            edit_ids.append(number)
    return edit_ids


def _undo_edits(project: Project, edit_ids: list[int]) -> None:
    for number in reversed(edit_ids):
        if project.index.journal.last_edit() == number:
            edits.undo(project)
