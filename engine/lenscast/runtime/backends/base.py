"""What all backends share: named outputs, and batching for a model file whose batch size is fixed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.outputs import OUTPUT, Outputs, concatenate, take_rows

INPUT = "input"

Array = NDArray[np.float32]


def named_outputs(result: Any) -> dict[str, Any]:
    """What a torch module returned, by name. A plain tensor is called `output`."""
    return dict(result) if isinstance(result, Mapping) else {OUTPUT: result}


def output_names(stored: Sequence[str]) -> list[str]:
    """The names under which a file's outputs are given. A single one is `output`, whatever the file calls it."""
    return list(stored) if len(stored) > 1 else [OUTPUT]


def run_in_batches(size: int, run: Callable[[Array], Outputs], inputs: Array) -> Outputs:
    """The outputs for any number of inputs. The last batch is padded with zeros."""
    count = len(inputs)
    if count % size:
        inputs = np.concatenate([inputs, np.zeros((-count % size, *inputs.shape[1:]), np.float32)])
    inputs = np.ascontiguousarray(inputs)
    outputs = concatenate([run(inputs[start : start + size]) for start in range(0, count, size)])
    return take_rows(outputs, slice(count))
