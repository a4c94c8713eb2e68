from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record
from lenscast.runtime.decoders.outputs import OUTPUT, named
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import Signature

Outputs = NDArray[np.float32]
"""Raw outputs, a row for each sample, or with tiles for each tile."""


class Decoder(ABC):
    """Training, evaluation, verification and prediction all read a model's outputs through this."""

    metric: ClassVar[str]  # the one that is shown first
    higher_is_better: ClassVar[bool] = True
    ranked_by: ClassVar[Mapping[str, float]] = {}
    """The weights of the metrics that decide between models, where `metric` alone would stop moving too soon."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        answers, evaluate, agree = self.answers, self.evaluate, self.agree
        self.answers = lambda outputs, *rest, **more: answers(named(outputs)[OUTPUT], *rest, **more)  # type: ignore
        self.agree = lambda first, second: agree(named(first)[OUTPUT], named(second)[OUTPUT])  # type: ignore
        self.evaluate = lambda records, outputs: evaluate(  # type: ignore
            records, (row for each in outputs for row in (each[OUTPUT] if isinstance(each, Mapping) else [each]))
        )

    @classmethod
    def fitness(cls, *models: Mapping[str, float]) -> list[float]:
        """From each model's metrics, the figure that ranks it; more is better. Only metrics that all have count."""
        weights = cls.ranked_by or {cls.metric: 1 if cls.higher_is_better else -1}
        shared = {name: weight for name, weight in weights.items() if all(name in metrics for metrics in models)}
        return [sum(weight * metrics[name] for name, weight in shared.items()) for metrics in models]

    @property
    def inspects(self) -> bool:
        """Whether the user has chosen a threshold by which pictures pass or are rejected."""
        return bool(self.signature.details.get("inspects"))

    def passing(self, passes: bool) -> dict[str, bool]:
        """What an answer says of that."""
        return {"passes": passes} if self.inspects else {}

    @abstractmethod
    def is_labelled(self, record: Record) -> bool: ...

    def can_score(self, record: Record) -> bool:
        """Whether it is labelled, and with nothing that the model has never heard of."""
        return self.is_labelled(record)

    @abstractmethod
    def answers(self, outputs: Any, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        """The task's keys of `predict`, for each sample."""

    @abstractmethod
    def evaluate(self, records: Sequence[Record], outputs: Iterable[Any]) -> Evaluation:
        """`outputs` gives the rows one by one, so that large ones need not all be held."""

    @abstractmethod
    def agree(self, first: Any, second: Any) -> NDArray[np.bool_]:
        """For each row, whether two models gave the same answer."""

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """The thresholds that suit a model which did so on validation samples."""
        return self.signature.thresholds

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        """The evaluation as it would be at another threshold, if that can be told without the model."""
        return evaluation

    def points_lost(self, reference: dict[str, float], metrics: dict[str, float]) -> float:
        """How much worse `metrics` are than `reference`, as a fraction."""
        before, after = reference[self.metric], metrics[self.metric]
        return before - after if self.higher_is_better else (after - before) / max(before, 1e-12)
