"""What the names of classes say about the augmentations that would confuse them."""

import re
from collections.abc import Iterable, Sequence

_TURNING = {"cw", "ccw"}, {"clockwise", "anticlockwise"}, {"clockwise", "counterclockwise"}
SIDED = {"left", "right"}, {"east", "west"}, *_TURNING
UPRIGHT = {"up", "down"}, {"top", "bottom"}, {"upper", "lower"}, {"north", "south"}, *_TURNING
"""Words of class names that a mirror swaps: across, and down."""


def are_characters(classes: Sequence[str]) -> bool:
    """Whether they look like digits or letters."""
    return len(classes) >= 10 and all(len(name) == 1 for name in classes)


def words_in(classes: Iterable[str]) -> set[str]:
    """In lower case, whether they are written `left_hand`, `Left hand` or `leftHand`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(classes))
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))
