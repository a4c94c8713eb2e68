"""Scores a detector that has keypoints, by COCO's object keypoint similarity (OKS)."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.masks import mask_area
from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.boxes import Detections, Floats, areas, iou
from lenscast.runtime.decoders.keypoints import VISIBLE
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.metrics.average_precision import Comparison
from lenscast.runtime.metrics.detection import BoxEvaluator, GroundTruth
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome

DEFAULT_SIGMA = 0.05
_PAIRS = {"eye": 25, "ear": 35, "shoulder": 79, "elbow": 72, "wrist": 62, "hip": 107, "knee": 87, "ankle": 89}
_COCO_PARTS = ["nose", *(part for part in _PAIRS for _ in ("left", "right"))]
_COCO_SIGMAS = {part: thousandths / 1000 for part, thousandths in ({"nose": 26} | _PAIRS).items()}
_MAX_DETECTIONS, _MIN_OKS = 20, 0.5
_AGREEMENT = 0.1  # of a box's longer side: how far apart two models that agree may put a point


def oks_sigmas(names: Sequence[str], given: Sequence[float] = ()) -> list[float]:
    """Gives each point's tolerance. Seventeen points are COCO's if they have its names, or only numbers."""
    if len(given) == len(names):
        return list(given)
    parts = [next((part for part in _COCO_SIGMAS if part in name.lower()), "") for name in names]
    if len(names) == len(_COCO_PARTS) and all(re.fullmatch(r"\D*\d+", name) for name in names):
        parts = _COCO_PARTS
    return (
        [_COCO_SIGMAS[part] for part in parts] if sorted(parts) == sorted(_COCO_PARTS) else [DEFAULT_SIGMA] * len(names)
    )


class KeypointEvaluator(BoxEvaluator):
    metric = "oks_map50"
    fitness_weights: ClassVar[Mapping[str, float]] = {"oks_map50": 0.1, "oks_map": 0.9, "map": 0.01}

    def comparisons(self, truth: GroundTruth, found: Detections) -> dict[str, Comparison]:
        """An object without a labelled point is ignored. Hidden points count, as they do in COCO."""
        details = self.signature.details
        sigmas = np.array(oks_sigmas(details.points, details.sigmas))
        similarity = np.zeros((len(found.boxes), len(truth.sources)))
        for column, shape in enumerate(truth.sources):
            similarity[:, column] = _oks(found.points[..., :2], shape, sigmas)
        unlabelled = np.array([not _labelled_points(shape, len(sigmas))[:, 2].any() for shape in truth.sources], bool)
        points = Comparison(similarity, truth.labels, truth.crowds | unlabelled, truth.crowds, _MAX_DETECTIONS)
        return super().comparisons(truth, found) | {"oks_": points}

    def outcome(
        self, record: Record, truth: GroundTruth, found: Detections, comparisons: Mapping[str, Comparison]
    ) -> Outcome:
        """An object whose box is right and whose points are not is badly placed.

        A head of version 1 keeps the verdicts that it has always had.
        """
        outcome, points = super().outcome(record, truth, found, comparisons), comparisons["oks_"]
        for mark, row in zip(outcome.found if self.signature.head_version > 1 else (), points.similarity, strict=False):
            if mark.verdict == "right" and mark.match is not None and not points.ignored[mark.match]:
                mark.verdict = "right" if row[mark.match] >= _MIN_OKS else "badly placed"
        return outcome

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        evaluation = super().evaluate(records, batches)
        if errors := [error for outcome in evaluation.outcomes for error in _errors(outcome)]:
            evaluation.metrics["landmark_error"] = float(np.mean(errors))
        return evaluation

    def same_place(self, one: Detections, other: Detections) -> NDArray[np.bool_]:
        same = super().same_place(one, other)
        rows, columns = np.nonzero(same)
        first, second = one.take(rows), other.take(columns)
        limits = _AGREEMENT * (second.boxes[:, 2:] - second.boxes[:, :2]).max(1, keepdims=True)
        near = np.linalg.norm(first.points[..., :2] - second.points[..., :2], axis=2) <= limits
        same[rows, columns] = (near | (second.points[..., 2:] < VISIBLE).any(2)).all(1)
        return same

    def points_lost(self, reference: dict[str, float], metrics: dict[str, float]) -> float:
        """Lost boxes count too, and so does a rise in the points' error, of which a point is 1% of the box's side."""
        signs = {"oks_map50": 1, "map50": 1, "landmark_error": -1}
        shared = signs.keys() & reference.keys() & metrics.keys()
        return max(signs[name] * (reference[name] - metrics[name]) for name in shared)


def _labelled_points(shape: Shape, count: int) -> Floats:
    points, given = np.zeros((count, 3)), np.reshape(shape.points or [], (-1, 3))[:count]
    points[: len(given)] = given
    return points


def _oks(found: Floats, shape: Shape, sigmas: Floats) -> Floats:
    """`found` is N, K, 2. If no point is labelled, distances are those to a box three times as large."""
    points, (low, high) = _labelled_points(shape, len(sigmas)), np.reshape(shape.box, (2, 2))
    counted = points[:, 2] > 0
    errors = found - (points[:, :2] if counted.any() else found.clip(2 * low - high, 2 * high - low))
    alike = np.exp(-np.square(errors).sum(2) / (8 * sigmas**2 * (mask_area(shape) + np.spacing(1))))
    return alike[:, counted].mean(1) if counted.any() else alike.mean(1)


def _errors(outcome: Outcome) -> list[float]:
    """Gives the error of each labelled keypoint of an object whose box was found, in mean sides of that box."""
    errors, seen = [], set()
    for mark in outcome.found:
        if mark.match is None or mark.match in seen or mark.label != (true := outcome.labelled[mark.match]).label:
            continue
        if iou(np.array(mark.box), np.array(true.box)) >= 0.5:
            seen.add(mark.match)
            pairs = zip(mark.points, true.points, strict=False)
            side = math.sqrt(areas(np.array(true.box)))
            errors += [math.dist(point[:2], label[:2]) / side for point, label in pairs if label[2]]
    return errors
