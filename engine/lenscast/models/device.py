"""Which device trains, and in which precision. The CUDA and MPS paths have not been run by us."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from lenscast.core.environment import processor_name
from lenscast.core.errors import LenscastError

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def available_devices() -> list[str]:
    """Every device, best first."""
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def pick_device(name: str = "auto", local_rank: int = 0) -> torch.device:
    found = available_devices()
    if name == "auto":
        name = found[0].partition(":")[0]
    if name == "cuda":
        name = f"cuda:{local_rank}"
    if name not in found:
        raise LenscastError(f"This computer has no device '{name}'. Set core.device to one of: {', '.join(found)}.")
    return torch.device(name)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return "Apple GPU (mps)" if device.type == "mps" else f"CPU ({processor_name()})"


def pick_precision(device: torch.device, wanted: str = "auto") -> str:
    """Goes by the hardware's features and not by timing, so that one computer always gives the same result."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        major = torch.cuda.get_device_capability(device)[0]
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()  # other CPUs emulate it, slowly
    return "bf16" if native else "fp32"


def autocast(device: torch.device, precision: str) -> AbstractContextManager[object]:
    return nullcontext() if precision == "fp32" else torch.autocast(device.type, _TYPES[precision])


def configure_device(device: torch.device) -> None:
    """Process-wide settings that make steps faster."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each large activation is mapped afresh, and the kernel zeroes it page by page at every step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        libc.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


def avoid_cpu_crash(network: nn.Module) -> None:
    """With AVX-512, the backward pass of a strided 1×1 convolution over fewer than 16 channels-last channels, as in
    RepVGG's stem, crashes oneDNN (torch 2.14). Skipping pixels first, and then not striding, computes the same."""
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d) or layer.in_channels >= 16:
            continue
        if layer.kernel_size == (1, 1) and layer.padding == (0, 0) and layer.stride != (1, 1):
            layer.register_forward_pre_hook(partial(_subsample, layer.stride))
            layer.stride = 1, 1


def _subsample(stride: tuple[int, ...], layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0][..., :: stride[0], :: stride[1]]


def is_out_of_memory(error: BaseException) -> bool:
    words = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc", "could not create a memory")
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(word in str(error).lower() for word in words)
