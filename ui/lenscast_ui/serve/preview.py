"""Previews the pipeline on a dropped image, op by op, and runs again after each edit."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QFileDialog

from lenscast.core.images import SUFFIXES
from lenscast.project import trust
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job
from lenscast_ui.serve.document import PipelineDocument
from lenscast_ui.serve.trace_card import TraceCard
from lenscast_ui.serve.worker_jobs import Example, TraceResult, trace_example
from lenscast_ui.trust_dialog import may_run_files
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.drop import DropZone
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, row, scrolling
from lenscast_ui.widgets.text import ElidedLabel, Text, restyle
from lenscast_ui.worker import Worker

_DEBOUNCE_MS = 300  # in typing, before the pipeline is tried again


class PreviewPanel(DropZone):
    ended = Signal()

    def __init__(self, document: PipelineDocument) -> None:
        self.choose = Button("Choose a file", on_click=self._ask_for_file)
        self.sample_button = Button("Take one from the project", on_click=self._try_sample)
        super().__init__("", "", self.choose, self.sample_button, icon="image", wants=_is_image)
        self.document = document
        self.example: Example | None = None  # what is being tried
        self.result = TraceResult([], {})
        self.cards: list[TraceCard] = []
        self._project_sample: Example | None = None
        self._worker = Worker(self, stay_alive=True)
        self._job: Job | None = None
        self._tried: object = None
        self.name, self.status = ElidedLabel("", "strong", Qt.TextElideMode.ElideMiddle), Text("", "muted")
        self.problem = Text("", "error", wrap=True, centred=True)
        self.another = Button("", "folder", "quiet", self._ask_for_file, "Try another file, or drop one here")
        self.again = Button("", "refresh", "quiet", partial(self._run, asked=True), "Try it again")
        self._row = row(gap=2)
        self._strip = scrolling(self._row)
        self._strip.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        head = row(self.name, 4, self.status, STRETCH, self.again, self.another, gap=4, margin=(6, 0, 0, 0))
        self._detail = boxed(column(head, (self.problem, 1), (self._strip, 1), gap=2, margin=(10, 8, 10, 8)))
        self._detail.hide()
        self.body.addWidget(self._detail, 1)
        self._debounce = QTimer(self, singleShot=True, interval=_DEBOUNCE_MS)
        self._debounce.timeout.connect(self._run)
        self.dropped.connect(lambda paths: self.try_example(paths[0]))
        document.changed.connect(self._on_document_changed)
        self.offer(None)

    def offer(self, example: Example | None) -> None:
        """Offer one of the project's samples as the example."""
        self._project_sample, table = example, isinstance(example, dict)
        self.sample_button.setVisible(example is not None)
        self.choose.setVisible(not table)
        self.invitation.glyph.set_icon("table" if table else "image", "faint")
        if table:
            self.invitation.say("Try a row", "See what every op makes of it, and how long each takes.")
        else:
            self.invitation.say("Drop any image here", "See what every op makes of it, and how long each takes.")

    def try_example(self, example: Example) -> None:
        self.example = example
        self.name.setText(example.name if isinstance(example, Path) else "A row of the project")
        had_focus = self.sample_button.hasFocus() or self.choose.hasFocus()
        self.invitation.hide()
        self._detail.show()
        if had_focus:
            self.another.setFocus()
        restyle(self, filled=True)
        self._show(TraceResult([], {}))
        self._run(asked=True)

    def _try_sample(self) -> None:
        if self._project_sample is not None:
            self.try_example(self._project_sample)

    def _ask_for_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in sorted(SUFFIXES))
        if name := QFileDialog.getOpenFileName(self, "Try an image", "", f"Images ({patterns})")[0]:
            self.try_example(Path(name))

    def _on_document_changed(self) -> None:
        if self.example is not None and (self.document.definition, self.document.is_valid) != self._tried:
            self._cancel_job()
            self._tried = None
            self._strip.setEnabled(False)
            self._debounce.start()

    def _cancel_job(self) -> None:
        self._debounce.stop()
        if self._job and self._job.running:
            self._job.cancel()

    def _run(self, asked: bool = False) -> None:
        self._cancel_job()
        definition = self.document.definition
        self._tried = definition, self.document.is_valid
        files = definition.code_files()
        if not self.document.is_valid:
            self._show(TraceResult([], {}), "It is tried as soon as the pipeline can run.", "muted")
        elif not (may_run_files(self, files) if asked else all(map(trust.is_script_trusted, files))):
            self._show(
                TraceResult([], {}), "The pipeline has code that you have yet to trust. Try it again to do so.", "muted"
            )
        else:
            assert self.example is not None
            self.status.setText("Running")
            self._job = self._worker.call(trace_example, definition, self.example)
            self._job.then(self._show, self._fail)

    def _fail(self, failure: Failure) -> None:
        self._show(TraceResult([], {}), failure.message)

    def _show(self, result: TraceResult, problem: str = "", role: str = "error") -> None:
        self.result, problem = result, problem or " ".join(result.errors.values())
        clear(self._row)
        self.cards = [TraceCard(stage, self.document.schemas[stage.name].list_name) for stage in result.stages]
        for card in self.cards:
            self._row.addWidget(card, 1)
        self.status.setText(f"{milliseconds(sum(stage.ms for stage in result.stages))} in all" if self.cards else "")
        self.problem.setText(problem)
        restyle(self.problem, role=role)
        self.problem.setVisible(bool(problem))
        self._strip.setVisible(not problem)
        self._strip.setEnabled(True)
        self.ended.emit()


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()
