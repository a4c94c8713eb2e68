"""Finds the connected components of a mask of classes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_TOLERANCE = 0.75  # pixels by which an outline may stray, or else this fraction of its region's longer side:
_RELATIVE_TOLERANCE = 0.002
MAX_REGIONS = 50_000  # in an answer; only noise has more


class Component(NamedTuple):
    label: int
    bounds: tuple[slice, slice]  # its rows and columns in the mask
    inside: NDArray[np.bool_]  # over `bounds`
    contours: list[NDArray[Any]]  # the outer one, and then the holes

    def select(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gives its pixels from an array of the mask's size."""
        return values[self.bounds][self.inside]

    def box(self, left: int, top: int) -> list[float]:
        rows, columns = self.bounds
        return [left + columns.start, top + rows.start, left + columns.stop, top + rows.stop]

    def polygons(self, left: int, top: int) -> list[list[float]]:
        """The outline runs through the centres of the edge pixels, or around them if the region is too thin."""
        tolerance = max(_TOLERANCE, _RELATIVE_TOLERANCE * max(self.inside.shape))
        holes = sorted(self.contours[1:], key=len, reverse=True)
        lines = [cv2.approxPolyDP(contour, tolerance, True)[:, 0] + 0.5 for contour in (self.contours[0], *holes)]
        if len(lines[0]) < 3:
            lines = [cv2.boxPoints(_expand(cv2.minAreaRect(self.contours[0]))).astype(float).round(1) + 0.5]
        return [(line + np.array([left, top])).round(1).ravel().tolist() for line in lines if len(line) > 2]


def connected_components(mask: NDArray[np.uint8], labels: Iterable[int], limit: int) -> list[Component]:
    """Gives the largest regions of these classes, by falling size. Pixels that touch at a corner are connected."""
    found: list[tuple[int, list[NDArray[Any]]]] = []
    for label in labels:
        contours, tree = cv2.findContours((mask == label).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parents = tree[0, :, 3].tolist() if contours else []
        outer = {index: [contours[index]] for index, parent in enumerate(parents) if parent < 0}
        for contour, parent in zip(contours, parents, strict=True):
            if parent >= 0:
                outer[parent].append(contour)
        found += [(label, own) for own in outer.values()]
    regions = []
    for label, own in sorted(found, key=lambda each: -cv2.contourArea(each[1][0]))[:limit]:
        x, y, width, height = cv2.boundingRect(own[0])
        bounds = np.s_[y : y + height, x : x + width]
        filled = cv2.fillPoly(np.zeros((height, width), np.uint8), own, (1,), offset=(-x, -y))
        regions.append(Component(label, bounds, (filled > 0) & (mask[bounds] == label), own))
    return regions


def listed_regions(mask: NDArray[np.uint8], labels: Iterable[int]) -> tuple[list[Component], dict[str, bool]]:
    """Gives the regions for an answer, and the answer's `truncated` key if there are more."""
    regions = connected_components(mask, labels, MAX_REGIONS + 1)
    return regions[:MAX_REGIONS], {"truncated": True} if len(regions) > MAX_REGIONS else {}


def _expand(rectangle: Any) -> Any:
    centre, (width, height), angle = rectangle
    return centre, (width + 1, height + 1), angle
