"""Which part of a picture a step learns from: its region of interest, of that a tile or a crop, and any padding."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.op import Rng
from lenscast.labels.geometry import Size, place, project
from lenscast.labels.sample import IGNORE
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.tiles import Window, window_of

_AIMED = 0.8  # of the parts hold something labelled; by chance, few tiles would hold a small defect
_SAME_SHAPE, _ODD_SHAPE = 0.02, 0.25  # differences between the logarithms of aspect ratios
_TELLING = 0.3  # from 0, by chance, to 1: how often the picture nearest in shape is of the same class


@dataclass(frozen=True)
class Framing:
    spec: ImageInput
    crop: Size  # in the input's pixels

    def part(self, size: Size) -> NDArray[np.float64]:
        """The width and height of what a step sees of a picture, padding included, in that picture's pixels."""
        whole = window_of(self.spec.region, *size)
        side = self.spec.tiles.side if self.spec.tiles else max(whole.width, whole.height)
        seen = Window(0, 0, min(whole.width, side), min(whole.height, side))
        filled = self.spec.place(seen)
        return np.multiply(seen[2:], self.crop) / (filled.width, filled.height)

    def __call__(self, draft: Draft, rng: Rng) -> Draft:
        size = round(draft.width), round(draft.height)
        whole, part = window_of(self.spec.region, *size), self.part(size)
        if self.spec.region:
            draft.move(place(-whole.left, -whole.top), whole.width, whole.height)
        shown = np.minimum(part, (whole.width, whole.height))
        room = (whole.width, whole.height) - shown
        if room.max() >= 1:
            spot = _labelled_spot(draft, rng) if rng.random() < _AIMED else None
            start = room * rng.random(2) if spot is None else (spot - part * rng.uniform(0.15, 0.85, 2)).clip(0, room)
            draft.move(place(*-start.round()), *shown.tolist())
        if (part > shown).any():
            draft.move(place(*(part - shown) / 2), float(part[0]), float(part[1]), "grey")
        return draft


def padded_aspect(aspects: Sequence[float], labels: Sequence[str | None]) -> float | None:
    """The usual width over height, to which a classifier pads its pictures; or None, if it had better stretch them.

    Padding costs accuracy on ordinary photographs: those whose shapes differ a little, and say nothing of the class.
    """
    if not aspects:
        return None
    shapes = np.log(aspects)
    order = np.lexsort((np.random.default_rng(0).permutation(len(shapes)), shapes))  # equal shapes in no class's order
    usual = shapes[order[len(order) // 4 : len(order) - len(order) // 4]].mean()  # a few odd pictures change nothing
    off, names = np.abs(shapes - usual), np.array(labels, str)[order]
    telling = any(
        own.sum() >= 3 and (own[1:] & own[:-1]).sum() / (own.sum() - 1) - own.mean() > _TELLING * (1 - own.mean())
        for own in (names == name for name in np.unique(names))
    )
    alike, varied = (off < _SAME_SHAPE).mean() >= 0.95, (off > _ODD_SHAPE).mean() >= 0.25
    return round(float(np.exp(usual)), 4) if alike or varied or telling else None


def _labelled_spot(draft: Draft, rng: Rng) -> NDArray[np.float32] | None:
    """The centre of an object; or a pixel of a mask's class, with a speck's class as likely as a stain's."""
    if len(boxes := draft.boxes()):
        return rng.choice(boxes).reshape(2, 2).mean(0)
    if (mask := draft.sample.mask) is None:
        return None
    present = np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()[1:IGNORE]) + 1
    if not len(present):
        return None
    row, column = divmod(rng.choice(np.flatnonzero(mask == rng.choice(present))), mask.shape[1])
    return project(draft.matrix, np.array((column + 0.5, row + 0.5)))
