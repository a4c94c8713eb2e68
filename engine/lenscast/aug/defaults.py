"""The chain that each task starts with."""

_CHAINS = {
    "classify": "ResizedCrop(min_area=0.35) => Flip@0.5 => Rotate(degrees=10) => ColorJitter",
    "detect": "BoxCrop(min_side=0.6)@0.7 => Flip@0.5 => ColorJitter",
    "segment": "ResizedCrop(min_area=0.5) => Flip@0.5 => Rotate(degrees=10)@0.5 => ColorJitter",
    "text-detect": "BoxCrop(min_side=0.5) => Rotate(degrees=10)@0.5 => ColorJitter",
    "text-recognize": "Affine(degrees=1, scale=0.03, shear=10, translate=0.01)@0.5 => ColorJitter",
    "regress": "ColorJitter(brightness=0.1, contrast=0.1, saturation=0.1)",  # the value may be a size or an angle
}


def default_chain(task: str) -> str:
    return _CHAINS.get(task, "")
