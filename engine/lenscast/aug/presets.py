"""Composers for common kinds of picture."""

from dataclasses import replace
from typing import ClassVar

from lenscast.aug.catalog import register
from lenscast.aug.composers import Composer, PickOneComposer
from lenscast.aug.language.syntax import THEN, Group, Node, parse, unparse

Recipe = dict[str, tuple[str, float]]

FAMILY = "Ready-made"


def spelled_out(kind: type[Composer]) -> str:
    """A chain that does what the composer does, step by step if the language can say it so."""
    if issubclass(kind, PickOneComposer):
        return kind.__name__
    steps: list[Node] = []
    for text, p in kind.recipe.values():
        parts = parse(text)
        steps += (
            parts if p == 1 else [replace(parts[0], p=p * parts[0].p) if len(parts) == 1 else Group(THEN, parts, p)]
        )
    return unparse(tuple(steps))


@register
class PhotoComposer(Composer):
    """Everyday photographs: another framing, other light, a worse camera."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "framing": ("ResizedCrop => Flip@0.5 => Rotate(degrees=10)", 1),
        "colour": ("ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.02)", 0.9),
        "light": ("Shadow || UnevenLight || Gamma", 0.3),
        "camera": ("Gaussian || Motion || Noise || JPEG || LowResolution", 0.25),
    }


@register
class InspectionComposer(Composer):
    """Parts under a fixed camera: any orientation, drifting light, and no crop that could lose a defect."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "placing": ("Flip@0.5 => VerticalFlip@0.5 => Affine(degrees=2, scale=0.02, shear=0, translate=0.01)@0.5", 1),
        "exposure": ("ColorJitter(brightness=0.15, contrast=0.15, saturation=0)", 0.8),
        "light": ("UnevenLight(amount=0.25) || Gamma(low=0.8, high=1.25)", 0.4),
        "camera": ("Noise(sigma=5, colour=false) || Defocus(radius=1)", 0.2),
    }


@register
class DocumentComposer(Composer):
    """Scanned or photographed pages."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "placing": ("Rotate(degrees=3, expand=true) || Perspective(amount=0.05)", 0.7),
        "exposure": ("ColorJitter(brightness=0.2, contrast=0.3, saturation=0.3)", 0.8),
        "light": ("Shadow(darkness=0.35) || UnevenLight", 0.4),
        "print": ("Thin(amount=0.5) || Thicken(amount=0.5) || Speckle(severity=40) || StrayLines(thickness=1)", 0.3),
        "camera": ("Gaussian(sigma=0.8) || JPEG(min_quality=40) || Noise(sigma=8)", 0.3),
    }


@register
class TextLineComposer(Composer):
    """Cropped words and lines, which are never mirrored or cut."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "shape": ("Stretch || Distort || Perspective(amount=0.08) || Rotate(degrees=2, expand=true)", 0.6),
        "exposure": ("ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3) => Invert@0.1", 0.8),
        "print": ("Thin(amount=0.5) || Thicken(amount=0.6) || StrayLines(count=1, thickness=1) || Speckle", 0.3),
        "camera": ("Gaussian(sigma=1) || Motion(length=5) || LowResolution(factor=2) || JPEG || Noise", 0.4),
    }


@register
class DetectionComposer(Composer):
    """Objects at many sizes and in many surroundings."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "framing": ("BoxCrop(min_side=0.6)@0.7 => Flip@0.5", 1),
        "mosaic": ("Mosaic", 0.5),
        "colour": ("ColorJitter(brightness=0.3, contrast=0.2, saturation=0.5, hue=0.015)", 1),
        "camera": ("Gaussian || Motion || Noise || JPEG", 0.1),
    }


_FACE = (
    "BoxCrop(min_side=0.3, square=true) => Brightness(amount=0, shift=32)@0.5 => {} "
    "=> PadSquare(centre=false) => FaceFlip@0.5 => ResizeSubtractMeanFacial"  # by this name, to honour its img_dim
)
_GAIN, _TINT = "Brightness(amount=0.5)@0.5", "Saturation(amount=0.5)@0.5 => Hue(degrees=36)@0.5"


@register
class RetinaAugComposer(PickOneComposer):
    """Faces with landmarks: a square around a face, colour changes in either order, and a mirror."""

    family = FAMILY
    recipe: ClassVar[Recipe] = {
        "gain_first": (_FACE.format(f"{_GAIN} => {_TINT}"), 0.5),
        "gain_last": (_FACE.format(f"{_TINT} => {_GAIN}"), 0.5),
    }
