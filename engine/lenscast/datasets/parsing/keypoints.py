"""Builds a project's keypoint names, skeleton and flip indices."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


class KeypointSchema:
    """One list of keypoints for all classes. Each class uses some, and classes share a keypoint by its name."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], int] = {}  # by name, and by which of that name it is within an object
        self.skeleton: list[list[int]] = []

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._places]

    def add(self, names: Iterable[str], links: Iterable[Sequence[int]] = ()) -> list[int]:
        """Add a class's keypoints and return their indices. `links` are skeleton edges, by index within the class."""
        seen: Counter[str] = Counter()
        indices = []
        for name in names:
            seen[name] += 1
            indices.append(self._places.setdefault((name, seen[name]), len(self._places)))
        for link in links:
            if max(link) < len(indices) and (moved := [indices[end] for end in link]) not in self.skeleton:
                self.skeleton.append(moved)
        return indices

    def arrange_points(self, indices: Sequence[int], points: list[list[float]]) -> list[list[float]]:
        """Spread an object's points over the whole list. Those of other classes are marked as not labelled."""
        if len(points) > len(indices):  # nothing names them, so they stay as they are
            return points
        arranged: list[list[float]] = [[0, 0, 0] for _ in self._places]
        for index, point in zip(indices, points, strict=False):
            arranged[index] = point
        return arranged

    def details(self) -> dict[str, Any]:
        names = self.names
        return {"keypoints": names, "skeleton": self.skeleton, "mirror": flip_indices(names)} if names else {}


def visibility(value: float) -> int:
    """Return COCO's visibility flag, also from the confidence that a model writes in its place."""
    return min(max(int(value), 0), 2) if not value % 1 else 2 * (value >= 0.5)


def flip_indices(names: list[str]) -> list[int]:
    """Return the index that each keypoint takes in a horizontal flip, judged by names such as `left_eye`."""
    indices = {name.lower(): index for index, name in enumerate(names)}
    swapped = (_SIDE.sub(lambda side: _OTHER[side[0]], name.lower()) for name in names)
    mirror = [indices.get(name, index) for index, name in enumerate(swapped)]
    return [other if mirror[other] == index else index for index, other in enumerate(mirror)]  # names may repeat
