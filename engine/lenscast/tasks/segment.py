"""Semantic segmentation: coarse class scores from a deep level, refined by the pyramid's finest level."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError, suggestion
from lenscast.labels.class_names import is_background
from lenscast.labels.masks import resize_mask
from lenscast.labels.records import Record
from lenscast.labels.sample import IGNORE, Sample
from lenscast.loss import Criterion, choose_loss
from lenscast.models.dense import DenseTask, feature_maps
from lenscast.models.network import Head
from lenscast.models.pyramid import NARROW, WIDE, FeaturePyramid, PyramidDesign
from lenscast.models.task import rare_class_warnings
from lenscast.project import Project
from lenscast.runtime.signature import Details, Signature

STRIDE = 2
_VOID_NAMES = "void", "ignore", "unlabeled", "unlabelled"
_FINE, _COARSE = 4, 16
_BACKGROUND_BIAS = 4.0  # its logit at the start, so that the first steps are not spent on learning that it is common


def mask_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, and Dice for each class over the batch and in each picture that has it.

    Dice within an image weighs small and large regions equally. Over the batch it also sees false positives in
    images without the class.
    """
    valid = (targets != IGNORE).flatten(1)
    labels, log_probs = targets.flatten(1).long() * valid, logits.flatten(2).log_softmax(1)
    true_log_probs = log_probs.gather(1, labels[:, None])[:, 0]
    predicted = torch.bmm(log_probs.exp(), valid[..., None].to(log_probs.dtype))[..., 0]
    actual = torch.zeros_like(predicted).scatter_add(1, labels, valid.to(log_probs.dtype))
    intersection = torch.zeros_like(predicted).scatter_add(1, labels, true_log_probs.exp() * valid)
    overlap = _dice(intersection, predicted, actual) + _dice(intersection.sum(0), predicted.sum(0), actual.sum(0))
    return -(true_log_probs * valid).sum() / valid.sum().clamp(min=1) + overlap / 2


def per_pixel(loss: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Applies a classification loss to each pixel that is not ignored."""

    def over_pixels(logits: Tensor, targets: Tensor) -> Tensor:
        valid = targets != IGNORE
        return loss(logits.permute(0, 2, 3, 1)[valid], targets[valid].long()) if valid.any() else 0 * logits.sum()

    return over_pixels


def _dice(intersection: Tensor, predicted: Tensor, actual: Tensor) -> Tensor:
    present = actual > 0
    return ((1 - (2 * intersection + 1) / (predicted + actual + 1)) * present).sum() / present.sum().clamp(min=1)


class MaskHead(Head):
    def __init__(
        self, maps: list[Tensor], height: int, classes: int, has_background: bool, design: PyramidDesign
    ) -> None:
        super().__init__()
        self.pyramid = FeaturePyramid(maps, height, _FINE, design)
        coarse = nn.Conv2d(design.widths[_COARSE], classes, 1)
        fine = nn.ConvTranspose2d(design.widths[_FINE], classes, 2, 2)
        self.classes = nn.ModuleList([coarse, fine])
        for layer in coarse, fine:
            nn.init.normal_(layer.weight, std=0.01)
        coarse.bias = nn.Parameter(_BACKGROUND_BIAS * has_background * (torch.arange(classes) == 0))

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        levels = self.pyramid(features.maps, inputs)
        coarse = self.classes[0](levels[_COARSE])
        enlarged = functional.interpolate(coarse, scale_factor=float(_COARSE // STRIDE), mode="bilinear")
        return enlarged + self.classes[1](levels[_FINE])


class Segment(DenseTask):
    losses = ("cross-entropy", "focal", "dice", "iou")

    def output_classes(self) -> list[str]:
        return [name for name in self.classes if name not in self.config.datasets.ignore_classes]

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.mask is not None or record.shapes is not None

    def classes_in(self, record: Record) -> set[str]:
        present = set(record.mask.areas or ()) if record.mask else super().classes_in(record)
        return present - set(self.config.datasets.ignore_classes)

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
        return rare_class_warnings(
            "images", [name for name in self.output_classes() if name != self.classes[0]], counts
        ) + [
            f"'{name}' is learnt and scored as a class. To leave its pixels out, list it in datasets.ignore_classes."
            for name in self.output_classes()
            if name.lower() in _VOID_NAMES
        ]

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        first = self.output_classes()[0]
        if first != self.classes[0]:
            return {"details": Details(unpainted="ignored")}
        return {"details": Details(background=first) if is_background(first) else Details()}

    def head(self, features: Features, signature: Signature) -> MaskHead:
        height, classes = signature.input.shape[1], len(signature.classes)
        design = WIDE if signature.head_version == 1 else NARROW
        return MaskHead(feature_maps(features), height, classes, signature.details.background is not None, design)

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Class numbers as bytes, at the size of the outputs."""
        height, width = (side // STRIDE for side in samples[0].image.shape[:2])
        lookup = np.full(256, IGNORE, np.uint8)
        lookup[[self.classes.index(name) for name in signature.classes]] = range(len(signature.classes))
        unknown = np.full((height, width), IGNORE, np.uint8)
        masks = [unknown if sample.mask is None else resize_mask(sample.mask, width, height) for sample in samples]
        return torch.from_numpy(lookup[np.stack(masks)])

    def criterion(self) -> Criterion:
        settings = self.config.loss
        chosen = choose_loss(settings, self.losses, mask_loss)
        return per_pixel(chosen) if settings.name and settings.criterion is None else chosen
