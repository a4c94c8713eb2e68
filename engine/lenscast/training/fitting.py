"""`fit`, `evaluate` and `predict` for any module, over a `Stream` or any other iterable of batches."""

import math
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating
from lenscast.datasets.stream.nests import leaves, map_leaves
from lenscast.models.device import pick_device, pick_precision
from lenscast.training.loop import Batch, Hook, Loop

__all__ = ["evaluate", "fit", "predict"]

Measure = Callable[[Any, Any], Any]
"""A function from a batch's outputs and targets to their mean loss or score."""


def fit(
    model: nn.Module,
    stream: Iterable[Any],
    loss: Measure,
    *,
    epochs: int = 1,
    steps_per_epoch: int | None = None,
    optimizer: torch.optim.Optimizer | None = None,
    validation: Iterable[Any] | None = None,
    validation_steps: int | None = None,
    metrics: Mapping[str, Measure] | None = None,
    hooks: Sequence[Hook] = (),
    device: str = "auto",
    precision: str = "fp32",
) -> list[dict[str, float]]:
    """Train on batches of (inputs, targets), with Adam unless told otherwise. The model stays on the device.

    An epoch is one pass, or the next `steps_per_epoch` batches. Returns, for each, its `loss` and, with
    `validation`, `val_loss` and a `val_NAME` for each metric.
    """
    torch_device = pick_device(device)
    model.to(torch_device)
    history: list[dict[str, float]] = []
    losses = _EpochLoss()

    def end_epoch() -> None:
        scores = {} if validation is None else evaluate(model, validation, loss, metrics, steps=validation_steps)
        history.append({"loss": losses.take_mean(), **{f"val_{name}": score for name, score in scores.items()}})

    def batches() -> Generator[Batch, None, None]:
        norms = [module for module in model.modules() if isinstance(module, nn.modules.batchnorm._BatchNorm)]
        with iterating(_repeat(stream)) as endless:
            for _ in range(epochs):
                each = islice(endless, steps_per_epoch) if steps_per_epoch else _one_pass(stream)
                with iterating(each) as elements:
                    for element in elements:
                        batch = _to_batch(element, model)
                        for norm in norms:
                            norm.train(len(batch) > 1)  # one row has no statistics of its own
                        yield batch
                end_epoch()

    loop = Loop(
        model,
        optimizer or torch.optim.Adam(model.parameters()),
        lambda outputs, targets: _measure(loss, outputs, targets),
        torch_device,
        precision=pick_precision(torch_device, precision),
        hooks=[losses, *hooks],
    )
    with _training_mode(model, training=True), iterating(batches()) as steps:
        loop.run(steps)
    if losses.rows:  # a hook ended the loop within an epoch
        end_epoch()
    return history


def evaluate(
    model: nn.Module,
    stream: Iterable[Any],
    loss: Measure | None = None,
    metrics: Mapping[str, Measure] | None = None,
    *,
    steps: int | None = None,
) -> dict[str, float]:
    """Return the mean over all rows of `loss` and of each metric, on the device where the model is."""
    measures = {**({} if loss is None else {"loss": loss}), **(metrics or {})}
    totals, rows = Counter[str](), 0
    with _training_mode(model, training=False), torch.no_grad(), iterating(_one_pass(stream, steps)) as elements:
        for element in elements:
            batch = _to_batch(element, model)
            outputs = model(batch.inputs)
            rows += len(batch)
            totals.update(
                {name: float(_measure(each, outputs, batch.targets)) * len(batch) for name, each in measures.items()}
            )
    return {name: total / rows for name, total in totals.items()}


def predict(model: nn.Module, stream: Iterable[Any], *, steps: int | None = None) -> Any:
    """Return the outputs for all rows, on the CPU. A batch is the inputs, or a pair whose targets are ignored."""
    outputs = []
    with _training_mode(model, training=False), torch.no_grad(), iterating(_one_pass(stream, steps)) as elements:
        for element in elements:
            inputs = element[0] if isinstance(element, tuple | list) and len(element) in (1, 2) else element
            outputs.append(_map_tensors(Tensor.cpu, model(_to_model_device(inputs, model))))
    return map_leaves(_concatenate, *outputs)


class _NestedBatch(Batch):
    """A batch whose inputs and targets may be tuples or dicts."""

    def __len__(self) -> int:
        return len(leaves(self.inputs)[0])

    def __getitem__(self, rows: slice) -> "_NestedBatch":
        part = _NestedBatch(*map_leaves(lambda leaf: leaf[rows], (self.inputs, self.targets)))
        part.weight = self.weight * len(part) / len(self)
        return part


class _EpochLoss(Hook):
    def __init__(self) -> None:
        self.total, self.rows = 0.0, 0

    def after_step(self, loop: Loop) -> None:
        if math.isfinite(loop.loss):
            self.total, self.rows = self.total + loop.loss * loop.samples, self.rows + loop.samples

    def take_mean(self) -> float:
        mean = self.total / self.rows if self.rows else math.nan
        self.total, self.rows = 0.0, 0
        return mean


def _one_pass(stream: Iterable[Any], steps: int | None = None) -> Generator[Any, None, None]:
    empty = True
    with iterating(stream) as elements:
        for element in islice(elements, steps):
            empty = False
            yield element
    if empty:
        spent = " An iterator can be read only once; use Stream.from_generator." if isinstance(stream, Iterator) else ""
        raise LenscastError(f"The stream gave no batches.{spent}")


def _repeat(stream: Iterable[Any]) -> Generator[Any, None, None]:
    while True:
        yield from _one_pass(stream)


def _to_batch(element: Any, model: nn.Module) -> _NestedBatch:
    if not isinstance(element, tuple | list) or len(element) != 2:
        raise LenscastError(
            f"A batch must be a pair (inputs, targets), not a {type(element).__name__}. Add a map step."
        )
    batch = _NestedBatch(*_to_model_device(tuple(element), model))
    first, target = leaves(batch.inputs)[0], leaves(batch.targets)[0]
    if any(isinstance(leaf, int | float | np.number) or getattr(leaf, "ndim", 1) == 0 for leaf in (first, target)):
        raise LenscastError("The stream gives single samples, not batches. Add a batch step.")
    return batch


def _to_model_device(nest: Any, model: nn.Module) -> Any:
    """Moves tensors to the model's device, and casts floating-point ones to the dtype of its weights."""
    weights = next(model.parameters(), torch.empty(0))
    return _map_tensors(lambda tensor: tensor.to(weights if tensor.is_floating_point() else weights.device), nest)


def _map_tensors(function: Callable[[Tensor], Tensor], nest: Any) -> Any:
    def change(leaf: Any) -> Any:
        if isinstance(leaf, list):
            return [_map_tensors(function, part) for part in leaf]
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf":
            leaf = torch.from_numpy(np.require(leaf, requirements=["C", "W"]))
        return function(leaf) if isinstance(leaf, Tensor) else leaf

    return map_leaves(change, nest)


def _concatenate(*parts: Any) -> Any:
    return torch.cat(parts) if isinstance(parts[0], Tensor) else [row for part in parts for row in part]


def _measure(measure: Measure, outputs: Any, targets: Any) -> Any:
    if isinstance(outputs, Tensor) and isinstance(targets, Tensor) and outputs.shape == (*targets.shape, 1):
        # Otherwise one value for each row would be compared with the targets of all rows.
        targets = targets.unsqueeze(-1).to(outputs.dtype)
    return measure(outputs, targets)


@contextmanager
def _training_mode(model: nn.Module, training: bool) -> Iterator[None]:
    before = [(module, module.training) for module in model.modules()]
    model.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training
