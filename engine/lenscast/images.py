"""The one rule that turns a file, an upload or an array into upright 8-bit RGB.

EXIF orientation is applied; grey, palette and CMYK become RGB; transparency lies on white; samples deeper
than 8 bits are scaled so that the project's `intensity` range becomes 0 to 255.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from lenscast.errors import LenscastError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"}
)
SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})\b", re.IGNORECASE)  # of any of them, in a text
MAX_PIXELS = 150_000_000
FULL_RANGE = (0, 65535)

Intensity = tuple[int, int]
ImageSource = str | PathLike[str] | bytes | NDArray[Any] | Image.Image

_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_ORIENTATION, _BITS_PER_SAMPLE = 0x0112, 0x0102  # EXIF and TIFF tags
_FRAMES, _SCAN, _EXIF = (0xFFC0, 0xFFC1, 0xFFC2), 0xFFDA, 0xFFE1  # JPEG markers
_SEGMENTS = 64  # before a JPEG's pixels; there are about ten


class ImageError(LenscastError):
    """An image that cannot be read; `reason` is the cause without the file's name."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name} cannot be read: {reason}.")
        self.name, self.reason = str(name), reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.name, self.reason)


class TooManyPixels(ImageError):
    """Told from its header, before any pixel is decoded."""


@dataclass(frozen=True, slots=True)
class Header:
    width: int  # of the upright picture
    height: int
    orientation: int  # EXIF, 1 to 8
    deep: bool  # more than 8 bits a sample


def is_image(path: str | PathLike[str]) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


def read_header(source: str | PathLike[str] | bytes) -> Header:
    if not isinstance(source, bytes) and (header := _plain_jpeg_header(source)):
        return header
    with _opened(source) as image:
        orientation = _orientation(image)
        turned = orientation > 4 and image.format != "TIFF"  # Pillow gives a TIFF's size upright already
        width, height = image.size[::-1] if turned else image.size
        return Header(width, height, orientation, _is_deep(image))


def _plain_jpeg_header(path: str | PathLike[str]) -> Header | None:
    """Pillow would take half of the time of importing boxes. None leaves EXIF, and every fault, to it."""
    with suppress(OSError, ValueError, struct.error), open(path, "rb", buffering=4096) as file:  # noqa: PTH123
        if file.read(2) != b"\xff\xd8":
            return None
        size = None
        for _ in range(_SEGMENTS):
            marker, length = struct.unpack(">HH", file.read(4))
            if marker == _SCAN and size and 0 < size[0] * size[1] <= MAX_PIXELS:
                return Header(*size, orientation=1, deep=False)
            if marker in (_EXIF, _SCAN) or marker < _FRAMES[0] or length < 2:
                return None
            segment = file.read(length - 2)
            if marker in _FRAMES:
                bits, height, width = struct.unpack_from(">BHH", segment)
                size = (width, height) if bits == 8 else None
    return None


def read_image(source: ImageSource, intensity: Intensity | None = None, min_side: int = 0) -> NDArray[np.uint8]:
    """Upright RGB pixels. With `min_side`, a JPEG may come smaller, and faster, but with no side under that."""
    return to_rgb(read_native(source, min_side), intensity)


def read_native(source: ImageSource, min_side: int = 0, max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """Upright grey, grey and alpha, RGB or RGBA pixels at the depth that they were stored in."""
    if isinstance(source, np.ndarray):
        return source
    if isinstance(source, Image.Image):
        return _pixels(ImageOps.exif_transpose(source))
    with _opened(source, min(max_pixels, MAX_PIXELS)) as image:
        if _is_deep(image) and image.mode in ("RGB", "RGBA"):
            return _deep_colour(source, image)
        if min_side:
            image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image)


def to_rgb(pixels: NDArray[Any], intensity: Intensity | None = None) -> NDArray[np.uint8]:
    """8-bit RGB from an H, W or H, W, C array. Floats run from 0 to 1 unless `intensity` says otherwise."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "buif":
        raise ImageError("The array", f"it should be height, width and up to 4 channels of numbers, not {pixels.shape}")
    alpha = None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], _to_bytes(pixels[..., -1:], None).astype(np.uint16)
    colour = _to_bytes(pixels, intensity)
    if alpha is not None:
        colour = (255 - ((255 - colour) * alpha + 127) // 255).astype(np.uint8)
    return np.repeat(colour, 3, axis=2) if colour.shape[2] == 1 else np.ascontiguousarray(colour)


def resize(image: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    """Resize as training and every runtime do: by area when shrinking, so that fine detail does not alias."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _to_bytes(pixels: NDArray[Any], intensity: Intensity | None) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = intensity or ((0, 1) if pixels.dtype.kind in "bf" else FULL_RANGE)
    scaled = (np.nan_to_num(pixels.astype(np.float32)) - low) * np.float32(255 / (high - low))
    return np.rint(scaled).clip(0, 255).astype(np.uint8)


@contextmanager
def _opened(source: str | PathLike[str] | bytes, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    name = "The image" if isinstance(source, bytes) else source
    too_large = f"it has more than {max_pixels:,} pixels"
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_DECODERS) as image:
            if image.width * image.height > max_pixels:
                raise TooManyPixels(name, too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise TooManyPixels(name, too_large) from error
    except UnidentifiedImageError as error:
        size = len(source) if isinstance(source, bytes) else Path(source).stat().st_size
        reason = "it is not a JPEG, PNG, BMP, TIFF, WebP, GIF or PNM image" if size else "the file is empty"
        raise ImageError(name, reason) from error
    except FileNotFoundError as error:
        raise ImageError(name, "the file is missing") from error
    except (OSError, SyntaxError, ValueError, EOFError, cv2.error) as error:
        reason = (getattr(error, "strerror", None) or "the file is cut short or damaged").lower()
        raise ImageError(name, reason) from error


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # asking would decode the whole picture
    value = image.getexif().get(_ORIENTATION)
    return int(value) if value is not None and value in range(1, 9) else 1


def _is_deep(image: Any) -> bool:
    if image.format == "PNG":
        return ";16" in image.tile[0].args
    if image.format == "TIFF":
        return max(image.tag_v2.get(_BITS_PER_SAMPLE, (1,))) > 8
    return image.mode.startswith(("I", "F"))


def _pixels(image: Image.Image) -> NDArray[Any]:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_colour(source: str | PathLike[str] | bytes, image: Image.Image) -> NDArray[Any]:
    """Pillow keeps only the high byte of 16-bit colour, which would blacken 10- and 12-bit data."""
    data = source if isinstance(source, bytes) else Path(source).read_bytes()
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    pixels = cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if pixels.shape[2] == 4 else cv2.COLOR_BGR2RGB)
    return pixels if image.format == "TIFF" else turn_upright(pixels, _orientation(image))  # OpenCV turns a TIFF


def turn_upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Stored pixels (or a mask drawn on them) as an EXIF orientation shows them."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
