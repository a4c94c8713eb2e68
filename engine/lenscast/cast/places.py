"""From where a model will run to what it should be exported as, and from the results to the one to use."""

from collections.abc import Sequence
from typing import NamedTuple

from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.config import Config
from lenscast.runtime.signature import Signature

_AS_FAST = 1.1  # latencies within this ratio are noise apart


class Pick(NamedTuple):
    target: str
    precision: str


class Destination(NamedTuple):
    title: str
    targets: tuple[str, ...]  # best first; the last holds every model
    precisions: tuple[str, ...]  # INT8 never stands alone, since it may fail


DESTINATIONS = {
    "here": Destination("This computer", ("onnx",), ("fp32",)),
    "nvidia": Destination("NVIDIA GPU or Jetson", ("tensorrt",), ("fp16",)),
    "intel": Destination("Intel PC", ("openvino",), ("fp32", "int8")),
    "android": Destination("Android", ("ncnn",), ("fp16",)),
    "apple": Destination("iPhone or Mac", ("coreml", "onnx"), ("fp16",)),
    "raspberry": Destination("Raspberry Pi", ("ncnn",), ("fp32", "int8")),
    "server": Destination("A server", ("onnx",), ("fp32", "int8")),
}


def picks_for(destination: str, signature: Signature, config: Config) -> list[Pick]:
    """The first of its targets that can hold the model. One that was trained for INT8 gets that, where it can."""
    place = DESTINATIONS[destination]
    options = (
        [Pick(name, each) for each in precisions if not TARGETS[name].refusal(each, signature, config.cast)]
        for name in place.targets
        for precisions in (["int8"] if config.core.qat else [], place.precisions)
    )
    return next(filter(None, options))


def recommend(results: Sequence[Exported]) -> tuple[Exported | None, str]:
    """The one to use, if any, and why. Every result that did not fail has kept the accuracy that was asked for."""
    verified = [result for result in results if result.status == "verified"]
    timed = {at: each.latency_ms or 0 for at, each in enumerate(verified) if each.computer == verified[0].computer}
    if timed:
        quick = [verified[at] for at, latency in timed.items() if latency <= _AS_FAST * min(timed.values())]
        why = "It passed its check." if len(timed) == 1 else "It is the fastest of those that passed their check."
        if len(quick) > 1:
            why = "It is the smallest of the fastest that passed their check."
        return min(quick, key=lambda result: result.bytes), why
    if any(result.status == "unproven" for result in results):
        return None, "None is proven. Export at FP32, or see below what the proof lacks."
    if converted := [result for result in results if result.status == "converted"]:
        why = "It cannot run on this computer, so run its check on the device before you rely on it."
        return min(converted, key=lambda result: result.bytes), why
    return None, "Nothing passed its check."
