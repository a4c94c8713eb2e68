"""ONNX Runtime, on CUDA where that works. The CUDA provider has not been run by us."""

import os
from contextlib import suppress
from pathlib import Path

from lenscast.core.nvidia import nvidia_driver
from lenscast.core.parallel import cores
from lenscast.runtime.backends.base import Array, output_names, run_in_batches
from lenscast.runtime.decoders.outputs import Outputs

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxBackend:
    def __init__(self, path: Path, first_output_only: bool = False) -> None:
        """Other people's files may have further outputs without a row for each input, which cannot be batched."""
        self._path, self._session = path, _cuda_session(path) or cpu_session(path)
        self._is_proven = self.provider == _CPU
        (model_input,) = self._session.get_inputs()
        self._input, self._batch_size = model_input.name, model_input.shape[0]  # a name, if the batch size is dynamic
        self._outputs = [output.name for output in self._session.get_outputs()][: 1 if first_output_only else None]

    @property
    def provider(self) -> str:
        return self._session.get_providers()[0]  # it falls back to the CPU silently

    def run(self, batch: Array) -> Outputs:
        size = self._batch_size
        return run_in_batches(size, self._run, batch) if isinstance(size, int) else self._run(batch)

    def _run(self, batch: Array) -> Outputs:
        """The CUDA provider also loads where it cannot compute, as without cuDNN. Only a first batch shows that."""
        inputs = {self._input: batch}
        try:
            values = self._session.run(self._outputs, inputs)
        except Exception:  # its errors have no base class of their own
            if self._is_proven:
                raise
            on_cpu = cpu_session(self._path)
            values, self._session = on_cpu.run(self._outputs, inputs), on_cpu
        self._is_proven = True
        return dict(zip(output_names(self._outputs), values, strict=True))


def _cuda_session(path: Path) -> onnxruntime.InferenceSession | None:
    if _CUDA in onnxruntime.get_available_providers() and nvidia_driver():
        with suppress(Exception):  # if the file is at fault, the CPU's session says so
            getattr(onnxruntime, "preload_dlls", lambda: None)()  # finds the CUDA libraries that came with torch
            exact = {"use_tf32": "0"}
            # Its own fallback prints to standard output, which is kept for a command's JSON.
            return onnxruntime.InferenceSession(str(path), _options(), [_CUDA, _CPU], [exact, {}], enable_fallback=0)
    return None


def cpu_session(model: Path | bytes, optimise: bool = True) -> onnxruntime.InferenceSession:
    options = _options()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, [_CPU])


def _options() -> onnxruntime.SessionOptions:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = cores()  # by default it pins threads to cores that this process may not use
    options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores for decoding
    return options
