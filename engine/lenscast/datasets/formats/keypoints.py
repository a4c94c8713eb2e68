"""What a project keeps about its keypoints."""

import re

_SIDE = re.compile(r"left|right|(?<![a-z])[lr](?![a-z])")
_OTHER = {"left": "right", "right": "left", "l": "r", "r": "l"}


def mirror_of(names: list[str]) -> list[int]:
    """The point that each becomes when the picture is flipped, going by names such as `left_eye`."""
    places = {name.lower(): place for place, name in enumerate(names)}
    swapped = (_SIDE.sub(lambda side: _OTHER[side[0]], name.lower()) for name in names)
    return [places.get(name, place) for place, name in enumerate(swapped)]
