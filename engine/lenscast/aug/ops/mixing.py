"""Ops that combine several samples into one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import MixingOp, Rng, between, param
from lenscast.aug.ops.degradation import random_rectangle
from lenscast.labels import rle
from lenscast.labels.geometry import Size, areas, move_objects, scale_translate
from lenscast.labels.masks import outline_patch, outlines
from lenscast.labels.sample import IGNORE, Sample

DrawSample = Callable[[], Sample]

MAX_OCCLUSION = 0.7
"""An object is dropped when more than this share of its box is covered."""


class Mixing(MixingOp):
    family: ClassVar[str] = "Mixing"
    default_probability: ClassVar[float] = 0.5


class Mosaic(Mixing):
    """Tile four samples into one picture."""

    jitter: float = param(0.2, 0, 0.4, "How far the tiles' meeting point strays from the centre, as a share of a side.")

    def run(self, lazy: LazySample, rng: Rng) -> None:
        """Take the other samples lazily, so that each is warped only once, straight into its tile."""
        sample = lazy.materialize()
        draw_partner = lazy.draw_partner or (lambda: LazySample(sample))  # alone, a sample is tiled with itself
        width, height = size_of(sample.image)
        x, y = (round(side * (0.5 + self.jitter * between(rng, -1, 1))) for side in (width, height))
        cells = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        image, mask = np.empty_like(sample.image), None if sample.mask is None else np.full_like(sample.mask, IGNORE)
        tiles: list[Sample] = []
        weights = []
        for left, top, right, bottom in rng.permutation(cells).tolist():
            if right == left or bottom == top:
                continue
            tile = _crop_to_tile(
                draw_partner() if tiles else LazySample(sample), (width, height), right - left, bottom - top, rng
            )
            image[top:bottom, left:right] = tile.image
            if mask is not None and tile.mask is not None:
                mask[top:bottom, left:right] = tile.mask
            tiles.append(_translate(tile, left, top, width, height))
            weights.append((right - left) * (bottom - top) / (width * height))
        lazy.update(replace(merge_labels(tiles, weights), image=image, mask=mask))


class MixUp(Mixing):
    """Blend with another sample. Classes are shared in proportion, and both samples' objects stay."""

    alpha: float = param(0.4, 0.05, 32, "Small values blend faintly; large ones, half and half.")

    def mix(self, sample: Sample, draw: DrawSample, rng: Rng) -> Sample:
        other, share = draw(), 0.5 + abs(rng.beta(self.alpha, self.alpha) - 0.5)
        if sample.boxes is not None:
            share = min(share, 0.7)  # boxes have no soft labels, so their objects must stay visible
        image: Pixels = cv2.addWeighted(sample.image, share, other.image, 1 - share, 0)
        return replace(merge_labels([sample, other], [share, 1 - share]), image=image)


class CutMix(Mixing):
    """Replace a rectangle with the same part of another sample."""

    area: float = param(0.5, 0.05, 0.9, "The largest share of the picture that is replaced.")

    def mix(self, sample: Sample, draw: DrawSample, rng: Rng) -> Sample:
        other, (width, height) = draw(), size_of(sample.image)
        rows, columns = random_rectangle((width, height), self.area * between(rng, 0.2, 1), 1.5, rng)
        paste_mask = np.zeros((height, width), np.uint8)
        paste_mask[rows, columns] = 1
        inside = _translate(other, -columns.start, -rows.start, columns.stop - columns.start, rows.stop - rows.start)
        return _paste(
            sample, _translate(inside, columns.start, rows.start, width, height), paste_mask, float(paste_mask.mean())
        )


class CopyPaste(Mixing):
    """Paste objects from another sample, cut out by their outlines, its mask or their boxes."""

    share: float = param(0.5, 0, 1, "The probability that each of its objects is pasted.")

    def mix(self, sample: Sample, draw: DrawSample, rng: Rng) -> Sample:
        other = draw()
        paste_mask = np.zeros(sample.image.shape[:2], np.uint8)
        if other.boxes is not None:
            chosen = rng.random(len(other.boxes)) < self.share
            other = other.with_objects(chosen if other.ignored is None else chosen & ~other.ignored)
            for row, (left, top, right, bottom) in enumerate(np.rint(np.asarray(other.boxes)).astype(int)):
                if other.polygons and other.polygons[row]:
                    for outline in other.polygons[row]:
                        cv2.fillPoly(paste_mask, [np.rint(outline - 0.5).astype(np.int32)], (1,))
                else:
                    paste_mask[top:bottom, left:right] = 1
        elif other.mask is not None:
            count, parts = cv2.connectedComponents(((other.mask > 0) & (other.mask != IGNORE)).view(np.uint8))
            paste_mask = np.append(False, rng.random(count - 1) < self.share)[parts].view(np.uint8)
        return _paste(sample, other, paste_mask, 0)


