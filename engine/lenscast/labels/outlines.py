"""What is asked of the outline tool, and how its answer becomes a label. Nothing here needs the model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels import rle
from lenscast.labels.records import Shape

Region = tuple[int, int, int, int]  # left, top, right, bottom
ShapeKind = Literal["box", "polygon", "rotated box"]
_MIN_REGION = 64  # pixels of each side; less has too little context
_SPECK = 0.05  # of the largest part's area
_HOLE = 0.02  # of the object's area; the bore of a nut or a washer is larger
_TOLERANCE, _RELATIVE_TOLERANCE = 0.75, 0.003  # by which a polygon may stray: in pixels, or else of its longer side


class Click(NamedTuple):
    x: float
    y: float
    on_object: bool = True


@dataclass(frozen=True, slots=True)
class Prompt:
    """In pixels of the image. The clicks are in the order in which they were made."""

    box: tuple[float, float, float, float] | None = None
    clicks: tuple[Click, ...] = ()
    size: int | None = None  # which of the first step's three outlines, from the smallest; None takes the best

    @property
    def steps(self) -> int:
        return len(self.clicks) + bool(self.box)

    def points(self) -> list[tuple[float, float]]:
        """The box's two corners, and then the clicks."""
        return [*([self.box[:2], self.box[2:]] if self.box else ()), *(click[:2] for click in self.clicks)]


class Outline(NamedTuple):
    patch: rle.Patch  # without pixels if nothing was found
    size: int | None = None  # as in `Prompt`, where there was a choice

    def contours(self, tolerance: float) -> list[NDArray[np.float64]]:
        """The edges of its parts and holes, each N, 2 corners of pixels."""
        return [line for line, _ in _contours(self.patch, tolerance)]

    def shape(self, label: str, kind: ShapeKind, width: int, height: int) -> Shape:
        """An object of an image of this size. One with holes, which polygons cannot have, gets a run-length mask."""
        box = [float(edge) for edge in self.patch.box]
        if kind == "box":
            return Shape(label, box)
        found = _contours(self.patch, max(_TOLERANCE, _RELATIVE_TOLERANCE * max(self.patch.inside.shape)))
        lines = [line for line, _ in found]
        if kind == "rotated box":
            lines = [_rotated_box(np.concatenate(lines)).clip(0, (width, height))]
        elif any(is_hole for _, is_hole in found):
            return Shape(label, box, rle=rle.encode_patch(self.patch, width, height))
        corners = np.concatenate(lines)
        box = [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]
        return Shape(label, box, polygons=[line.ravel().tolist() for line in lines])


def region_around(points: Iterable[tuple[float, float]], margin: float, width: int, height: int) -> Region:
    """The part of an image that holds the points, and on each side `margin` times their longer extent."""
    spots = np.array(list(points), float)
    low, high = spots.min(axis=0), spots.max(axis=0)
    sides = np.minimum(np.maximum(high - low + 2 * margin * (high - low).max(), _MIN_REGION), (width, height))
    start = np.clip((low + high - sides) / 2, 0, (width, height) - sides)
    (left, top), (right, bottom) = np.floor(start).astype(int).tolist(), np.ceil(start + sides).astype(int).tolist()
    return left, top, min(right, width), min(bottom, height)


def without_specks(logits: NDArray[np.float32], clicks: Iterable[tuple[int, int, bool]]) -> NDArray[np.float32]:
    """Remove small islands and fill small holes, except those that were clicked. `clicks` are in cells of `logits`."""
    logits, clicks = logits.copy(), list(clicks)
    for on_object in (True, False):
        region = ((logits > 0) == on_object).view(np.uint8)
        _, parts, stats, _ = cv2.connectedComponentsWithStats(region, connectivity=8 if on_object else 4)
        areas = stats[:, cv2.CC_STAT_AREA]
        small = areas < (_SPECK * areas[1:].max(initial=0) if on_object else _HOLE * areas[0])
        small[[0, *(parts[y, x] for x, y, wanted in clicks if wanted == on_object)]] = False
        if not on_object:
            small[np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])] = False  # open to the edge
        logits[small[parts]] = -4 if on_object else 4
    return logits


def patch_from(logits: NDArray[np.float32], region: Region) -> rle.Patch:
    """Stretch logits over a region. Only the object's surroundings are computed, since an image can be large."""
    left, top, right, bottom = region
    x, y, columns, rows = cv2.boundingRect((logits > 0).view(np.uint8))
    sides = np.array([right - left, bottom - top])
    cell = sides / logits.shape[::-1]
    start = np.maximum(np.floor(np.subtract((x, y), 1) * cell), 0).astype(int)
    end = np.minimum(np.ceil(np.add((x + columns, y + rows), 1) * cell), sides).astype(int)
    matrix = np.column_stack([np.diag(cell), (cell - 1) / 2 - start])  # OpenCV counts from pixel centres
    inside = cv2.warpAffine(logits, matrix, (end - start).tolist(), borderMode=cv2.BORDER_REPLICATE) > 0
    x, y, columns, rows = cv2.boundingRect(inside.view(np.uint8))
    return rle.Patch(left + int(start[0]) + x, top + int(start[1]) + y, inside[y : y + rows, x : x + columns].copy())


def _contours(patch: rle.Patch, tolerance: float) -> list[tuple[NDArray[np.float64], bool]]:
    """Each edge, and whether it is a hole's."""
    if not patch.inside.size:
        return []
    # Contours run through the centres of pixels. With one more pixel to the right and below, those are the corners.
    grown = cv2.dilate(np.pad(patch.inside, (0, 1)).view(np.uint8), np.ones((2, 2), np.uint8))
    contours, tree = cv2.findContours(grown, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=patch.box[:2])
    found = []
    for contour, (*_, parent) in zip(contours, tree[0], strict=True):
        simple = cv2.approxPolyDP(contour, tolerance, True)
        found.append(((simple if len(simple) > 3 else contour)[:, 0].astype(float), bool(parent >= 0)))
    return found


def _rotated_box(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """The corners of the smallest rectangle around the points, clockwise from the top left."""
    corners = cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32))).astype(float).round(1)
    across, down = (corners - corners.mean(axis=0)).T
    clockwise = corners[np.argsort(np.arctan2(down, across))]
    sides = np.roll(clockwise, -1, axis=0) - clockwise
    return np.roll(clockwise, -int(np.argmax(sides[:, 0] / np.linalg.norm(sides, axis=1))), axis=0)
