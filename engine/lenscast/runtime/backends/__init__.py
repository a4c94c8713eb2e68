"""The inference runtimes that can run a bundle's model file."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lenscast.core.registry import Registry


class Backend(Protocol):
    @property
    def provider(self) -> str:
        """What really runs the model."""

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]: ...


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
