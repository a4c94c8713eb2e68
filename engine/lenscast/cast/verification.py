"""Reloads a bundle in its real runtime, compares it with the checkpoint, and gives the verdict."""

import math
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lenscast.cast import tolerances
from lenscast.cast.reference import Reference, blank_frames, score
from lenscast.cast.result import Exported
from lenscast.core.errors import ConversionError
from lenscast.core.progress import Progress
from lenscast.core.wording import counted
from lenscast.labels.records import Record
from lenscast.runtime.backends import BACKENDS, hardware_of
from lenscast.runtime.backends.base import Array
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.outputs import UNFAMILIARITY, Outputs, take_rows
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.runtime.metrics.review import metric_noun, metric_text
from lenscast.runtime.model import Model, model_input
from lenscast.runtime.signature import ImageInput

_TIMED, _WARM_UP, _TIMING_SECONDS = 30, 3, 3
_ADVICE = {
    "fp32": "Try another target.",
    "fp16": "Export at fp32.",
    "int8": "Export at a higher precision, or train again with core.qat=true, which teaches the network to bear INT8.",
}
_NO_VALIDATION = " No validation sample can be scored, so these figures are of training samples."


def measure(
    folder: Path,
    runtime: str,
    references: Sequence[Reference],
    check_inputs: Array,
    result: Exported,
    message: str,
    progress: Progress,
) -> Exported:
    """Fills in the result's figures. Of several outputs, the differences are those of the worst.

    The first reference gives the metrics; any others are of training samples and of unlabelled ones. Only the target's
    own runtime is timed, and not a stand-in.
    """
    manifest = Bundle(folder).manifest
    model = Model(manifest, BACKENDS[runtime](folder / manifest.model))
    first = references[0]
    groups = [_Differences(reference, model.evaluator) for reference in references]
    for group in groups:
        reference = group.reference
        evaluation = score(model, reference.records, group.add, message, progress)
        if reference is first:
            result.metrics, result.evaluation = evaluation.metrics, evaluation
        elif metrics := evaluation.metrics:
            result.training_samples = len(reference.records)
            result.training_loss = model.evaluator.points_lost(reference.metrics, metrics)
        else:
            result.unlabelled_samples, result.unlabelled_agreement = len(reference.records), _agreement([group])
    result.samples, result.provider = sum(len(each.records) for each in references), model.backend.provider
    largest = {name: max(max(group.largest[name]) for group in groups) for name in first.outputs}
    allowed = {name: tolerances.fp32_limit(name, values) for name, values in first.outputs.items()}
    worst = max(largest, key=lambda name: largest[name] / allowed[name])
    result.max_abs_diff, result.tolerance = largest[worst], tolerances.RELATIVE.get(result.precision, allowed[worst])
    result.relative_error = max(
        math.sqrt(statistics.fmean(group.squares[name])) / spread
        for group in groups
        for name, spread in first.spreads.items()
    )
    if first.blank_frames is not None and isinstance(manifest.input, ImageInput):
        frames = model.run(blank_frames(manifest.input))[UNFAMILIARITY]
        result.blank_frames_changed = tolerances.flag_changes(first.blank_frames, frames)
        result.flags_changed = sum(group.flags_changed for group in groups)
        result.flags_compared = sum(len(group.agreements) for group in groups)
    result.agreement = _agreement(groups)
    labelled = [group for group in groups if group.reference.metrics]
    result.labelled_agreement = _agreement(labelled) if labelled else None
    result.check_outputs = {name: np.array(values) for name, values in model.run(check_inputs).items()}
    if runtime == result.target:
        result.latency_ms, result.computer = latency_of(model, first.records, progress), hardware_of(model.backend)
    return result


def run_model_file(path: Path, runtime: str, inputs: Array, progress: Progress) -> Outputs:
    return BACKENDS[runtime](path).run(inputs)


class _Differences:
    """Collects, row by row, how each output differs from the reference."""

    def __init__(self, reference: Reference, evaluator: Evaluator) -> None:
        self.reference, self._evaluator = reference, evaluator
        self.largest: dict[str, list[float]] = {name: [] for name in reference.outputs}
        self.squares: dict[str, list[float]] = {name: [] for name in reference.outputs}
        self.agreements: list[bool] = []
        self.flags_changed = 0

    def add(self, index: int, row: Outputs) -> None:
        for name, values in self.reference.outputs.items():
            if name not in row:
                raise ConversionError(f"It lacks the output '{name}'.")
            if row[name].shape[1:] != values.shape[1:] or not np.isfinite(row[name]).all():
                raise ConversionError(f"Its '{name}' has the wrong shape, or values that are not numbers.")
        at, skipped = divmod(index, self.reference.stride)
        if skipped:
            return
        expected = take_rows(self.reference.outputs, slice(at, at + 1))
        for name, values in expected.items():
            difference = np.abs(row[name] - values, dtype=np.float64)
            self.largest[name].append(float(difference.max()))
            self.squares[name].append(float(np.square(difference).mean()))
        if UNFAMILIARITY in expected:
            self.flags_changed += tolerances.flag_changes(expected[UNFAMILIARITY], row[UNFAMILIARITY])
        self.agreements.append(bool(self._evaluator.agree(expected, row)[0]))


def _agreement(groups: Sequence[_Differences]) -> float:
    rates = [statistics.fmean(group.agreements) for group in groups]
    return statistics.fmean(rates, [len(group.reference.records) for group in groups])


