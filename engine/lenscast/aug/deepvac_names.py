"""Maps DeepVAC's op names and parameters to Lenscast's. Names are listed without the `Aug` suffix."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

ALIASES = {
    "Perspect": "Perspective(amount=0.08, fill=white)",
    "Horline": "Stripes(direction=horizontal, space=4)",
    "Verline": "Stripes(direction=vertical, space=4)",
    "LRmotion": "Motion(angle=0, spread=0)",
    "UDmotion": "Motion(angle=90, spread=0)",
    "Noisy": "Noise",
    "Dark": "Gamma(low=3, high=3)",
    "HalfDark": "Shadow(darkness=0.4)",
    "RandomCropDark": "Shadow(darkness=0.6)",
    "IPCFace": "Shadow(darkness=0.4) => Motion(length=18)",
    "BrightnessJitter": "Brightness(amount=0.45)",
    "ContrastJitter": "Contrast(amount=0.6)",
    "RandomColorJitter": "Saturation(amount=0.25)@0.5 => Brightness(amount=0.45)@0.5 => Contrast(amount=0.6)@0.5",
    "MosaicAug": "Pixelate(size=2)",  # only with the suffix: Mosaic is the mixing op, as it is everywhere else
    "RandomRotateFacialKpList": "Rotate(degrees=13, fill=black)",
    "RandomFilpFacialKpList": "FaceFlip",
    "CropFacialWithBoxesAndLmks": "BoxCrop(min_side=0.3, square=true)",
    "BrightDistortFacial": "Brightness(amount=0, shift=32)",
    "ContrastDistortFacial": "Brightness(amount=0.5)",
    "SaturationDistortFacial": "Saturation(amount=0.5)",
    "HueDistortFacial": "Hue(degrees=36)",
    "MirrorFacial": "FaceFlip",
    "Pad2SquareFacial": "PadSquare(centre=false)",
    "ResizeSubtractMeanFacial": "Resize",
    "ImageWithMasksRandomHorizontalFlip": "Flip",
    "ImageWithMasksHFlip": "Flip",
    "ImageWithMasksVFlip": "VerticalFlip",
    "ImageWithMasksRandomRotate": "Rotate(fill=black)",
    "ImageWithMasksScale": "Resize",
    "HSV": "ColorJitter(brightness=0.4, contrast=0, saturation=0.7, hue=0.015)",
    "YoloHFlip": "Flip",
    "YoloVFlip": "VerticalFlip",
    "TextRendererPerspective": "Perspective",
    "TextRendererCurve": "Distort",
    "TextRendererLine": "StrayLines",
    "TextRendererReverse": "Invert",
}

UNSUPPORTED = {
    "List0": "Take the first item of the result yourself.",
    "TextRendererEmboss": "Sharpen comes nearest.",
    "ImageWithMasksRandom4TextCrop": "Use BoxCrop.",
    "ImageWithMasksSafeCrop": "Use BoxCrop(keep_all=true).",
    "ImageWithMasksCenterCrop": "Use ResizedCrop or Crop(centre=true).",
    "ImageWithMasksNormalize": "Lenscast normalises pictures after the chain.",
    "ImageWithMasksToTensor": "Lenscast makes tensors after the chain.",
    "YoloPerspective": "Use Affine and Perspective.",
    "YoloNormalize": "Boxes stay in pixels.",
}


def _fill(colour: Any) -> dict[str, Any]:
    return {"fill": ("black", "grey", "white")[round(float(np.mean(colour)) / 127.5)]}


def _renamed(name: str) -> Callable[[Any], dict[str, Any]]:
    return lambda value: {name: value}


def _dropped(value: Any) -> dict[str, Any]:
    return {}


_PARAM_CONVERTERS: dict[str, dict[str, Callable[[Any], dict[str, Any]]]] = {
    "Affine": {
        "shear_x": lambda percent: {"shear": math.degrees(math.atan(percent / 100))},
        "shear_y": lambda percent: {"degrees": math.degrees(math.atan(percent / 100))},
        "borderValue": _fill,
    },
    "Perspective": {"borderValue": _fill, "sh_lower": lambda parts: {"amount": 1 / parts}}
    | dict.fromkeys(("sh_upper", "sw_lower", "sw_upper", "max_x", "max_y", "max_z"), _dropped),
    "Rotate": {"max_angle": _renamed("degrees")} | dict.fromkeys(("label_bg_color", "input_len"), _dropped),
    "Gaussian": {"ks": lambda sizes: {"sigma": 0.15 * float(np.max(sizes)) + 0.35}},  # OpenCV's rule for a kernel
    "Motion": {"ks": lambda sizes: {"length": int(np.max(sizes))}, "degree": _renamed("length")},
    "Stripes": {"color": lambda colour: {"level": round(float(np.mean(colour)))}},
    "Noise": {"mean": _dropped},
    "Stretch": {"segment": _renamed("segments")},
    "Distort": {"segment": _renamed("segments")},
    "Gamma": {"gamma": lambda gamma: {"low": gamma, "high": gamma}},
    "Shadow": {"gamma": lambda gamma: {"darkness": 1 - 0.5 ** (gamma - 1)}},  # what that exponent does to middle grey
    "Pixelate": {"neighbor": _renamed("size")},
    "StrayLines": {"offset": _dropped},
    "ColorJitter": {"hgain": _renamed("hue"), "sgain": _renamed("saturation"), "vgain": _renamed("brightness")},
    "BoxCrop": {"img_dim": _dropped},
    "PadSquare": {"rgb_means": _fill},
    "Resize": {
        "img_dim": lambda side: {"width": side, "height": side},
        "w": _renamed("width"),
        "h": _renamed("height"),
        "rgb_means": _dropped,
    },
}


def translate_params(op: str, params: Mapping[str, Any]) -> dict[str, Any]:
    """Convert DeepVAC's parameters of an op. If a parameter is given in both spellings, Lenscast's wins."""
    converters = _PARAM_CONVERTERS.get(op, {})
    native = {name: value for name, value in params.items() if name not in converters}
    return {
        key: new for name in params if name in converters for key, new in converters[name](params[name]).items()
    } | native
