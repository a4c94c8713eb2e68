"""TensorRT 10 or later. It has not been run by us.

The engine is built from the bundle's ONNX file when first needed, and kept beside it.
"""

import math
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from lenscast.core import storage
from lenscast.runtime.backends.availability import require, why_no_tensorrt
from lenscast.runtime.backends.base import INPUT, Array, run_in_batches
from lenscast.runtime.backends.cuda import CudaDevice
from lenscast.runtime.decoders.outputs import Outputs


class TensorRtBackend:
    def __init__(self, path: Path) -> None:
        require("tensorrt", "tensorrt", why_no_tensorrt())
        import tensorrt

        self.provider = f"TensorRT {tensorrt.__version__}"
        self._gpu, self._lock = CudaDevice(), threading.Lock()
        self._log = tensorrt.Logger(tensorrt.Logger.ERROR)
        self._runtime, kept = tensorrt.Runtime(self._log), path.with_suffix(".engine")
        # One that another GPU or version built is refused, as None.
        self._engine = self._runtime.deserialize_cuda_engine(kept.read_bytes()) if kept.is_file() else None
        if self._engine is None:
            plan = _build(tensorrt, path, self._log)
            with suppress(OSError):  # a read-only bundle builds it each time
                storage.write_bytes(kept, plan)
            self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context = self._engine.create_execution_context()
        names = [self._engine.get_tensor_name(number) for number in range(self._engine.num_io_tensors)]
        self._shapes = {name: tuple(self._engine.get_tensor_shape(name)) for name in names}
        self._memory = {name: self._gpu.allocate(4 * math.prod(shape)) for name, shape in self._shapes.items()}

    def run(self, batch: Array) -> Outputs:
        with self._lock:
            self._gpu.use()
            return run_in_batches(1, self._run, batch)

    def _run(self, row: Array) -> Outputs:
        self._gpu.upload(row, self._memory[INPUT])
        if not self._context.execute_v2(list(self._memory.values())):
            raise RuntimeError("TensorRT could not run the engine.")
        outputs = [name for name in self._memory if name != INPUT]
        return {name: self._gpu.download(self._memory[name], self._shapes[name]) for name in outputs}


def _build(tensorrt: Any, path: Path, log: Any) -> bytes:
    """Strongly typed, so that each layer has the precision that the file gives it."""
    builder = tensorrt.Builder(log)
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, log)
    if not parser.parse(path.read_bytes()):
        raise RuntimeError(f"TensorRT cannot read {path.name}: {parser.get_error(0)}")
    config = builder.create_builder_config()
    config.clear_flag(tensorrt.BuilderFlag.TF32)  # true fp32
    if (plan := builder.build_serialized_network(network, config)) is None:
        raise RuntimeError(f"TensorRT could not build an engine from {path.name}.")
    return bytes(plan)
