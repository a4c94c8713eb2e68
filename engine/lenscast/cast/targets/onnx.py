"""ONNX: one file, with `input` and `output` as float32 and a free batch size, whatever the precision inside."""

import io
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch

from lenscast.cast.conversion import Conversion

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_INPUT, _OUTPUT = "input", "output"


def convert(conversion: Conversion, path: Path) -> None:
    written = io.BytesIO()
    torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole graph
    torch.onnx.export(
        conversion.network,
        (conversion.example,),
        written,  # type: ignore[arg-type]
        input_names=[_INPUT],
        output_names=[_OUTPUT],
        dynamic_axes={_INPUT: {0: "batch"}, _OUTPUT: {0: "batch"}},
        opset_version=conversion.opset,
        dynamo=False,  # that exporter takes ten times as long, and does not keep to the opset
    )
    if conversion.precision == "fp32":
        path.write_bytes(written.getbuffer())
        return
    model = onnx.load_from_string(written.getvalue())
    # The head stays in float32: it is small, and it weighs small differences between large means.
    head = [node.name for node in model.graph.node if not node.name.startswith("/backbone/")]
    with _quiet():
        if conversion.precision == "fp16":
            _to_fp16(model, head, path)
        else:
            _to_int8(model, head, conversion, path)


def _to_fp16(model: onnx.ModelProto, head: list[str], path: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True, node_block_list=head))
    halved.remove_cascaded_cast_nodes()
    halved.topological_sort()
    path.write_bytes(halved.model.SerializeToString())


def _to_int8(model: onnx.ModelProto, head: list[str], conversion: Conversion, path: Path) -> None:
    """Weights get seven bits, since eight overflow on x86 processors without VNNI."""
    from onnxruntime import quantization

    options = {"per_channel": True, "reduce_range": True, "nodes_to_exclude": head}
    if not any(node.op_type == "Softmax" and node.name not in head for node in model.graph.node):
        batches = ({_INPUT: batch} for batch in conversion.calibration())
        reader = type("Reader", (), {"get_next": lambda self: next(batches, None)})()
        with tempfile.TemporaryDirectory() as folder:
            prepared = Path(folder, "prepared.onnx")
            quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
            quantization.quantize_static(
                prepared, path, reader, activation_type=quantization.QuantType.QUInt8, **options
            )
    else:  # a transformer's activations vary too much between pictures for fixed ranges
        quantization.quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], **options)


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)  # the tools give advice on the root logger
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
