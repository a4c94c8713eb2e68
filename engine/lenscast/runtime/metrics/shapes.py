"""Scores the detectors whose objects have exact shapes: rotated boxes, and masks."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from lenscast.labels.masks import patch_of
from lenscast.labels.records import Shape
from lenscast.labels.rotated import RotatedBox
from lenscast.runtime.decoders.base import ImageOutputs
from lenscast.runtime.decoders.boxes import Detections
from lenscast.runtime.decoders.shapes import ConvexShape, MaskShape
from lenscast.runtime.metrics.average_precision import Comparison
from lenscast.runtime.metrics.detection import BoxEvaluator, GroundTruth


class RotatedEvaluator(BoxEvaluator):
    runners_up = False

    def exact_shape(self, shape: Shape, image: ImageOutputs) -> ConvexShape:
        return ConvexShape(RotatedBox.of(shape, *image.size).corners())

    def comparisons(self, truth: GroundTruth, found: Detections) -> dict[str, Comparison]:
        return {"": truth.compare(found, exact=True)}


class InstanceEvaluator(BoxEvaluator):
    metric = "mask_map50"
    fitness_weights: ClassVar[Mapping[str, float]] = {"mask_map50": 0.1, "mask_map": 0.9, "map": 0.01}
    runners_up = False

    def exact_shape(self, shape: Shape, image: ImageOutputs) -> MaskShape:
        return MaskShape(*patch_of(shape, *image.size)).within(image.roi)

    def comparisons(self, truth: GroundTruth, found: Detections) -> dict[str, Comparison]:
        """An object that has only a box cannot tell whether a mask is right, so for masks it counts as a crowd."""
        unknown = np.array([not (shape.polygons or shape.rle) for shape in truth.sources], bool)
        masks = truth._replace(crowds=truth.crowds | unknown).compare(found, exact=True)
        return {"mask_": masks, "": truth.compare(found, exact=False)}
