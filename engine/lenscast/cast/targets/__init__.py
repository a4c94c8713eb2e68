"""What a run can be exported to. A target is a file with a `convert` function, and an entry here."""

from dataclasses import dataclass

from lenscast.config import Config
from lenscast.registry import Registry


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    description: str
    file: str  # of the model, in the bundle
    precisions: tuple[str, ...]
    converter: str  # 'module:function' of (Conversion, path); imported only when used, since it loads torch


TARGETS: Registry[Target] = Registry("export target")

for _target in (
    Target(
        "onnx",
        "ONNX",
        "Runs with ONNX Runtime on nearly any computer, from Python, C++, C# or Java.",
        "model.onnx",
        ("fp32", "fp16", "int8"),
        "lenscast.cast.targets.onnx:convert",
    ),
    Target(
        "torchscript",
        "TorchScript",
        "Runs with PyTorch, or with LibTorch from C++.",
        "model.pt",
        ("fp32",),
        "lenscast.cast.targets.torchscript:convert",
    ),
):
    TARGETS.add(_target.name, _target)


def switched_on(config: Config) -> list[str]:
    """The targets that a run exports to as it ends."""
    return [name for name in TARGETS if getattr(config.cast, name, False)]
