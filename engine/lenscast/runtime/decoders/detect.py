"""Decodes a detector's maps into boxes with classes, and keypoints if the model has any."""

from collections.abc import Sequence

from .answers import Instance, ObjectsAnswer
from .base import ImageDecoder, ImageOutputs
from .boxes import Detections, decode_boxes
from .outputs import Outputs
from .tile_merge import merge_detections
from .tiles import Size

DEFAULT_THRESHOLD = 0.3
MIN_SCORE = 0.005  # a box counts towards mAP from this score, and one tile's faint box can complete another's


class BoxDecoder(ImageDecoder):
    @property
    def threshold(self) -> float:
        return self.thresholds.get("score", DEFAULT_THRESHOLD)

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[ObjectsAnswer]:
        threshold, answers = self.threshold if threshold is None else threshold, []
        for image in self.by_image([outputs], sizes):
            found = self.detections(image, min(threshold, MIN_SCORE))
            objects = [
                Instance(
                    label=self.classes[scores.argmax()],
                    score=float(scores.max()),
                    box=box.round(2).tolist(),
                    points=points.round(2).tolist() or None,
                )
                for box, scores, points in zip(*found.take(found.scores.max(1) >= threshold), strict=True)
            ]
            answers.append(
                ObjectsAnswer(objects=objects, passes=not (objects or image.has_nan) if self.inspects else None)
            )
        return answers

    def detections(self, image: ImageOutputs, min_score: float) -> Detections:
        maps, windows = image.main, image.windows
        tiles = [decode_boxes(*tile, len(self.classes), min_score) for tile in zip(maps, windows, strict=True)]
        return merge_detections(tiles, windows, margin=windows[0].width / maps.shape[3] / 2)
