"""From an export's figures to its status, and the reason in plain words."""

from lenscast.cast.result import Exported
from lenscast.cast.tolerances import CHANGES_PER_LOSS, ENOUGH
from lenscast.core.wording import counted
from lenscast.runtime.decoders.base import Decoder

_ADVICE = {
    "fp32": "Try another target.",
    "fp16": "Export at fp32.",
    "int8": "Export at a higher precision, or train again with core.qat=true, which teaches the network to bear INT8.",
}
_NO_VALIDATION = " No validation sample can be scored, so these figures are of training samples."


def judged(result: Exported, decoder: Decoder, max_loss: float, absent: str | None) -> Exported:
    """`absent` says why its own runtime could not run it; any figures are then a stand-in's."""
    count, proof, doubt = len(result.float_layers), "", ""
    mixed = f" {count} sensitive layer{'s stay' if count > 1 else ' stays'} in float." if count else ""
    why = "" if result.split == "val" else _NO_VALIDATION
    if result.left_out:
        why += f" Validation samples that the model has learnt from count as training samples: {result.left_out:,}."
    if result.samples:
        if fault := _fault(result, decoder, max_loss):
            result.status, result.message = "failed", f"{fault}{why}{mixed} {_ADVICE[result.precision]}"
            return result
        doubt = _doubt(result, max_loss)
        proof = f"on {result.compared}: the same answer as the checkpoint on {result.agreement:.1%} of them."
        proof += why + mixed + doubt
    if absent:
        stand_in = proof and f" In its place, ONNX Runtime ran the file {proof}"
        result.status = "converted"
        result.message = f"Converted, but not run. {absent}{stand_in} Its check.py completes the proof on the device."
    else:
        result.status, result.message = "unproven" if doubt else "verified", f"Reloaded and run {proof}"
    return result


def _doubt(result: Exported, max_loss: float) -> str:
    """Why a lower precision that showed no fault is still not proven."""
    if result.precision == "fp32":
        return ""
    start = f" {result.precision.upper()} is not proven:"
    if result.samples < ENOUGH:
        return f"{start} that takes {ENOUGH} samples. Import more, with or without labels, or export at fp32."
    if result.unlabelled_agreement is None or result.labelled_agreement is None:
        return ""
    harmless = 1 - result.labelled_agreement if result.samples - result.unlabelled_samples >= ENOUGH else 0
    if (changed := 1 - result.unlabelled_agreement) > harmless + CHANGES_PER_LOSS * max_loss + 1e-9:
        return (
            f"{start} it changes the answer for {changed:.0%} of the unlabelled samples, and only their labels can "
            "tell whether for the worse. Label them, or export at fp32."
        )
    return ""


def _fault(result: Exported, decoder: Decoder, max_loss: float) -> str | None:
    before, after, name = result.checkpoint_metrics, result.metrics, result.precision.upper()
    costly = [each for each in after if decoder.points_lost(before, before | {each: after[each]}) > 0]
    scores = "; ".join(
        f"its {metric} is {after[metric]:.4g}, and the checkpoint's {before[metric]:.4g}"
        for metric in dict.fromkeys([decoder.metric, *costly])
    )
    assert result.max_abs_diff is not None and result.relative_error is not None and result.tolerance is not None
    if result.precision == "fp32" and result.max_abs_diff > result.tolerance:
        return (
            "The exported model does not compute what the checkpoint does: outputs differ by up to "
            f"{result.max_abs_diff:.3g}, where {result.tolerance:.3g} is allowed; {scores}."
        )
    if not (lost := decoder.points_lost(before, after)) <= max_loss + 1e-9:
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
    return None
