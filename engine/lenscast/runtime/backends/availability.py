"""Why a runtime cannot run on this computer, found out without loading it."""

import sys
from importlib.util import find_spec

from lenscast.core.environment import installed_version, pip_install
from lenscast.core.errors import LenscastError
from lenscast.core.nvidia import nvidia_driver

_TORCHSCRIPT_REMOVED = (2, 16)


def why_no_tensorrt() -> str | None:
    if not nvidia_driver():
        return "This computer has no NVIDIA GPU."
    return None if find_spec("tensorrt") else "TensorRT is not installed; `lenscast doctor --install tensorrt` adds it."


def tensorrt_to_install() -> list[str]:
    return ["tensorrt"] if nvidia_driver() and not find_spec("tensorrt") else []


def why_no_coreml() -> str | None:
    return None if sys.platform == "darwin" else "Core ML runs only on Apple's systems."


def why_no_torchscript() -> str | None:
    """The window loads no torch, and so goes by its version."""
    if jit := sys.modules.get("torch.jit"):
        present = all(hasattr(jit, name) for name in ("trace", "script", "freeze", "save", "load"))
    else:
        present = (
            not find_spec("torch") or tuple(map(int, installed_version("torch").split("."))) < _TORCHSCRIPT_REMOVED
        )
    if present:
        return None
    return (
        f"PyTorch {installed_version('torch')} no longer has TorchScript. Export to pt2, which replaces it, "
        f"or run: {pip_install('torch', 'torchvision')}"
    )


def require(module: str, target: str, absent: str | None = None) -> None:
    """Before a backend imports an optional package."""
    if absent:
        raise LenscastError(f"This bundle cannot be run here. {absent} Export to another target to try the model.")
    if not find_spec(module):
        raise LenscastError(f"This bundle needs the package {module}. Run: lenscast doctor --install {target}")
