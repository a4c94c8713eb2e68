"""Reports this computer's devices, runtimes and converters, and how to install what is missing."""

import os
import platform
import sys
from importlib import import_module, metadata

from pydantic import BaseModel

from lenscast.core.environment import pip_install
from lenscast.core.nvidia import UnusedGpu

_GPU_BUILD = platform.machine() in ("x86_64", "AMD64") and sys.platform != "darwin"  # as in pyproject.toml
_RUNTIMES = {  # module: its package, and what it is for
    "torch": ("torch", "training, and PT2 and TorchScript bundles"),
    "timm": ("timm", "backbones other than DINOv2"),
    "onnx": ("onnx", "exporting to ONNX"),
    "onnxruntime": ("onnxruntime-gpu" if _GPU_BUILD else "onnxruntime", "ONNX bundles"),
    "cv2": ("opencv-python", "images"),
}


class Device(BaseModel):
    name: str  # as `core.device` takes it
    description: str
    precision: str  # what `auto` takes there
    tested: bool  # whether we have run training on this kind of device
    unused_gpu: UnusedGpu | None = None  # of the CPU


class RuntimeStatus(BaseModel):
    name: str
    use: str
    version: str | None  # None if it does not load


class ConverterStatus(BaseModel):
    target: str
    title: str
    missing: list[str]  # the packages that `lenscast doctor --install TARGET` would add
    unavailable: str | None  # why this computer cannot convert to it at all
    absent: str | None  # why an export cannot be run on this computer, and so ends as converted
    tested: bool  # whether we have ever run its runtime


class SystemReport(BaseModel):
    lenscast: str
    python: str
    system: str
    devices: list[Device]  # best first
    runtimes: list[RuntimeStatus]
    converters: list[ConverterStatus]
    weights: list[str]  # the backbones that need no download
    weights_folder: str | None  # for weights from another computer
    missing: list[str]  # each says how to get it


def devices() -> list[Device]:
    """Return the devices, best first. This imports torch."""
    import torch

    from lenscast.models.device import available_devices, device_name, pick_precision, why_gpu_is_unused

    return [
        Device(
            name=str(device),
            description=device_name(device),
            precision=pick_precision(device),
            tested=device.type == "cpu",
            unused_gpu=why_gpu_is_unused() if device.type == "cpu" else None,
        )
        for device in map(torch.device, available_devices())
    ]


def converters() -> list[ConverterStatus]:
    """Return each export target's status, without importing its converter."""
    from lenscast.cast.targets import TARGETS

    return [
        ConverterStatus(
            target=each.name,
            title=each.title,
            missing=each.missing(),
            unavailable=each.unavailable(),
            absent=each.absent(),
            tested=each.tested,
        )
        for each in map(TARGETS.__getitem__, TARGETS)
    ]


def _weights() -> tuple[list[str], str]:
    """Return the backbones that need no download, and the folder for weights from another computer."""
    from lenscast.backbones.catalog import CATALOG
    from lenscast.backbones.download import cached_weights
    from lenscast.core.home import weights_folder

    return [name for name, entry in CATALOG.items() if cached_weights(entry.source)], str(weights_folder())


def system_report() -> SystemReport:
    from lenscast.cast.targets import TARGETS

    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    runtimes, missing = [], []
    for module, (package, use) in _RUNTIMES.items():
        try:
            version = str(import_module(module).__version__)
        except (ImportError, OSError) as error:
            version = None
            missing.append(f"{package}, needed for {use}, does not load ({error}). Run: {pip_install(package)}")
        runtimes.append(RuntimeStatus(name=package, use=use, version=version))
    found = devices() if runtimes[0].version else []
    missing += [str(device.unused_gpu) for device in found if device.unused_gpu]
    missing += [TARGETS[name].how_to_install() for name in TARGETS if TARGETS[name].missing()]
    weights, folder = _weights() if found else ([], None)  # a device without torch trains nothing
    if found and "dinov2-small" not in weights:
        missing.append(
            "The default backbone's weights (88 MB) are downloaded by the first run. Without a network, run 'lenscast "
            f"fetch-weights FOLDER' on another computer, and copy what FOLDER holds into {folder}."
        )
    return SystemReport(
        lenscast=metadata.version("lenscast"),
        python=platform.python_version(),
        system=platform.platform(),
        devices=found,
        runtimes=runtimes,
        converters=converters(),
        weights=weights,
        weights_folder=folder,
        missing=missing,
    )
