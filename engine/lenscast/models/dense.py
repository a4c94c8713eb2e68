"""The base of the dense prediction tasks, whose outputs are maps. It chooses their input size and tiles."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.build import build_for_maps
from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.tiling import choose_tile_size, measure_objects
from lenscast.labels.records import Record
from lenscast.models.pyramid import COARSEST
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.decoders.tiles import Size, roi_window
from lenscast.runtime.signature import Padding, Signature

_MIN_SIDE = 224  # of a square: smaller pictures are enlarged, or a backbone would see a handful of patches
_MAX_UPSCALE = 2
_LARGEST_CELL = 8  # pixels of the input for one cell of the outputs


class DenseTask(Task):
    batch_size = 8
    deepest: ClassVar[int] = COARSEST  # the stride after which a convolutional backbone is cut off
    crop: ClassVar[int | None] = None  # it learns from squares of this side, cut from the input

    def output_classes(self) -> list[str]:
        """The classes in the model's outputs."""
        return self.classes

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        """The signature's thresholds and details."""
        return {}

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        """The factor by which windows of this size must be scaled for the labelled objects to be resolved."""
        return 1

    def crop_side(self, train: Sequence[Record], side: float) -> int | None:
        """The side of the squares that steps train on, if the input has the area of a square of `side`."""
        return self.crop

    def mirrors_maps(self, signature: Signature) -> bool:
        """Whether cached maps may be flipped. Their channels then still describe the image as it was."""
        return True

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.shapes is not None

    def choose_size(self, records: Sequence[Record], affordable: int, earlier: Plan | None) -> int:
        self._choose_tile(records, affordable)
        width, height = shape = self._typical_size(records)
        side = math.sqrt(width * height)
        scale = min(max(self.scale_needed(records, shape), _MIN_SIDE / side), _MAX_UPSCALE, affordable / side)
        return round(scale * max(shape))

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        if size := self.config.core.image_size:
            self._choose_tile(train, size)
        shape = self._typical_size(train)
        width, height = (round_to_stride((plan.image_size or _MIN_SIDE) * side / max(shape)) for side in shape)
        if crop := self.crop_side(train, math.sqrt(width * height)):
            plan.crop = min(width, crop), min(height, crop)
            plan.seen = math.prod(plan.crop) / (width * height)
        backbone = build_for_maps(self.config, plan.backbone, (width, height), self.deepest)
        spec = self.image_input(backbone, width, height)
        spec.padding = Padding(aspect=round(shape[0] / shape[1], 4), multiple=_LARGEST_CELL)
        return backbone, Signature(
            task=project.task, classes=self.output_classes(), input=spec, **self.signature_fields(project, train)
        )

    def filter_trainable(
        self, signature: Signature, train: list[Record], val: list[Record]
    ) -> tuple[list[Record], list[str]]:
        notice = (
            "Some labelled things are too small or too close together to be made out in a whole picture, so the model "
            f"looks at tiles of {self.tile} pixels. To turn tiles off, set datasets.tile=0."
        )
        return train, [notice] if self.tile and self.config.datasets.tile is None else []

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        _, height, width = signature.input.shape
        return build_for_maps(self.config, plan.backbone, (width, height), self.deepest)

    def sample_weights(self, records: Sequence[Record]) -> NDArray[np.float64]:
        """An image is sampled more often the rarer its rarest class is. Empty images count as one class."""
        present = [self.classes_in(record) or {""} for record in records]
        counts = Counter(name for names in present for name in names)
        rarity = np.array([1 / min(counts[name] for name in names) for names in present])
        if counts[""] < len(records) / 2:  # a few empty pictures are no rare class
            rarity[[names == {""} for names in present]] = 1 / len(records)
        rarity **= 1 if self.config.datasets.balance else 0.5
        return rarity / rarity.mean()

    def classes_in(self, record: Record) -> set[str]:
        return {shape.label for shape in record.shapes or () if not shape.ignore}

    def window_size(self, record: Record) -> Size:
        """The size of the part that one input shows, in the image's pixels."""
        window = roi_window(self.config.datasets.region, record.width, record.height)
        return min(window.width, self.tile or window.width), min(window.height, self.tile or window.height)

    def _choose_tile(self, records: Sequence[Record], side: int) -> None:
        if self.tile is None:
            settings = self.config.datasets
            self.tile = choose_tile_size(
                measure_objects(records, self.spec.label, settings.ignore_classes), settings.region, side
            )

    def _typical_size(self, records: Sequence[Record]) -> Size:
        """The 75th percentile, since downscaling loses detail and upscaling does not."""
        width, height = np.percentile([self.window_size(record) for record in records], 75, 0)
        return round(width), round(height)


def feature_maps(features: Features) -> list[Tensor]:
    if not features.maps:
        raise LenscastError("This task needs a backbone that gives feature maps of N, C, H, W, not only a vector.")
    return features.maps


def round_to_stride(side: float) -> int:
    return max(2, round(side / COARSEST)) * COARSEST
