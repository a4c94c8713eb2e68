"""A class for each pixel: coarse scores from the backbone's meaning, sharpened by the pyramid's finest level."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.filenames import is_background
from lenscast.labels.masks import resized
from lenscast.labels.records import Record
from lenscast.labels.sample import IGNORE, Sample
from lenscast.loss.choice import Criterion, choose_loss
from lenscast.loss.masks import mask_loss, over_known_pixels
from lenscast.models.dense import DenseTask, maps_of
from lenscast.models.network import Head
from lenscast.models.pyramid import WIDTHS, Pyramid
from lenscast.models.task import too_few
from lenscast.project import Project
from lenscast.runtime.signature import Signature

STRIDE = 2
_NO_CLASS = "void", "ignore", "unlabeled", "unlabelled"
_FINE, _COARSE = 4, 16
_BACKGROUND_LEAD = 4.0  # its logit at the start, so that the first steps are not spent on learning that it is common


class MaskHead(Head):
    def __init__(self, maps: list[Tensor], height: int, classes: int, has_background: bool) -> None:
        super().__init__()
        self.pyramid = Pyramid(maps, height, _FINE)
        coarse, fine = nn.Conv2d(WIDTHS[_COARSE], classes, 1), nn.ConvTranspose2d(WIDTHS[_FINE], classes, 2, 2)
        self.classes = nn.ModuleList([coarse, fine])
        for layer in coarse, fine:
            nn.init.normal_(layer.weight, std=0.01)
        coarse.bias = nn.Parameter(_BACKGROUND_LEAD * has_background * (torch.arange(classes) == 0))

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        levels = self.pyramid(features.maps, inputs)
        coarse = self.classes[0](levels[_COARSE])
        enlarged = functional.interpolate(coarse, scale_factor=float(_COARSE // STRIDE), mode="bilinear")
        return enlarged + self.classes[1](levels[_FINE])


class Segment(DenseTask):
    losses = ("cross-entropy", "focal", "dice", "iou")

    def outputs(self) -> list[str]:
        return [name for name in self.classes if name not in self.config.datasets.ignore_classes]

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.mask is not None or record.shapes is not None

    def classes_in(self, record: Record) -> set[str]:
        held = set(record.mask.areas or ()) if record.mask else super().classes_in(record)
        return held - set(self.config.datasets.ignore_classes)

    def check_data(self, train: Sequence[Record]) -> list[str]:
        for name in self.config.datasets.ignore_classes:
            if name not in self.classes:
                hint = suggestion(name, self.classes)
                raise LenscastError(f"datasets.ignore_classes names '{name}', which is not a class.{hint}")
        if len(self.classes) > IGNORE:
            raise LenscastError(f"A mask holds at most {IGNORE} classes, not {len(self.classes)}. Merge some.")
        counts = Counter(name for record in train for name in self.classes_in(record))
        if not counts:
            raise LenscastError(
                "Every training mask is empty. Paint some on the Data page, or check there how the masks are read."
            )
        return too_few("images", [name for name in self.outputs() if name != self.classes[0]], counts) + [
            f"'{name}' is learnt and scored as a class. To leave its pixels out, list it in datasets.ignore_classes."
            for name in self.outputs()
            if name.lower() in _NO_CLASS
        ]

    def particulars(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        first = self.outputs()[0]
        if first != self.classes[0]:
            return {"details": {"unpainted": "ignored"}}
        return {"details": {"background": first} if is_background(first) else {}}

    def head(self, features: Features, signature: Signature) -> MaskHead:
        height, classes = signature.input.shape[1], len(signature.classes)
        return MaskHead(maps_of(features), height, classes, "background" in signature.details)

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Class numbers as bytes, at the size of the outputs."""
        height, width = (side // STRIDE for side in samples[0].image.shape[:2])
        numbers = np.full(256, IGNORE, np.uint8)
        numbers[[self.classes.index(name) for name in signature.classes]] = range(len(signature.classes))
        unknown = np.full((height, width), IGNORE, np.uint8)
        masks = [unknown if sample.mask is None else resized(sample.mask, width, height) for sample in samples]
        return torch.from_numpy(numbers[np.stack(masks)])

    def criterion(self) -> Criterion:
        settings = self.config.loss
        chosen = choose_loss(settings, self.losses, mask_loss)
        return over_known_pixels(chosen) if settings.name and settings.criterion is None else chosen
