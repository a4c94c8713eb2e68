"""TensorRT: an ONNX file with the precision written into it. An engine suits only the GPU and version that built it,
so the runtime builds that where the model is used."""

from pathlib import Path

from lenscast.cast.int8 import qdq
from lenscast.cast.job import Job
from lenscast.cast.targets import onnx


def convert(job: Job, path: Path) -> None:
    onnx.convert(job, path, qdq.GPU)
