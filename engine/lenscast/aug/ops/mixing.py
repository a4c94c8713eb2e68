"""Ops that make one sample of several."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import MixingOp, Rng, between, param
from lenscast.aug.ops.degradation import window
from lenscast.labels.geometry import Size, areas, move_objects, place
from lenscast.labels.sample import IGNORE, Sample

Draw = Callable[[], Sample]

MOSTLY_HIDDEN = 0.7
"""An object is dropped when more than this share of its box is covered."""


class Mixing(MixingOp):
    family: ClassVar[str] = "Mixing"
    usual_chance: ClassVar[float] = 0.5


class Mosaic(Mixing):
    """Tile four samples into one picture."""

    jitter: float = param(0.2, 0, 0.4, "How far the tiles' meeting point strays from the centre, as a share of a side.")

    def run(self, draft: Draft, rng: Rng) -> None:
        """Takes the others as drafts, so that each is warped once, straight into its tile."""
        sample = draft.settle()
        partner = draft.partner or (lambda: Draft(sample))  # alone, a sample is tiled with itself
        width, height = size_of(sample.image)
        x, y = (round(side * (0.5 + self.jitter * between(rng, -1, 1))) for side in (width, height))
        cells = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        image, mask = np.empty_like(sample.image), None if sample.mask is None else np.full_like(sample.mask, IGNORE)
        tiles: list[Sample] = []
        weights = []
        for left, top, right, bottom in rng.permutation(cells).tolist():
            if right == left or bottom == top:
                continue
            tile = _covering(partner() if tiles else Draft(sample), (width, height), right - left, bottom - top, rng)
            image[top:bottom, left:right] = tile.image
            if mask is not None and tile.mask is not None:
                mask[top:bottom, left:right] = tile.mask
            tiles.append(_shifted(tile, left, top, width, height))
            weights.append((right - left) * (bottom - top) / (width * height))
        draft.update(replace(joined(tiles, weights), image=image, mask=mask))


class MixUp(Mixing):
    """Blend with another sample. Classes are shared in proportion, and both samples' objects stay."""

    alpha: float = param(0.4, 0.05, 32, "Small values blend faintly; large ones, half and half.")

    def mix(self, sample: Sample, draw: Draw, rng: Rng) -> Sample:
        other, share = draw(), 0.5 + abs(rng.beta(self.alpha, self.alpha) - 0.5)
        if sample.boxes is not None:
            share = min(share, 0.7)  # a box has no share, so its object has to be plain to see
        image: Pixels = cv2.addWeighted(sample.image, share, other.image, 1 - share, 0)
        return replace(joined([sample, other], [share, 1 - share]), image=image)


class CutMix(Mixing):
    """Replace a rectangle with the same part of another sample."""

    area: float = param(0.5, 0.05, 0.9, "The largest share of the picture that is replaced.")

    def mix(self, sample: Sample, draw: Draw, rng: Rng) -> Sample:
        other, (width, height) = draw(), size_of(sample.image)
        rows, columns = window((width, height), self.area * between(rng, 0.2, 1), 1.5, rng)
        cover = np.zeros((height, width), np.uint8)
        cover[rows, columns] = 1
        inside = _shifted(other, -columns.start, -rows.start, columns.stop - columns.start, rows.stop - rows.start)
        return _pasted(sample, _shifted(inside, columns.start, rows.start, width, height), cover, float(cover.mean()))


class CopyPaste(Mixing):
    """Paste objects from another sample, cut out by their outlines, its mask or their boxes."""

    share: float = param(0.5, 0, 1, "The chance that each of its objects is pasted.")

    def mix(self, sample: Sample, draw: Draw, rng: Rng) -> Sample:
        other = draw()
        cover = np.zeros(sample.image.shape[:2], np.uint8)
        if other.boxes is not None:
            chosen = rng.random(len(other.boxes)) < self.share
            other = other.with_objects(chosen if other.ignored is None else chosen & ~other.ignored)
            for row, (left, top, right, bottom) in enumerate(np.rint(np.asarray(other.boxes)).astype(int)):
                if other.polygons and other.polygons[row]:
                    for outline in other.polygons[row]:
                        cv2.fillPoly(cover, [np.rint(outline - 0.5).astype(np.int32)], (1,))
                else:
                    cover[top:bottom, left:right] = 1
        elif other.mask is not None:
            count, parts = cv2.connectedComponents(((other.mask > 0) & (other.mask != IGNORE)).view(np.uint8))
            cover = np.append(False, rng.random(count - 1) < self.share)[parts].view(np.uint8)
        return _pasted(sample, other, cover, 0)


