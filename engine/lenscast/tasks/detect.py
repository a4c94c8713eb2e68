"""Object detection: a box and a class for each object."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import Sample
from lenscast.loss import Criterion, choose_loss
from lenscast.models.box_head import BoxHead
from lenscast.models.box_head_v1 import PLANES_PER_LANDMARK, BoxHeadV1, box_and_landmark_loss, encode_landmarks
from lenscast.models.box_loss import box_loss
from lenscast.models.box_targets import BOX_PLANES, STRIDE, Assignment, box_gaussians, encode_boxes
from lenscast.models.dense import DenseTask, feature_maps, round_to_stride
from lenscast.models.keypoint_head import (
    PLANES_PER_POINT,
    KeypointHead,
    encode_keypoints,
    keypoint_details,
    keypoint_loss,
)
from lenscast.models.network import Head, NetworkOutput
from lenscast.models.task import rare_class_warnings
from lenscast.project import Project
from lenscast.runtime.decoders.keypoints import POINTS
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.signature import Details, ImageInput, Signature

_SMALL_OBJECT = 32  # pixels of the input that nine boxes in ten should measure, and half of each class
_MIN_CROP, _MIN_CROP_SHARE, _MAX_CROP_SHARE = 224, 0.2, 0.5  # pixels, and shares of the input's area
_CROP_MARGIN = 1.75  # a crop's side over the length that nine objects in ten of each class stay under
_MIN_PLACED = 5  # objects of a class, from which their places tell something
_POINTS_ZOOM = 2  # an object with keypoints should be this much larger, so that they lie in different cells


class Detect(DenseTask):
    gaussians = staticmethod(box_gaussians)
    learns_points: ClassVar[bool] = True
    min_side: ClassVar[int] = 320  # of a square of the input's area

    def check_data(self, train: Sequence[Record]) -> list[str]:
        counts = Counter(shape.label for record in train for shape in record.shapes or () if not shape.ignore)
        if not counts:
            raise LenscastError("No training image has a box. Draw some on the Data page, or import labelled data.")
        return rare_class_warnings("boxes", self.classes, counts)

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        areas: defaultdict[str, list[float]] = defaultdict(list)  # of a window's area, by class
        for record in train:
            for each in record.shapes or ():
                area = self.object_area(each, record) / (_POINTS_ZOOM**2 if each.points else 1)
                areas[each.label].append(area / math.prod(self.window_size(record)))
        small = min(np.percentile(np.concatenate(list(areas.values())), 10), *map(np.median, areas.values()))
        side = max(self.min_side, _SMALL_OBJECT / math.sqrt(max(small, 1e-9)))
        return side / math.sqrt(math.prod(shape))

    def seen_share(self, records: Sequence[Record]) -> float:
        """Small objects are learnt from crops around them, so that a larger input costs no more to train.

        A crop hides where it lies, so there are none if some class keeps to a part of the picture.
        """
        objects = defaultdict(list)  # by class: the centre in shares of the image, and the length in sides of a window
        for record in records:
            for shape in record.shapes or ():
                left, top, right, bottom = shape.box
                length = max(right - left, bottom - top) / math.sqrt(math.prod(self.window_size(record)))
                objects[shape.label].append(
                    ((left + right) / 2 / record.width, (top + bottom) / 2 / record.height, length)
                )
        classes = [np.array(each) for each in objects.values()]
        if not classes or any(map(_keeps_to_a_part, classes)):
            return 1
        share = (_CROP_MARGIN * max(float(np.percentile(each[:, 2], 90)) for each in classes)) ** 2
        return max(share, _MIN_CROP_SHARE) if share <= _MAX_CROP_SHARE else 1

    def crop_side(self, train: Sequence[Record], side: float) -> int | None:
        wanted = max(side * math.sqrt(self.seen_share(train)), _MIN_CROP)
        return round_to_stride(wanted) if wanted**2 <= _MAX_CROP_SHARE * side**2 else None

    def mirrors_maps(self, signature: Signature) -> bool:
        """Flipped maps would teach the look of a left keypoint as that of a right one."""
        return signature.head_version == 1 or not signature.details.points

    def object_area(self, shape: Shape, record: Record) -> float:
        left, top, right, bottom = shape.box
        return (right - left) * (bottom - top)

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        details = keypoint_details(project.details, train) if self.learns_points else Details()
        return {"thresholds": {"score": 0.3}, "details": details}

    def head(self, features: Features, signature: Signature) -> Head:
        arguments = feature_maps(features), signature.input.shape[1], len(signature.classes)
        points = len(signature.details.points)
        if signature.head_version == 1:
            return BoxHeadV1(*arguments, points)
        return KeypointHead(*arguments, points) if points else BoxHead(*arguments)

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Maps over the cells: the planes that `box_targets` names, and then the extra ones."""
        height, width = (side // STRIDE for side in samples[0].image.shape[:2])
        targets = np.zeros((len(samples), BOX_PLANES + self.extra_planes(signature), height, width), np.float32)
        tiled = isinstance(signature.input, ImageInput) and signature.input.tiles is not None
        for planes, sample in zip(targets, samples, strict=True):
            if assignment := encode_boxes(planes, sample, tiled, self.gaussians):
                self.encode_extra(planes[BOX_PLANES:], assignment, signature)
        return torch.from_numpy(targets)

    def extra_planes(self, signature: Signature) -> int:
        """The number of planes of targets for what the head predicts besides boxes."""
        return (PLANES_PER_LANDMARK if signature.head_version == 1 else PLANES_PER_POINT) * len(
            signature.details.points
        )

    def encode_extra(self, planes: NDArray[np.float32], assignment: Assignment, signature: Signature) -> None:
        """Fills those planes, which start as zeros, for one sample that has objects."""
        if signature.head_version == 1:
            encode_landmarks(planes, assignment)
        elif signature.details.points:
            encode_keypoints(planes, assignment, signature.details.all_points_visible)

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), _loss)


def _keeps_to_a_part(objects: NDArray[np.float64]) -> bool:
    """Whether nearly all centres, which are the first two columns, lie in one half of the image or in a narrow band."""
    low, high = np.percentile(objects[:, :2], (2, 98), 0)
    return len(objects) >= _MIN_PLACED and bool(((high < 0.55) | (low > 0.45) | (high - low < 0.35)).any())


def _loss(outputs: NetworkOutput, targets: Tensor) -> Tensor:
    if isinstance(outputs, Tensor):
        return box_and_landmark_loss(outputs, targets)
    return keypoint_loss(outputs, targets) if POINTS in outputs else box_loss(outputs, targets)
