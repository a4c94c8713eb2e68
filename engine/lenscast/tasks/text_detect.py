"""Lines of text as polygons, by differentiable binarisation: the network draws each line's kernel, a band half as thick
as the line, so that neighbours stay apart. The network is PP-OCR's detector, or a head on another backbone."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.catalog import PPOCR
from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.tiling import thickness_of
from lenscast.labels.masks import box_polygon
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.loss import Criterion, choose_loss
from lenscast.models.dense import DenseTask, feature_maps
from lenscast.models.network import Head
from lenscast.models.ppocr_heads import PPOCR_HEAD, KernelMapHead, check_head, text_head_version
from lenscast.models.pyramid import WIDTHS, FeaturePyramid
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.signature import Signature

STRIDE = 2  # of a `KernelHead`'s outputs
_FINE = 4
_THIN_LINE = 24  # pixels of the input that all but the thinnest fifth of the lines should measure
_MIN_THICKNESS = 5  # pixels of the input; a thinner line has no kernel to speak of, and is ignored
_PPOCR_THRESHOLD = 0.75  # its true lines score higher, and checkpoints are compared before the threshold is tuned
_STEEPNESS = 50  # of the differentiable binarisation
_HARD_NEGATIVES = 3  # for each positive pixel
_GAP_WEIGHT = 10  # of a pixel between two kernels; a few of them decide whether two words become one

Outline = NDArray[np.floating]  # M, 2


class KernelHead(Head):
    def __init__(self, maps: list[Tensor], height: int) -> None:
        super().__init__()
        self.pyramid, self.kernels = FeaturePyramid(maps, height, _FINE), nn.ConvTranspose2d(WIDTHS[_FINE], 2, 2, 2)
        nn.init.normal_(self.kernels.weight, std=0.01)
        self.kernels.bias = nn.Parameter(torch.tensor([-2.0, 0.0]))

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        return self.kernels(self.pyramid(features.maps, inputs)[_FINE])


class TextDetect(DenseTask):
    deepest, crop = 16, 256

    def check_data(self, train: Sequence[Record]) -> list[str]:
        if not any(map(self.classes_in, train)):
            raise LenscastError("No training image has readable text marked. Draw some outlines, or render scenes.")
        return []

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        thicknesses = [
            thickness_of(outline) / math.sqrt(math.prod(self.window_size(record)))
            for record in train
            for line in record.shapes or ()
            if not line.ignore
            for outline in line.polygons or [box_polygon(line.box)]
        ]
        return _THIN_LINE / max(float(np.percentile(thicknesses, 20)), 1e-3) / math.sqrt(math.prod(shape))

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        return {"thresholds": {"score": 0.5}}

    def head_version_on(self, backbone: str) -> int:
        return text_head_version(backbone)

    def new_model(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        backbone, signature = super().new_model(project, plan, train)
        if plan.backbone == PPOCR:
            signature.thresholds = {"score": _PPOCR_THRESHOLD}
        return backbone, signature

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        check_head(plan.backbone, signature)
        return super().backbone(plan, signature)

    def head(self, features: Features, signature: Signature) -> Head:
        if signature.head_version == PPOCR_HEAD:
            return KernelMapHead(features.maps[-1].shape[1])
        return KernelHead(feature_maps(features), signature.input.shape[1])

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Laid out as `kernel_loss` says."""
        stride, count = (1, 2) if signature.head_version == PPOCR_HEAD else (STRIDE, 4)
        height, width = (side // stride for side in samples[0].image.shape[:2])
        targets = np.zeros((len(samples), count, height, width), np.float32)
        targets[:, 1] = 1
        for planes, sample in zip(targets, samples, strict=True):
            nearby = np.zeros((height, width), np.int32)  # how many lines
            for number, box in enumerate(() if sample.boxes is None else sample.boxes):
                outlines = sample.polygons[number] if sample.polygons else []
                for outline in outlines or [np.array(box_polygon(box), np.float32).reshape(4, 2)]:
                    ignored = sample.ignored is not None and sample.ignored[number]
                    _encode_line(planes, nearby, outline / stride, ignored or thickness_of(outline) < _MIN_THICKNESS)
            planes[1, (nearby > 1) & (planes[0] == 0)] *= _GAP_WEIGHT
        targets[:, 2:3] = 0.3 + 0.4 * targets[:, 2:3]
        return torch.from_numpy(targets)

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, (), kernel_loss)


def _encode_line(planes: NDArray[np.float32], nearby: NDArray[np.int32], outline: Outline, ignored: bool) -> None:
    thickness = thickness_of(outline)
    inset = thickness / 4
    left, top = np.maximum(outline.min(0) - inset, 0).astype(int)
    right, bottom = np.ceil(outline.max(0) + inset).astype(int)
    kernel, valid, *threshold_planes = planes[:, top:bottom, left:right]
    if not kernel.size:
        return
    local = outline - (left + 0.5, top + 0.5)  # from the first cell's centre
    inside = cv2.fillPoly(np.zeros(kernel.shape, np.uint8), [(16 * local).round().astype(np.int32)], 1, shift=4) > 0
    if ignored:
        valid[inside] = 0
        return
    distance = _distance_to(local, *kernel.shape)
    np.maximum(kernel, (distance - inset + 0.5).clip(0, 1) * inside, out=kernel)
    near = inside | (distance < inset)
    nearby[top:bottom, left:right] += near
    if threshold_planes:
        threshold, border = threshold_planes
        np.maximum(threshold, (1 - distance / inset).clip(0, 1), out=threshold)
        border[near] = 1


def _distance_to(outline: NDArray[np.floating], height: int, width: int) -> NDArray[np.floating]:
    starts = (outline[:, 0] + 1j * outline[:, 1]).astype(np.complex64)
    edges = (np.roll(starts, -1) - starts)[:, None, None]
    offsets = (np.arange(width) + 1j * np.arange(height)[:, None]).astype(np.complex64) - starts[:, None, None]
    along = ((offsets * edges.conj()).real / np.maximum(np.abs(edges) ** 2, 1e-6)).clip(0, 1)
    return np.abs(offsets - along * edges).min(0)


def kernel_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Differentiable binarisation (Liao et al., 2020). Targets are the kernel, its weights, the threshold, its mask.

    PP-OCR is published without its threshold map, so it has only the first output and the first two targets.
    """
    logits, (kernel, valid, *threshold_planes) = outputs[:, 0], targets.unbind(1)
    entropy = functional.binary_cross_entropy_with_logits(logits, kernel, reduction="none") * valid
    inside = kernel > 0
    positives = int((inside * valid).sum())
    negatives = min(max(_HARD_NEGATIVES * positives, kernel.numel() // 100), kernel.numel())
    hardest = (entropy * ~inside).flatten().topk(negatives, sorted=False).values
    loss = 3 * ((entropy * inside).sum() + hardest.sum()) / (positives + negatives)
    if not threshold_planes:
        return loss + 3 * _dice_loss(logits.sigmoid(), kernel, valid)
    threshold, (target_threshold, border) = outputs[:, 1].sigmoid(), threshold_planes
    binary = torch.sigmoid(_STEEPNESS * (logits.sigmoid() - threshold))
    threshold_error = ((threshold - target_threshold).abs() * border).sum() / border.sum().clamp(min=1)
    return loss + _dice_loss(binary, kernel, valid) + 3 * threshold_error


def _dice_loss(predicted: Tensor, kernel: Tensor, valid: Tensor) -> Tensor:
    return 1 - (2 * (predicted * kernel * valid).sum() + 1) / (((predicted + kernel) * valid).sum() + 1)
