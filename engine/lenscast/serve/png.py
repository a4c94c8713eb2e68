"""Pixels on the wire, without loss."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.core.images import read_native, to_rgb


def png_of(image: NDArray[Any] | Image.Image) -> bytes:
    """Grey stays grey, and 16 bits stay 16 bits."""
    pixels = read_native(image)
    if not (
        pixels.dtype in (np.uint8, np.uint16) and pixels.size and pixels.shape[2:] in ((), (3,)) and pixels.ndim > 1
    ):
        pixels = to_rgb(pixels)
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()
