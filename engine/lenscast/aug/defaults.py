"""The chain that each task starts with."""

from lenscast.tasks import elder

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