def joined(samples: Sequence[Sample], weights: Sequence[float]) -> Sample:
    """The first sample, with the objects of all and their classes in proportion."""
    result = replace(samples[0])
    if all(sample.label is not None for sample in samples):
        shares: defaultdict[Any, float] = defaultdict(float)
        for sample, weight in zip(samples, weights, strict=True):
            for label, part in sample.shares.items() if sample.shares else [(sample.label, 1.0)]:
                shares[label] += weight * part
        result.shares = {label: share for label, share in shares.items() if share}
        result.label = max(shares, key=shares.__getitem__)
    holders = [(sample, len(sample.boxes)) for sample in samples if sample.boxes is not None]
    for name in ("boxes", "box_labels", "ignored", "points"):
        if given := [array for sample, _ in holders if (array := getattr(sample, name)) is not None]:
            like = max(given, key=len)
            parts = [_or_zeros(getattr(sample, name), count, like) for sample, count in holders]
            setattr(result, name, np.concatenate(parts))
    if any(sample.shown is not None for sample, _ in holders):
        shown = [np.ones(count, np.float32) if sample.shown is None else sample.shown for sample, count in holders]
        result.shown = np.concatenate(shown)
    if any(sample.polygons is not None for sample, _ in holders):
        result.polygons = [parts for sample, count in holders for parts in sample.polygons or [[]] * count]
    if any(sample.texts is not None for sample, _ in holders):
        result.texts = [text for sample, count in holders for text in sample.texts or [""] * count]
    result.mirror = next((sample.mirror for sample in samples if sample.mirror), None)
    return result


def _or_zeros(array: NDArray[Any] | None, count: int, like: NDArray[Any]) -> NDArray[Any]:
    return np.zeros((count, *like.shape[1:]), like.dtype) if array is None or not count else array


def _shifted(sample: Sample, x: int, y: int, width: int, height: int) -> Sample:
    return move_objects(sample, lambda points: points + np.array((x, y), np.float32), width, height)


def _covering(draft: Draft, shape: Size, width: int, height: int, rng: Rng) -> Sample:
    """In the proportions of `shape`, and just large enough to cover a tile; what overhangs is cut at random."""
    scale = max(width / shape[0], height / shape[1])
    across, down = scale * shape[0], scale * shape[1]
    x, y = (width - across) * rng.random(), (height - down) * rng.random()
    draft.move(place(x, y, across / draft.width, down / draft.height), width, height)
    return draft.settle((width, height))


def _pasted(sample: Sample, other: Sample, cover: NDArray[np.uint8], weight: float) -> Sample:
    """`other` shows where `cover` is 1."""
    if sample.boxes is not None and len(sample.boxes):
        sums = cv2.integral(cover)
        left, top, right, bottom = np.rint(sample.boxes).astype(int).clip(0, size_of(cover) * 2).T
        hidden = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
        sample = sample.with_objects(hidden <= MOSTLY_HIDDEN * areas(sample.boxes))
        if sample.points is not None:
            x, y = np.moveaxis(sample.points[..., :2].astype(int).clip(0, np.array(size_of(cover)) - 1), -1, 0)
            sample.points = sample.points * (1 - cover[y, x, None])
    result = joined([sample, other], [1 - weight, weight])
    result.image = np.asarray(cv2.copyTo(other.image, cover, sample.image.copy()), np.uint8)
    if sample.mask is not None:
        result.mask = np.where(cover, np.uint8(IGNORE) if other.mask is None else other.mask, sample.mask)
    return result
