"""Scores a regression in the target column's own unit."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record
from lenscast.runtime.decoders.outputs import OUTPUT, Outputs, concatenate
from lenscast.runtime.decoders.regress import ValueDecoder
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator


class ValueEvaluator(Evaluator):
    decoder: ValueDecoder
    metric = "rmse"
    higher_is_better = False

    def is_labelled(self, record: Record) -> bool:
        return isinstance((record.values or {}).get(self.signature.details.target), int | float)

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        return np.abs(first[OUTPUT] - second[OUTPUT])[:, 0] <= 0.01  # of the target's standard deviation

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        truth = np.array([(record.values or {})[self.signature.details.target] for record in records], np.float64)
        values = self.decoder.values(concatenate(batches))
        squares = (values - truth) ** 2
        mean, spread = squares.mean(), 1.96 * squares.std() / np.sqrt(len(squares))
        return Evaluation(
            samples=len(records),
            metrics={
                "rmse": np.sqrt(mean),
                "mae": np.abs(values - truth).mean(),
                "r2": 1 - mean / truth.var() if truth.var() else 0.0,
            },
            intervals={"rmse": (np.sqrt(max(mean - spread, 0)), np.sqrt(mean + spread))},
            outcomes=[
                Outcome(file=record.path, id=record.id, truth=true, answer=value, loss=abs(value - true))
                for record, true, value in zip(records, truth.tolist(), values.tolist(), strict=True)
            ],
        )
