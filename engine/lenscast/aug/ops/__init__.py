"""The built-in ops. `BUILT_IN` lists them in the order of the editor's palette."""

from lenscast.aug.op import Op
from lenscast.aug.ops.colour import Brightness, ColorJitter, Contrast, Grey, Hue, Invert, Saturation
from lenscast.aug.ops.conversions import BGR2RGB, RGB2BGR, Cv2Pil, GatherToList, Pil2Cv
from lenscast.aug.ops.crop import BoxCrop, Crop, Letterbox, PadSquare, Resize, ResizedCrop
from lenscast.aug.ops.degradation import (
    JPEG,
    Defocus,
    Erase,
    Gaussian,
    LowResolution,
    Motion,
    Noise,
    Pixelate,
    Sharpen,
    Speckle,
)
from lenscast.aug.ops.elastic import Distort, Elastic, Stretch
from lenscast.aug.ops.geometry import Affine, FaceFlip, Flip, Perspective, QuarterTurn, Rotate, VerticalFlip
from lenscast.aug.ops.light import CLAHE, AutoContrast, Equalize, Gamma, Posterize, Shadow, Solarize, UnevenLight
from lenscast.aug.ops.mixing import CopyPaste, CutMix, MixUp, Mosaic
from lenscast.aug.ops.policies import RandAugment, TrivialAugment
from lenscast.aug.ops.text import StrayLines, Stripes, Thicken, Thin

BUILT_IN: tuple[type[Op], ...] = (
    *(Flip, VerticalFlip, QuarterTurn, Rotate, Affine, Perspective, Elastic),
    *(ResizedCrop, BoxCrop, Crop, PadSquare, Letterbox, Resize, FaceFlip),
    *(ColorJitter, Brightness, Contrast, Saturation, Hue, Gamma, Grey, CLAHE, Shadow, UnevenLight),
    *(Invert, AutoContrast, Equalize, Posterize, Solarize),
    *(Gaussian, Motion, Defocus, Sharpen, Noise, Speckle, JPEG, LowResolution, Pixelate, Erase),
    *(Stretch, Distort, StrayLines, Stripes, Thin, Thicken),
    *(Mosaic, MixUp, CutMix, CopyPaste, RandAugment, TrivialAugment),
    *(Cv2Pil, Pil2Cv, RGB2BGR, BGR2RGB, GatherToList),
)
