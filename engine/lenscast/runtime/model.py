"""A trained model with its pre- and post-processing."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.image_pages import require_single_page
from lenscast.core.images import ImageSource
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress, silent
from lenscast.core.tables.row_features import unfamiliarity_of
from lenscast.labels.records import Record
from lenscast.labels.sample import Value
from lenscast.runtime.backends import Backend
from lenscast.runtime.decoders.base import row_unfamiliarity
from lenscast.runtime.decoders.outputs import UNFAMILIARITY, Outputs, concatenate
from lenscast.runtime.decoders.tiles import Prepared
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import Evaluator, evaluator_for, image_size
from lenscast.runtime.signature import Signature, decoder_for

Input = ImageSource | dict[str, Value]
"""An image as a path, encoded bytes, an RGB array or a PIL image; or a row of a table."""

_BATCH_BYTES, _MAX_BATCH = 4 << 20, 1024


def model_input(record: Record) -> Input:
    return record.path if record.values is None else record.values


def run_prepared(run: Callable[[NDArray[np.float32]], Outputs], batch: Sequence[Prepared]) -> Outputs:
    """Gives a network's outputs, and with them the unfamiliarity that preparing a table's rows has found."""
    outputs = run(batch[0].inputs if len(batch) == 1 else np.concatenate([each.inputs for each in batch]))
    if batch[0].unfamiliarity is None:
        return outputs
    return {**outputs, UNFAMILIARITY: np.array([[each.unfamiliarity] for each in batch], np.float32)}


def with_unfamiliar(evaluation: Evaluation, records: Sequence[Record], flags: Sequence[bool]) -> Evaluation:
    """Marks the outcomes of the flagged records, and counts them."""
    flagged = {(record.id, record.path) for record, flag in zip(records, flags, strict=True) if flag}
    for outcome in evaluation.outcomes:
        outcome.unfamiliar = (outcome.id, outcome.file) in flagged
    evaluation.unfamiliar = sum(flags)
    return evaluation


class Model:
    """A run's checkpoint and every bundle made from it answer through this same code."""

    def __init__(self, signature: Signature, backend: Backend, source: Path | None = None) -> None:
        self.signature = signature
        self.backend = backend
        self.source = source  # the run or bundle that it was loaded from
        self.decoder = decoder_for(signature)

    @cached_property
    def evaluator(self) -> Evaluator:
        return evaluator_for(self.signature)

    @property
    def classes(self) -> list[str]:
        return self.signature.classes

    def predict(self, item: Input, threshold: float | None = None) -> dict[str, Any]:
        """Gives the answer for one image or row, such as {'label': 'rose', 'score': 0.98, 'scores': {...}}."""
        if not isinstance(item, dict):
            require_single_page(item)
        return self.answers([self.prepared(item)], threshold)[0]

    def prepared(self, item: Any) -> Prepared:
        prepared, familiar = self.signature.input.prepare(item), self.signature.familiar
        if familiar and isinstance(item, dict):
            return prepared._replace(unfamiliarity=unfamiliarity_of(item, prepared.inputs[0].tolist(), vars(familiar)))
        return prepared

    def prepare(self, items: Iterable[Input]) -> NDArray[np.float32]:
        """Gives the network's inputs: a row for each item, or with tiles for each tile."""
        return np.concatenate([self.prepared(item).inputs for item in items])

    def answers(self, batch: Sequence[Prepared], threshold: float | None = None) -> list[dict[str, Any]]:
        return self.decode(run_prepared(self.run, batch), batch, threshold)

    def decode(self, outputs: Outputs, batch: Sequence[Prepared], threshold: float | None) -> list[dict[str, Any]]:
        return self.decoder.answers(outputs, [each.size for each in batch], threshold)

    def run(self, inputs: NDArray[np.float32]) -> Outputs:
        """Gives the raw outputs for any number of rows."""
        size = self._batch_size
        return concatenate(self.backend.run(inputs[start : start + size]) for start in range(0, len(inputs), size))

    def outputs(self, items: Sequence[Input], progress: Progress = silent, message: str = "Predicting") -> Outputs:
        return concatenate(self._batches(items, progress, message))

    def evaluate(self, records: Iterable[Record], progress: Progress = silent) -> Evaluation:
        labelled = [record for record in records if self.evaluator.is_labelled(record)]
        if not labelled:
            raise LenscastError("There are no labelled samples to score.")
        distances = []

        def observed(outputs: Outputs) -> Outputs:
            distances.append(row_unfamiliarity(outputs))
            return outputs

        with closing(self._batches(list(map(model_input, labelled)), progress, "Scoring")) as batches:
            evaluation = self.evaluator.evaluate(labelled, map(observed, batches))
        rows = np.concatenate(distances)
        if not (self.signature.familiar or np.isnan(rows).any()):
            return evaluation
        sizes = (image_size(record) if record.values is None else (0, 0) for record in labelled)
        return with_unfamiliar(evaluation, labelled, self.decoder.unfamiliar(rows, sizes))

    @property
    def _batch_size(self) -> int:
        return min(max(1, _BATCH_BYTES // (4 * math.prod(self.signature.input.shape))), _MAX_BATCH)

    def _batches(self, items: Sequence[Input], progress: Progress, message: str) -> Generator[Outputs, None, None]:
        size = self._batch_size
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        with closing(ordered_map(lambda chunk: list(map(self.prepared, chunk)), chunks, cores())) as batches:
            for number, batch in enumerate(batches):
                progress(message, number * size, len(items))
                yield run_prepared(self.run, batch)
        progress(message, len(items), len(items))
