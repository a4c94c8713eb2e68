"""Why a runtime cannot run on this computer, found out without loading it."""

import sys
from importlib.util import find_spec

from lenscast.errors import LenscastError
from lenscast.runtime.backends.cuda import nvidia_driver


def without_tensorrt() -> str | None:
    if not nvidia_driver():
        return "This computer has no NVIDIA GPU."
    return None if find_spec("tensorrt") else "TensorRT is not installed; `lenscast doctor --install tensorrt` adds it."


def tensorrt_to_install() -> list[str]:
    return ["tensorrt>=10"] if nvidia_driver() and not find_spec("tensorrt") else []


def without_coreml() -> str | None:
    return None if sys.platform == "darwin" else "Core ML runs only on Apple's systems."


def require(module: str, target: str, absent: str | None = None) -> None:
    """Before a backend imports an optional package."""
    if absent:
        raise LenscastError(f"This bundle cannot be run here. {absent} Export to another target to try the model.")
    if not find_spec(module):
        raise LenscastError(f"This bundle needs the package {module}. Run: lenscast doctor --install {target}")
