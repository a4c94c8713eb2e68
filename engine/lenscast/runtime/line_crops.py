"""Cuts a line of text out of an image, in the same way for training, for predictions and in pipelines."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

_ELONGATED = 1.5  # the ratio of sides from which text is taken to run along the longer one
_STEEP = 0.35  # the cosine below which a side is too steep for that


def clockwise(corners: NDArray[Any]) -> NDArray[Any]:
    """Order four corners clockwise from the top left, which is the upper of the two leftmost."""
    order = np.argsort(corners[:, 0], kind="stable")
    (top_left, bottom_left), (top_right, bottom_right) = (
        sorted(pair, key=lambda number: corners[number, 1]) for pair in (order[:2], order[2:])
    )
    return corners[[top_left, top_right, bottom_right, bottom_left]]


def quadrilateral(outline: ArrayLike) -> NDArray[np.float32]:
    """Four corners stay as they are. Any other outline gives its minimum-area rectangle."""
    points = np.array(outline, np.float32).reshape(-1, 2)
    return points if len(points) == 4 else clockwise(cv2.boxPoints(cv2.minAreaRect(points)))


def as_detected(outline: ArrayLike) -> NDArray[np.float32]:
    """Order a label's corners as a detector does, whichever corner it was drawn from, and in whichever direction."""
    quad = quadrilateral(outline)
    if not cv2.isContourConvex(quad):  # such as corners that were given in the shape of a Z
        quad = clockwise(cv2.boxPoints(cv2.minAreaRect(quad)))
    quad = quad if cv2.contourArea(quad, oriented=True) >= 0 else quad[::-1]
    edges = np.roll(quad, -1, 0) - quad
    across = edges - np.roll(edges, 2, 0)  # each side together with its opposite
    lengths = np.hypot(*across.T) + 1e-6
    cosines = across[:, 0] / lengths
    along = (lengths > _ELONGATED * np.roll(lengths, 1)) & (cosines > _STEEP)
    return np.roll(quad, -int((along if along.any() else cosines).argmax()), 0)


def rectify(image: NDArray[Any], quad: NDArray[Any], margin: float = 0) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Give the upright crop, and the matrix from its pixels to the image's.

    The corners run clockwise from the text's top left. `margin` is a share of the shorter side.
    """
    if cv2.contourArea(quad) < 1:  # no transform maps a sliver to a rectangle
        return crop_box(image, [*quad.min(0).tolist(), *quad.max(0).tolist()], margin)
    top, right, bottom, left = np.hypot(*(quad - quad[[1, 2, 3, 0]]).T).tolist()
    width, height = max(int(top), int(bottom), 1), max(int(left), int(right), 1)
    added = round(margin * min(width, height))
    upright = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32) + np.float32(added)
    matrix = np.asarray(cv2.getPerspectiveTransform(upright, quad), np.float64)
    size, flags = (width + 2 * added, height + 2 * added), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE), matrix


def crop_box(image: NDArray[Any], box: list[float], margin: float = 0) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """As `rectify`, for an upright box. The crop is a view of at least one pixel."""
    left, top, right, bottom = box
    added = margin * min(right - left, bottom - top)
    x = min(max(round(left - added), 0), image.shape[1] - 1)
    y = min(max(round(top - added), 0), image.shape[0] - 1)
    part = image[y : max(round(bottom + added), y + 1), x : max(round(right + added), x + 1)]
    return part, np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)
