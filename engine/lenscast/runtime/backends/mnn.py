"""MNN, on the CPU."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lenscast.core.parallel import cores
from lenscast.runtime.backends.availability import require
from lenscast.runtime.backends.batches import Rows, in_batches_of


class MnnBackend:
    provider = "MNN on the CPU"

    def __init__(self, path: Path) -> None:
        require("MNN", "mnn")
        with _printing_aside():
            import MNN

            self._mnn, self._net, self._turn = MNN, MNN.Interpreter(str(path)), threading.Lock()
            self._session = self._net.createSession({"numThread": cores(), "precision": "high"})
        self._input = self._net.getSessionInput(self._session, "input")
        self._output = self._net.getSessionOutput(self._session, "output")

    def __call__(self, batch: Rows) -> Rows:
        with self._turn:
            return in_batches_of(1, self._run, batch)

    def _run(self, row: Rows) -> Rows:
        self._input.copyFrom(self._plain(row))
        if code := self._net.runSession(self._session):
            raise RuntimeError(f"MNN ended with the code {code}.")
        outputs = self._plain(np.zeros(self._output.getShape(), np.float32))
        self._output.copyToHostTensor(outputs)
        return np.array(outputs.getNumpyData())

    def _plain(self, values: Rows) -> Any:
        """A tensor with its channels first; MNN's own may pack them in fours."""
        return self._mnn.Tensor(values.shape, self._mnn.Halide_Type_Float, values, self._mnn.Tensor_DimensionType_Caffe)


@contextmanager
def _printing_aside() -> Iterator[None]:
    """MNN describes the processor on C's standard output, whose buffer would come out after a command's JSON."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
