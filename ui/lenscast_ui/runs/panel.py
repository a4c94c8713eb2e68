"""The Runs tab: keeps the table of runs current, and handles its buttons and the Train again dialog."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer, QUrl
from PySide6.QtGui import QDesktopServices, QHideEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QMenu, QPlainTextEdit, QStackedWidget, QWidget

from lenscast.config import parse_assignments
from lenscast.core.errors import LenscastError
from lenscast.core.wording import counted
from lenscast.project import Project
from lenscast.runs.compare import Summary, summaries
from lenscast.runs.history import History
from lenscast.runs.lifecycle import create_run_like, delete_run
from lenscast.runs.queue import RunQueue
from lenscast.runs.report import write_report
from lenscast.runs.run import Run
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.runs.comparison import RunComparison
from lenscast_ui.runs.table import RunsTable
from lenscast_ui.theme import theme
from lenscast_ui.trust_dialog import may_run_code
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import Dialog, ask, show_in_folder
from lenscast_ui.widgets.layout import STRETCH, boxed, column, form, row
from lenscast_ui.widgets.panels import Card, EmptyState
from lenscast_ui.widgets.text import Text
from lenscast_ui.workspace import Workspace

_POLL_MS = 1500
_MAX_IDLE_POLLS = 4  # polls; the queue's process takes a moment to start


class RetrainDialog(Dialog):
    """Asks for changes to a run's settings, and stays open while they are invalid. `made` is the queued run."""

    FORM = "Open in the form"

    def __init__(self, parent: QWidget, run: Run, busy: bool) -> None:
        self._run = run
        self.made: Run | None = None
        self.changes = QPlainTextEdit(placeholderText="core.seed=1", tabChangesFocus=True)
        self.changes.setAccessibleName("Changes")
        self.changes.setFont(theme.code_font())
        self.changes.setFixedHeight(84)
        self.keep_weights = QCheckBox("Start from its weights")
        self.keep_weights.setEnabled(run.has_model)
        self.problem = Text("", "error", wrap=True)
        text = "A new run with the same settings, on the data as it is now. To change any, write one on each line."
        answers = ("Add to the queue" if busy else "Train", self.FORM)
        super().__init__(
            parent, f"Train again from {run.name}", text, self.changes, self.keep_weights, self.problem, answers=answers
        )
        self.problem.hide()

    def accept(self) -> None:
        if self.answer != self.FORM:
            try:
                changes = parse_assignments(filter(str.strip, self.changes.toPlainText().splitlines()))
                self.made = create_run_like(self._run, changes, self.keep_weights.isChecked())
                RunQueue(self._run.project).add(self.made)
            except (LenscastError, OSError) as error:
                self.answer = None
                self.problem.setText(Failure.of(error).message)
                self.problem.show()
                return
        super().accept()


class NotesDialog(Dialog):
    def __init__(self, parent: QWidget, run: Run) -> None:
        notes = run.notes
        self.title = QLineEdit(notes.title, placeholderText="New lighting", maxLength=80)
        self.note = QPlainTextEdit(placeholderText="What you changed, and what you learnt", tabChangesFocus=True)
        self.note.setPlainText(notes.note)
        self.note.setFixedHeight(96)
        text = f"Its folder, its exports and commands still call it {run.name}."
        fields = form(("Name", self.title), ("Note", self.note))
        super().__init__(parent, "Name this run", text, fields, answers=("Save",))
        self.title.setFocus()


class RunsPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self._project = workspace, workspace.project
        self._queue = RunQueue(self._project)
        self._listing: tuple[list[Summary], list[Path]] | None = None
        self._refreshing = self._refresh_pending = False
        self._idle_polls = 0
        self._to_select: Path | None = None
        self.table, self.comparison = RunsTable(), RunComparison(self._project.spec.reads("core.lr"))
        self.banner, self.stalled = Banner(), Banner(closable=False)
        self.again = self._button("Train again", "refresh", self._train_again, "A new run with these settings")
        self.evaluate = self._button("Evaluate", "evaluate", lambda run: workspace.go("evaluate", run=run))
        self.rename = self._button("Name", "tag", self._rename, "Give it a name and a note (F2)")
        self.rename.setShortcut("F2")
        self.report = self._button("Open report", "file", self._open_report)
        self.save = self._button("Save CSV", "table", self._save_csv, "Save its losses and metrics, step by step")
        self.earlier = self._button("Earlier", "sort-up", lambda run: self._work(self._queue.move, run, -1))
        self.later = self._button("Later", "sort-down", lambda run: self._work(self._queue.move, run, 1))
        self.unqueue = self._button("Take off the queue", "close", self._unqueue)
        for button in (self.earlier, self.later, self.unqueue):
            button.hide()  # they take the place of others; all together would widen the window
        self.more = Button("", "more", "quiet", tip="More")
        self.menu = QMenu(self)
        self.more.setMenu(self.menu)
        self.entries = {
            text: self.menu.addAction(text, partial(self._on_selected, action))
            for text, action in {
                "Show its training": self._show_training,
                "Resume in the queue": self._resume,
                "Show its folder": lambda run: show_in_folder(run.folder),
                "Delete…": self._delete,
            }.items()
        }
        buttons = self.again, self.evaluate, self.rename, self.report, self.save, self.earlier, self.later, self.unqueue
        listing = Card(row(*buttons, STRETCH, self.more, gap=4), (self.table, 1), gap=2, margin=(10, 8, 10, 8))
        self._stack = QStackedWidget()
        self._stack.addWidget(QWidget())
        self._empty = EmptyState("queue", "No runs yet", "Each training becomes a run that you can compare here.")
        self._filled = boxed(column(listing, (self.comparison, 1), gap=12))
        self._stack.addWidget(self._empty)
        self._stack.addWidget(self._filled)
        self.setLayout(column(self.banner, self.stalled, (self._stack, 1), gap=12))
        self._timer = QTimer(self, interval=_POLL_MS)
        self._timer.timeout.connect(self.refresh)
        workspace.runs_changed.connect(self.refresh)
        self.table.itemSelectionChanged.connect(self._update_buttons)
        self.table.ticks_changed.connect(self._compare)
        self.table.doubleClicked.connect(lambda: self._on_selected(self._show_training))
        self.comparison.failed.connect(self.banner.fail)

    def refresh(self) -> None:
        self._refresh_pending = self._refreshing
        if self.isVisible() and not self._refreshing:
            self._refreshing = True
            in_thread(self, _list_runs, self._project).then(self._present, self.banner.fail).ended.connect(
                self._on_refreshed
            )

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()
        self.refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._timer.stop()

    def _on_refreshed(self) -> None:
        self._refreshing = False
        if self._refresh_pending:
            self.refresh()

    def _present(self, listing: tuple[list[Summary], list[Path], bool]) -> None:
        (rows, queue, working), before = listing, self._listing
        self._listing = rows, queue
        if self._listing != before:
            self._stack.setCurrentWidget(self._filled if rows else self._empty)
            self.table.show_runs(rows, queue)
            if any(row.run == self._to_select for row in rows):
                self.table.select(self._to_select)
                self._to_select = None
            self._update_buttons()
        if self._listing != before or any(row.status == "running" for row in self.table.ticked()):
            self._compare()
        self._idle_polls = self._idle_polls + 1 if queue and not working else 0
        if self._idle_polls == _MAX_IDLE_POLLS:
            message = f"The queue has {counted(len(queue), 'run')} but is not working, as after a restart."
            self.stalled.say(message, "warning", {"Start the queue": self._start_queue})
        elif not self._idle_polls:
            self.stalled.hide()
        if before and [(row.run, row.status) for row in rows] != [(row.run, row.status) for row in before[0]]:
            self._workspace.runs_changed.emit()

    def _compare(self) -> None:
        self.comparison.show_runs(self.table.ticked(), self.table.colours)

    def _update_buttons(self) -> None:
        if not (chosen := self.table.selected()):
            return
        waiting = chosen.run in self.table.queue
        for button in (self.earlier, self.later, self.unqueue):
            button.setVisible(waiting)
        for button in (self.evaluate, self.report, self.save):
            button.setVisible(not waiting)
            button.setEnabled(chosen.has_model if button is self.evaluate else chosen.status != "new")
        self.earlier.setEnabled(waiting and chosen.run != self.table.queue[0])
        self.later.setEnabled(waiting and chosen.run != self.table.queue[-1])
        self.entries["Resume in the queue"].setEnabled(chosen.status in ("new", "stopped", "failed", "interrupted"))
        self.entries["Delete…"].setEnabled(chosen.status != "running")

    def _button(self, text: str, icon: str, action: Callable[[Run], object], tip: str = "") -> Button:
        return Button(text, icon, "quiet", partial(self._on_selected, action), tip)

    def _on_selected(self, action: Callable[[Run], object]) -> None:
        if chosen := self.table.selected():
            self.banner.hide()
            try:
                run = Run(chosen.run)
            except LenscastError as error:
                self.banner.fail(Failure.of(error))
            else:
                action(run)

    def _work(self, function: Callable[..., Any], *args: Any, then: Callable[[Any], object] = bool) -> None:
        job = in_thread(self, function, *args).then(lambda result: then(result), self.banner.fail)
        job.ended.connect(self._workspace.runs_changed)

    def _show_training(self, run: Run) -> None:
        self._workspace.go("train", run=run)

    def _train_again(self, run: Run) -> None:
        if not may_run_code(self, self._project):
            return
        dialog = RetrainDialog(self, run, any(row.status in ("running", "queued") for row in self.table.rows))
        if dialog.ask() == dialog.FORM:
            self._workspace.go("train", again=run)
        elif dialog.made:
            self._to_select, self._idle_polls = dialog.made.folder, 0
            self._workspace.runs_changed.emit()

    def _rename(self, run: Run) -> None:
        dialog = NotesDialog(self, run)
        if dialog.ask():
            self._work(run.describe, dialog.title.text(), dialog.note.toPlainText())

    def _resume(self, run: Run) -> None:
        if may_run_code(self, self._project):
            self._work(self._queue.add, run)

    def _start_queue(self) -> None:
        if may_run_code(self, self._project):
            self._idle_polls = 0
            self._work(self._queue.start)

    def _unqueue(self, run: Run) -> None:
        self._work(delete_run if run.record.status == "new" else self._queue.remove, run)

    def _open_report(self, run: Run) -> None:
        self._work(write_report, run, then=lambda path: QDesktopServices.openUrl(QUrl.fromLocalFile(path)))

    def _save_csv(self, run: Run) -> None:
        suggested = Path.home() / f"{self._project.name}-{run.name}.csv"
        if name := QFileDialog.getSaveFileName(self, "Save the metrics", str(suggested), "CSV (*.csv)")[0]:
            self._work(
                lambda: History(run).write_csv(name), then=lambda _: self.banner.say(f"Saved {name}.", "success")
            )

    def _delete(self, run: Run) -> None:
        if ask(
            self, f"Delete {run.name}?", "Its model, checkpoints and curves go for good. Its exports stay.", "Delete"
        ):
            self._work(delete_run, run)


def _list_runs(project: Project) -> tuple[list[Summary], list[Path], bool]:
    queue = RunQueue(project)
    return summaries(project), [run.folder for run in queue.runs()], queue.is_working
