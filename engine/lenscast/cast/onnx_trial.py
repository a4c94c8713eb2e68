"""Tries networks as ONNX files, without the bundle and the proof of an export, to compare them."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import cast

import torch

from lenscast.cast.exporter import calibration_inputs
from lenscast.cast.int8.calibration import calibrate
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.target import ConversionJob, convert
from lenscast.cast.targets import TARGETS
from lenscast.cast.tracing import Tracer
from lenscast.config.schema import Cast
from lenscast.core.errors import ConversionError
from lenscast.core.progress import Progress
from lenscast.labels.records import Record
from lenscast.models.network import Network
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput, Signature

_ROUNDS = range(3, 31)


class OnnxTrial:
    """`model` runs the network at fp32. Its files go into `scratch`."""

    def __init__(
        self, network: Network, signature: Signature, records: Sequence[Record], scratch: Path, progress: Progress
    ) -> None:
        """`records` are training samples, to trace and to calibrate with."""
        self._signature, self._records, self._progress = signature, records, progress
        self._folder, rows = (
            Path(mkdtemp(dir=scratch)),
            cast(ImageInput, signature.input).prepare(records[0].path).inputs,
        )
        self._tracer = Tracer(network, torch.from_numpy(rows[[0, -1]]), Cast(), self._folder, torch.device("cpu"))
        self._source = self._tracer.write(TARGETS["onnx"].source, None, progress)
        self.model, self.bytes = self._load(self._source)

    def int8(self) -> tuple[Model, int]:
        """Returns the model as an export first tries it, with no further layer in float, and its size."""
        caller, graph = IsolatedCaller(0, self._progress, "here"), self._tracer.write("onnx", None, self._progress)
        calibration = caller.call("Calibrating", calibrate, graph, calibration_inputs(self.model, self._records))
        if not calibration.layers:
            raise ConversionError("It has no layer to compute in INT8.")
        job, path = ConversionJob(self._source, self._signature, Cast(), "int8", calibration), self._folder / "int8"
        caller.call("Converting to INT8", convert, TARGETS["onnx"].converter, job, path)
        return self._load(path)

    def _load(self, path: Path) -> tuple[Model, int]:
        return Model(self._signature, BACKENDS["onnx"](path)), path.stat().st_size


def time_in_turns(models: Sequence[Model], files: Sequence[str], seconds: float, progress: Progress) -> list[float]:
    """Returns each model's median milliseconds from file to answer. They take turns, so other work slows all alike."""
    times: list[list[float]] = [[] for _ in models]
    for turn in range(1 + _ROUNDS[-1]):  # the first is slow, and does not count
        progress("Timing", turn, 1 + _ROUNDS[-1])
        for model, taken in zip(models, times, strict=True):
            started = time.perf_counter()
            model.predict(files[turn % len(files)])
            taken.append(time.perf_counter() - started)
        if turn >= _ROUNDS[0] and sum(map(sum, times)) > seconds:
            break
    return [round(1000 * statistics.median(taken[1:]), 3) for taken in times]
