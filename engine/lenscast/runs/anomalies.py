"""What an anomaly run keeps beside its model: where its memory came from, and the scores of its pictures."""

import io
import zipfile
from dataclasses import dataclass, fields
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.runs.run import Run

_FILE = "memory.npz"
TAUGHT = "taught"
"""The key, among a run's findings, of the samples that it adds to the memory of the run that it starts from."""
TAUGHT_FROM_VAL = "taught_from_validation"  # how many have left the validation split that way, over all those runs


class Match(NamedTuple):
    """A finding, and the good patch that is most like its hottest place. Boxes are x1, y1, x2, y2."""

    box: list[float]
    score: float
    file: str
    id: int
    good_box: list[float]


@dataclass(frozen=True)
class MemoryRecord:
    """Samples are given by their ids in the project."""

    sources: NDArray[np.int64]  # M: the sample of each patch of the memory
    boxes: NDArray[np.float32]  # M, 4: its place there
    train: NDArray[np.int64]  # the training samples that were looked at
    scores: NDArray[np.float32]  # of each of those, against the memory without it; NaN for one that was taught
    suspects: NDArray[np.int64]  # good samples that looked bad, and took no part in the memory or the threshold
    val: NDArray[np.int64]
    heat: NDArray[np.uint8]  # a square grid over the region of interest of each of those

    def save(self, run: Run) -> None:
        stream = io.BytesIO()
        np.savez_compressed(stream, **vars(self))
        storage.write_bytes(run.folder / _FILE, stream.getvalue())

    @staticmethod
    def of(run: Run) -> "MemoryRecord | None":
        path = run.folder / _FILE
        return _load(path, path.stat().st_mtime_ns) if path.is_file() else None


@lru_cache(2)
def _load(path: Path, mtime: int) -> MemoryRecord:
    try:
        with np.load(io.BytesIO(path.read_bytes())) as stored:
            return MemoryRecord(**{each.name: stored[each.name] for each in fields(MemoryRecord)})
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise LenscastError(f"{path} is damaged. Restore it from a copy, or train again.") from error


def stored_heat(run: Run, sample: int) -> NDArray[np.float32] | None:
    """Return a coarse heat map, from 0 to 1, of the region of interest of a validation picture."""
    record = MemoryRecord.of(run)
    found = record.heat[record.val == sample] if record else []
    return found[0] / np.float32(255) if len(found) else None


def training_scores(run: Run) -> dict[int, float]:
    """Return the score of each training picture against a memory without it. The suspects are not among them."""
    record = MemoryRecord.of(run)
    scores = zip(record.train.tolist(), record.scores.tolist(), strict=True) if record else ()
    return {sample: score for sample, score in scores if record and score >= 0 and sample not in record.suspects}


def taught_samples(run: Run) -> set[int]:
    """Return the pictures that were taught as good, to this run or to those that it continues."""
    record = MemoryRecord.of(run)
    return set(record.train[np.isnan(record.scores)].tolist()) if record else set()


def suspects(run: Run) -> dict[int, float]:
    """Return the score of each picture that is labelled good and looks bad."""
    if not (record := MemoryRecord.of(run)):
        return {}
    scores = dict(zip(record.train.tolist(), record.scores.tolist(), strict=True))
    scores |= {sample: int(heat.max()) / 255 for sample, heat in zip(record.val.tolist(), record.heat, strict=True)}
    return {sample: scores[sample] for sample in record.suspects.tolist() if sample in scores}
