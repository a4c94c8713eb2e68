"""The inference runtimes that can run a bundle's model file."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from lenscast.core.registry import Registry
from lenscast.runtime.backends.base import Array
from lenscast.runtime.decoders.outputs import Outputs


class Backend(Protocol):
    @property
    def provider(self) -> str:
        """The runtime and the device that run the model."""

    def run(self, batch: Array) -> Outputs: ...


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
