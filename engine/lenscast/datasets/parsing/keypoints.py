"""What a project keeps about its keypoints."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


class Keypoints:
    """One list of points for all classes: each class has some of them, and a name that two classes use is one point."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, int], int] = {}  # by name, and by which of that name it is within an object
        self.skeleton: list[list[int]] = []

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._places]

    def add(self, names: Iterable[str], links: Iterable[Sequence[int]] = ()) -> list[int]:
        """The place of each of a class's points. `links` join them by their numbers within the class."""
        seen: Counter[str] = Counter()
        places = []
        for name in names:
            seen[name] += 1
            places.append(self._places.setdefault((name, seen[name]), len(self._places)))
        for link in links:
            if max(link) < len(places) and (moved := [places[end] for end in link]) not in self.skeleton:
                self.skeleton.append(moved)
        return places

    def arranged(self, places: Sequence[int], points: list[list[float]]) -> list[list[float]]:
        """An object's points in their places; those of other classes are not labelled."""
        if len(points) > len(places):  # nothing names them, so they stay as they are
            return points
        arranged: list[list[float]] = [[0, 0, 0] for _ in self._places]
        for place, point in zip(places, points, strict=False):
            arranged[place] = point
        return arranged

    def details(self) -> dict[str, Any]:
        names = self.names
        return {"keypoints": names, "skeleton": self.skeleton, "mirror": mirror_of(names)} if names else {}


def visibility(value: float) -> int:
    """COCO's flag, also from the confidence that a model writes in its place."""
    return min(max(int(value), 0), 2) if not value % 1 else 2 * (value >= 0.5)


def mirror_of(names: list[str]) -> list[int]:
    """The point that each becomes when the picture is flipped, going by names such as `left_eye`."""
    places = {name.lower(): place for place, name in enumerate(names)}
    swapped = (_SIDE.sub(lambda side: _OTHER[side[0]], name.lower()) for name in names)
    mirror = [places.get(name, place) for place, name in enumerate(swapped)]
    return [other if mirror[other] == place else place for place, other in enumerate(mirror)]  # names may repeat
