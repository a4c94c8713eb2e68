"""A trained model with its pre- and post-processing."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.parallel import cores, ordered_map
from lenscast.datasets.records import Record
from lenscast.errors import LenscastError
from lenscast.images import ImageSource
from lenscast.progress import Progress, silent
from lenscast.runtime.backends import Backend
from lenscast.runtime.decoders import decoder_for
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.evaluation import Evaluation
from lenscast.runtime.signature import Signature
from lenscast.sample import Value

Input = ImageSource | dict[str, Value]
"""An image as a path, encoded bytes, an RGB array or a PIL image; or a row of a table."""

_BATCH_BYTES, _MAX_BATCH = 4 << 20, 1024


def input_of(record: Record) -> Input:
    return record.path if record.values is None else record.values


class Model:
    """A run's checkpoint and every bundle made from it answer through this same code."""

    def __init__(self, signature: Signature, backend: Backend) -> None:
        self.signature = signature
        self.backend = backend
        self.decoder = decoder_for(signature)

    @property
    def classes(self) -> list[str]:
        return self.signature.classes

    def predict(self, item: Input, threshold: float | None = None) -> dict[str, Any]:
        """The answer for one image or row, such as {'label': 'rose', 'score': 0.98, 'scores': {...}}."""
        return self.decoder.answers(self.backend(self.prepare([item])), threshold)[0]

    def prepare(self, items: Iterable[Any]) -> NDArray[np.float32]:
        return np.stack([self.signature.input.prepare(item) for item in items])

    def outputs(self, items: Sequence[Input], progress: Progress = silent, message: str = "Predicting") -> Outputs:
        size = min(max(1, _BATCH_BYTES // (4 * int(np.prod(self.signature.input.shape)))), _MAX_BATCH)
        chunks = (items[start : start + size] for start in range(0, len(items), size))
        rows: list[Outputs] = []
        with closing(ordered_map(self.prepare, chunks, cores())) as batches:
            for batch in batches:
                progress(message, len(rows) * size, len(items))
                rows.append(self.backend(batch))
        progress(message, len(items), len(items))
        return np.concatenate(rows)

    def evaluate(self, records: Iterable[Record], progress: Progress = silent) -> Evaluation:
        labelled = [record for record in records if self.decoder.is_labelled(record)]
        if not labelled:
            raise LenscastError("There are no labelled samples to score.")
        return self.decoder.evaluate(labelled, self.outputs(list(map(input_of, labelled)), progress, "Scoring"))
