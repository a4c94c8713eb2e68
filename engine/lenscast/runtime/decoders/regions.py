"""The connected regions of a mask of classes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_EXACT = 0.75  # pixels by which an outline may stray, or else this share of its region's longer side:
_EXACT_SHARE = 0.002
MOST_REGIONS = 50_000  # in an answer; only noise has more


class Region(NamedTuple):
    label: int
    place: tuple[slice, slice]  # its rows and columns in the mask
    inside: NDArray[np.bool_]  # over `place`
    contours: list[NDArray[Any]]  # the outer one, and then the holes

    def of(self, values: NDArray[Any]) -> NDArray[Any]:
        """Its pixels in an array of the mask's size."""
        return values[self.place][self.inside]

    def box(self, left: int, top: int) -> list[float]:
        rows, columns = self.place
        return [left + columns.start, top + rows.start, left + columns.stop, top + rows.stop]

    def polygons(self, left: int, top: int) -> list[list[float]]:
        """Through the centres of the pixels at its edge; around them, if it is too thin for that."""
        leeway = max(_EXACT, _EXACT_SHARE * max(self.inside.shape))
        holes = sorted(self.contours[1:], key=len, reverse=True)
        lines = [cv2.approxPolyDP(contour, leeway, True)[:, 0] + 0.5 for contour in (self.contours[0], *holes)]
        if len(lines[0]) < 3:
            lines = [cv2.boxPoints(_grown(cv2.minAreaRect(self.contours[0]))).astype(float).round(1) + 0.5]
        return [(line + np.array([left, top])).round(1).ravel().tolist() for line in lines if len(line) > 2]


def regions_of(mask: NDArray[np.uint8], labels: Iterable[int], most: int) -> list[Region]:
    """The largest regions of these classes, the largest first. Pixels that touch at a corner are connected."""
    found: list[tuple[int, list[NDArray[Any]]]] = []
    for label in labels:
        contours, tree = cv2.findContours((mask == label).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        parents = tree[0, :, 3].tolist() if contours else []
        outer = {number: [contours[number]] for number, parent in enumerate(parents) if parent < 0}
        for contour, parent in zip(contours, parents, strict=True):
            if parent >= 0:
                outer[parent].append(contour)
        found += [(label, own) for own in outer.values()]
    regions = []
    for label, own in sorted(found, key=lambda each: -cv2.contourArea(each[1][0]))[:most]:
        x, y, width, height = cv2.boundingRect(own[0])
        place = np.s_[y : y + height, x : x + width]
        filled = cv2.fillPoly(np.zeros((height, width), np.uint8), own, (1,), offset=(-x, -y))
        regions.append(Region(label, place, (filled > 0) & (mask[place] == label), own))
    return regions


def listed_regions(mask: NDArray[np.uint8], labels: Iterable[int]) -> tuple[list[Region], dict[str, bool]]:
    """The regions for an answer, and what it says if they are not all."""
    regions = regions_of(mask, labels, MOST_REGIONS + 1)
    return regions[:MOST_REGIONS], {"truncated": True} if len(regions) > MOST_REGIONS else {}


def _grown(rectangle: Any) -> Any:
    centre, (width, height), angle = rectangle
    return centre, (width + 1, height + 1), angle