def latency_of(model: Model, records: Sequence[Record], progress: Progress) -> float:
    times: list[float] = []
    for index in range(_WARM_UP + _TIMED):
        item = model_input(records[index % len(records)])
        progress("Timing", index, _WARM_UP + _TIMED)
        started = time.perf_counter()
        model.predict(item)
        times.append(time.perf_counter() - started)
        if sum(times[_WARM_UP:]) > _TIMING_SECONDS:
            break
    return round(1000 * statistics.median(times[_WARM_UP:]), 3)


def with_verdict(result: Exported, evaluator: Evaluator, max_loss: float, absent: str | None) -> Exported:
    """Sets the status and message. If `absent` says why its runtime cannot run, the figures are a stand-in's."""
    count, proof, unproven = len(result.float_layers), "", ""
    mixed = f" {count} sensitive layer{'s stay' if count > 1 else ' stays'} in float." if count else ""
    caveats = "" if result.split == "val" else _NO_VALIDATION
    if result.samples and not result.metrics:
        caveats = " The data has no labels for this model, so only its outputs were compared."
    if result.left_out:
        caveats += f" Validation samples that the model has learnt from count as training samples: {result.left_out:,}."
    if result.samples:
        if failure := _failure_reason(result, evaluator, max_loss):
            result.status, result.message = "failed", f"{failure}{caveats}{mixed} {_ADVICE[result.precision]}"
            return result
        unproven = _unproven_reason(result, max_loss)
        proof = f"on {result.compared}: the same answer as the checkpoint on {result.agreement:.1%} of them."
        proof += caveats + mixed + unproven
    if absent:
        stand_in = proof and f" In its place, ONNX Runtime ran the file {proof}"
        result.status = "converted"
        result.message = f"Converted, but not run. {absent}{stand_in} Its check.py completes the proof on the device."
    else:
        result.status, result.message = "unproven" if unproven else "verified", f"Reloaded and run {proof}"
    return result


def _unproven_reason(result: Exported, max_loss: float) -> str:
    """Why a lower precision that did not fail is still not proven."""
    if result.precision == "fp32":
        return ""
    start = f" {result.precision.upper()} is not proven:"
    if not result.metrics:
        return f"{start} that takes labels for this model. Export it at fp32."
    if result.samples < tolerances.MIN_SAMPLES:
        needed = tolerances.MIN_SAMPLES
        return f"{start} that takes {needed} samples. Import more, with or without labels, or export at fp32."
    if result.unlabelled_agreement is None or result.labelled_agreement is None:
        return ""
    harmless = (
        1 - result.labelled_agreement if result.samples - result.unlabelled_samples >= tolerances.MIN_SAMPLES else 0
    )
    if (changed := 1 - result.unlabelled_agreement) > harmless + tolerances.CHANGES_PER_LOSS * max_loss + 1e-9:
        return (
            f"{start} it changes the answer for {changed:.0%} of the unlabelled samples, and only their labels can "
            "tell whether for the worse. Label them, or export at fp32."
        )
    return ""


def against_checkpoint(metric: str, before: dict[str, float], after: dict[str, float]) -> str:
    own, checkpoints = metric_text(metric, after[metric]), metric_text(metric, before[metric])
    return f"its {metric_noun(metric)} is {own}, and the checkpoint's {checkpoints}"


def _failure_reason(result: Exported, evaluator: Evaluator, max_loss: float) -> str | None:
    before, after, name = result.checkpoint_metrics, result.metrics, result.precision.upper()
    worse = [each for each in after if evaluator.points_lost(before, before | {each: after[each]}) > 0]
    scores = "; ".join(
        against_checkpoint(metric, before, after)
        for metric in dict.fromkeys([evaluator.main_metric(before), *worse] if after else [])
    )
    scores = scores or "there are no labels to score it on"
    assert result.max_abs_diff is not None and result.relative_error is not None and result.tolerance is not None
    if result.precision == "fp32" and result.max_abs_diff > result.tolerance:
        return (
            "The exported model does not compute what the checkpoint does: outputs differ by up to "
            f"{result.max_abs_diff:.3g}, where {result.tolerance:.3g} is allowed; {scores}."
        )
    if after and not (lost := evaluator.points_lost(before, after)) <= max_loss + 1e-9:
        return f"{name} loses {100 * lost:.1f} points, where cast.max_loss allows {100 * max_loss:.1f}: {scores}."
    if not (lost := result.training_loss or 0) <= max_loss + 1e-9:
        return (
            f"{name} loses {100 * lost:.1f} points on {counted(result.training_samples, 'training sample')}, where "
            f"cast.max_loss allows {100 * max_loss:.1f}. On the validation samples, {scores}."
        )
    if result.precision != "fp32" and result.relative_error > result.tolerance:
        return (
            f"The {name} model strays from the checkpoint: outputs differ by {result.relative_error:.0%} of their "
            f"spread, where {result.tolerance:.0%} is allowed; {scores}."
        )
    if result.blank_frames_changed or result.flags_changed > max(1, max_loss * result.flags_compared):
        return (
            f"The {name} model disagrees with the checkpoint on what is unfamiliar, for {result.flags_changed:,} of "
            f"{result.flags_compared:,} inputs and for {counted(result.blank_frames_changed, 'blank frame')}."
        )
    return None
