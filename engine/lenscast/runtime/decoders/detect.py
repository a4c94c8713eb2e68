"""Boxes with classes, and landmarks if the model has any."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.decoders.objects import Objects, areas, clipped, iou, objects_in
from lenscast.runtime.decoders.pixels import PixelDecoder, Seen, kept_score, size_of
from lenscast.runtime.decoders.tile_merge import joined
from lenscast.runtime.metrics.average_precision import AveragePrecision, Truth, verdicts
from lenscast.runtime.metrics.evaluation import ClassFigures, Evaluation, Mark, Outcome
from lenscast.runtime.metrics.verdicts import objects_at, summary
from lenscast.runtime.prepared import Size
from lenscast.runtime.tiles import Window

_USUAL = 0.3  # the threshold of a model about which nothing is known
_USUAL_WEIGHT = 15  # in validation objects
_LEAST = 0.005  # the score from which a box counts towards mAP
_FAINT, _MOST_FAINT = 0.05, 20  # the marks kept below the threshold: their least score, and how many beyond the labels
_LEEWAY, _SAME_PLACE = 0.05, 0.8  # in score and in IoU, between two models that agree


class BoxDecoder(PixelDecoder):
    metric = "map50"
    ranked_by: ClassVar[Mapping[str, float]] = {"map50": 0.1, "map": 0.9, "landmark_error": -1}

    @property
    def threshold(self) -> float:
        return self.signature.thresholds.get("score", _USUAL)

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        bar = self.threshold if threshold is None else threshold
        answers = []
        for seen in self.by_picture(outputs, sizes):
            found = self._objects(seen, min(bar, _LEAST))
            objects = [
                {"label": self.signature.classes[scores.argmax()], "score": float(scores.max())}
                | {"box": box.round(2).tolist()}
                | ({"points": points.round(2).tolist()} if len(points) else {})
                for box, scores, points in zip(*found.take(found.scores.max(1) >= bar), strict=True)
            ]
            answers.append({"objects": objects, **self.passing(not objects)})
        return answers

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """Each has every object that the other is sure of, in the same class and place."""

        def has(one: Objects, other: Objects) -> bool:
            sure = other.take(other.scores.max(1) >= self.threshold + _LEEWAY)
            same = one.scores.argmax(1)[:, None] == sure.scores.argmax(1)
            return bool((same & (iou(one.boxes[:, None], sure.boxes) >= _SAME_PLACE)).any(0).all())

        both = ([self._objects(self.alone(row), self.threshold - _LEEWAY) for row in rows] for rows in (first, second))
        return np.array([has(one, other) and has(other, one) for one, other in zip(*both, strict=True)], bool)

    def points_lost(self, reference: dict[str, float], metrics: dict[str, float]) -> float:
        """mAP is blind to landmarks, so a rise in their error counts too: a point is 1% of the box's side."""
        lost, name = super().points_lost(reference, metrics), "landmark_error"
        return max(lost, metrics[name] - reference[name]) if name in reference and name in metrics else lost

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        classes, outcomes, misses = self.signature.classes, [], []
        precision = AveragePrecision(len(classes))
        for record, seen in zip(records, self.by_picture(outputs, map(size_of, records)), strict=True):
            shapes, truth = self._truth(record, seen.whole)
            found = self._objects(seen, min(self.threshold, _LEAST))
            rows, labels = np.nonzero(found.scores >= _LEAST)  # a box also stands for the classes that came second
            precision.add(truth, found.boxes[rows], labels, found.scores[rows, labels])
            outcomes.append(self._outcome(record, shapes, truth, found))
            misses += _landmark_errors(shapes, outcomes[-1].found)
        table, present = precision.by_class(), precision.actual > 0
        count = max(present.sum(), 1)
        metrics = {"map50": table[:, 0].sum() / count, "map": table.mean(1).sum() / count}
        unknown = Counter(shape.label for each in records for shape in each.shapes or () if shape.label not in classes)
        evaluation = Evaluation(
            samples=len(records),
            metrics=metrics | ({"landmark_error": np.mean(misses)} if misses else {}),
            classes=[
                ClassFigures(
                    name=name, samples=has, precision=0, recall=0, f1=0, metrics={"ap50": row[0], "ap": row.mean()}
                )
                for name, has, row in zip(classes, precision.actual, table, strict=True)
            ],
            notes=[
                f"The model has no class '{name}': {has:,} objects are not scored." for name, has in unknown.items()
            ],
            outcomes=outcomes,
        )
        return objects_at(evaluation, self.threshold)

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        return objects_at(evaluation, threshold)

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """The middle of the scores that give the best F1, drawn towards the usual one where objects are few."""
        marks = [mark for outcome in evaluation.outcomes for mark in outcome.found if mark.verdict != "ignored"]
        scores, right = np.array([m.score for m in marks], float), np.array([m.verdict == "right" for m in marks], bool)
        if self.inspects or not right.any():
            return self.signature.thresholds | {"score": self.threshold}
        actual, bars = sum(figures.samples for figures in evaluation.classes), np.arange(_FAINT, 0.95, 0.01)
        f1 = np.array([2 * right[scores >= bar].sum() / (actual + (scores >= bar).sum()) for bar in bars])
        best = np.median(bars[f1 >= 0.99 * f1.max()])
        shrunk = (actual * best + _USUAL_WEIGHT * _USUAL) / (actual + _USUAL_WEIGHT)
        return self.signature.thresholds | {"score": round(float(shrunk), 2)}

    def _objects(self, seen: Seen, least: float) -> Objects:
        count = len(self.signature.classes)
        views = [objects_in(row, window, count, least) for row, window in zip(seen.rows, seen.windows, strict=True)]
        return joined(views, seen.windows, margin=seen.windows[0].width / seen.rows.shape[3] / 2)

    def _truth(self, record: Record, whole: Window) -> tuple[list[Shape], Truth]:
        """The objects in the region. One that lies mostly outside it may be found or not."""
        classes = self.signature.classes
        shapes = [shape for shape in record.shapes or () if shape.label in classes]
        boxes = np.array([shape.box for shape in shapes], np.float64).reshape(-1, 4)
        shown = clipped(boxes, whole)
        kept = np.flatnonzero(areas(shown) > 0)
        labels = np.array([classes.index(shape.label) for shape in shapes], np.intp)
        crowds = np.array([shape.ignore for shape in shapes], bool) | (areas(shown) < areas(boxes) / 2)
        return [shapes[number] for number in kept], Truth(shown[kept], labels[kept], crowds[kept])

    def _outcome(self, record: Record, shapes: list[Shape], truth: Truth, found: Objects) -> Outcome:
        best = found.scores.max(1)
        count = max((best >= self.threshold).sum(), min((best >= _FAINT).sum(), 2 * len(shapes) + _MOST_FAINT))
        found = found.take(np.arange(count))
        labelled = [
            Mark(
                label=shape.label,
                box=box,
                points=[point[:2] for point in shape.points or () if point[2]],
                verdict="ignored" if crowd else "missed",
            )
            for shape, box, crowd in zip(shapes, truth.boxes.round(1).tolist(), truth.crowds, strict=True)
        ]
        labels = found.scores.argmax(1)
        places = zip(found.boxes.round(1).tolist(), found.points.round(1).tolist(), strict=True)
        marks = [
            Mark(
                label=self.signature.classes[label],
                box=box,
                points=points,
                score=kept_score(score),
                verdict=verdict,
                match=match,
            )
            for label, score, (box, points), (verdict, match) in zip(
                labels, best[:count], places, verdicts(truth, found.boxes, labels), strict=True
            )
        ]
        return Outcome(
            file=record.path,
            id=record.id,
            truth=summary(labelled),
            answer="",
            labelled=labelled,
            found=marks,
            alarm=kept_score(best.max(initial=0)),
        )


def _landmark_errors(shapes: list[Shape], found: list[Mark]) -> list[float]:
    """For each labelled landmark of an object that was found, how far off it is, in mean sides of the box."""
    return [
        float(np.hypot(x - true[0], y - true[1]) / np.sqrt(areas(np.array(shapes[mark.match].box))))
        for mark in found
        if mark.verdict == "right" and mark.match is not None
        for (x, y), true in zip(mark.points, shapes[mark.match].points or (), strict=False)
        if true[2]
    ]
