"""What a network can be exported to. A target is a converter function, an entry here, and a switch."""

import sys

from lenscast.cast.target import Target
from lenscast.config import Config
from lenscast.config.schema import Cast
from lenscast.core.registry import Registry
from lenscast.runtime.backends.availability import (
    tensorrt_to_install,
    why_no_coreml,
    why_no_tensorrt,
    why_no_torchscript,
)
from lenscast.runtime.signature import Signature

_FOR_THE_CPU = "Its bundles are made for the CPU, where PyTorch gains nothing from 16 bits."


def _on_windows() -> str | None:
    return "Apple's converter does not run on Windows. Export on macOS or Linux." if sys.platform == "win32" else None


def _scripted_int8(precision: str, signature: Signature, settings: Cast) -> str | None:
    if precision == "int8" and settings.torchscript_mode == "script":
        return "PyTorch cannot choose which layers of a scripted model to quantise. Set cast.torchscript_mode=trace."
    return None


TARGETS: Registry[Target] = Registry("export target")

for _target in (
    Target(
        "onnx",
        "ONNX",
        "Runs with ONNX Runtime on nearly any computer, from Python, C++, C# or Java.",
        "model.onnx",
        "lenscast.cast.targets.onnx:convert",
        source="chosen-onnx",
        place="shared",
    ),
    Target(
        "pt2",
        "PT2",
        "Runs with PyTorch. It is the format of torch.export, which replaces TorchScript.",
        "model.pt2",
        "lenscast.cast.target:copy_source",
        lacks={"fp16": _FOR_THE_CPU, "int8": "PyTorch leaves quantising it to torchao."},
        source="batched-program",
        place="shared",
    ),
    Target(
        "torchscript",
        "TorchScript",
        "For programs that already use it, from Python or LibTorch. PyTorch 2.16 has dropped it.",
        "model.pt",
        "lenscast.cast.targets.torchscript:convert",
        lacks={"fp16": _FOR_THE_CPU},
        source="torchscript",
        place="shared",
        unavailable=why_no_torchscript,
        model_refusal=_scripted_int8,
    ),
    Target(
        "tensorrt",
        "TensorRT",
        "The fastest on NVIDIA GPUs and Jetsons. The engine is built on the GPU that will run it.",
        "model.onnx",
        "lenscast.cast.targets.onnx:convert_for_tensorrt",
        place="shared",
        absent=why_no_tensorrt,
        runtime_missing=tensorrt_to_install,
        stand_in="onnx",
        tested=False,
    ),
    Target(
        "openvino",
        "OpenVINO",
        "Made for Intel processors and graphics.",
        "model.xml",
        "lenscast.cast.targets.onnx:convert_to_openvino",
        needs={"openvino": "openvino"},
    ),
    Target(
        "ncnn",
        "NCNN",
        "A small runtime for Android, iOS and ARM boards such as the Raspberry Pi.",
        "model.param",
        "lenscast.cast.targets.ncnn:convert",
        needs={"pnnx": "pnnx", "ncnn": "ncnn"},
    ),
    Target(
        "mnn",
        "MNN",
        "A small runtime for phones and embedded boards, on their CPU or GPU.",
        "model.mnn",
        "lenscast.cast.targets.mnn:convert",
        needs={"MNN": "MNN"},
    ),
    Target(
        "tnn",
        "TNN",
        "For phone apps that already use Tencent's TNN.",
        "model.tnnproto",
        "lenscast.cast.targets.tnn.converter:convert",
        lacks={"int8": "TNN's own tool quantises a model, starting from the fp32 bundle."},
        place="shared",
        absent=lambda: "TNN has no Python package.",
    ),
    Target(
        "coreml",
        "Core ML",
        "For iPhone, iPad and Mac apps, on the Neural Engine.",
        "model.mlpackage",
        "lenscast.cast.targets.coreml:convert",
        lacks={"int8": "Its INT8 can be calibrated only on a Mac; start there from the fp32 bundle."},
        needs={"coremltools": "coremltools"},
        source="program",
        absent=why_no_coreml,
        unavailable=_on_windows,
        tested=False,
    ),
):
    TARGETS.add(_target.name, _target)


def enabled_targets(config: Config) -> list[str]:
    """The targets that a run exports to as it ends."""
    return [name for name in TARGETS if getattr(config.cast, name, False)]
