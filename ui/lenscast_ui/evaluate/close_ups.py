"""What the inspector shows of one sample: its class, its text, or its row."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from lenscast.datasets import edits
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.review import number_text
from lenscast_ui import engine_calls
from lenscast_ui.evaluate.answer import Picture, Scores, heated
from lenscast_ui.evaluate.readings import Reading
from lenscast_ui.evaluate.scored import Scored
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.outcomes.marks import Style
from lenscast_ui.widgets import STRETCH, Segments, Table, Text, boxed, column
from lenscast_ui.worker import Worker

_MOST_ROWS = 500


class CloseUp(QWidget):
    """After `begin` comes either a sample's outcome or, for a file that is being tried, the model's answers."""

    said = Signal(str)  # the heading
    asking = Signal(Job)  # the model
    failed = Signal(Failure)
    fix_asked = Signal(object)  # an edit of the project, to be called
    place_asked = Signal(int, object)  # a sample, and the rectangle in it or None, to show on the Data page
    roomy: ClassVar[bool] = False  # it gains from more room

    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__()
        self._project, self._worker = project, worker
        self._jobs: dict[str, Job] = {}

    def begin(self, scored: Scored, file: str) -> None:
        self._scored, self._file = scored, file

    def show_outcome(self, outcome: Outcome, record: Record, style: Style) -> None:
        raise NotImplementedError

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        raise NotImplementedError

    def show_record(self, record: Record) -> None:
        """The sample's labels may have been changed."""

    def end(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        self._jobs = {}

    def _start(self, what: str, job: Job, succeeded: Callable[[Any], object]) -> None:
        self._jobs[what] = job.then(succeeded, self.failed.emit)

    def _load_thumbnail(self, then: Callable[[NDArray[np.uint8]], object]) -> None:
        self._start("pixels", in_thread(self, thumbnail, self._file, self._project.cache, self._scored.intensity), then)


class ClassCloseUp(CloseUp):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.picture, self.scores = Picture(), Scores()
        self.view = Segments({"picture": "Picture", "heat": "Where it looked"})
        self.view.chosen.connect(self._show_view)
        self.setLayout(column((self.picture, 1), self.view, 2, self.scores))

    def begin(self, scored: Scored, file: str) -> None:
        super().begin(scored, file)
        self._pixels: NDArray[np.uint8] | None = None
        self._heat: NDArray[np.float32] | None = None
        self.scores.show_scores({})
        self._load_thumbnail(self._keep_pixels)
        self._show_view()

    def show_outcome(self, outcome: Outcome, record: Record, style: Style) -> None:
        self.said.emit(f"Answer: {outcome.answer}")
        self.scores.show_scores(outcome.scores, record.label)

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.said.emit(f"Answer: {answers[0]['label']}")
        self.scores.show_scores(answers[0]["scores"])

    def _show_view(self) -> None:
        wanted = self.view.value() == "heat"
        if wanted and "heat" not in self._jobs:
            job = self._worker.call(engine_calls.heat_map, self._scored.run.folder, self._file)
            self._start("heat", job, self._keep_heat)
            self.asking.emit(job)
        pixels, heat = self._pixels, self._heat if wanted else None
        self.picture.show_pixels(pixels if pixels is None or heat is None else heated(pixels, heat))

    def _keep_pixels(self, pixels: NDArray[np.uint8]) -> None:
        self._pixels = pixels
        self._show_view()

    def _keep_heat(self, heat: NDArray[np.float32]) -> None:
        self._heat = heat
        self._show_view()


class TextCloseUp(CloseUp):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.picture, self.reading, self.label = Picture(), Reading(), QLineEdit()
        self.picture.setFixedHeight(130)
        self.label.setAccessibleName("Label")
        self.label.returnPressed.connect(self._save)
        note = Text("If the label is wrong, type the right one and press Enter.", "caption", wrap=True)
        self._fix = boxed(column(note, self.label, gap=6))
        self.setLayout(column(self.picture, self.reading, 4, self._fix, STRETCH))

    def begin(self, scored: Scored, file: str) -> None:
        super().begin(scored, file)
        self.picture.show_pixels(None)
        self.reading.hide()
        self._fix.hide()
        self._load_thumbnail(self.picture.show_pixels)

    def show_outcome(self, outcome: Outcome, record: Record, style: Style) -> None:
        self.said.emit(f"{'Misread' if outcome.loss else 'Read rightly'}, {outcome.score:.0%} sure")
        self.reading.show_texts(str(outcome.truth), str(outcome.answer), self._scored.match_case)
        self._fix.show()
        self.label.setModified(False)
        self.show_record(record)

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.said.emit(f"Read, {answers[0]['score']:.0%} sure")
        self.reading.show_texts(None, answers[0]["text"], self._scored.match_case)

    def show_record(self, record: Record) -> None:
        self._id = record.id
        if not self.label.isModified():
            self.label.setText(record.text or "")

    def _save(self) -> None:
        self.label.setModified(False)
        self.fix_asked.emit(partial(edits.set_text, self._project, [self._id], self.label.text()))


class RowCloseUp(CloseUp):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.values = Table("Values")
        self.setLayout(column(self.values))

    def begin(self, scored: Scored, file: str) -> None:
        self.values.fill([], [])

    def show_outcome(self, outcome: Outcome, record: Record, style: Style) -> None:
        self.said.emit(f"Answer: {number_text(outcome.answer)}")
        cells = [[name, "" if value is None else number_text(value)] for name, value in (record.values or {}).items()]
        self.values.fill(["Column", "Value"], cells, [1])

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        said = [number_text(answer["value"]) for answer in answers[:_MOST_ROWS]]
        many = f"{len(said):,} of {len(answers):,} answers" if answers[_MOST_ROWS:] else "Answers"
        self.said.emit(many if answers[1:] else f"Answer: {said[0]}")
        self.values.fill(["Row", "Predicted"], [[str(number), text] for number, text in enumerate(said, 1)], [1])
