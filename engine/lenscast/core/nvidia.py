"""What NVIDIA's driver says of this computer's GPUs, and the build of PyTorch that suits them.

It needs only the standard library, since packaging/run.py reads it before anything is installed.
"""

import ctypes
import sys
from ctypes import byref, c_int
from dataclasses import dataclass
from typing import NamedTuple

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_TORCH_BUILDS = {  # newest first: the oldest CUDA driver and the oldest compute capability that each runs on
    "cu130": (13000, (7, 5)),
    "cu126": (12000, (5, 0)),
}


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, int]
    driver: int  # the newest CUDA that its driver runs, such as 12040 for 12.4


def nvidia_driver() -> ctypes.CDLL | None:
    """None unless it loads and finds a GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def first_gpu() -> Gpu | None:
    """CUDA puts the fastest first."""
    if not (driver := nvidia_driver()):
        return None
    device, major, minor, version, name = c_int(), c_int(), c_int(), c_int(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(byref(device), 0)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetAttribute(byref(major), _MAJOR, device)
    driver.cuDeviceGetAttribute(byref(minor), _MINOR, device)
    driver.cuDriverGetVersion(byref(version))
    return Gpu(name.value.decode(errors="replace"), (major.value, minor.value), version.value)


def torch_build(gpu: Gpu | None) -> str:
    """The newest build that runs on this GPU and its driver, such as 'cu130', or else 'cpu'."""
    suited = (
        build
        for build, (driver, capability) in _TORCH_BUILDS.items()
        if gpu and gpu.driver >= driver and gpu.capability >= capability
    )
    return next(suited, "cpu")


def torch_index(build: str) -> str:
    """PyTorch's own package index for a build."""
    return f"https://download.pytorch.org/whl/{build}"


@dataclass(frozen=True)
class UnusedGpu:
    reason: str
    command: str | None = None  # that puts it to use

    def __str__(self) -> str:
        return f"{self.reason} To use it, run: {self.command}" if self.command else self.reason
