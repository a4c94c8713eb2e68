"""ONNX: one file, with `input` and `output` as float32, whatever the precision inside."""

import logging
import shutil
from pathlib import Path

import onnx

from lenscast.cast.graph import folded
from lenscast.cast.int8 import qdq
from lenscast.cast.job import Job


def convert(job: Job, path: Path, scheme: qdq.Scheme = qdq.ONNX_RUNTIME) -> None:
    if job.calibration:
        onnx.save(qdq.quantised(folded(job.graph()), job.calibration, scheme), path)
    elif job.precision == "fp16":
        onnx.save(_halved(job.graph()), path)
    else:
        shutil.copyfile(job.source, path)


def _halved(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # A head that gives one vector stays in float32: it is small, and it weighs small differences between large means.
    pooled = len(model.graph.output[0].type.tensor_type.shape.dim) == 2
    head = [node.name for node in model.graph.node if pooled and node.name.startswith("/head/")]
    logging.disable(logging.WARNING)  # the tools give advice on the root logger
    try:
        halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=head))
        halved.remove_cascaded_cast_nodes()
        halved.topological_sort()
    finally:
        logging.disable(logging.NOTSET)
    return halved.model
