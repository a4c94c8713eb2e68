"""A sample plus its pending affine and colour transforms.

Consecutive steps only multiply matrices. The pixels are resampled once, when a step needs them or at the end.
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
from lenscast.labels.geometry import Matrix, Size, corners, move_objects, scale_translate, transform_points
from lenscast.labels.rotated import with_rectangles
from lenscast.labels.sample import Sample

if TYPE_CHECKING:
    from lenscast.aug.op import Op

Fill = Literal["edge", "black", "grey", "white"]

FILL_LEVELS: dict[Fill, int | None] = {"edge": None, "black": 0, "grey": 114, "white": 255}

_MEAN_ROWS = 16


class LazySample:
    """A sample whose transforms are applied lazily.

    `width` and `height` are the image's size as an op sees it, whatever the resolution at which it is stored.
    `full_size` is the original size if `sample` was downscaled, and `target` is the size of the final result.
    """

    def __init__(self, sample: Sample, full_size: Size | None = None, target: Size | None = None) -> None:
        self.target = target
        self.remaining_ops: Sequence[Op] = ()  # the running op and those after it
        self.draw_partner: Callable[[], LazySample] | None = None  # draws a sample that has had the same steps
        self.width: float
        self.height: float
        self.width, self.height = full_size or size_of(sample.image)
        self._reset(sample)

    def _reset(self, sample: Sample) -> None:
        stored_width, stored_height = size_of(sample.image)
        self.sample = sample
        self.matrix = scale_translate(0, 0, self.width / stored_width, self.height / stored_height)
        self.colour: Matrix | None = None
        self.fill: Fill = "edge"

    def move(self, matrix: Matrix, width: float, height: float, fill: Fill = "edge") -> None:
        if fill != "edge":
            self.prepare_fill(fill)
        self.matrix = matrix @ self.matrix
        self.width, self.height = width, height

    def recolour(self, matrix: Matrix) -> None:
        self.colour = matrix if self.colour is None else matrix @ self.colour

    def prepare_fill(self, fill: Fill) -> None:
        """Apply the pending transforms if padding would reveal cropped pixels or get the pending colour change."""
        outline = transform_points(self.matrix, corners(*size_of(self.sample.image)))
        gaps = np.concatenate([outline.min(0), (self.width, self.height) - outline.max(0)])
        is_aligned = np.abs(outline * (outline - (self.width, self.height))).max() < 0.01  # every corner on a corner
        if self.colour is not None or gaps.min() < -0.01 or (fill != self.fill and not is_aligned):
            self.materialize()
        self.fill = fill

    def boxes(self) -> NDArray[np.float32]:
        """Return the current boxes (N, 4) of the objects that are not ignored."""
        if self.sample.boxes is None:
            return np.zeros((0, 4), np.float32)
        boxes = self.sample.boxes if self.sample.ignored is None else self.sample.boxes[~self.sample.ignored]
        moved = move_objects(Sample(boxes=boxes), partial(transform_points, self.matrix), self.width, self.height).boxes
        return boxes if moved is None else moved

    def mean(self) -> Sequence[float]:
        """Return the image's current mean R, G and B, estimated from a subset of its rows."""
        step = len(self.sample.image) // _MEAN_ROWS | 1  # odd, to avoid aliasing with a fine pattern
        mean = cv2.mean(self.sample.image[step // 2 :: step])[:3]
        return mean if self.colour is None else (self.colour[:3] @ (*mean, 1)).tolist()

    def materialize(self, size: Size | None = None) -> Sample:
        """Apply the pending transforms, at no higher resolution than the remaining ops can use."""
        size = size or self._working_size()
        self._reset(replace(self.labels(size), image=self.warp(size).render()))
        return self.sample

    def update(self, sample: Sample) -> None:
        """Replace the materialised sample with an op's result."""
        (old_width, old_height), (width, height) = size_of(self.sample.image), size_of(sample.image)
        self.width, self.height = self.width * width / old_width, self.height * height / old_height
        if sample.shown is not None and (sample.boxes is None or len(sample.boxes) != len(sample.shown)):
            sample = replace(sample, shown=None)  # the op has added or removed boxes itself
        self._reset(sample)

    def finish(self) -> Sample:
        self.remaining_ops = ()
        return with_rectangles(self.materialize())

    def labels(self, size: Size) -> Sample:
        """Return the sample with its labels transformed to a result of this size. Its image is unchanged."""
        sample = self.sample
        if sample.boxes is None and sample.mask is None:
            return sample
        matrix = self._matrix_to(size)
        mirrored = matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0]
        sample = move_objects(sample, partial(transform_points, matrix), *size, mirrored=mirrored)
        if sample.mask is not None:
            sample = replace(sample, mask=warp_mask(sample.mask, matrix, size))
        return sample

    def warp(self, size: Size) -> Warp:
        return Warp.of(self.sample.image, self._matrix_to(size), size, FILL_LEVELS[self.fill], self.colour)

    def _matrix_to(self, size: Size) -> Matrix:
        return scale_translate(0, 0, size[0] / self.width, size[1] / self.height) @ self.matrix

    def _working_size(self) -> Size:
        scale = 1.0
        if self.target:
            if not any(op.moves for op in self.remaining_ops):
                return self.target
            fit = max(self.target[0] / self.width, self.target[1] / self.height)
            fit = min(fit, 2 * math.sqrt(self.target[0] * self.target[1] / (self.width * self.height)))  # long strips
            scale = max(fit, min(1, fit * math.prod(op.zoom for op in self.remaining_ops)))
        return max(1, round(self.width * scale)), max(1, round(self.height * scale))
