"""Chooses the targets and precisions for where a model will run, and recommends one of the results."""

from collections.abc import Sequence
from typing import NamedTuple

from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.config import Config
from lenscast.core.errors import LenscastError, suggestion
from lenscast.runtime.signature import Signature

_LATENCY_NOISE = 1.1  # latencies within this ratio count as equal


class ExportChoice(NamedTuple):
    target: str
    precision: str


class Destination(NamedTuple):
    title: str
    targets: tuple[str, ...]  # best first; the last supports every model
    precisions: tuple[str, ...]  # INT8 never stands alone, since it may fail
    device: str = ""  # for a sentence that says that a model is too heavy
    max_mb: float | None = None  # of a model that suits it
    max_gflop: float | None = None


DESTINATIONS = {
    "here": Destination("This computer", ("onnx",), ("fp32",)),
    "nvidia": Destination("NVIDIA GPU or Jetson", ("tensorrt",), ("fp16",)),
    "intel": Destination("Intel PC", ("openvino",), ("fp32", "int8")),
    "android": Destination("Android", ("ncnn",), ("fp16",), "a phone", 50, 16),
    "apple": Destination("iPhone or Mac", ("coreml", "onnx"), ("fp16",), "an iPhone", 50, 32),
    "raspberry": Destination("Raspberry Pi", ("ncnn",), ("fp32", "int8"), "a Raspberry Pi", 20, 8),
    "server": Destination("A server", ("onnx",), ("fp32", "int8")),
}


def destination(name: str) -> Destination:
    if place := DESTINATIONS.get(name.strip().lower()):
        return place
    hint = suggestion(name, DESTINATIONS) or f" The places are {', '.join(DESTINATIONS)}."
    raise LenscastError(f"There is no place named '{name}'.{hint}")


def choices_for(name: str, signature: Signature, config: Config) -> list[ExportChoice]:
    """Picks the first target that supports the model. A run that is meant for INT8 gets it where that is possible."""
    place, for_int8 = destination(name), config.core.qat or config.cast.precision == "int8"
    options = (
        [ExportChoice(target, each) for each in precisions if not TARGETS[target].refusal(each, signature, config.cast)]
        for target in place.targets
        for precisions in (["int8"] if for_int8 else [], place.precisions)
    )
    return next(filter(None, options))


def recommend(results: Sequence[Exported]) -> tuple[Exported | None, str]:
    """Returns the result to use, if any, and the reason. All that did not fail are accurate enough."""
    verified = [result for result in results if result.status == "verified"]
    timed = {at: each.latency_ms or 0 for at, each in enumerate(verified) if each.computer == verified[0].computer}
    if timed:
        fastest = [verified[at] for at, latency in timed.items() if latency <= _LATENCY_NOISE * min(timed.values())]
        reason = "It passed its check." if len(timed) == 1 else "It is the fastest of those that passed their check."
        if len(fastest) > 1:
            reason = "It is the smallest of the fastest that passed their check."
        return min(fastest, key=lambda result: result.bytes), reason
    if any(result.status == "unproven" for result in results):
        return None, "None is proven. Export at FP32, or see below what the proof lacks."
    if converted := [result for result in results if result.status == "converted"]:
        reason = "It cannot run on this computer, so run its check on the device before you rely on it."
        return min(converted, key=lambda result: result.bytes), reason
    return None, "Nothing passed its check."
