"""Decodes a detector's maps into boxes with classes, and keypoints if the model has any."""

from collections.abc import Sequence

import numpy as np

from .answers import Instance, ObjectsAnswer
from .base import ImageDecoder, ImageOutputs
from .boxes import Detections, areas, decode_boxes
from .outputs import Outputs
from .tile_merge import merge_detections
from .tiles import Size
from .verdict import Finding

DEFAULT_THRESHOLD = 0.3
MIN_SCORE = 0.005  # a box counts towards mAP from this score, and one tile's faint box can complete another's


class BoxDecoder(ImageDecoder):
    @property
    def threshold(self) -> float:
        return self.thresholds.get("score", DEFAULT_THRESHOLD)

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ObjectsAnswer]:
        threshold, rules, answers = self.threshold if threshold is None else threshold, self.verdict_rules, []
        listed_from = np.array([rules.listed_from(name, threshold) for name in self.classes])
        for image in self.by_image([outputs], sizes):
            found = self.detections(image, min(float(listed_from.min()), MIN_SCORE))
            found = found.take(found.scores.max(1) >= listed_from[found.scores.argmax(1)])
            objects = [
                Instance(
                    label=self.classes[scores.argmax()],
                    score=float(scores.max()),
                    box=box.round(2).tolist(),
                    points=points.round(2).tolist() or None,
                )
                for box, scores, points in zip(*found, strict=True)
            ]
            answers.append(ObjectsAnswer(objects=objects))
            if self.inspects:
                answers[-1].set_verdict(rules.judge(self.findings(found), threshold))
        return answers

    def findings(self, found: Detections) -> list[Finding]:
        """An object's area is that of its box."""
        labels = (self.classes[label] for label in found.scores.argmax(1))
        return list(map(Finding, labels, found.scores.max(1).tolist(), areas(found.boxes).round().tolist()))

    def detections(self, image: ImageOutputs, min_score: float) -> Detections:
        maps, windows = image.main, image.windows
        tiles = [decode_boxes(*tile, len(self.classes), min_score) for tile in zip(maps, windows, strict=True)]
        return merge_detections(tiles, windows, margin=windows[0].width / maps.shape[3] / 2)
