"""Scores a detector: mAP, a verdict for each box, and the error of its keypoints."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.boxes import Detections, areas, clip_boxes, iou
from lenscast.runtime.decoders.detect import DEFAULT_THRESHOLD, MIN_SCORE, BoxDecoder
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.tiles import Window
from lenscast.runtime.decoders.verdict import decisive
from lenscast.runtime.metrics.average_precision import AveragePrecision, GroundTruth, box_verdicts
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Mark, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator, image_size, stored_score
from lenscast.runtime.metrics.marks import evaluation_at_threshold, summarize_marks

_PRIOR_WEIGHT = 15  # the default threshold weighs as much as this many validation objects
_MIN_STORED_SCORE, _EXTRA_MARKS = 0.05, 20  # which boxes below the threshold an evaluation keeps
_SCORE_TOLERANCE, _AGREEMENT_IOU = 0.05, 0.8  # between two models that agree


class BoxEvaluator(Evaluator):
    decoder: BoxDecoder
    metric = "map50"
    fitness_weights: ClassVar[Mapping[str, float]] = {"map50": 0.1, "map": 0.9, "landmark_error": -1}

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """Two models agree if each finds every confident object of the other, with the same class and place."""

        def covers(one: Detections, other: Detections) -> bool:
            confident = other.take(other.scores.max(1) >= self.decoder.threshold + _SCORE_TOLERANCE)
            same = one.scores.argmax(1)[:, None] == confident.scores.argmax(1)
            return bool((same & (iou(one.boxes[:, None], confident.boxes) >= _AGREEMENT_IOU)).any(0).all())

        decoder, min_score = self.decoder, self.decoder.threshold - _SCORE_TOLERANCE
        both = ([decoder.detections(image, min_score) for image in decoder.by_row(rows)] for rows in (first, second))
        return np.array([covers(one, other) and covers(other, one) for one, other in zip(*both, strict=True)], bool)

    def points_lost(self, reference: dict[str, float], metrics: dict[str, float]) -> float:
        """mAP ignores keypoints, so a rise in their error counts too: a point is 1% of the box's side."""
        lost, name = super().points_lost(reference, metrics), "landmark_error"
        return max(lost, metrics[name] - reference[name]) if name in reference and name in metrics else lost

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, outcomes, keypoint_errors = self.signature.classes, [], []
        precision = AveragePrecision(len(classes))
        for record, image in zip(records, self.decoder.by_image(batches, map(image_size, records)), strict=True):
            shapes, truth = self._truth(record, image.roi)
            found = self.decoder.detections(image, min(self.decoder.threshold, MIN_SCORE))
            rows, labels = np.nonzero(found.scores >= MIN_SCORE)  # a box also counts for its runner-up classes
            precision.add(truth, found.boxes[rows], labels, found.scores[rows, labels])
            outcomes.append(self._outcome(record, shapes, truth, found))
            keypoint_errors += _keypoint_errors(shapes, outcomes[-1].found)
        table, present = precision.by_class(), precision.actual > 0
        count = max(present.sum(), 1)
        metrics = {"map50": table[:, 0].sum() / count, "map": table.mean(1).sum() / count}
        unknown = Counter(shape.label for each in records for shape in each.shapes or () if shape.label not in classes)
        evaluation = Evaluation(
            samples=len(records),
            metrics=metrics | ({"landmark_error": np.mean(keypoint_errors)} if keypoint_errors else {}),
            classes=[
                ClassMetrics(
                    name=name, samples=support, precision=0, recall=0, f1=0, metrics={"ap50": row[0], "ap": row.mean()}
                )
                for name, support, row in zip(classes, precision.actual, table, strict=True)
            ],
            notes=[
                f"The model has no class '{name}': {support:,} objects are not scored."
                for name, support in unknown.items()
            ],
            outcomes=outcomes,
        )
        return evaluation_at_threshold(evaluation, self.decoder.threshold)

    def at_threshold(self, evaluation: Evaluation, threshold: float) -> Evaluation:
        return evaluation_at_threshold(evaluation, threshold)

    def best_thresholds(self, evaluation: Evaluation) -> dict[str, float]:
        """Takes the median of the thresholds with the best F1, shrunk towards the default if objects are few."""
        marks = [mark for outcome in evaluation.outcomes for mark in outcome.found if mark.verdict != "ignored"]
        scores, right = np.array([m.score for m in marks], float), np.array([m.verdict == "right" for m in marks], bool)
        if self.decoder.inspects or not right.any():
            return self.signature.thresholds | {"score": self.decoder.threshold}
        actual, thresholds = (
            sum(figures.samples for figures in evaluation.classes),
            np.arange(_MIN_STORED_SCORE, 0.95, 0.01),
        )
        f1 = np.array(
            [2 * right[scores >= threshold].sum() / (actual + (scores >= threshold).sum()) for threshold in thresholds]
        )
        best = np.median(thresholds[f1 >= 0.99 * f1.max()])
        shrunk = (actual * best + _PRIOR_WEIGHT * DEFAULT_THRESHOLD) / (actual + _PRIOR_WEIGHT)
        return self.signature.thresholds | {"score": round(float(shrunk), 2)}

    def _truth(self, record: Record, roi: Window) -> tuple[list[Shape], GroundTruth]:
        """Gives the objects in the region of interest. One that lies mostly outside it is ignored."""
        classes = self.signature.classes
        shapes = [shape for shape in record.shapes or () if shape.label in classes]
        boxes = np.array([shape.box for shape in shapes], np.float64).reshape(-1, 4)
        visible = clip_boxes(boxes, roi)
        kept = np.flatnonzero(areas(visible) > 0)
        labels = np.array([classes.index(shape.label) for shape in shapes], np.intp)
        crowds = np.array([shape.ignore for shape in shapes], bool) | (areas(visible) < areas(boxes) / 2)
        return [shapes[index] for index in kept], GroundTruth(visible[kept], labels[kept], crowds[kept])

    def _outcome(self, record: Record, shapes: list[Shape], truth: GroundTruth, found: Detections) -> Outcome:
        best, findings = found.scores.max(1), decisive(self.decoder.findings(found))
        count = max(
            (best >= self.decoder.threshold).sum(),
            min((best >= _MIN_STORED_SCORE).sum(), 2 * len(shapes) + _EXTRA_MARKS),
        )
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
                score=stored_score(score),
                verdict=verdict,
                match=match,
            )
            for label, score, (box, points), (verdict, match) in zip(
                labels, best[:count], places, box_verdicts(truth, found.boxes, labels), strict=True
            )
        ]
        return Outcome(
            file=record.path,
            id=record.id,
            truth=summarize_marks(labelled),
            answer="",
            labelled=labelled,
            found=marks,
            bad=any(not (s.ignore or s.label in self.signature.classes) for s in record.shapes or ()) or None,
            alarm=stored_score(best.max(initial=0)),
            findings=[each._replace(score=stored_score(each.score)) for each in findings],
        )


def _keypoint_errors(shapes: list[Shape], found: list[Mark]) -> list[float]:
    """Gives the error of each labelled keypoint of a matched object, as a fraction of its box's mean side."""
    return [
        float(np.hypot(x - true[0], y - true[1]) / np.sqrt(areas(np.array(shapes[mark.match].box))))
        for mark in found
        if mark.verdict == "right" and mark.match is not None
        for (x, y), true in zip(mark.points, shapes[mark.match].points or (), strict=False)
        if true[2]
    ]
