"""From an export's figures to its status, and the reason in plain words."""

from lenscast.cast.result import Exported
from lenscast.runtime.decoders.base import Decoder

_ADVICE = {
    "fp32": "Try another target.",
    "fp16": "Export at fp32.",
    "int8": "Export at a higher precision, or train again with core.qat=true, which teaches the network to bear INT8.",
}
_NO_VALIDATION = " No validation sample can be scored, so these figures are of training samples."


def judged(result: Exported, decoder: Decoder, max_loss: float, absent: str | None) -> Exported:
    """`absent` says why its own runtime could not run it; any figures are then a stand-in's."""
    count, proof = len(result.float_layers), ""
    mixed = f" {count} sensitive layer{'s stay' if count > 1 else ' stays'} in float." if count else ""
    kind, why = ("validation", "") if result.split == "val" else ("training", _NO_VALIDATION)
    if result.samples:
        if fault := _fault(result, decoder, max_loss):
            result.status, result.message = "failed", f"{fault}{why}{mixed} {_ADVICE[result.precision]}"
            return result
        proof = (
            f"on {result.samples:,} {kind} samples: the same answer as the checkpoint on "
            f"{result.agreement:.1%} of them.{why}{mixed}"
        )
    if absent:
        stand_in = proof and f" In its place, ONNX Runtime ran the file {proof}"
        result.status = "converted"
        result.message = f"Converted, but not run. {absent}{stand_in} Its check.py completes the proof on the device."
    else:
        result.status, result.message = "verified", f"Reloaded and run {proof}"
    return result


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
    if result.precision != "fp32" and result.relative_error > result.tolerance:
        return (
            f"The {name} model strays from the checkpoint: outputs differ by {result.relative_error:.0%} of their "
            f"spread, where {result.tolerance:.0%} is allowed; {scores}."
        )
    return None
