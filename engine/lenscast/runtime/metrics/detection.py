"""Scores a detector: mAP, and a verdict for each object. Subclasses compare exact shapes or keypoints too."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.base import ImageOutputs
from lenscast.runtime.decoders.boxes import (
    Detections,
    Floats,
    areas,
    clip_boxes,
    exact_areas,
    exact_intersections,
    exact_iou,
)
from lenscast.runtime.decoders.detect import DEFAULT_THRESHOLD, MIN_SCORE, BoxDecoder
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.shapes import ExactShape, shape_array
from lenscast.runtime.decoders.verdict import decisive
from lenscast.runtime.metrics.average_precision import AveragePrecision, Comparison, verdicts_of
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Mark, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator, image_size, stored_score
from lenscast.runtime.metrics.marks import evaluation_at_threshold, point_marks, summarize_marks

_PRIOR_WEIGHT = 15  # the default threshold weighs as much as this many validation objects
_MIN_STORED_SCORE, _EXTRA_MARKS = 0.05, 20  # which boxes below the threshold an evaluation keeps
_SCORE_TOLERANCE, _AGREEMENT_IOU = 0.05, 0.8  # between two models that agree


class GroundTruth(NamedTuple):
    """The labelled objects in an image's region of interest."""

    sources: list[Shape]
    boxes: Floats
    shapes: NDArray[Any]  # as in `Detections`
    labels: NDArray[np.intp]
    crowds: NDArray[np.bool_]

    def compare(self, found: Detections, exact: bool) -> Comparison:
        """Gives the IoU of exact shapes or of boxes, and for a crowd the fraction of the detection that lies in it."""
        if exact:
            own, theirs = (np.reshape([each.box for each in self.shapes], (-1, 4)), self.shapes), found.shapes
        else:
            own, theirs = (self.boxes, np.full(len(self.boxes), None)), np.full(len(found.boxes), None)
        common, sizes = exact_intersections(found.boxes, theirs, *own), exact_areas(found.boxes, theirs)[:, None]
        whole = np.where(self.crowds, sizes, sizes + exact_areas(*own) - common)
        return Comparison(common / np.maximum(whole, 1e-12), self.labels, self.crowds, self.crowds)


