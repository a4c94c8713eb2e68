"""Data augmentation: the chain language, its ops, and composers."""

from lenscast.aug.catalog import register
from lenscast.aug.chain import Chain
from lenscast.aug.composers import (
    Composer,
    DetectionComposer,
    DiceComposer,
    DocumentComposer,
    InspectionComposer,
    PhotoComposer,
    PickOneComposer,
    RetinaAugComposer,
    TextLineComposer,
)
from lenscast.aug.language.syntax import ChainError
from lenscast.aug.op import ColourOp, GeometricOp, MixingOp, Move, Op, PixelOp, param

__all__ = [
    "Chain",
    "ChainError",
    "ColourOp",
    "Composer",
    "DetectionComposer",
    "DiceComposer",
    "DocumentComposer",
    "GeometricOp",
    "InspectionComposer",
    "MixingOp",
    "Move",
    "Op",
    "PhotoComposer",
    "PickOneComposer",
    "PixelOp",
    "RetinaAugComposer",
    "TextLineComposer",
    "param",
    "register",
]
