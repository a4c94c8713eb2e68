"""The built-in ops. `BUILT_IN` lists them in the order of the editor's palette."""

from lenscast.aug.op import Op
from lenscast.aug.ops.colour import Brightness, ColorJitter, Contrast, Grey, Hue, Invert, Saturation
from lenscast.aug.ops.framing import BoxCrop, Crop, Letterbox, PadSquare, Resize, ResizedCrop
from lenscast.aug.ops.geometry import Affine, Flip, Perspective, QuarterTurn, Rotate, VerticalFlip

BUILT_IN: tuple[type[Op], ...] = (
    *(Flip, VerticalFlip, QuarterTurn, Rotate, Affine, Perspective),
    *(ResizedCrop, BoxCrop, Crop, PadSquare, Letterbox, Resize),
    *(ColorJitter, Brightness, Contrast, Saturation, Hue, Grey, Invert),
)
