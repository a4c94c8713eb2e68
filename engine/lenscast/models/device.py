"""Which device trains, and in which precision. The CUDA and MPS paths have not been run by us."""

import ctypes
import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial

import torch
from torch import Tensor, nn

from lenscast.core.environment import pip_install, processor_name
from lenscast.core.errors import LenscastError
from lenscast.core.nvidia import UnusedGpu, first_gpu, torch_build, torch_index
from lenscast.core.processes import FROZEN

_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_OUT_OF_MEMORY = (  # in the messages of torch's allocators and oneDNN, and then of cuBLAS and cuDNN
    *("can't allocate memory", "not enough memory", "out of memory", "bad_alloc", "could not create a memory"),
    *("_alloc_failed", "_allocation_failed", "when calling `cublascreate", "find a valid cudnn algorithm"),
)


def available_devices() -> list[str]:
    """Every device that works, best first."""
    return [name for name in _present_devices() if not _fault(name)]


def pick_device(name: str = "auto", local_rank: int | None = None) -> torch.device:
    """`local_rank` is given where several processes train together, each on the GPU of that number."""
    present = _present_devices()
    if name == "auto":
        name = next(each for each in present if not _fault(each)) if local_rank is None else _auto_kind(local_rank)
    if name == "cuda":
        working = (each for each in present if each.startswith("cuda") and not _fault(each))
        name = next(working, "cuda:0") if local_rank is None else f"cuda:{local_rank}"
    if name not in present:
        choices = f"This computer has no device '{name}'. Set core.device to one of: {', '.join(available_devices())}."
        raise LenscastError(f"{choices} {why_gpu_is_unused() or ''}".rstrip())
    if fault := _fault(name):
        raise LenscastError(f"The device '{name}' cannot compute ({fault}). {why_gpu_is_unused() or ''}".rstrip())
    return torch.device(name)


def _auto_kind(local_rank: int) -> str:
    """The same for all processes. Each tries its own GPU first, since trying one takes some of its memory."""
    own = f"cuda:{local_rank}"
    return "cuda" if own in _present_devices() and not _fault(own) else available_devices()[0].partition(":")[0]


def _present_devices() -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # of an old driver, which `why_gpu_is_unused` explains
        gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


@cache
def _fault(name: str) -> str | None:
    """Why a device cannot compute. Torch also lists a GPU that its build has no kernels for."""
    if name == "cpu":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 1, 4, 4, device=name)
            (nn.functional.conv2d(ones @ ones, ones) + 1).item()
    except (RuntimeError, AssertionError) as error:  # the second, from a build without CUDA
        return str(error).partition("\n")[0].rstrip(".")
    return None


def why_gpu_is_unused() -> UnusedGpu | None:
    """If this computer has an NVIDIA GPU and none can train: the reason, and what to do."""
    if not (gpu := first_gpu()) or any(name.startswith("cuda") and not _fault(name) for name in _present_devices()):
        return None
    build, installed = torch_build(gpu), f"cu{torch.version.cuda}".replace(".", "") if torch.version.cuda else "cpu"
    unused = f"The {gpu.name} is not used"
    if build == "cpu":
        return UnusedGpu(f"{unused}: it or its driver is too old for PyTorch. A newer driver may help.")
    if build == installed:
        return UnusedGpu(f"{unused}: {_fault('cuda:0')}.")
    cause = "was built without CUDA" if installed == "cpu" else "needs a newer card or driver"
    if FROZEN:
        return UnusedGpu(f"{unused}, because this app's PyTorch {cause}. Build the app on this computer.")
    install = f"{pip_install('torch', 'torchvision')} --force-reinstall --index-url {torch_index(build)}"
    command = f'"{sys.executable}" -m {install}' if " " in sys.executable else f"{sys.executable} -m {install}"
    return UnusedGpu(f"{unused}, because this PyTorch {cause}.", command)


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


@contextmanager
def without_tf32() -> Iterator[None]:
    """NVIDIA's GPUs round the inputs of a float32 convolution to ten bits, which is too coarse for a reference."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before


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
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(word in str(error).lower() for word in _OUT_OF_MEMORY)
