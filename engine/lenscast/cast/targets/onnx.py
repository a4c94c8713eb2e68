"""ONNX, and the targets that read ONNX graphs directly. Inputs and outputs are float32 at any precision."""

import logging
import shutil
from pathlib import Path

import onnx

from lenscast.cast.graph import fold_constants, shapes_of
from lenscast.cast.int8 import qdq
from lenscast.cast.target import ConversionJob
from lenscast.runtime.backends.openvino import load_openvino
from lenscast.runtime.decoders.outputs import OUTPUT


def convert(job: ConversionJob, path: Path, scheme: qdq.QuantizationScheme = qdq.ONNX_RUNTIME) -> None:
    if job.calibration:
        onnx.save(qdq.quantize_graph(fold_constants(job.graph()), job.calibration, scheme), path)
    elif job.precision == "fp16":
        onnx.save(_to_fp16(job.graph()), path)
    else:
        shutil.copyfile(job.source, path)


def convert_for_tensorrt(job: ConversionJob, path: Path) -> None:
    """Writes the precision into the graph. An engine suits only one GPU and version, so the runtime builds that."""
    convert(job, path, qdq.GPU)


def convert_to_openvino(job: ConversionJob, path: Path) -> None:
    """Writes model.xml, with the weights in model.bin, for one sample at a time."""
    openvino = load_openvino()
    graph = qdq.quantize_graph(job.graph(), job.calibration, qdq.CPU) if job.calibration else job.graph()
    model = openvino.Core().read_model(graph.SerializeToString())
    openvino.save_model(model, path, compress_to_fp16=job.precision == "fp16")


def _to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # A head that gives one vector stays in float32: it is small, and it weighs small differences between large means.
    # So does the familiarity, whose sums of squares would overflow.
    pooled = len(shapes_of(model)[OUTPUT]) == 2
    scopes = ("/familiarity/", "/head/") if pooled else ("/familiarity/",)
    head = [node.name for node in model.graph.node if node.name.startswith(scopes)]
    logging.disable(logging.WARNING)  # the tools give advice on the root logger
    try:
        converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=head))
        converted.remove_cascaded_cast_nodes()
        converted.topological_sort()
    finally:
        logging.disable(logging.NOTSET)
    return converted.model
