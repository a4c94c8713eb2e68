"""Decodes a detector's maps into rotated boxes.

`rectangles` has seven planes, which are read at an object's centre. With a the angle of a side of length w, and h the
other side, in cells, they are: the centre's x and y from the cell's centre; log(w h) / 2; log(w / h) / 2 times cos 2a
and sin 2a; and cos 4a and sin 4a. None of them depends on which side is called w, so none jumps as a box turns.
"""

from dataclasses import replace

import numpy as np

from .answers import Instance
from .boxes import Detections, Floats, Grid, Peaks, unsuppressed
from .detect import BoxDecoder
from .outputs import Outputs
from .shapes import ConvexShape

RECTANGLES = "rectangles"

_ELONGATION_WEIGHT = 8  # so that a box twice as long as wide takes its angle from both pairs of planes alike
_NMS_IOU = 0.45  # rotated boxes of different objects overlap less than upright ones do


class RotatedDecoder(BoxDecoder):
    @property
    def extra_outputs(self) -> tuple[str, ...]:
        return (RECTANGLES,)

    def at_peaks(self, peaks: Peaks, maps: Outputs, grid: Grid) -> Detections:
        values = peaks.values(maps[RECTANGLES])
        centres = grid.pixels(peaks.vote(peaks.centres + values[..., :2]))
        size, *pairs = peaks.vote(values[..., 2:]).clip(-8, 8).T
        elongation, edges = pairs[0] + 1j * pairs[1], pairs[2] + 1j * pairs[3]
        angles = np.angle(edges + _ELONGATION_WEIGHT * elongation**2) / 4
        ratios = (elongation * np.exp(-2j * angles)).real
        angles, ratios = angles + np.pi / 2 * (ratios < 0), np.abs(ratios)

        # Cells need not be square in the image. The long side and the area are kept.
        across, down = np.exp(size + ratios) * grid.cell[:, None] * [np.cos(angles), np.sin(angles)]
        lengths, degrees = np.hypot(across, down), np.degrees(np.arctan2(down, across))
        rectangles = np.column_stack([centres, lengths, np.exp(2 * size) * grid.cell.prod() / lengths, degrees])
        shapes = (ConvexShape.rectangle(*each) for each in rectangles.tolist())
        found = grid.detections(peaks).with_shapes(shapes, grid.window)
        return found.take(unsuppressed(found, _NMS_IOU))

    def instance(self, box: Floats, scores: Floats, points: Floats, shape: ConvexShape) -> Instance:
        corners = np.round(shape.corners, 2).tolist()
        return replace(super().instance(box, scores, points, shape), polygon=corners, angle=shape.angle)
