"""Loads and runs a third-party ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.runtime.backends.onnx import OnnxBackend
from lenscast.runtime.decoders.answers import Answer
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.serve.apply_model import Predictor
from lenscast.serve.batching import DynamicBatcher
from lenscast.serve.context import RequestContext
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.outputs import OutputDescription

_CPU_BATCH_BYTES, _GPU_BATCH_BYTES = 1 << 18, 1 << 24  # a CPU is fastest while a batch's activations stay in its cache
_NEGLIGIBLE = 1e-15  # of a tensor's largest value; far below what 32 bits can add to it


def read_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, load_external_data=False)
    except DecodeError:
        raise LenscastError(f"{path} is not an ONNX file, or is damaged.") from None


class OnnxModel:
    """Returns the file's first output for a batch. `batch_bytes` is the batch size that suits the device."""

    def __init__(self, path: Path) -> None:
        model = read_graph(path)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [each.type.tensor_type for each in model.graph.input if each.name not in weights]
        if len(inputs) != 1:
            raise LenscastError(f"{path} should have one input, but has {len(inputs)}.")
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.shape = [side.dim_value for side in inputs[0].shape.dim]  # 0 where any length will do
        self._type = onnx.helper.tensor_dtype_to_np_dtype(inputs[0].elem_type)
        try:
            with storage.Scratch() as folder:
                if changed := _flush_denormals(model):
                    onnx.save(model, Path(folder, "model.onnx"))
                self._backend = OnnxBackend(Path(folder, "model.onnx") if changed else path, first_output_only=True)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise LenscastError(f"ONNX Runtime cannot load {path}: {error}") from error
        self.batch_bytes = _CPU_BATCH_BYTES if self._backend.provider.startswith("CPU") else _GPU_BATCH_BYTES

    def __call__(self, rows: NDArray[Any]) -> Outputs:
        return self._backend.run(rows.astype(self._type, copy=False))


def _flush_denormals(model: onnx.ModelProto) -> bool:
    """Weight decay leaves dead channels near 1e-38, where a CPU's arithmetic is a hundred times slower.

    Returns whether there were any. A model with weights in other files is left as it is.
    """
    constants = [each.t for node in model.graph.node if node.op_type == "Constant" for each in node.attribute]
    tensors, changed = [*model.graph.initializer, *constants], False
    if any(tensor.external_data for tensor in tensors):
        return False
    for tensor in tensors:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor)
            sizes = np.abs(values)
            negligible = (sizes > 0) & (sizes < _NEGLIGIBLE * min(sizes.max(initial=0), 1))
            if negligible.any():
                tensor.CopyFrom(onnx.numpy_helper.from_array(np.where(negligible, 0, values), tensor.name))
                changed = True
    return changed


def onnx_predictor(
    path: Path, spec: InputDescription, postprocess: OutputDescription, names: list[str]
) -> tuple[Predictor, list[str]]:
    """Return the predictor and its class names. A blank image is run first, to refuse a wrong description at load."""
    network = OnnxModel(path)
    if key := postprocess.names_key:
        if key not in network.metadata:
            raise LenscastError(f"The metadata of {path} has no '{key}'.{suggestion(key, network.metadata)}")
        names = [name for line in network.metadata[key].split("\n") if (name := postprocess.parse_name(line))]
    width_axis = 3 if spec.layout == "nchw" else 2
    if spec.fit == "line" and len(network.shape) == 4 and (width := network.shape[width_axis]) > 0:
        spec = spec.model_copy(update={"longer_side": min(spec.longer_side, width)})
    batcher = DynamicBatcher(network, network.batch_bytes)

    def predict(images: Sequence[NDArray[Any]], context: RequestContext) -> list[Answer]:
        windows = [postprocess.windows((pixels.shape[1], pixels.shape[0]), spec) for pixels in images]
        owners = [number for number, own in enumerate(windows) for _ in own]
        parts = (pixels[:, at.left : at.right] for pixels, own in zip(images, windows, strict=True) for at in own)
        rows, fits = zip(*map(spec.prepare, parts), strict=True)
        pending: list[dict[int, NDArray[Any]]] = [{} for _ in images]
        found = {}
        for number, output in batcher.run_rows(rows):
            context.check_deadline()
            owner = owners[number]
            pending[owner][number] = output
            if len(pending[owner]) == len(windows[owner]):
                outputs = [pending[owner].pop(at) for at in sorted(pending[owner])]
                found[owner] = postprocess.answer(
                    postprocess.merge_windows(outputs, windows[owner]), fits[number], names, context.threshold
                )
        return [found[number] for number in range(len(images))]

    try:
        predict([np.zeros((64, 64, 3), np.uint8)], RequestContext())
    except LenscastError:
        raise
    except Exception as error:
        raise LenscastError(f"{path} does not take the input that is described: {error}") from error
    return predict, names
