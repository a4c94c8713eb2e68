"""Non-linear warps. The knots of a coarse mesh are displaced, and the pixels are interpolated between them."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.aug.fusion.warp import Pixels, size_of
from lenscast.aug.op import Op, Rng, param
from lenscast.labels.geometry import Points, move_objects
from lenscast.labels.sample import IGNORE, Sample

Mesh = NDArray[np.float32]
"""The source offsets (x, y) of the knots in pixels, with the shape 2, rows, columns."""

_MAX_SHIFT = 0.22  # of a cell; knots that shift further could fold the picture over itself


class MeshWarp(Op):
    def mesh(self, width: int, height: int, rng: Rng) -> Mesh:
        raise NotImplementedError

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        width, height = size_of(sample.image)
        mesh = self.mesh(width, height, rng)
        x, y = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)
        shifts = _weights(y + 0.5, height, mesh.shape[1]) @ mesh @ _weights(x + 0.5, width, mesh.shape[2]).T
        maps = shifts[0] + x, shifts[1] + y[:, None]
        moved = move_objects(sample, partial(_warp_points, mesh, width, height), width, height, bends=True)
        image: Pixels = cv2.remap(sample.image, *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        mask: Any = sample.mask
        if mask is not None:
            mask = cv2.remap(mask, *maps, cv2.INTER_NEAREST, None, cv2.BORDER_CONSTANT, (IGNORE,) * 3)
        return replace(moved, image=image, mask=mask)


class Elastic(MeshWarp):
    """Apply an elastic deformation."""

    family: ClassVar[str] = "Geometry"

    amount: float = param(0.6, 0, 1, "How far parts move; 1 is as far as they can without folding.")
    cells: int = param(5, 2, 16, "The number of mesh cells along the longer side.")

    def mesh(self, width: int, height: int, rng: Rng) -> Mesh:
        columns, rows = (max(2, round(self.cells * side / max(width, height))) for side in (width, height))
        mesh = _random_mesh(rows, columns, self.amount * _MAX_SHIFT * min(width / columns, height / rows), rng)
        mesh[0][:, [0, -1]] = mesh[1][[0, -1]] = 0  # the border only slides along itself, so nothing leaves the frame
        return mesh


class Stretch(MeshWarp):
    """Widen some letters and narrow others."""

    family: ClassVar[str] = "Text"

    amount: float = param(0.7, 0, 1, "How far parts move; 1 is as far as they can without folding.")
    segments: int = param(4, 2, 16, "The number of segments along the line.")

    def mesh(self, width: int, height: int, rng: Rng) -> Mesh:
        mesh = _random_mesh(1, self.segments, self.amount * _MAX_SHIFT * width / self.segments, rng)
        mesh[0, 1], mesh[1] = mesh[0, 0], 0
        mesh[0][:, [0, -1]] = 0
        return mesh


class Distort(MeshWarp):
    """Make a line of text wavy and slant its letters."""

    family: ClassVar[str] = "Text"

    amount: float = param(0.7, 0, 1, "How far parts move; 1 is as far as they can without folding.")
    segments: int = param(4, 2, 16, "The number of segments along the line.")

    def mesh(self, width: int, height: int, rng: Rng) -> Mesh:
        mesh = _random_mesh(1, self.segments, self.amount * _MAX_SHIFT * min(width / self.segments, height), rng)
        mesh[0][:, [0, -1]] = 0
        mesh[1, 0], mesh[1, 1] = -np.abs(mesh[1, 0]), np.abs(mesh[1, 1])  # letters move inwards, and are never cut
        return mesh


def _random_mesh(rows: int, columns: int, max_shift: float, rng: Rng) -> Mesh:
    return rng.uniform(-max_shift, max_shift, (2, rows + 1, columns + 1)).astype(np.float32)


def _weights(positions: NDArray[np.float32], side: int, knots: int) -> NDArray[np.float32]:
    """Return each knot's weight at each position. Smoothstep interpolation avoids kinks."""
    cells = (positions * np.float32((knots - 1) / side)).clip(0, knots - 1)
    near = (1 - np.abs(cells[:, None] - np.arange(knots, dtype=np.float32))).clip(0)
    return near * near * (3 - 2 * near)


def _warp_points(mesh: Mesh, width: int, height: int, points: Points) -> Points:
    """Find where points move to. The mesh gives the inverse mapping, so this is solved by iteration."""
    start = warped = points.reshape(-1, 2)
    for _ in range(40):
        rows, columns = _weights(warped[:, 1], height, mesh.shape[1]), _weights(warped[:, 0], width, mesh.shape[2])
        error = warped + ((rows @ mesh) * columns).sum(-1).T - start
        warped = warped - np.float32(0.8) * error
        if not error.size or np.abs(error).max() < 0.05:
            break
    return warped.reshape(points.shape)
