"""The base class of all evaluators, and the evaluator for each kind of label and answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pkgutil import resolve_name
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.images import read_header
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind, LabelKind
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.signature import Signature, decoder_for

_EVALUATORS = {
    (LabelKind.CLASS, AnswerKind.CLASS): "lenscast.runtime.metrics.classification:ClassEvaluator",
    (LabelKind.BOXES, AnswerKind.OBJECTS): "lenscast.runtime.metrics.detection:BoxEvaluator",
    (LabelKind.ROTATED_BOXES, AnswerKind.ROTATED_OBJECTS): "lenscast.runtime.metrics.shapes:RotatedEvaluator",
    (LabelKind.INSTANCES, AnswerKind.INSTANCES): "lenscast.runtime.metrics.shapes:InstanceEvaluator",
    (LabelKind.LABELS, AnswerKind.LABELS): "lenscast.runtime.metrics.multi_label:LabelsEvaluator",
    (LabelKind.MASK, AnswerKind.MASK): "lenscast.runtime.metrics.segmentation:MaskEvaluator",
    (LabelKind.TEXT_LINES, AnswerKind.LINES): "lenscast.runtime.metrics.text_detection:LineEvaluator",
    (LabelKind.TEXT, AnswerKind.TEXT): "lenscast.runtime.metrics.text_recognition:TextEvaluator",
    (LabelKind.VALUE, AnswerKind.VALUE): "lenscast.runtime.metrics.regression:ValueEvaluator",
    (LabelKind.CLASS, AnswerKind.ANOMALY): "lenscast.runtime.metrics.anomaly:AnomalyEvaluator",
}
_KEYPOINT_EVALUATOR = "lenscast.runtime.metrics.keypoints:KeypointEvaluator"


class Evaluator(ABC):
    """Scores a model's outputs against labels, or against another model's. It reads them through the decoder."""

    metric: ClassVar[str]  # the main one, which is shown first
    higher_is_better: ClassVar[bool] = True
    fitness_weights: ClassVar[Mapping[str, float]] = {}
    """The weights of the metrics that rank models, where `metric` alone would saturate too soon."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.decoder = decoder_for(signature)

    @classmethod
    def main_metric(cls, metrics: Mapping[str, float]) -> str:
        """Gives `metric`, or the first of the others if these samples cannot measure it, as good ones cannot AUROC."""
        return cls.metric if cls.metric in metrics else next(iter(metrics), cls.metric)

    @classmethod
    def fitness(cls, *models: Mapping[str, float]) -> list[float]:
        """Gives the figure that ranks each model; higher is better. Only metrics that all the models have count."""
        weights = cls.fitness_weights or {cls.metric: 1 if cls.higher_is_better else -1}
        shared = {name: weight for name, weight in weights.items() if all(name in metrics for metrics in models)}
        return [sum(weight * metrics[name] for name, weight in shared.items()) for metrics in models]

    @abstractmethod
    def is_labelled(self, record: Record) -> bool: ...

    def can_score(self, record: Record) -> bool:
        """Tells whether the record is labelled, and only with classes that the model knows."""
        return self.is_labelled(record)

    @abstractmethod
    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        """`batches` holds the records' rows in order, in batches of any size."""

    @abstractmethod
    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """Tells for each row whether two models gave the same answer."""

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """Chooses the model's thresholds from its evaluation on the validation split."""
        return self.signature.thresholds

    def tuned(self, evaluation: Evaluation) -> Signature:
        """Gives the signature with the thresholds that do best on these held-out samples."""
        return self.signature.model_copy(update={"thresholds": self.best_thresholds(evaluation)})

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        """Gives the evaluation at another threshold, if that can be computed without the model."""
        return evaluation

    def points_lost(self, reference: dict[str, float], metrics: dict[str, float]) -> float:
        """Tells how much worse `metrics` are than `reference`, as a fraction."""
        name = self.main_metric(reference)
        before, after = reference[name], metrics[name]
        return before - after if self.higher_is_better else (after - before) / max(before, 1e-12)


def evaluator_class(task: str) -> type[Evaluator]:
    spec = TASKS[task]
    if name := spec.evaluator_class or _EVALUATORS.get((spec.label, spec.answer)):
        return resolve_name(name)
    raise LenscastError(
        f"No evaluator scores {spec.answer} answers against {spec.label} labels. Give the task '{task}' an "
        "evaluator_class."
    )


def evaluator_for(signature: Signature) -> Evaluator:
    """Keypoints are no task of their own, so it is the signature that calls for their evaluator."""
    has_points = signature.details.points and not TASKS[signature.task].evaluator_class
    return (resolve_name(_KEYPOINT_EVALUATOR) if has_points else evaluator_class(signature.task))(signature)


def stored_score(score: float) -> float:
    """Rounds down to four decimals, so that a score stays on its side of any threshold with four decimals."""
    return math.floor(score * 1e4) / 1e4


def image_size(record: Record) -> Size:
    known = record if record.width else read_header(record.path)
    return known.width, known.height
