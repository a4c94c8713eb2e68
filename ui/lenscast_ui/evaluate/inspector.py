"""One sample up close, and the place to drop any picture or table for the model to answer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

from lenscast.datasets.records import Record
from lenscast.datasets.thumbnails import thumbnail
from lenscast.images import SUFFIXES
from lenscast.project import Project
from lenscast.runtime.evaluation import Outcome
from lenscast.runtime.review import number_text
from lenscast_ui.evaluate.answer import Picture, Scores, heated
from lenscast_ui.evaluate.samples import place_of
from lenscast_ui.evaluate.scored import Scored
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.widgets import (
    Button,
    DropZone,
    Line,
    ProgressStrip,
    Segments,
    Table,
    Text,
    boxed,
    column,
    restyle,
    row,
)
from lenscast_ui.worker import Worker

_TABLES = frozenset({".csv", ".tsv"})
_MOST_ROWS = 500


class Inspector(DropZone):
    def __init__(self, project: Project, worker: Worker) -> None:
        self.choose = Button("Choose a file", on_click=self._ask_for_file)
        super().__init__("", "", self.choose, icon="image", wants=self._takes)
        self._project, self._worker = project, worker
        self._scored: Scored | None = None
        self._file = ""
        self._pixels: NDArray[np.uint8] | None = None
        self._heat: NDArray[np.float32] | None = None
        self._jobs: dict[str, Job] = {}
        self.name, self.verdict = Line("", "muted", Qt.TextElideMode.ElideMiddle), Line("", "heading")
        self.picture, self.scores, self.values = Picture(), Scores(), Table("Values")
        self.view = Segments({"picture": "Picture", "heat": "Where it looked"})
        self.problem, self.progress = Text("", "error", wrap=True), ProgressStrip(cancellable=False)
        another = Button("", "folder", "quiet", self._ask_for_file, "Try another file, or drop one here")
        self._of_picture = boxed(column((self.picture, 1), self.view, 2, self.scores))
        heading = row((column(self.verdict, self.name, gap=0), 1), another)
        parts = (self._of_picture, 1), (self.values, 1), self.problem, self.progress
        self.detail = boxed(column(heading, *parts, margin=12))
        self.body.addWidget(self.detail, 1)
        self.setFixedWidth(276)
        self.view.chosen.connect(self._show_view)
        self.dropped.connect(lambda paths: self.try_file(paths[0]))
        self.detail.hide()

    def set_model(self, scored: Scored) -> None:
        self._scored = scored
        self.invitation.glyph.set_icon("image" if scored.pictures else "table", "faint")
        if scored.pictures:
            self.invitation.say("Try any picture", "Drop one here, or select a sample to see it up close.")
        else:
            self.invitation.say("Try any table", "Drop a CSV file here, or select a sample to see its values.")
        self.clear()

    def clear(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        self._jobs, self._file, self._pixels, self._heat = {}, "", None, None
        for part in (self.detail, self.problem, self.progress):
            part.hide()
        self.invitation.show()
        restyle(self, filled=False)

    def inspect(self, outcome: Outcome, record: Record) -> None:
        self._begin(record.path)
        self.verdict.setText(f"Answer: {number_text(outcome.answer)}")
        self.scores.show_scores(outcome.scores, record.label)
        if record.values is not None:
            self.name.setText(place_of(record))
            cells = [[name, "" if value is None else number_text(value)] for name, value in record.values.items()]
            self.values.fill(["Column", "Value"], cells, [1])
        self._show_view()

    def try_file(self, path: Path) -> None:
        assert self._scored
        self._begin(str(path))
        self.verdict.setText("Asking the model")
        self.scores.show_scores({})
        self.values.fill([], [])
        job = self._worker.call("lenscast.inference:predict", self._scored.run.folder, [path])
        self._start("answer", self.progress.follow(job, "Running the model"), self._show_answers)
        self._show_view()

    def _takes(self, path: Path) -> bool:
        return path.suffix.lower() in self._suffixes() and path.is_file()

    def _suffixes(self) -> frozenset[str]:
        return frozenset() if self._scored is None else SUFFIXES if self._scored.pictures else _TABLES

    def _ask_for_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in sorted(self._suffixes()))
        if name := QFileDialog.getOpenFileName(self, "Try a file", "", f"Files for this model ({patterns})")[0]:
            self.try_file(Path(name))

    def _begin(self, file: str) -> None:
        assert self._scored
        self.clear()
        self._file = file
        self.name.setText(Path(file).name)
        self._of_picture.setVisible(self._scored.pictures)
        self.values.setVisible(not self._scored.pictures)
        self.invitation.hide()
        self.detail.show()
        restyle(self, filled=True)
        if self._scored.pictures:
            self.picture.show_pixels(None)
            intensity = getattr(self._scored.signature.input, "intensity", None)
            self._start("pixels", in_thread(self, thumbnail, file, self._project.cache, intensity), self._keep_pixels)

    def _start(self, what: str, job: Job, succeeded: Callable[[Any], None]) -> None:
        self._jobs[what] = job.then(succeeded, self._fail)

    def _show_view(self) -> None:
        assert self._scored
        wanted = self._scored.pictures and self.view.value() == "heat"
        if wanted and "heat" not in self._jobs:
            job = self._worker.call("lenscast.inference:heat_map", self._scored.run.folder, self._file)
            self._start("heat", self.progress.follow(job, "Running the model"), self._keep_heat)
        pixels, heat = self._pixels, self._heat if wanted else None
        self.picture.show_pixels(pixels if pixels is None or heat is None else heated(pixels, heat))

    def _keep_pixels(self, pixels: NDArray[np.uint8]) -> None:
        self._pixels = pixels
        self._show_view()

    def _keep_heat(self, heat: NDArray[np.float32]) -> None:
        self._heat = heat
        self._show_view()

    def _show_answers(self, answers: list[dict[str, Any]]) -> None:
        said = [number_text(answer.get("label", answer.get("value", ""))) for answer in answers[:_MOST_ROWS]]
        if len(answers) == 1:
            self.verdict.setText(f"Answer: {said[0]}")
            self.scores.show_scores(answers[0].get("scores", {}))
        else:
            self.verdict.setText(f"{len(said):,} of {len(answers):,} answers" if answers[_MOST_ROWS:] else "Answers")
        self.values.fill(["Row", "Predicted"], [[str(number), text] for number, text in enumerate(said, 1)], [1])

    def _fail(self, failure: Failure) -> None:
        if not self.scores.bars and not self.values.rowCount():
            self.verdict.setText("No answer")
        self.problem.setText(failure.message)
        self.problem.show()
