"""OpenVINO's own format, for one sample at a time: model.xml, with the weights in model.bin."""

from pathlib import Path

from lenscast.cast.int8 import qdq
from lenscast.cast.job import Job
from lenscast.runtime.backends.openvino import load_openvino


def convert(job: Job, path: Path) -> None:
    openvino = load_openvino()
    graph = qdq.quantised(job.graph(), job.calibration, qdq.CPU) if job.calibration else job.graph()
    model = openvino.Core().read_model(graph.SerializeToString())
    openvino.save_model(model, path, compress_to_fp16=job.precision == "fp16")
