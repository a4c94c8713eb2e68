"""An op. It states its matrix; boxes, points, polygons and masks follow."""

import numpy as np

from lenscast.aug import GeometricOp, Move, register


@register
class Transpose(GeometricOp):
    """Swap rows and columns."""

    def move(self, picture, rng):
        return Move(np.array([(0.0, 1, 0), (1, 0, 0), (0, 0, 1)]), picture.height, picture.width)
