"""Composers combine named chains, each with a probability. The built-in ones cover common kinds of image."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from lenscast.aug.catalog import as_augmentation, register
from lenscast.aug.chain import Chain
from lenscast.aug.language.syntax import THEN, Group, Node, parse, unparse
from lenscast.aug.op import Op, Rng
from lenscast.aug.plan import Augmentation
from lenscast.config import Config
from lenscast.core.errors import LenscastError, suggestion

ChainTable = dict[str, tuple[str, float]]

_BUILT_IN_FAMILY = "Ready-made"


class Composer(Augmentation):
    """Applies each chain in turn, with its own probability.

    A subclass can declare its chains in `default_chains`, which maps a name to (text, probability).
    """

    family: ClassVar[str] = "Your ops"  # its heading in the editor
    default_chains: ClassVar[Mapping[str, tuple[str, float]]] = {}

    def __init__(self, config: Config | None = None) -> None:
        self._config = config
        self.chains: dict[str, tuple[Augmentation, float]] = {}
        for name, (text, p) in self.default_chains.items():
            self.add(name, text, p)

    @classmethod
    def as_step(cls, config: Config, params: Mapping[str, Any]) -> Augmentation:
        """In a chain, `PhotoComposer(light=0.2)` sets the probability of its chain named 'light'."""
        composer = cls(config)
        settings = (config.aug.model_extra or {}).get(cls.__name__) or {}
        for name, p in ({name: p for name, p in settings.items() if cls.default_chains} | dict(params)).items():
            composer.add(name, composer._chain(name), p)
        return composer

    def add(self, name: str, chain: str | Callable[..., Any], p: float = 1.0) -> Self:
        """Add chain text, a chain, another composer or a transform. An existing name is replaced in place."""
        if not (isinstance(p, int | float) and 0 <= p <= 1):
            raise LenscastError(f"The probability of '{name}' should run from 0 to 1, so it cannot be {p!r}.")
        self.chains[name] = Chain(chain, self._config) if isinstance(chain, str) else as_augmentation(name, chain), p
        return self

    def remove(self, name: str) -> None:
        self.chains.pop(name, None)

    @property
    def zoom(self) -> float:
        return math.prod(chain.zoom for chain, _ in self.chains.values())

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [op for chain in self._sample_chains(rng) for op in chain.plan(rng)] if self.chains else []

    def _sample_chains(self, rng: Rng) -> list[Augmentation]:
        return [chain for chain, p in self.chains.values() if rng.random() < p]

    def _chain(self, name: str) -> Augmentation:
        if name not in self.chains:
            hint = suggestion(name, self.chains) or f" It has {', '.join(self.chains)}."
            raise LenscastError(f"{type(self).__name__} has no chain named '{name}'.{hint}")
        return self.chains[name][0]


class _SingleChainComposer(Composer):
    @property
    def zoom(self) -> float:
        return max((chain.zoom for chain, _ in self.chains.values()), default=1.0)


class DiceComposer(_SingleChainComposer):
    """Applies exactly one chain, chosen uniformly. The chains' probabilities are ignored."""

    def _sample_chains(self, rng: Rng) -> list[Augmentation]:
        return [list(self.chains.values())[int(rng.random() * len(self.chains))][0]]


class PickOneComposer(_SingleChainComposer):
    """Tries each chain in turn with its probability. Applies the first that is drawn, or else the last."""

    def _sample_chains(self, rng: Rng) -> list[Augmentation]:
        *earlier, (last, _) = self.chains.values()
        return [next((chain for chain, p in earlier if rng.random() < p), last)]


def composer_as_text(composer_class: type[Composer]) -> str:
    """Return chain text equivalent to the composer, or its name if the language cannot express it."""
    if issubclass(composer_class, PickOneComposer):
        return composer_class.__name__
    steps: list[Node] = []
    for text, p in composer_class.default_chains.values():
        parts = parse(text)
        steps += (
            parts if p == 1 else [replace(parts[0], p=p * parts[0].p) if len(parts) == 1 else Group(THEN, parts, p)]
        )
    return unparse(tuple(steps))


