"""Where a detector or a segmenter loses its score: by class, by size of object, and between finding and placing."""

from collections import Counter

import numpy as np

from lenscast.runtime.decoders.boxes import areas, iou
from lenscast.runtime.metrics.average_precision import AveragePrecision, Comparison

SIZES = {"small": 0, "medium": 32, "large": 96}  # from this root of a box's area, in the image's pixels, as in COCO


def breakdown(evaluation):
    figures = {"by_class": {each.name: each.metrics for each in evaluation.classes}, "by_size": by_size(evaluation)}
    if "map50" not in evaluation.metrics:
        return figures
    fixes = {"nothing": as_it_is, "classes": with_true_class, "placing": with_true_box, "false": without_false}
    return figures | {"map50_after_fixing": {name: map50(evaluation, fix) for name, fix in fixes.items()}}


def by_size(evaluation):
    """What became of the labelled objects at the model's threshold, and the mean IoU of the boxes that are right."""
    verdicts, overlaps = {name: Counter() for name in SIZES}, {name: [] for name in SIZES}
    for outcome in evaluation.outcomes:
        for mark in outcome.labelled:
            verdicts[size_of(mark)][mark.verdict] += 1
        for mark in outcome.found:
            if mark.verdict == "right" and mark.match is not None:
                true = outcome.labelled[mark.match]
                overlaps[size_of(true)].append(iou(np.array(mark.box), np.array(true.box)))
    return {
        name: dict(verdicts[name]) | ({"iou": round(float(np.mean(overlaps[name])), 3)} if overlaps[name] else {})
        for name in SIZES
    }


def size_of(mark):
    return [name for name, least in SIZES.items() if areas(np.array(mark.box)) >= least**2][-1]


def map50(evaluation, fix):
    """With one kind of error mended, as in TIDE (Bolya et al., 2020).

    An evaluation keeps no faint boxes, so compare these figures with each other, and not with its own mAP50.
    """
    names = [each.name for each in evaluation.classes]
    precision = AveragePrecision(len(names))

    def boxes_of(marks):
        return np.array([mark.box for mark in marks], float).reshape(-1, 4)

    for outcome in evaluation.outcomes:
        matched = {mark.match for mark in outcome.found if mark.verdict == "right"}
        fixed = (
            fix(mark, None if mark.match is None else outcome.labelled[mark.match], mark.match in matched)
            for mark in outcome.found
        )
        found = [mark for mark in fixed if mark]
        scores = np.reshape([[mark.score * (mark.label == name) for name in names] for mark in found], (-1, len(names)))
        labels = np.array([names.index(mark.label) for mark in outcome.labelled], np.intp)
        ignored = np.array([mark.verdict == "ignored" for mark in outcome.labelled], bool)
        overlaps = iou(boxes_of(found)[:, None], boxes_of(outcome.labelled))
        precision.add(Comparison(overlaps, labels, ignored, ignored), scores)
    return round(float(precision.by_class()[precision.actual > 0, 0].mean()), 3)


def as_it_is(mark, true, is_found):
    return mark


def with_true_class(mark, true, is_found):
    if mark.verdict != "wrong class":
        return mark
    return None if is_found else mark.model_copy(update={"label": true.label})


def with_true_box(mark, true, is_found):
    if mark.verdict != "badly placed":
        return mark
    return None if is_found else mark.model_copy(update={"box": true.box})


def without_false(mark, true, is_found):
    return None if mark.verdict == "false" else mark
