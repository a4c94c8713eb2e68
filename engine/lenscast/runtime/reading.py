"""A text detector together with the recogniser that reads what it finds. Runs and bundles may hold such a pair."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lenscast.core.images import ImageError, read_image
from lenscast.core.progress import Progress, silent
from lenscast.labels.records import Record
from lenscast.runtime.backends import Backend
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.decoders.answers import Answer, LinesAnswer, TextAnswer
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.tiles import Prepared
from lenscast.runtime.line_crops import quadrilateral, rectify
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.marks import above_threshold
from lenscast.runtime.metrics.text_detection import LOCATED
from lenscast.runtime.model import Model, run_prepared
from lenscast.runtime.signature import ImageInput, Signature

RECOGNIZER = "recognizer"
"""The folder of the recogniser, in a run or a bundle."""

Recognize = Callable[[Sequence[NDArray[np.uint8]]], Sequence[Answer]]
"""Gives a `TextAnswer` for each crop."""

_CHUNK_SIZE = 32  # the number of crops whose inputs are in memory at once
_MAX_ASPECT = 1000  # a recogniser refuses a wider line


class ReadingModel(Model):
    """Its signature, inputs and outputs are the detector's. Its answers and scores include the texts."""

    def __init__(self, signature: Signature, backend: Backend, recognizer: Model, source: Path | None = None) -> None:
        super().__init__(signature, backend, source)
        self.recognizer = recognizer

    def prepared(self, item: Any) -> Prepared:
        image = whole_image(item, self.signature)
        return super().prepared(image)._replace(image=image)

    def decode(self, outputs: Outputs, batch: Sequence[Prepared], threshold: float | None) -> list[dict[str, Any]]:
        found = self.decoder.typed_answers(outputs, [each.size for each in batch], threshold)
        for answer, prepared in zip(found, batch, strict=True):
            assert prepared.image is not None
            read_lines(answer, prepared.image, partial(_recognize, self.recognizer))
        return [answer.to_dict() for answer in found]

    def evaluate(self, records: Iterable[Record], progress: Progress = silent) -> Evaluation:
        records = list(records)
        found = Model(self.signature, self.backend).evaluate(records, progress)
        return with_texts(found, records, self.signature, self.recognizer, progress)


def whole_image(item: Any, detector: Signature) -> NDArray[np.uint8]:
    """The recogniser has learnt from crops of images that were scaled to the detector's intensity range."""
    return read_image(item, cast(ImageInput, detector.input).intensity)


def read_lines(answer: Answer, image: NDArray[np.uint8], recognize: Recognize) -> None:
    """Gives each line its `text` and `text_score`."""
    lines = cast(LinesAnswer, answer).lines
    for line, read in zip(lines, _read([line.polygon or () for line in lines], image, recognize), strict=True):
        line.text, line.text_score = read.text, read.score


def with_texts(
    found: Evaluation, records: Sequence[Record], detector: Signature, recognizer: Model, progress: Progress = silent
) -> Evaluation:
    """Reads the lines of a detector's evaluation, and scores the two models end to end.

    Lines below the threshold are read if they match a label, so that the threshold can be changed afterwards.
    """
    by_id, outcomes = {record.id: record for record in records}, [each.model_copy(deep=True) for each in found.outcomes]
    for done, outcome in enumerate(outcomes):
        progress("Reading the lines", done, len(outcomes))
        if record := by_id.get(outcome.id):
            with suppress(ImageError):  # gone since it was scored, and so left out of the end-to-end scores
                marks = [m for m in outcome.found if m.verdict in LOCATED or above_threshold([m], found.threshold)]
                outlines, image = [mark.polygons[0] for mark in marks], whole_image(record.path, detector)
                for mark, read in zip(marks, _read(outlines, image, partial(_recognize, recognizer)), strict=True):
                    mark.text = read.text
                judge_texts(outcome, record, recognizer.signature.details.match_case)
    threshold = detector.thresholds["score"] if found.threshold is None else found.threshold
    return evaluator_for(detector).at_threshold(found.model_copy(update={"outcomes": outcomes}), threshold)


def judge_texts(outcome: Outcome, record: Record, match_case: bool) -> None:
    """Gives the labels their texts, and calls a line misread if it is in the right place and says something else."""
    texts = {tuple(shape.box): normalize_text(shape.text or "").strip() for shape in record.shapes or ()}
    for label in outcome.labelled:
        label.text = texts.get(tuple(label.box)) or None
    for mark in outcome.found:
        if mark.verdict in LOCATED and mark.match is not None:
            truth, read = outcome.labelled[mark.match].text, normalize_text(mark.text or "").strip()
            is_right = truth is None or truth == read or (not match_case and truth.casefold() == read.casefold())
            mark.verdict = "right" if is_right else "misread"


def _read(outlines: Sequence[ArrayLike], image: NDArray[np.uint8], recognize: Recognize) -> list[TextAnswer]:
    answers: list[Answer] = []
    for start in range(0, len(outlines), _CHUNK_SIZE):
        crops = (rectify(image, quadrilateral(outline))[0] for outline in outlines[start : start + _CHUNK_SIZE])
        answers += recognize([crop[:, : _MAX_ASPECT * len(crop)] for crop in crops])
    return cast(list[TextAnswer], answers)


def _recognize(recognizer: Model, crops: Sequence[NDArray[np.uint8]]) -> Sequence[Answer]:
    batch = list(map(recognizer.prepared, crops))
    return recognizer.decoder.typed_answers(run_prepared(recognizer.run, batch), [each.size for each in batch], None)
