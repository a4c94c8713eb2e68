"""Asks how a run is to be trained again."""

from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from lenscast.config import parse_assignments
from lenscast.core.errors import LenscastError
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import Run
from lenscast.runs.start import create_run_like
from lenscast_ui.failure import Failure
from lenscast_ui.theme import theme
from lenscast_ui.widgets import Dialog, Text


class AgainDialog(Dialog):
    """Stays open while the changes have a fault. Afterwards `made` is the new run, which is in the queue."""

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
