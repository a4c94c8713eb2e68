"""Runs the self-test, and shows its report."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QPlainTextEdit, QWidget

from lenscast_ui import engine_calls
from lenscast_ui.failure import Failure
from lenscast_ui.theme import theme
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.worker import Worker
from lenscast_ui.worker_process import job_progress

if TYPE_CHECKING:
    from lenscast.self_test import SelfTest

_COPY = "Copy the report"


class SelfTestDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        self.progress = ProgressStrip(cancellable=False)
        self.report = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.report.setAccessibleName("Report")
        text = (
            "Lenscast trains, exports and reloads a small model of each task on each device, with drawn data. "
            "That takes a few minutes, and needs no network."
        )
        super().__init__(parent, "Self-test", text, self.progress, (self.report, 1), answers=(_COPY,), cancel="Close")
        self.report.setFont(theme.code_font())
        self.report.setMinimumSize(660, 340)
        self.report.hide()
        self.buttons[_COPY].setEnabled(False)
        self._worker = Worker(self)
        job = self._worker.call(engine_calls.self_test, progress=job_progress)
        self.progress.follow(job).then(self._show, self._fail)
        self.finished.connect(self._close)

    def _show(self, result: "SelfTest") -> None:
        failed = sum(not check.passed for check in result.checks)
        verdict = f"{failed} of {len(result.checks)} checks failed. Please paste the report into a bug report."
        self._end(verdict if failed else "Every task works on this computer.", result.report)

    def _fail(self, failure: Failure) -> None:
        self._end("The self-test could not run.", f"{failure.message}\n{failure.details}")

    def _end(self, verdict: str, report: str) -> None:
        self.text.setText(verdict)
        self.report.setPlainText(report)
        self.report.show()
        self.buttons[_COPY].setEnabled(True)

    def _close(self) -> None:
        if self.answer == _COPY:
            QApplication.clipboard().setText(self.report.toPlainText())
        self._worker.stop()
        self.deleteLater()
