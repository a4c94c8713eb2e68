"""Reloads a bundle in its real runtime, and holds it against the checkpoint on the validation samples' files."""

import math
import statistics
import time
from pathlib import Path

import numpy as np

from lenscast.cast.job import ConversionError
from lenscast.cast.reference import Reference, score
from lenscast.cast.result import Exported
from lenscast.computer import processor_name
from lenscast.progress import Progress
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.base import Decoder, Outputs
from lenscast.runtime.model import Model, input_of

_TIMED, _WARM_UP, _TIMING_SECONDS = 30, 3, 3


def measure(
    folder: Path, runtime: str, reference: Reference, result: Exported, doing: str, progress: Progress
) -> Exported:
    """The result with its figures. Only the target's own runtime is timed, and not a stand-in."""
    manifest = Bundle(folder).manifest
    model = Model(manifest, BACKENDS[runtime](folder / manifest.model))
    differences = _Differences(reference, model.decoder)
    result.metrics = score(model, reference.records, differences.add, doing, progress)
    result.samples, result.provider = len(reference.records), model.backend.provider
    result.max_abs_diff = max(differences.largest)
    result.relative_error = math.sqrt(statistics.fmean(differences.squares)) / reference.spread
    result.agreement = statistics.fmean(differences.agreements)
    if runtime == result.target:
        result.latency_ms, result.computer = _latency(model, reference, progress), processor_name()
    return result


def outputs_of(path: Path, runtime: str, rows: Outputs, progress: Progress) -> Outputs:
    return BACKENDS[runtime](path)(rows)


class _Differences:
    def __init__(self, reference: Reference, decoder: Decoder) -> None:
        self._reference, self._decoder = reference, decoder
        self.largest: list[float] = []
        self.squares: list[float] = []
        self.agreements: list[bool] = []

    def add(self, number: int, row: Outputs) -> None:
        if row.shape != self._reference.rows.shape[1:] or not np.isfinite(row).all():
            raise ConversionError("It gives outputs of the wrong shape, or that are not numbers.")
        at, skipped = divmod(number, self._reference.stride)
        if not skipped:
            expected = self._reference.rows[at]
            difference = np.abs(row - expected, dtype=np.float64)
            self.largest.append(float(difference.max()))
            self.squares.append(float(np.square(difference).mean()))
            self.agreements.append(bool(self._decoder.agree(expected[None], row[None])[0]))


def _latency(model: Model, reference: Reference, progress: Progress) -> float:
    times: list[float] = []
    for number in range(_WARM_UP + _TIMED):
        item = input_of(reference.records[number % len(reference.records)])
        progress("Timing", number, _WARM_UP + _TIMED)
        began = time.perf_counter()
        model.predict(item)
        times.append(time.perf_counter() - began)
        if sum(times[_WARM_UP:]) > _TIMING_SECONDS:
            break
    return round(1000 * statistics.median(times[_WARM_UP:]), 3)
