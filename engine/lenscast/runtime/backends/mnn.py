"""MNN, on the CPU."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lenscast.core.parallel import cores
from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.base import INPUT, Array, output_names, run_in_batches
from lenscast.runtime.decoders.outputs import Outputs


class MnnBackend:
    provider = "MNN on the CPU"

    def __init__(self, path: Path) -> None:
        require("MNN", "mnn")
        with _stdout_to_stderr():
            import MNN

            with ascii_name(path) as name:
                self._mnn, self._net, self._lock = MNN, MNN.Interpreter(name), threading.Lock()
            self._session = self._net.createSession({"numThread": cores(), "precision": "high"})
        self._input = self._net.getSessionInput(self._session, INPUT)
        self._outputs = self._net.getSessionOutputAll(self._session)

    def run(self, batch: Array) -> Outputs:
        with self._lock:
            return run_in_batches(1, self._run, batch)

    def _run(self, row: Array) -> Outputs:
        self._input.copyFrom(self._host_tensor(row))
        if code := self._net.runSession(self._session):
            raise RuntimeError(f"MNN ended with the code {code}.")
        return dict(zip(output_names(self._outputs), map(self._read, self._outputs.values()), strict=True))

    def _read(self, output: Any) -> Array:
        host = self._host_tensor(np.zeros(output.getShape(), np.float32))
        output.copyToHostTensor(host)
        return np.array(host.getNumpyData())

    def _host_tensor(self, values: Array) -> Any:
        """A tensor with its channels first; MNN's own may pack them in fours."""
        return self._mnn.Tensor(values.shape, self._mnn.Halide_Type_Float, values, self._mnn.Tensor_DimensionType_Caffe)


@contextmanager
def ascii_name(path: Path) -> Iterator[str]:
    """A name by which MNN can open the file. On Windows it reads a path's UTF-8 as the system's code page."""
    if str(path).isascii():
        yield str(path)
    else:
        with chdir(path.parent):
            yield path.name


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """MNN describes the processor on C's standard output, whose buffer would come out after a command's JSON."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
