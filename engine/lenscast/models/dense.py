"""What the tasks share that answer for each place in a picture."""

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
from lenscast.datasets.loading.tiling import things_in, tile_for
from lenscast.labels.records import Record
from lenscast.labels.task_spec import first_task_with
from lenscast.models.pyramid import COARSEST
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import Padding, Signature
from lenscast.runtime.tiles import window_of

_LEAST_SIDE = 224  # of a square: smaller pictures are enlarged, or a backbone would see a handful of patches
_MOST_ENLARGED = 2
_LARGEST_CELL = 8  # pixels of the input for one cell of the outputs


class DenseTask(Task):
    data = "dense"
    batch_size = 8
    deepest: ClassVar[int] = COARSEST  # the stride after which a convolutional backbone is cut off
    crop: ClassVar[int | None] = None  # it learns from squares of this side, cut from the input

    def outputs(self) -> list[str]:
        """The classes that the model answers with."""
        return self.classes

    def particulars(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        """The signature's thresholds and details."""
        return {}

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        """How much windows of this usual shape may shrink, or must grow, for what is labelled to be made out."""
        return 1

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.shapes is not None

    def choose_size(self, records: Sequence[Record], affordable: int, earlier: Plan | None) -> int:
        self._choose_tile(records, affordable)
        width, height = shape = self._usual_shape(records)
        side = math.sqrt(width * height)
        scale = min(max(self.scale_needed(records, shape), _LEAST_SIDE / side), _MOST_ENLARGED, affordable / side)
        return round(scale * max(shape))

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        if size := self.config.core.image_size:
            self._choose_tile(train, size)
        shape = self._usual_shape(train)
        width, height = (_rounded((plan.image_size or _LEAST_SIDE) * side / max(shape)) for side in shape)
        if self.crop:
            plan.crop = min(width, self.crop), min(height, self.crop)
            plan.seen = math.prod(plan.crop) / (width * height)
        backbone = build_for_maps(self.config, plan.backbone, (width, height), self.deepest)
        spec = self.image_input(backbone, width, height)
        spec.padding = Padding(aspect=round(shape[0] / shape[1], 4), multiple=_LARGEST_CELL)
        return backbone, Signature(
            task=project.task, classes=self.outputs(), input=spec, **self.particulars(project, train)
        )

    def vet(self, signature: Signature, train: list[Record], val: list[Record]) -> tuple[list[Record], list[str]]:
        notice = (
            "Some labelled things are too small or too close together to be made out in a whole picture, so the model "
            f"looks at tiles of {self.tile} pixels. To turn tiles off, set datasets.tile=0."
        )
        return train, [notice] if self.tile and self.config.datasets.tile is None else []

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        _, height, width = signature.input.shape
        return build_for_maps(self.config, plan.backbone, (width, height), self.deepest)

    def sample_weights(self, records: Sequence[Record]) -> NDArray[np.float64]:
        """A picture is drawn more often the rarer its rarest class is. Those with nothing in them are one class."""
        held = [self.classes_in(record) or {""} for record in records]
        counts = Counter(name for names in held for name in names)
        rarity = np.array([1 / min(counts[name] for name in names) for names in held])
        if counts[""] < len(records) / 2:  # a few empty pictures are no rare class
            rarity[[names == {""} for names in held]] = 1 / len(records)
        rarity **= 1 if self.config.datasets.balance else 0.5
        return rarity / rarity.mean()

    def classes_in(self, record: Record) -> set[str]:
        return {shape.label for shape in record.shapes or () if not shape.ignore}

    def window_size(self, record: Record) -> Size:
        """Of what one input shows, in the picture's pixels."""
        whole = window_of(self.config.datasets.region, record.width, record.height)
        return min(whole.width, self.tile or whole.width), min(whole.height, self.tile or whole.height)

    def _choose_tile(self, records: Sequence[Record], side: int) -> None:
        if self.tile is None:
            settings = self.config.datasets
            self.tile = tile_for(
                things_in(records, first_task_with(self.spec.label), settings.ignore_classes), settings.region, side
            )

    def _usual_shape(self, records: Sequence[Record]) -> Size:
        """On the large side, since shrinking loses what enlarging does not."""
        width, height = np.percentile([self.window_size(record) for record in records], 75, 0)
        return round(width), round(height)


def maps_of(features: Features) -> list[Tensor]:
    if not features.maps:
        raise LenscastError("This task needs a backbone that gives feature maps of N, C, H, W, not only a vector.")
    return features.maps


def _rounded(side: float) -> int:
    return max(2, round(side / COARSEST)) * COARSEST
