"""Reloads a bundle in its real runtime, and holds it against the checkpoint on the samples' files."""

import math
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lenscast.cast.job import ConversionError
from lenscast.cast.reference import Reference, score
from lenscast.cast.result import Exported
from lenscast.core.computer import processor_name
from lenscast.core.progress import Progress
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.base import Decoder, Outputs
from lenscast.runtime.model import Model, input_of

_TIMED, _WARM_UP, _TIMING_SECONDS = 30, 3, 3


def measure(
    folder: Path, runtime: str, references: Sequence[Reference], result: Exported, doing: str, progress: Progress
) -> Exported:
    """The result with its figures. The first of `references` gives the metrics; any others are of training samples
    and of unlabelled ones. Only the target's own runtime is timed, and not a stand-in."""
    manifest = Bundle(folder).manifest
    model = Model(manifest, BACKENDS[runtime](folder / manifest.model))
    first = references[0]
    groups = [_Differences(reference, model.decoder) for reference in references]
    for group in groups:
        reference = group.reference
        metrics = score(model, reference.records, group.add, doing, progress)
        if reference is first:
            result.metrics = metrics
        elif metrics:
            result.training_samples = len(reference.records)
            result.training_loss = model.decoder.points_lost(reference.metrics, metrics)
        else:
            result.unlabelled_samples, result.unlabelled_agreement = len(reference.records), _agreement([group])
    result.samples, result.provider = sum(len(each.records) for each in references), model.backend.provider
    result.max_abs_diff = max(max(group.largest) for group in groups)
    result.relative_error = math.sqrt(max(statistics.fmean(group.squares) for group in groups)) / first.spread
    result.agreement = _agreement(groups)
    result.labelled_agreement = _agreement([group for group in groups if group.reference.metrics])
    if runtime == result.target:
        result.latency_ms, result.computer = _latency(model, first, progress), processor_name()
    return result


def outputs_of(path: Path, runtime: str, rows: Outputs, progress: Progress) -> Outputs:
    return BACKENDS[runtime](path)(rows)


class _Differences:
    def __init__(self, reference: Reference, decoder: Decoder) -> None:
        self.reference, self._decoder = reference, decoder
        self.largest: list[float] = []
        self.squares: list[float] = []
        self.agreements: list[bool] = []

    def add(self, number: int, row: Outputs) -> None:
        if row.shape != self.reference.rows.shape[1:] or not np.isfinite(row).all():
            raise ConversionError("It gives outputs of the wrong shape, or that are not numbers.")
        at, skipped = divmod(number, self.reference.stride)
        if not skipped:
            expected = self.reference.rows[at]
            difference = np.abs(row - expected, dtype=np.float64)
            self.largest.append(float(difference.max()))
            self.squares.append(float(np.square(difference).mean()))
            self.agreements.append(bool(self._decoder.agree(expected[None], row[None])[0]))


def _agreement(groups: Sequence[_Differences]) -> float:
    shares = [statistics.fmean(group.agreements) for group in groups]
    return statistics.fmean(shares, [len(group.reference.records) for group in groups])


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
