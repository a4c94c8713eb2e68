"""The panel that shows one sample in detail. Any image or table can be dropped on it to get a prediction."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog

from lenscast.core.images import SUFFIXES
from lenscast.core.tables.table import TABLE_SUFFIXES
from lenscast.labels.records import Record
from lenscast.labels.task_spec import AnswerKind
from lenscast.project import Project
from lenscast.runtime.decoders.verdict import Verdict
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui import engine_calls
from lenscast_ui.evaluate.anomaly_detail import AnomalyDetail
from lenscast_ui.evaluate.detail_views import ClassDetail, DetailView, LabelsDetail, RowDetail, TextDetail
from lenscast_ui.evaluate.mark_detail import MarkDetail
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.evaluate.samples import row_name
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job
from lenscast_ui.outcomes.inspection import VERDICT_TONES
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.drop import DropZone
from lenscast_ui.widgets.layout import boxed, column, row
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import ElidedLabel, Text, restyle
from lenscast_ui.worker import Worker

_DETAIL_VIEWS: dict[AnswerKind, type[DetailView]] = {
    AnswerKind.CLASS: ClassDetail,
    AnswerKind.LABELS: LabelsDetail,
    AnswerKind.TEXT: TextDetail,
    AnswerKind.VALUE: RowDetail,
    AnswerKind.ANOMALY: AnomalyDetail,
}
_UNFAMILIAR = "Unfamiliar: this is unlike the training data, so do not trust the answer."
_PREDICTING = "Asking the model"
_NARROW, _WIDE, _UNLIMITED = 276, 312, 2**24 - 1
_WIDE_SHARE = 0.36  # of the page


class SampleInspector(DropZone):
    stepped = Signal(int)  # to the previous or the next sample

    def __init__(self, project: Project, worker: Worker, result: RunEvaluation) -> None:
        self.choose = Button("Choose a file", on_click=self._ask_for_file)
        heading, text, icon = (
            ("Try any picture", "Drop one here, or select a sample to see it up close.", "image")
            if result.pictures
            else ("Try any table", "Drop a CSV file or a workbook here, or select a sample to see its values.", "table")
        )
        super().__init__(heading, text, self.choose, icon=icon, wants=self._accepts)
        self._project, self._worker, self._result = project, worker, result
        self._suffixes = SUFFIXES if result.pictures else frozenset(TABLE_SUFFIXES)
        self._page_width = 0
        self._answer: Job | None = None
        self._sample: int | None = None
        self.close_up = (MarkDetail if result.has_marks else _DETAIL_VIEWS[result.kind])(project, worker)
        self.name, self.verdict = ElidedLabel("", "muted", Qt.TextElideMode.ElideMiddle), ElidedLabel("", "heading")
        self.reason = Text(wrap=True)
        self.problem, self.progress = Text("", "error", wrap=True), ProgressStrip(cancellable=False)
        self.previous = Button("", "chevron-left", "quiet", lambda: self.stepped.emit(-1), "Previous picture")
        self.next = Button("", "chevron-right", "quiet", lambda: self.stepped.emit(1), "Next picture")
        self.enlarge = Button("", "expand", "quiet", tip="Fill the page, or go back")
        self.enlarge.setCheckable(True)
        another = Button("", "folder", "quiet", self._ask_for_file, "Try another file, or drop one here")
        top = row((column(self.verdict, self.name, gap=0), 1), self.previous, self.next, another, self.enlarge, gap=0)
        self.detail = boxed(column(top, self.reason, (self.close_up, 1), self.problem, self.progress, gap=6, margin=12))
        self.body.addWidget(self.detail, 1)
        self.enlarge.setVisible(self.close_up.is_wide)
        self.enlarge.toggled.connect(self._fit)
        self.close_up.heading_changed.connect(self.verdict.setText)
        self.close_up.job_started.connect(self._follow)
        self.close_up.failed.connect(self._fail)
        self.dropped.connect(lambda paths: self.try_file(paths[0]))
        self._fit(False)
        self.clear()

    def set_model(self, result: RunEvaluation) -> None:
        self._result = result
        self.clear()

    def fit_to(self, page_width: int) -> None:
        self._page_width = page_width
        self._fit(self.enlarge.isChecked())

    def clear(self) -> None:
        self._end()
        self.enlarge.setChecked(False)
        self._show_detail(False)

    def inspect(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self._begin(record.path)
        self._sample = record.id
        if record.values is not None:
            self.name.setText(row_name(record))
        self._show_verdict(style.judge(outcome) if style.judge else None, outcome.unfamiliar)
        self.close_up.show_outcome(outcome, record, style)

    def refresh(self) -> None:
        """Read the sample's labels again."""
        for record in self._project.index.get([self._sample] if self._sample else []):
            self.close_up.show_record(record)

    def try_file(self, path: Path) -> None:
        self._begin(str(path))
        self.verdict.setText(_PREDICTING)
        masks = self._project.cache / "tried"
        self._answer = self._worker.call(engine_calls.predict, self._result.run.folder, path, masks)
        self._follow(self._answer.then(self._show_answers, self._fail))

    def _show_answers(self, answers: list[dict[str, Any]]) -> None:
        if len(answers) == 1:
            answer = answers[0]
            self._show_verdict(
                Verdict.from_dict(answer) if "passes" in answer else None, bool(answer.get("unfamiliar"))
            )
        self.close_up.show_answers(answers)

    def _show_verdict(self, verdict: Verdict | None, unfamiliar: bool) -> None:
        self.reason.setText(verdict.text if verdict else _UNFAMILIAR)
        restyle(self.reason, role=VERDICT_TONES[verdict.result] if verdict else "warning")
        self.reason.setVisible(bool(verdict or unfamiliar))

    def _accepts(self, path: Path) -> bool:
        return path.suffix.lower() in self._suffixes and path.is_file()

    def _ask_for_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in sorted(self._suffixes))
        if name := QFileDialog.getOpenFileName(self, "Try a file", "", f"Files for this model ({patterns})")[0]:
            self.try_file(Path(name))

    def _begin(self, file: str) -> None:
        self._end()
        self.name.setText(Path(file).name)
        self._show_detail(True)
        self.close_up.begin(self._result, file)

    def _end(self) -> None:
        if self._answer:
            self._answer.cancel()
        self._answer = self._sample = None
        self.close_up.end()
        self.reason.hide()
        self.problem.hide()
        self.progress.hide()

    def _show_detail(self, filled: bool) -> None:
        hidden, shown = (self.invitation, self.detail) if filled else (self.detail, self.invitation)
        hidden.hide()  # first, or the window would grow to hold both
        shown.show()
        if filled != bool(self.property("filled")):
            restyle(self, filled=filled)

    def _fit(self, enlarged: bool) -> None:
        self.setFixedWidth(max(_WIDE, round(_WIDE_SHARE * self._page_width)) if self.close_up.is_wide else _NARROW)
        if enlarged:
            self.setMaximumWidth(_UNLIMITED)
        self.previous.setVisible(enlarged)
        self.next.setVisible(enlarged)

    def _follow(self, job: Job) -> None:
        self.progress.follow(job, "Running the model")

    def _fail(self, failure: Failure) -> None:
        if self.verdict.text() == _PREDICTING:
            self.verdict.setText("No answer")
        self.problem.setText(failure.message)
        self.problem.show()
