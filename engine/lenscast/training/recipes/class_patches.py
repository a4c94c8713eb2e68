"""Crops small patches of each class, and computes classical image descriptors for them without any network."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.fusion.warp import size_of, warp_mask
from lenscast.core.images import resize
from lenscast.core.parallel import ordered_map
from lenscast.datasets.loading.loader import Loader
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.labels.geometry import Size, scale_translate, transform_points
from lenscast.labels.records import Record
from lenscast.labels.sample import IGNORE, Sample

UNLABELLED = ""
"""The class of salient objects without a label, which a detector has to tell from labelled ones."""

SHAPE_DESCRIPTORS = 3
"""The number of descriptors, at the start of the list, that describe shape."""

_MAX_PATCHES, _MAX_PER_CLASS, _MIN_PER_CLASS, _MAX_CLASSES = 480, 48, 4, 60
_STORED_SIDE, _SIDE, _MARGIN, _MIN_SIDE = 96, 48, 0.25, 3  # pixels, but the margin is a share of the box
_BOX_JITTER, _BLUR_SIGMAS = 0.15, (0.7, 2)  # the blur hides a patch's original resolution
_ANGLE_BINS, _COLOUR_BINS = 24, 6

Box = NDArray[np.float64]  # x1, y1, x2, y2


@dataclass
class ClassPatch:
    label: str
    picture: int  # its position among the records
    frame: Size  # of the network's input
    box: Box  # in the frame
    crop: Box  # the part of the frame that `image` shows
    image: NDArray[np.uint8]
    mask: NDArray[np.uint8]  # 1 on the thing itself

    @property
    def is_part(self) -> bool:
        return tuple(self.box) != (0, 0, *self.frame)

    def draft(self) -> LazySample:
        """Returns a sample as large as the frame, in which only the patch has pixels."""
        draft = LazySample(Sample(self.image), tuple(self.crop[2:] - self.crop[:2]))
        draft.move(scale_translate(*self.crop[:2]), *self.frame)
        return draft


class _LabelledArea(NamedTuple):
    label: str
    box: Box
    mask: NDArray[np.uint8] | None = None  # of the whole picture


def collect_patches(loader: Loader, count: int, classes: Sequence[str]) -> list[ClassPatch]:
    """Samples about equally many patches of each class from the first `count` records, framed as in training."""
    pictures = Counter(name for record in loader.records[:count] for name in _labels(record))
    names = [name for name, _ in pictures.most_common(_MAX_CLASSES)]
    quota = min(_MAX_PER_CLASS, _MAX_PATCHES // max(len(names), 1))
    wanted, positions = Counter(dict.fromkeys(names, quota)), []
    for position in fixed_permutation(count):
        if any(wanted[name] > 0 for name in _labels(loader.records[position])):
            positions.append(position)
            wanted.subtract(_labels(loader.records[position]))
    pictures[UNLABELLED] = len(positions)

    def patches_of(position: int) -> list[ClassPatch]:
        rng = np.random.default_rng(position)
        sample, taken, patches = loader.load_crop(position, rng).finish(), Counter[str](), []
        for area in _labelled_areas(sample, loader.records[position], classes, rng):
            taken[area.label] += 1
            if area.label in (*names, UNLABELLED) and taken[area.label] <= math.ceil(quota / pictures[area.label]):
                patches.append(_crop_patch(sample, area, position))
        return patches

    by_class: dict[str, list[ClassPatch]] = {}
    for patches in ordered_map(patches_of, positions, loader.workers):
        for patch in patches:
            by_class.setdefault(patch.label, []).append(patch)
    return [patch for patches in by_class.values() if len(patches) >= _MIN_PER_CLASS for patch in patches[:quota]]


def _labels(record: Record) -> list[str]:
    return [record.text] if record.text else sorted(record.classes)


def _labelled_areas(
    sample: Sample, record: Record, classes: Sequence[str], rng: np.random.Generator
) -> Iterator[_LabelledArea]:
    """Yields a mask's regions, or the boxes, or else the whole image."""
    if sample.mask is not None:
        labelled = sample.mask > 0
        for number in np.flatnonzero(np.bincount(sample.mask.ravel())[:IGNORE]).tolist():
            yield from _regions(sample.mask == number, classes[number], rng)
    elif sample.boxes is not None and sample.box_labels is not None:
        labelled = np.zeros(sample.image.shape[:2], bool)
        for row in rng.permutation(len(sample.boxes)):
            left, top, right, bottom = box = sample.boxes[row].astype(np.float64)
            labelled[int(top) : math.ceil(bottom), int(left) : math.ceil(right)] = True
            whole = sample.shown is None or sample.shown[row] > 0.9
            if (
                whole
                and min(right - left, bottom - top) >= 1
                and not (sample.ignored is not None and sample.ignored[row])
            ):
                yield _LabelledArea(classes[sample.box_labels[row]], box)
    else:
        yield _LabelledArea(_labels(record)[0], np.array((0, 0, *size_of(sample.image)), np.float64))
        return
    edges = cv2.morphologyEx(cv2.Canny(sample.image, 80, 160), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    outlines, _ = cv2.findContours(edges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for outline in sorted(outlines, key=lambda outline: -math.prod(cv2.boundingRect(outline)[2:]))[:_MAX_PER_CLASS]:
        x, y, width, height = cv2.boundingRect(outline)
        if min(width, height) >= _MIN_SIDE and not labelled[y : y + height, x : x + width].any():
            filled = None if sample.mask is None else np.zeros_like(sample.mask)
            if filled is not None:
                cv2.fillPoly(filled, [outline], 1)
            yield _LabelledArea(UNLABELLED, np.array((x + 0.5, y + 0.5, x + width - 0.5, y + height - 0.5)), filled)


def _regions(where: NDArray[np.bool_], label: str, rng: np.random.Generator) -> Iterator[_LabelledArea]:
    count, parts, figures, _ = cv2.connectedComponentsWithStats(where.view(np.uint8))
    for part in 1 + rng.permutation(count - 1)[:_MAX_PER_CLASS]:
        x, y, width, height, _ = figures[part]
        if max(width, height) >= _MIN_SIDE:
            yield _LabelledArea(
                label, np.array((x, y, x + width, y + height), np.float64), (parts == part).view(np.uint8)
            )


def _crop_patch(sample: Sample, area: _LabelledArea, picture: int) -> ClassPatch:
    frame, margin = size_of(sample.image), _MARGIN * (area.box[2:] - area.box[:2])
    crop = np.r_[np.floor(area.box[:2] - margin), np.ceil(area.box[2:] + margin)].clip(0, frame * 2)
    left, top, right, bottom = crop.astype(int).tolist()
    size = min(right - left, _STORED_SIDE), min(bottom - top, _STORED_SIDE)
    image = resize(sample.image[top:bottom, left:right], *size).copy()
    if area.mask is None:  # the middle of a box is mostly the object
        mask = np.pad(np.ones((4, 4), np.uint8), 4) if sample.boxes is not None else np.ones((1, 1), np.uint8)
    else:
        mask = area.mask[top:bottom, left:right]
    return ClassPatch(area.label, picture, frame, area.box, crop, image, np.asarray(cv2.resize(mask, size), np.uint8))


def compute_descriptors(patches: Sequence[ClassPatch], drafts: Sequence[LazySample]) -> list[Tensor]:
    """Returns descriptors of shape, colour, size and position for the augmented patches. Each is N, D."""
    views = map(partial(_view, rng=np.random.default_rng(0)), patches, drafts)
    pixels, masks, boxes = (torch.from_numpy(np.stack(each)) for each in zip(*views, strict=True))
    pixels, masks, boxes = pixels.permute(0, 3, 1, 2).float(), masks[:, None].float() + 1e-4, boxes.float()
    masks /= masks.sum((2, 3), keepdim=True)
    colour = (pixels * masks).sum((2, 3))
    spread = ((pixels - colour[..., None, None]).square() * masks).sum((2, 3)).sqrt()
    bins = (
        (pixels * (_COLOUR_BINS / 256))
        .long()
        .mul(torch.tensor([1, _COLOUR_BINS, _COLOUR_BINS**2])[:, None, None])
        .sum(1)
    )
    histogram = torch.zeros(len(pixels), _COLOUR_BINS**3).scatter_add_(1, bins.flatten(1), masks.flatten(1))

    grey = pixels.mean(1, keepdim=True)
    layout = functional.avg_pool2d(grey - grey.mean((2, 3), keepdim=True), _SIDE // 8).flatten(1)
    gradients, energy = _gradients(pixels)
    unsigned = gradients.unflatten(1, (2, -1, 2)).sum((1, 3))
    steps = (torch.arange(_SIDE) + 0.5) / _SIDE
    profiles = functional.normalize(torch.stack([energy.sum(1), energy.sum(2)], 1) + 1e-6, 1, 2)
    middle = profiles @ steps
    extent = (profiles * (steps - middle[..., None]).square()).sum(2).sqrt()
    sides = boxes[:, 2:] - boxes[:, :2]
    return [
        functional.normalize(unsigned.flatten(1).sqrt()),  # a histogram of oriented gradients
        functional.normalize(gradients.sum((2, 3))),  # the same wherever in the patch a thing lies
        functional.normalize(layout),
        torch.cat([colour, spread], 1),
        histogram.sqrt(),
        sides.log(),
        (sides * extent + 1e-4).log(),  # the size of a thing in a whole picture
        boxes[:, :2] + sides * middle,
    ]


def _view(
    patch: ClassPatch, draft: LazySample, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.bool_], Box]:
    """Returns the pixels and mask of the box's visible part, and its box as fractions of the frame."""
    to_image = np.linalg.inv(patch.draft().matrix)
    corners = transform_points(draft.matrix @ to_image, patch.box[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    low = corners.min(0).clip(0, np.subtract(patch.frame, 1))
    high = corners.max(0).clip(low + 1, patch.frame)
    box, size = np.r_[low, high] / (patch.frame * 2), (_SIDE, _SIDE)
    if patch.is_part:  # jitter the box, or labelling artefacts such as half a pixel of margin would be a cue
        low, high = (low, high) + (high - low) * [[-1], [1]] * rng.uniform(0, _BOX_JITTER, (2, 2))
    draft.move(scale_translate(*-low), *(high - low).tolist())
    mask = warp_mask(patch.mask, scale_translate(0, 0, *_SIDE / (high - low)) @ draft.matrix, size) == 1
    pixels = draft.warp(size).render()
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), rng.uniform(*_BLUR_SIGMAS)), np.uint8), mask, box


def _gradients(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns squared gradients by direction in 4×4 cells (N, directions, 4, 4), and at each pixel (N, H, W)."""
    padded = functional.pad(pixels, (1, 1, 1, 1), "replicate")
    across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
    energy, channel = (across.square() + down.square()).max(1, keepdim=True)
    angle = torch.atan2(down.gather(1, channel), across.gather(1, channel)) * (_ANGLE_BINS / math.tau)
    cell = torch.arange(_SIDE) * 4 // _SIDE
    total = torch.zeros(len(pixels), _ANGLE_BINS * 16)
    for direction, share in (angle.floor(), 1 - angle % 1), (angle.floor() + 1, angle % 1):
        bins = direction.long() % _ANGLE_BINS * 16 + 4 * cell[:, None] + cell
        total.scatter_add_(1, bins.flatten(1), (energy * share).flatten(1))
    return total.unflatten(1, (_ANGLE_BINS, 4, 4)), energy[:, 0]
