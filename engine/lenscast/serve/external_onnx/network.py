"""Runs the ONNX file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.runtime.backends import BACKENDS
from lenscast.runtime.decoders.outputs import OUTPUT, Outputs
from lenscast.serve.apply_model import Answers
from lenscast.serve.batches import SharedBatches
from lenscast.serve.call import Call
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.outputs import OutputDescription
from lenscast.serve.findings import Answer

_CPU_BATCH_BYTES, _GPU_BATCH_BYTES = 1 << 18, 1 << 24  # a CPU is fastest while a batch's activations stay in its cache
_NEGLIGIBLE = 1e-15  # of a tensor's largest value; far below what 32 bits can add to it


def read_graph(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, load_external_data=False)
    except DecodeError:
        raise LenscastError(f"{path} is not an ONNX file, or is damaged.") from None


class Network:
    """The first output for a batch, which had best be no larger than `batch_bytes`."""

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
                if changed := _zero_negligible(model):
                    onnx.save(model, Path(folder, "model.onnx"))
                self._backend = BACKENDS["onnx"](Path(folder, "model.onnx") if changed else path)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise LenscastError(f"ONNX Runtime cannot load {path}: {error}") from error
        self.batch_bytes = _CPU_BATCH_BYTES if self._backend.provider.startswith("CPU") else _GPU_BATCH_BYTES

    def __call__(self, rows: NDArray[Any]) -> Outputs:
        first, *_ = self._backend.run(rows.astype(self._type, copy=False)).values()
        return {OUTPUT: first}


def _zero_negligible(model: onnx.ModelProto) -> bool:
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


def wrapped_model(
    path: Path, given: InputDescription, read: OutputDescription, names: list[str]
) -> tuple[Answers, list[str]]:
    """With its names. It is tried on a blank picture, so that a description that does not fit is refused at load."""
    network = Network(path)
    if key := read.names_key:
        if key not in network.metadata:
            raise LenscastError(f"The metadata of {path} has no '{key}'.{suggestion(key, network.metadata)}")
        names = [name for line in network.metadata[key].split("\n") if (name := read.name_on(line))]
    across = 3 if given.layout == "nchw" else 2
    if given.fit == "line" and len(network.shape) == 4 and (width := network.shape[across]) > 0:
        given = given.model_copy(update={"longer_side": min(given.longer_side, width)})
    batches = SharedBatches(network, network.batch_bytes)

    def answers(pictures: Sequence[NDArray[Any]], call: Call) -> list[Answer]:
        windows = [read.windows((pixels.shape[1], pixels.shape[0]), given) for pixels in pictures]
        owners = [number for number, own in enumerate(windows) for _ in own]
        parts = (pixels[:, at.left : at.right] for pixels, own in zip(pictures, windows, strict=True) for at in own)
        rows, fits = zip(*map(given.prepare, parts), strict=True)
        waiting: list[dict[int, NDArray[Any]]] = [{} for _ in pictures]
        found = {}
        for number, output in batches.each(rows):
            call.check_time()
            owner = owners[number]
            waiting[owner][number] = output
            if len(waiting[owner]) == len(windows[owner]):
                outputs = [waiting[owner].pop(at) for at in sorted(waiting[owner])]
                found[owner] = read.answer(read.merged(outputs, windows[owner]), fits[number], names, call.threshold)
        return [found[number] for number in range(len(pictures))]

    try:
        answers([np.zeros((64, 64, 3), np.uint8)], Call())
    except LenscastError:
        raise
    except Exception as error:
        raise LenscastError(f"{path} does not take the input that is described: {error}") from error
    return answers, names
