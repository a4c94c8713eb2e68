"""Makes marks from an answer's instances, and recomputes an evaluation from its marks at a threshold."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from lenscast.runtime.decoders.answers import Instance, instances_in
from lenscast.runtime.decoders.keypoints import VISIBLE
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome, Verdict

DETECTION_ERRORS: tuple[Verdict, ...] = ("missed", "false", "wrong class", "badly placed")
ERRORS: tuple[Verdict, ...] = (*DETECTION_ERRORS, "misread")
VERDICT_COLOURS = {  # bright, since they lie on photographs
    "right": "#25c685",
    "missed": "#ffb01f",
    "false": "#ff4552",
    "wrong class": "#cc66ff",
    "badly placed": "#29b8ff",
    "misread": "#cc66ff",
    "ignored": "#9aa1b0",
}


def above_threshold(marks: Iterable[Mark], threshold: float | None) -> list[Mark]:
    """Keeps the marks whose score reaches the threshold."""
    return [mark for mark in marks if mark.score is None or mark.score >= (threshold or 0)]


def summarize_marks(marks: Iterable[Mark]) -> str:
    return format_counts(mark.label for mark in marks if mark.verdict != "ignored")


def format_counts(labels: Iterable[str]) -> str:
    """Gives a text such as '3 dent, 1 scratch'."""
    return ", ".join(f"{count} {label}" for label, count in sorted(Counter(labels).items())) or "nothing"


def evaluation_at_threshold(evaluation: Evaluation, threshold: float) -> Evaluation:
    """Updates verdicts, errors, precision and recall. A prediction's verdict depends only on better ones."""
    outcomes = [_outcome_at(outcome, threshold) for outcome in evaluation.outcomes]
    labelled = [mark for outcome in outcomes for mark in outcome.labelled]
    found = [mark for outcome in outcomes for mark in above_threshold(outcome.found, threshold)]
    actual, predicted = (Counter(m.label for m in marks if m.verdict != "ignored") for marks in (labelled, found))
    correct = Counter(mark.label for mark in found if mark.verdict == "right")
    verdicts = Counter(mark.verdict for mark in found) + Counter(m.verdict for m in labelled if m.verdict == "missed")
    overall = _rates(correct.total(), actual.total(), predicted.total())
    return evaluation.model_copy(
        update={
            "threshold": threshold,
            "outcomes": outcomes,
            "metrics": evaluation.metrics | {name: overall[name] for name in ("precision", "recall")},
            "errors": {verdict: verdicts[verdict] for verdict in DETECTION_ERRORS},
            "classes": [
                figures.model_copy(update=_rates(correct[figures.name], actual[figures.name], predicted[figures.name]))
                for figures in evaluation.classes
            ],
        }
    )


def _rates(correct: int, actual: int, predicted: int) -> dict[str, float]:
    return {
        "predicted": predicted,
        "precision": correct / max(predicted, 1),
        "recall": correct / max(actual, 1),
        "f1": 2 * correct / max(actual + predicted, 1),
    }


def _outcome_at(outcome: Outcome, threshold: float) -> Outcome:
    found = above_threshold(outcome.found, threshold)
    verdicts = {mark.match: mark.verdict for mark in sorted(found, key=lambda m: m.verdict in ("right", "misread"))}
    labelled = [
        mark if mark.verdict in ("ignored", verdict) else mark.model_copy(update={"verdict": verdict})
        for index, mark in enumerate(outcome.labelled)
        for verdict in [verdicts.get(index, "missed")]
    ]
    loss = sum(mark.verdict == "missed" for mark in labelled) + sum(m.score or 1 for m in found if m.verdict in ERRORS)
    return outcome.model_copy(
        update={"labelled": labelled, "answer": summarize_marks(found), "loss": round(float(loss), 4)}
    )


def answer_marks(answer: Mapping[str, Any]) -> list[Mark]:
    return list(map(instance_mark, instances_in(answer)))


def instance_mark(instance: Instance) -> Mark:
    """An instance whose text has been read is labelled with it."""
    label = ": ".join(str(part) for part in (instance.label, instance.text) if part)
    box, polygons = instance.box or [], instance.polygons or []
    if instance.polygon is not None:
        corners = np.reshape(instance.polygon, (-1, 2))
        box, polygons = [*corners.min(0), *corners.max(0)], [corners.ravel().tolist()]
    points = point_marks(instance.points or [], instance.point_scores or [])
    return Mark(label=label, box=box, polygons=polygons, points=points, score=instance.score)


def point_marks(points: Sequence[Sequence[float]], scores: Sequence[float]) -> list[list[float]]:
    """Gives each keypoint COCO's visibility: 2, or 1 if it is probably hidden. Without scores, all are visible."""
    return [[x, y, 1 + (score >= VISIBLE)] for (x, y, *_), score in zip(points, chain(scores, repeat(1)), strict=False)]
