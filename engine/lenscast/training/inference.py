"""Runs the network without gradients during training, in smaller batches if memory runs out."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor

from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.sampler import in_batches
from lenscast.models.device import autocast, is_out_of_memory
from lenscast.models.network import NetworkOutput, map_outputs, named_outputs
from lenscast.runtime.decoders.outputs import OUTPUT, Outputs
from lenscast.training.context import RunContext

_TIMED_SAMPLES = 8


Rows = TypeVar("Rows", bound=NetworkOutput)


def to_arrays(outputs: NetworkOutput) -> Outputs:
    """Converts outputs on the CPU into the form that an evaluator takes."""
    return {name: tensor.numpy() for name, tensor in named_outputs(outputs).items()}


def count_rows(outputs: NetworkOutput) -> int:
    return len(named_outputs(outputs)[OUTPUT])


def slice_rows(outputs: Rows, start: int, stop: int) -> Rows:
    return cast(Rows, map_outputs(lambda tensor: tensor[start:stop], outputs))


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], Tensor):
        return torch.cat(list(parts))
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


class RowBuffer(Generic[Rows]):
    """Joins batches in preallocated tensors. Keeping them separately would fragment the heap."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._count = capacity, 0
        self._block: NetworkOutput = torch.empty(0)

    def add(self, batch: Rows) -> None:
        if not self._count:
            self._block = map_outputs(lambda tensor: torch.empty(self._capacity, *tensor.shape[1:]), batch)
        start, self._count = self._count, self._count + count_rows(batch)
        for name, tensor in named_outputs(batch).items():
            named_outputs(self._block)[name][start : self._count] = tensor

    @property
    def rows(self) -> Rows:
        return cast(Rows, slice_rows(self._block, 0, self._count))


class Inference:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._max_batch_size: int | None = None  # set when memory has run out
        self.seconds_per_sample = 0.0  # of a forward pass, as last measured

    def __call__(self, function: Callable[[Tensor], Rows], inputs: Tensor) -> Rows:
        """Returns `function(inputs)` on the CPU as float32. An overflow in 16 bits is computed again in 32."""
        device, precision = self._context.device, self._context.plan.precision
        while True:
            size = min(self._max_batch_size or len(inputs), len(inputs))
            try:
                with torch.no_grad(), autocast(device, precision):
                    outputs = _concatenate([map_outputs(Tensor.float, function(part)) for part in inputs.split(size)])
                if precision != "fp32" and not all(each.isfinite().all() for each in named_outputs(outputs).values()):
                    with torch.no_grad():
                        outputs = _concatenate([function(part) for part in inputs.split(size)])
                return cast(Rows, map_outputs(Tensor.cpu, outputs))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise LenscastError(
                        "Out of memory even with one sample at a time. Lower core.image_size."
                    ) from None
            self._max_batch_size = size // 2
            self._context.log.notice(
                f"Out of memory with {size} samples at a time; going on with a smaller batch of {size // 2}."
            )

    def measure_speed(self) -> float:
        """Returns `seconds_per_sample`, which is measured now if no stage has done so."""
        network, val = self._context.network, self._context.val
        if not self.seconds_per_sample:
            was_training, count = network.training, max(1, _TIMED_SAMPLES * len(val) // val.rows)
            for inputs in val.inputs([range(min(len(val), count))] * 2):  # the first pass is slow
                started = time.perf_counter()
                outputs = self(network.eval(), inputs[:_TIMED_SAMPLES])
                self.seconds_per_sample = (time.perf_counter() - started) / count_rows(outputs)
            network.train(was_training)
        return self.seconds_per_sample

    def val_outputs(self) -> NetworkOutput:
        """Returns the network's outputs for the validation samples, which the processes divide among them."""
        context = self._context
        network, val, group = context.network, context.val, context.group
        batches = in_batches(range(len(val)), max(1, context.val_batch_size * len(val) // val.rows))
        was_training, local, ends = network.training, RowBuffer[NetworkOutput](val.rows), [0]
        network.eval()
        group.broadcast_tensors(list(network.buffers()))
        for inputs in val.inputs(batches[group.rank :: group.size]):
            ends.append(ends[-1] + len(inputs))
            for part in inputs.split(context.val_batch_size):
                local.add(self(network, part))
        network.train(was_training)
        if group.size == 1:
            return local.rows
        parts = [
            [slice_rows(outputs, start, stop) for start, stop in itertools.pairwise(bounds)]
            for outputs, bounds in group.all_gather((map_outputs(Tensor.clone, local.rows), ends))
        ]
        return _concatenate([parts[number % group.size][number // group.size] for number in range(len(batches))])
