"""Builds a project's keypoint names, skeleton, flip indices and sigmas."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from lenscast.datasets.parsing.documents import parse_coordinates

KEYPOINT_DETAILS = "keypoints", "skeleton", "mirror", "sigmas"  # in the order of the arguments of `add`

_SIGMA = 0.05  # of a point that has none, where others do
_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


class KeypointSchema:
    """One list of keypoints for all classes. Each class uses some, and classes share a keypoint by its name."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], int] = {}  # by name, and by which of that name it is within an object
        self.skeleton: list[list[int]] = []
        self.mirror: dict[int, int] = {}  # as far as the data states it
        self._sigmas: dict[int, float] = {}

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._places]

    def add(
        self,
        names: Iterable[str],
        links: Iterable[Sequence[int]] = (),
        mirror: Sequence[int] = (),
        sigmas: Sequence[float] = (),
    ) -> list[int]:
        """Add a class's keypoints and return their indices. `links` and `mirror` go by index within the class."""
        seen: Counter[str] = Counter()
        indices = []
        for name in names:
            seen[name] += 1
            indices.append(self._places.setdefault((name, seen[name]), len(self._places)))
        for link in links:
            if (
                0 <= min(link) <= max(link) < len(indices)
                and (moved := [indices[end] for end in link]) not in self.skeleton
            ):
                self.skeleton.append(moved)
        if sorted(mirror) == list(range(len(indices))):
            self.mirror |= {indices[position]: indices[other] for position, other in enumerate(mirror)}
        if len(sigmas) == len(indices):
            self._sigmas |= dict(zip(indices, sigmas, strict=True))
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
        if not (names := self.names):
            return {}
        by_name = flip_indices(names)
        mirror = [self.mirror.get(index, other) for index, other in enumerate(by_name)]
        details = {
            "keypoints": names,
            "skeleton": self.skeleton,
            "mirror": mirror if len({*mirror}) == len(names) else by_name,
        }
        sigmas = [self._sigmas.get(index, _SIGMA) for index in range(len(names))]
        return details | ({"sigmas": sigmas} if self._sigmas else {})


def parse_skeleton(given: Any) -> list[list[int]]:
    """Parse pairs of keypoints into indices from 0. COCO counts them from 1, and some tools from 0."""
    links = [[int(one), int(other)] for one, other in given or ()]
    start = min([1, *map(min, links)])
    return [[one - start, other - start] for one, other in links]


def parse_sigmas(owner: dict[str, Any]) -> list[float]:
    """Parse the tolerances of the keypoints of a category or a data set, if it states any."""
    sigmas = parse_coordinates(owner.get("sigmas") or owner.get("kpt_oks_sigmas") or ())
    if not all(0 < sigma <= 10 for sigma in sigmas):
        raise ValueError("not sigmas")
    return sigmas


def visibility(value: float) -> int:
    """Return COCO's visibility flag, also from the confidence that a model writes in its place."""
    return min(max(int(value), 0), 2) if not value % 1 else 2 * (value >= 0.5)


def flip_indices(names: list[str]) -> list[int]:
    """Return the index that each keypoint takes in a horizontal flip, judged by names such as `left_eye`."""
    indices = {name.lower(): index for index, name in enumerate(names)}
    swapped = (_SIDE.sub(lambda side: _OTHER[side[0]], name.lower()) for name in names)
    mirror = [indices.get(name, index) for index, name in enumerate(swapped)]
    return [other if mirror[other] == index else index for index, other in enumerate(mirror)]  # names may repeat
