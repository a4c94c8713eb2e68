"""A sample on its way through a chain, with the geometry and colour changes that it is still owed.

Neighbouring steps only multiply matrices; the pixels are touched once, when a step needs them or at the end.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.warp import Warp, size_of, warp_mask
from lenscast.labels.geometry import Matrix, Size, corners, move_objects, place, project
from lenscast.labels.sample import Sample

if TYPE_CHECKING:
    from lenscast.aug.op import Op

Fill = Literal["edge", "black", "grey", "white"]

LEVELS: dict[Fill, int | None] = {"edge": None, "black": 0, "grey": 114, "white": 255}

_MEAN_ROWS = 16


class Draft:
    """`width` and `height` are those of the picture as a step sees it, whatever resolution it is held at.

    `frame` is the picture's true size, if `sample` is a shrunken copy. `target` is the size of the result.
    """

    def __init__(self, sample: Sample, frame: Size | None = None, target: Size | None = None) -> None:
        self.target = target
        self.ahead: Sequence[Op] = ()  # the running op and those after it
        self.partner: Callable[[], Draft] | None = None  # another sample that has come as far
        self.width: float
        self.height: float
        self.width, self.height = frame or size_of(sample.image)
        self._hold(sample)

    def _hold(self, sample: Sample) -> None:
        held_width, held_height = size_of(sample.image)
        self.sample = sample
        self.matrix = place(0, 0, self.width / held_width, self.height / held_height)
        self.colour: Matrix | None = None
        self.fill: Fill = "edge"

    def move(self, matrix: Matrix, width: float, height: float, fill: Fill = "edge") -> None:
        if fill != "edge":
            self.seal(fill)
        self.matrix = matrix @ self.matrix
        self.width, self.height = width, height

    def recolour(self, matrix: Matrix) -> None:
        self.colour = matrix if self.colour is None else matrix @ self.colour

    def seal(self, fill: Fill) -> None:
        """Before filling: what was cropped away must not come back, nor may earlier steps colour the fill."""
        outline = project(self.matrix, corners(*size_of(self.sample.image)))
        gaps = np.concatenate([outline.min(0), (self.width, self.height) - outline.max(0)])
        whole = np.abs(outline * (outline - (self.width, self.height))).max() < 0.01  # every corner on a corner
        if self.colour is not None or gaps.min() < -0.01 or (fill != self.fill and not whole):
            self.settle()
        self.fill = fill

    def boxes(self) -> NDArray[np.float32]:
        """Where the objects that count now lie."""
        if self.sample.boxes is None:
            return np.zeros((0, 4), np.float32)
        boxes = self.sample.boxes if self.sample.ignored is None else self.sample.boxes[~self.sample.ignored]
        moved = move_objects(Sample(boxes=boxes), partial(project, self.matrix), self.width, self.height).boxes
        return boxes if moved is None else moved

    def mean(self) -> Sequence[float]:
        """The whole picture's mean R, G and B as they now are, estimated from some of its rows."""
        step = len(self.sample.image) // _MEAN_ROWS | 1  # odd, so that it does not fall in step with a fine pattern
        mean = cv2.mean(self.sample.image[step // 2 :: step])[:3]
        return mean if self.colour is None else (self.colour[:3] @ (*mean, 1)).tolist()

    def settle(self, size: Size | None = None) -> Sample:
        """Pay what is owed, at no more resolution than the steps ahead can use."""
        size = size or self._working_size()
        self._hold(replace(self.labels(size), image=self.warp(size).render()))
        return self.sample

    def update(self, sample: Sample) -> None:
        """Take what an op made of the settled sample."""
        (old_width, old_height), (width, height) = size_of(self.sample.image), size_of(sample.image)
        self.width, self.height = self.width * width / old_width, self.height * height / old_height
        if sample.shown is not None and (sample.boxes is None or len(sample.boxes) != len(sample.shown)):
            sample = replace(sample, shown=None)  # the op has added or dropped boxes by hand
        self._hold(sample)

    def finish(self) -> Sample:
        self.ahead = ()
        return self.settle()

    def labels(self, size: Size) -> Sample:
        """The sample with its labels where they lie in a result of this size; its image is not yet changed."""
        sample = self.sample
        if sample.boxes is None and sample.mask is None:
            return sample
        matrix = self._onto(size)
        mirrored = matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0]
        sample = move_objects(sample, partial(project, matrix), *size, mirrored=mirrored)
        if sample.mask is not None:
            sample = replace(sample, mask=warp_mask(sample.mask, matrix, size))
        return sample

    def warp(self, size: Size) -> Warp:
        return Warp.of(self.sample.image, self._onto(size), size, LEVELS[self.fill], self.colour)

    def _onto(self, size: Size) -> Matrix:
        return place(0, 0, size[0] / self.width, size[1] / self.height) @ self.matrix

    def _working_size(self) -> Size:
        scale = 1.0
        if self.target:
            if not any(op.moves for op in self.ahead):
                return self.target
            fit = max(self.target[0] / self.width, self.target[1] / self.height)
            fit = min(fit, 2 * math.sqrt(self.target[0] * self.target[1] / (self.width * self.height)))  # long strips
            scale = max(fit, min(1, fit * math.prod(op.zoom for op in self.ahead)))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))
