"""The inference runtimes that can run a bundle's model file."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from lenscast.core.environment import processor_name
from lenscast.core.nvidia import first_gpu
from lenscast.core.registry import Registry
from lenscast.runtime.backends.base import Array
from lenscast.runtime.decoders.outputs import Outputs


class Backend(Protocol):
    @property
    def provider(self) -> str:
        """The runtime and the device that run the model."""

    def run(self, batch: Array) -> Outputs: ...


def hardware_of(backend: Backend) -> str:
    """What a latency of this backend was measured on. Latencies compare only where this is the same."""
    gpu = first_gpu() if backend.provider.startswith(("CUDA", "TensorRT")) else None
    return f"{gpu.name}, with {processor_name()}" if gpu else processor_name()


BACKENDS: Registry[Callable[[Path], Backend]] = Registry(
    "runtime",
    {
        "onnx": "lenscast.runtime.backends.onnx:OnnxBackend",
        "pt2": "lenscast.runtime.backends.pt2:Pt2Backend",
        "torchscript": "lenscast.runtime.backends.torchscript:TorchScriptBackend",
        "tensorrt": "lenscast.runtime.backends.tensorrt:TensorRtBackend",
        "openvino": "lenscast.runtime.backends.openvino:OpenVinoBackend",
        "ncnn": "lenscast.runtime.backends.ncnn:NcnnBackend",
        "mnn": "lenscast.runtime.backends.mnn:MnnBackend",
        "coreml": "lenscast.runtime.backends.coreml:CoreMlBackend",
    },
)
