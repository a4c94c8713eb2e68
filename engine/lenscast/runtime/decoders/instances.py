"""Decodes a detector's maps into a mask for each object. Masks may overlap.

`pixels` is finer than the other maps. Its planes are: the logit that any object covers the cell; asinh of x and y from
there to the centre of that object's box, in cells of the main output; and prototypes, which are learnt freely.
`kernels` is read at an object's centre, and weighs `mask_features` into the logit that a covered cell is that object's.
"""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from .answers import Instance
from .box_voting import SPREADS
from .boxes import Detections, Floats, Grid, Peaks, sigmoid, unsuppressed
from .detect import BoxDecoder
from .outputs import OUTPUT, Outputs
from .shapes import MaskShape

PIXELS, KERNELS = "pixels", "kernels"
MARGIN = 0.1  # a mask may leave its box by this fraction of each side, and by one more cell of the main output

_FAINT, _MAX_FAINT = 0.05, 100  # a peak under this score gets a mask only if it is among this many of the best
_SAME_BOX_IOU = 0.85
_SPECK = 0.05  # of the area of a mask's largest part


def mask_features(x: Any, y: Any, away_x: Any, away_y: Any, log: Any) -> list[Any]:
    """Gives what a kernel weighs, after a constant and before the prototypes. Arrays or tensors go in, with their log.

    `x` and `y` are a cell's place, and the others that of the centre which it points to. Both are measured from the
    centre of the object's box, in half sides of it.
    """
    return [x, y, x * x, y * y, x * y, log(away_x * away_x + away_y * away_y + 0.005) / 2]


class InstanceDecoder(BoxDecoder):
    @property
    def extra_outputs(self) -> tuple[str, ...]:
        return SPREADS, KERNELS, PIXELS

    def at_peaks(self, peaks: Peaks, maps: Outputs, grid: Grid) -> Detections:
        """An object's score is that of its box times the mean confidence in its mask."""
        peaks = peaks.take((peaks.scores.max(1) >= _FAINT) | (np.arange(len(peaks.scores)) < _MAX_FAINT))
        peaks = peaks.take(unsuppressed(grid.detections(peaks), _SAME_BOX_IOU))
        pixels, kernels = maps[PIXELS], peaks.vote(peaks.values(maps[KERNELS]))
        zoom, fine = pixels.shape[2] / maps[OUTPUT].shape[2], Grid.of(pixels, grid.window)
        masks = [_mask(pixels, kernel, box, zoom, fine) for kernel, box in zip(kernels, peaks.boxes, strict=True)]
        found = grid.detections(peaks._replace(scores=peaks.scores * np.reshape([each[1] for each in masks], (-1, 1))))
        found = found.with_shapes((each[0] for each in masks), grid.window).by_score()
        return found.take(unsuppressed(found))

    def instance(self, box: Floats, scores: Floats, points: Floats, shape: MaskShape) -> Instance:
        return replace(super().instance(box, scores, points, shape), area=shape.area, polygons=shape.polygons())


def _mask(pixels: NDArray[np.float32], kernel: Floats, box: Floats, zoom: float, grid: Grid) -> tuple[MaskShape, float]:
    """Gives an object's mask and the mean confidence in it. `box` is in cells of the main output."""
    centre, half = (box[:2] + box[2:]) / 2, np.maximum((box[2:] - box[:2]) / 2, 0.5)
    reach = half * (1 + 2 * MARGIN) + 1
    left, top = np.maximum(np.floor((centre - reach) * zoom), 0).astype(int)
    right, bottom = np.minimum(np.ceil((centre + reach) * zoom), pixels.shape[:0:-1]).astype(int)
    part = pixels[:, top:bottom, left:right]
    y, x = (np.mgrid[top:bottom, left:right] + 0.5) / zoom - centre[::-1, None, None]
    away_x, away_y = np.sinh(part[1:3].clip(-8, 8)) + np.stack([x, y])
    features = mask_features(x / half[0], y / half[1], away_x / half[0], away_y / half[1], np.log)
    chances = sigmoid(part[0]) * sigmoid(kernel[0] + np.tensordot(kernel[1:], np.concatenate([features, part[3:]]), 1))

    count, parts, stats, _ = cv2.connectedComponentsWithStats((chances > 0.5).view(np.uint8))
    if count == 1:
        return MaskShape(0, 0, np.zeros((0, 0), bool)), 0
    sizes = stats[:, cv2.CC_STAT_AREA]
    chances[(parts > 0) & (sizes < _SPECK * sizes[1:].max())[parts]] = 0
    return _enlarged(chances, left, top, grid), float(chances[chances > 0.5].mean())


def _enlarged(chances: Floats, left: int, top: int, grid: Grid) -> MaskShape:
    """Only the object's surroundings are computed, since an image can be large."""
    x, y, columns, rows = cv2.boundingRect((chances > 0.5).view(np.uint8))
    cells = np.clip([(x - 1, y - 1), (x + columns + 1, y + rows + 1)], 0, chances.shape[::-1])
    start, end = np.rint(grid.pixels(cells + np.array([left, top]))).astype(int)
    shift = grid.pixels(np.array([left, top]) + 0.5) - 0.5 - start  # OpenCV counts from the centres of pixels
    matrix, size = np.column_stack([np.diag(grid.cell), shift]), np.maximum(end - start, 1).tolist()
    inside = cv2.warpAffine(chances.astype(np.float32), matrix, size, borderMode=cv2.BORDER_REPLICATE) > 0.5
    return MaskShape(int(start[0]), int(start[1]), inside)