def merge_labels(samples: Sequence[Sample], weights: Sequence[float]) -> Sample:
    """Return the first sample with the objects of all samples and the weighted mixture of their classes."""
    result = replace(samples[0])
    if all(sample.label is not None for sample in samples):
        shares: defaultdict[Any, float] = defaultdict(float)
        for sample, weight in zip(samples, weights, strict=True):
            for label, part in sample.shares.items() if sample.shares else [(sample.label, 1.0)]:
                shares[label] += weight * part
        result.shares = {label: share for label, share in shares.items() if share}
        result.label = max(shares, key=shares.__getitem__)
    if all(sample.labels is not None for sample in samples):
        sets = [sample.labels or {} for sample in samples]
        result.labels = {
            label: sum(weight * labels.get(label, 0) for labels, weight in zip(sets, weights, strict=True))
            for label in sorted(set().union(*sets))
        }
    with_boxes = [(sample, len(sample.boxes)) for sample in samples if sample.boxes is not None]
    for name in ("boxes", "box_labels", "ignored", "points"):
        if given := [array for sample, _ in with_boxes if (array := getattr(sample, name)) is not None]:
            template = max(given, key=len)
            parts = [_or_zeros(getattr(sample, name), count, template) for sample, count in with_boxes]
            setattr(result, name, np.concatenate(parts))
    if any(sample.shown is not None for sample, _ in with_boxes):
        shown = [np.ones(count, np.float32) if sample.shown is None else sample.shown for sample, count in with_boxes]
        result.shown = np.concatenate(shown)
    if any(sample.polygons is not None for sample, _ in with_boxes):
        result.polygons = [parts for sample, count in with_boxes for parts in sample.polygons or [[]] * count]
    if any(sample.texts is not None for sample, _ in with_boxes):
        result.texts = [text for sample, count in with_boxes for text in sample.texts or [""] * count]
    result.mirror = next((sample.mirror for sample in samples if sample.mirror), None)
    return result


def _or_zeros(array: NDArray[Any] | None, count: int, template: NDArray[Any]) -> NDArray[Any]:
    return np.zeros((count, *template.shape[1:]), template.dtype) if array is None or not count else array


def _translate(sample: Sample, x: int, y: int, width: int, height: int) -> Sample:
    return move_objects(sample, lambda points: points + np.array((x, y), np.float32), width, height)


def _crop_to_tile(lazy: LazySample, shape: Size, width: int, height: int, rng: Rng) -> Sample:
    """Scale a sample with the aspect ratio of `shape` to just cover a tile, and crop the overhang at random."""
    scale = max(width / shape[0], height / shape[1])
    across, down = scale * shape[0], scale * shape[1]
    x, y = (width - across) * rng.random(), (height - down) * rng.random()
    lazy.move(scale_translate(x, y, across / lazy.width, down / lazy.height), width, height)
    return lazy.materialize((width, height))


def _paste(sample: Sample, other: Sample, paste_mask: NDArray[np.uint8], weight: float) -> Sample:
    """Paste `other` onto `sample` where `paste_mask` is 1."""
    if sample.boxes is not None and len(sample.boxes):
        sums = cv2.integral(paste_mask)
        left, top, right, bottom = np.rint(sample.boxes).astype(int).clip(0, size_of(paste_mask) * 2).T
        hidden = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        sample = sample.with_objects(hidden <= MAX_OCCLUSION * areas(sample.boxes))
        if sample.polygon_kind == "masks":
            sample = _uncovered(sample, paste_mask)
        if sample.points is not None:
            x, y = np.moveaxis(sample.points[..., :2].astype(int).clip(0, np.array(size_of(paste_mask)) - 1), -1, 0)
            sample.points = sample.points * (1 - paste_mask[y, x, None])
    result = merge_labels([sample, other], [1 - weight, weight])
    result.image = np.asarray(cv2.copyTo(other.image, paste_mask, sample.image.copy()), np.uint8)
    if sample.mask is not None:
        result.mask = np.where(paste_mask, np.uint8(IGNORE) if other.mask is None else other.mask, sample.mask)
    return result


def _uncovered(sample: Sample, paste_mask: NDArray[np.uint8]) -> Sample:
    """Take what is pasted over out of each object's mask and box."""
    if sample.boxes is None or sample.polygons is None:
        return sample
    boxes, polygons = sample.boxes.copy(), list(sample.polygons)
    for row, parts in enumerate(polygons):
        if parts and (patch := outline_patch(parts, *size_of(paste_mask))).of(paste_mask)[patch.inside].any():
            rest, corner = patch.inside & (patch.of(paste_mask) == 0), np.array(patch.box[:2], np.float32)
            polygons[row] = [np.array(line, np.float32).reshape(-1, 2) + corner for line in outlines(rest)]
            boxes[row] = rle.bounds(rest) + np.tile(corner, 2)
    return replace(sample, boxes=boxes, polygons=polygons).with_objects(areas(boxes) > 0)
