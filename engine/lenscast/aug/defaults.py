"""The chain that each task starts with."""

import re
from collections.abc import Iterable, Sequence

from lenscast.tasks import elder

_TURNING = {"cw", "ccw"}, {"clockwise", "anticlockwise"}, {"clockwise", "counterclockwise"}
SIDED = {"left", "right"}, {"east", "west"}, *_TURNING
UPRIGHT = {"up", "down"}, {"top", "bottom"}, {"upper", "lower"}, {"north", "south"}, *_TURNING
"""Words of class names that a mirror swaps: across, and down."""

_CHAINS = {
    "classify": "ResizedCrop(min_area=0.35) => Flip@0.5 => Rotate(degrees=10) => ColorJitter",
    "detect": "Affine(degrees=0, scale=0.25, shear=0, translate=0.1, fill=grey) => Flip@0.5 => ColorJitter",
    "segment": "Affine(degrees=5, scale=0.2, shear=0, translate=0.1) => Flip@0.5 => ColorJitter",
    "text-detect": "Affine(degrees=8, scale=0.25, shear=5, translate=0) => ColorJitter",
    "text-recognize": "Affine(degrees=1, scale=0.03, shear=10, translate=0.01)@0.7 => ColorJitter => Invert@0.2",
    "regress": "ColorJitter(brightness=0.1, contrast=0.1, saturation=0.1)",  # the value may be a size or an angle
}


def default_chain(task: str) -> str:
    return _CHAINS.get(elder(task), "")


def are_characters(classes: Sequence[str]) -> bool:
    """Whether they look like digits or letters."""
    return len(classes) >= 10 and all(len(name) == 1 for name in classes)


def words_in(classes: Iterable[str]) -> set[str]:
    """In lower case, whether they are written `left_hand`, `Left hand` or `leftHand`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(classes))
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))