@register
class PhotoComposer(Composer):
    """For everyday photographs. Varies the crop, the lighting and the image quality."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "framing": ("ResizedCrop => Flip@0.5 => Rotate(degrees=10)", 1),
        "colour": ("ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.02)", 0.9),
        "light": ("Shadow || UnevenLight || Gamma", 0.3),
        "camera": ("Gaussian || Motion || Noise || JPEG || LowResolution", 0.25),
    }


@register
class InspectionComposer(Composer):
    """For parts under a fixed camera. Varies orientation and lighting, and never crops a defect away."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "placing": ("Flip@0.5 => VerticalFlip@0.5 => Affine(degrees=2, scale=0.02, shear=0, translate=0.01)@0.5", 1),
        "exposure": ("ColorJitter(brightness=0.15, contrast=0.15, saturation=0)", 0.8),
        "light": ("UnevenLight(amount=0.25) || Gamma(low=0.8, high=1.25)", 0.4),
        "camera": ("Noise(sigma=5, colour=false) || Defocus(radius=1)", 0.2),
    }


@register
class DocumentComposer(Composer):
    """For scanned or photographed pages."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "placing": ("Rotate(degrees=3, expand=true) || Perspective(amount=0.05)", 0.7),
        "exposure": ("ColorJitter(brightness=0.2, contrast=0.3, saturation=0.3)", 0.8),
        "light": ("Shadow(darkness=0.35) || UnevenLight", 0.4),
        "print": ("Thin(amount=0.5) || Thicken(amount=0.5) || Speckle(severity=40) || StrayLines(thickness=1)", 0.3),
        "camera": ("Gaussian(sigma=0.8) || JPEG(min_quality=40) || Noise(sigma=8)", 0.3),
    }


@register
class TextLineComposer(Composer):
    """For cropped words and lines of text. Never flips or crops them."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "shape": ("Stretch || Distort || Perspective(amount=0.08) || Rotate(degrees=2, expand=true)", 0.6),
        "exposure": ("ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3) => Invert@0.1", 0.8),
        "print": ("Thin(amount=0.5) || Thicken(amount=0.6) || StrayLines(count=1, thickness=1) || Speckle", 0.3),
        "camera": ("Gaussian(sigma=1) || Motion(length=5) || LowResolution(factor=2) || JPEG || Noise", 0.4),
    }


@register
class DetectionComposer(Composer):
    """For object detection. Varies the scale and the surroundings of objects."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "framing": ("BoxCrop(min_side=0.6)@0.7 => Flip@0.5", 1),
        "mosaic": ("Mosaic", 0.5),
        "colour": ("ColorJitter(brightness=0.3, contrast=0.2, saturation=0.5, hue=0.015)", 1),
        "camera": ("Gaussian || Motion || Noise || JPEG", 0.1),
    }


_FACE_CHAIN = (
    "BoxCrop(min_side=0.3, square=true) => Brightness(amount=0, shift=32)@0.5 => {} "
    "=> PadSquare(centre=false) => FaceFlip@0.5 => ResizeSubtractMeanFacial"  # by this name, to honour its img_dim
)
_GAIN, _TINT = "Brightness(amount=0.5)@0.5", "Saturation(amount=0.5)@0.5 => Hue(degrees=36)@0.5"


@register
class RetinaAugComposer(PickOneComposer):
    """For faces with landmarks. Crops a square around a face, changes its colours, and flips it."""

    family = _BUILT_IN_FAMILY
    default_chains: ClassVar[ChainTable] = {
        "gain_first": (_FACE_CHAIN.format(f"{_GAIN} => {_TINT}"), 0.5),
        "gain_last": (_FACE_CHAIN.format(f"{_TINT} => {_GAIN}"), 0.5),
    }