class BoxEvaluator(Evaluator):
    decoder: BoxDecoder
    metric = "map50"
    fitness_weights: ClassVar[Mapping[str, float]] = {"map50": 0.1, "map": 0.9}
    runners_up: ClassVar[bool] = True  # whether, in `map50` and `map`, a box also counts for its less likely classes

    @classmethod
    def main_metric(cls, metrics: Mapping[str, float]) -> str:
        """A list of runs knows only their task, which does not say whether a detector has keypoints."""
        return "oks_map50" if "oks_map50" in metrics else super().main_metric(metrics)

    def exact_shape(self, shape: Shape, image: ImageOutputs) -> ExactShape | None:
        """Gives what the decoder's exact shapes are compared with."""
        return None

    def comparisons(self, truth: GroundTruth, found: Detections) -> dict[str, Comparison]:
        """Gives a comparison for each prefix of `map50` and `map`. The first decides the verdicts."""
        return {"": truth.compare(found, exact=False)}

    def is_labelled(self, record: Record) -> bool:
        return record.shapes is not None

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        """Two models agree if each finds every confident object of the other, with the same class and place."""

        def covers(one: Detections, other: Detections) -> bool:
            confident = other.take(other.scores.max(1) >= self.decoder.threshold + _SCORE_TOLERANCE)
            same = one.scores.argmax(1)[:, None] == confident.scores.argmax(1)
            return bool((same & self.same_place(one, confident)).any(0).all())

        decoder, min_score = self.decoder, self.decoder.threshold - _SCORE_TOLERANCE
        both = ([decoder.detections(image, min_score) for image in decoder.by_row(rows)] for rows in (first, second))
        return np.array([covers(one, other) and covers(other, one) for one, other in zip(*both, strict=True)], bool)

    def same_place(self, one: Detections, other: Detections) -> NDArray[np.bool_]:
        return exact_iou(one.boxes, one.shapes, other.boxes, other.shapes) >= _AGREEMENT_IOU

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        classes, outcomes = self.signature.classes, []
        precisions: dict[str, AveragePrecision] = defaultdict(lambda: AveragePrecision(len(classes)))
        for record, image in zip(records, self.decoder.by_image(batches, map(image_size, records)), strict=True):
            truth = self._truth(record, image)
            found = self.decoder.detections(image, min(self.decoder.threshold, MIN_SCORE))
            comparisons, scores = self.comparisons(truth, found), found.scores * (found.scores >= MIN_SCORE)
            likeliest = scores * (scores.argmax(1)[:, None] == np.arange(len(classes)))
            for prefix, comparison in comparisons.items():
                precisions[prefix].add(comparison, scores if self.runners_up and not prefix else likeliest)
            outcomes.append(self.outcome(record, truth, found, comparisons))
        tables = {prefix: each.by_class() for prefix, each in precisions.items() if not prefix or each.actual.any()}
        metrics, by_class = {}, {}
        for prefix, table in tables.items():
            for name, values in ("ap50", table[:, 0]), ("ap", table.mean(1)):
                by_class[prefix + name] = values
                metrics[f"{prefix}m{name}"] = values.sum() / max(np.count_nonzero(precisions[prefix].actual), 1)
        unknown = Counter(shape.label for each in records for shape in each.shapes or () if shape.label not in classes)
        evaluation = Evaluation(
            samples=len(records),
            metrics=metrics,
            classes=[
                ClassMetrics(
                    name=name,
                    samples=precisions[""].actual[label],
                    precision=0,
                    recall=0,
                    f1=0,
                    metrics={key: values[label] for key, values in by_class.items()},
                )
                for label, name in enumerate(classes)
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

    def _truth(self, record: Record, image: ImageOutputs) -> GroundTruth:
        """An object that lies mostly outside the region of interest is ignored."""
        classes = self.signature.classes
        known = [shape for shape in record.shapes or () if shape.label in classes]
        boxes = np.array([shape.box for shape in known], np.float64).reshape(-1, 4)
        visible = clip_boxes(boxes, image.roi)
        kept = np.flatnonzero(areas(visible) > 0)
        crowds = np.array([shape.ignore for shape in known], bool) | (areas(visible) < areas(boxes) / 2)
        sources = [known[index] for index in kept]
        labels = np.array([classes.index(shape.label) for shape in sources], np.intp)
        shapes = shape_array(self.exact_shape(shape, image) for shape in sources)
        return GroundTruth(sources, visible[kept], shapes, labels, crowds[kept])

    def outcome(
        self, record: Record, truth: GroundTruth, found: Detections, comparisons: Mapping[str, Comparison]
    ) -> Outcome:
        best, findings = found.scores.max(1), decisive(self.decoder.findings(found))
        count = max(
            (best >= self.decoder.threshold).sum(),
            min((best >= _MIN_STORED_SCORE).sum(), 2 * len(truth.sources) + _EXTRA_MARKS),
        )
        found, comparison = found.take(np.arange(count)), next(iter(comparisons.values()))
        labelled = [
            Mark(
                label=source.label,
                **_place(box, shape),
                points=source.points or [],
                verdict="ignored" if ignored else "missed",
            )
            for source, box, shape, ignored in zip(*truth[:3], comparison.ignored, strict=True)
        ]
        marks = [
            Mark(
                label=self.signature.classes[scores.argmax()],
                **_place(box, shape),
                points=point_marks(points[:, :2].round(1).tolist(), points[:, 2:].ravel().tolist()),
                score=stored_score(scores.max()),
                verdict=verdict,
                match=match,
            )
            for box, scores, points, shape, (verdict, match) in zip(
                *found, verdicts_of(comparison, found.scores.argmax(1)), strict=True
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


def _place(box: Floats, shape: ExactShape | None) -> dict[str, Any]:
    exact = {"polygons": shape.polygons(), "area": round(shape.area)} if shape else {}
    return {"box": box.round(1).tolist(), **exact}
