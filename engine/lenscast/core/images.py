"""Decodes a file, an upload or an array to upright 8-bit RGB, in the same way everywhere.

EXIF orientation is applied; grey, palette and CMYK become RGB; transparency is composited on white; samples deeper
than 8 bits are scaled so that the project's `intensity` range, or else their own, becomes 0 to 255.
"""

import io
import itertools
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from lenscast.core.errors import LenscastError
from lenscast.core.intensity_range import FULL_RANGE, Intensity, range_for

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm", ".pbm", ".pnm"}
    | {".heic", ".heif", ".hif", ".avif"}
)
SUFFIX = re.compile(rf"(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})\b", re.IGNORECASE)  # of any of them, in a text
MAX_PIXELS = 150_000_000

ImageSource = str | PathLike[str] | bytes | NDArray[Any] | Image.Image

_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_ORIENTATION, _BITS_PER_SAMPLE, _SAMPLE_FORMAT = 0x0112, 0x0102, 0x0153  # EXIF and TIFF tags
_DECODE_ERRORS = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    struct.error,
    cv2.error,
)
_FRAMES, _SCAN, _EXIF = (0xFFC0, 0xFFC1, 0xFFC2), 0xFFDA, 0xFFE1  # JPEG markers
_MAX_HEIF_ITEM_BYTES = 4096  # of an entry in a HEIF's list of items; there are about 21
_MAX_JPEG_SEGMENTS = 64  # before a JPEG's pixels; there are about ten


class ImageError(LenscastError):
    """An image that cannot be read; `reason` is the cause without the file's name."""

    def __init__(self, name: object, reason: str) -> None:
        super().__init__(f"{name} cannot be read: {reason}.")
        self.name, self.reason = str(name), reason

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.name, self.reason)


class TooManyPixels(ImageError):
    """Raised from the header, before any pixel is decoded."""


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
    with opened(source) as image:
        orientation = _orientation(image)
        is_rotated = orientation > 4 and image.format != "TIFF"  # Pillow gives a TIFF's size upright already
        width, height = image.size[::-1] if is_rotated else image.size
        return Header(width, height, orientation, _is_deep(image))


def _plain_jpeg_header(path: str | PathLike[str]) -> Header | None:
    """Parse a simple JPEG header, much faster than Pillow. Return None for EXIF or errors, which Pillow handles."""
    with suppress(OSError, ValueError, struct.error), open(path, "rb", buffering=4096) as file:  # noqa: PTH123
        if file.read(2) != b"\xff\xd8":
            return None
        size = None
        for _ in range(_MAX_JPEG_SEGMENTS):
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
    """Return upright RGB pixels. With `min_side`, a JPEG may be decoded smaller, but with no side under that."""
    return to_rgb(read_native(source, min_side), intensity)


def read_native(source: ImageSource, min_side: int = 0, max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """Return upright grey, grey and alpha, RGB or RGBA pixels at their stored bit depth."""
    if isinstance(source, np.ndarray):
        return source
    if isinstance(source, Image.Image):
        return _pixels(ImageOps.exif_transpose(source))
    with opened(source, min(max_pixels, MAX_PIXELS)) as image:
        if _needs_opencv(image):
            return _decode_with_opencv(source, image)
        if min_side:
            image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image)


def current_page(source: str | PathLike[str] | bytes, image: Image.Image, native: bool) -> Any:
    """Return the page that `image` is at, upright. Unless `native`, it stays a PIL image where Pillow can decode it."""
    if _needs_opencv(image):
        return _decode_with_opencv(source, image)
    upright = ImageOps.exif_transpose(image)
    return _pixels(upright) if native else upright


def to_rgb(pixels: NDArray[Any], intensity: Intensity | None = None) -> NDArray[np.uint8]:
    """Convert an H, W or H, W, C array to 8-bit RGB. Without `intensity`, the range is inferred from the values."""
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size or pixels.dtype.kind not in "buif":
        raise ImageError("The array", f"it should be height, width and up to 4 channels of numbers, not {pixels.shape}")
    alpha = None
    if pixels.shape[2] in (2, 4):
        opaque = (0, 1) if pixels.dtype.kind in "bf" else FULL_RANGE
        pixels, alpha = pixels[..., :-1], _to_bytes(pixels[..., -1:], opaque).astype(np.uint16)
    colour = pixels if pixels.dtype == np.uint8 else _to_bytes(pixels, range_for(pixels, intensity))
    if alpha is not None:
        colour = (255 - ((255 - colour) * alpha + 127) // 255).astype(np.uint8)
    return np.repeat(colour, 3, axis=2) if colour.shape[2] == 1 else np.ascontiguousarray(colour)


def resize(image: NDArray[Any], width: int, height: int) -> NDArray[Any]:
    """Resize as training and every runtime do: by area when shrinking, so that fine detail does not alias."""
    if image.shape[:2] == (height, width):
        return image
    shrinking = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _to_bytes(pixels: NDArray[Any], intensity: Intensity) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    low, high = intensity
    scaled = (pixels.astype(np.float32).clip(low, high) - low) * np.float32(255 / (high - low))
    return np.rint(np.nan_to_num(scaled, copy=False)).clip(0, 255).astype(np.uint8)


def _open(source: str | PathLike[str] | bytes) -> Image.Image:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=_DECODERS)
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=_fallback_decoders())
    with io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as stream:
        if stream.read(8)[4:] != b"ftyp":
            raise UnidentifiedImageError
        _check_heif_items(stream.read())
    import pi_heif  # only now, since a device may lack it

    pi_heif.register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def _check_heif_items(data: bytes) -> None:
    """Raise `ValueError` if an item's type is not UTF-8, on which pi-heif 1.4 crashes the process."""
    for entry in re.finditer(rb"infe([\x00-\x03])", data):
        start = entry.start() - 4
        if start >= 0 and (size := int.from_bytes(data[start : start + 4])) <= len(data) - start:
            if not 16 <= size <= _MAX_HEIF_ITEM_BYTES:
                raise ValueError("not an item's entry")
            data[start + (18 if entry[1] == b"\x03" else 16) : start + size].decode()


@cache
def _fallback_decoders() -> tuple[str, ...]:
    """Return AVIF and TIFF, after teaching Pillow the headers of the TIFF types that OpenCV decodes."""
    samples = (1, 32), (2, 16), (2, 32), (3, 32), (3, 64)  # 1 is unsigned, 2 signed and 3 float; and the bits
    for order, (kind, bits) in itertools.product((b"II", b"MM"), samples):
        TiffImagePlugin.OPEN_INFO.setdefault((order, 1, (kind,), 1, (bits,), ()), ("F", "unsupported"))
        TiffImagePlugin.OPEN_INFO.setdefault((order, 2, (kind,), 1, (bits,) * 3, ()), ("RGB", "unsupported"))
        for extra in ((), (2,)):
            TiffImagePlugin.OPEN_INFO.setdefault((order, 2, (kind,), 1, (bits,) * 4, extra), ("RGBA", "unsupported"))
    return "AVIF", "TIFF"


@contextmanager
def opened(source: str | PathLike[str] | bytes, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
    name = "The image" if isinstance(source, bytes) else source
    too_large = f"it has more than {max_pixels:,} pixels"
    try:
        with _open(source) as image:
            if image.width * image.height > max_pixels:
                raise TooManyPixels(name, too_large)
            yield image
    except Image.DecompressionBombError as error:
        raise TooManyPixels(name, too_large) from error
    except UnidentifiedImageError as error:
        size = len(source) if isinstance(source, bytes) else Path(source).stat().st_size
        reason = "it is not a JPEG, PNG, BMP, TIFF, WebP, GIF, PNM, HEIC or AVIF image" if size else "the file is empty"
        raise ImageError(name, reason) from error
    except FileNotFoundError as error:
        raise ImageError(name, "the file is missing") from error
    except _DECODE_ERRORS as error:
        reason = (getattr(error, "strerror", None) or "the file is cut short or damaged").lower()
        raise ImageError(name, reason) from error


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:
        return 1  # asking would decode the whole picture
    value = image.getexif().get(_ORIENTATION)
    return int(value) if value is not None and value in range(1, 9) else 1


def _is_deep(image: Any) -> bool:
    if image.format == "PNG":
        return ";16" in image.png.im_rawmode
    if image.format == "TIFF":
        return max(image.tag_v2.get(_BITS_PER_SAMPLE, (1,))) > 8
    return image.mode.startswith(("I", "F"))


def _pixels(image: Image.Image) -> NDArray[Any]:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        return np.asarray(image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _needs_opencv(image: Any) -> bool:
    """Pillow keeps only the high byte of 16-bit colour, and misreads or lacks TIFF's rarer kinds of number."""
    if image.format == "TIFF":
        number = image.tag_v2.get(_SAMPLE_FORMAT, (1,))[0], image.tag_v2.get(_BITS_PER_SAMPLE, (1,))[0]
        if number in ((1, 32), (2, 8), (3, 64)):
            return True
    return image.mode in ("RGB", "RGBA") and image.format in ("PNG", "TIFF") and _is_deep(image)


def _decode_with_opencv(source: str | PathLike[str] | bytes, image: Image.Image) -> NDArray[Any]:
    data = np.frombuffer(source, np.uint8) if isinstance(source, bytes) else np.memmap(source, mode="r")
    if page := image.tell():
        pixels = next(iter(cv2.imdecodemulti(data, cv2.IMREAD_UNCHANGED, range=(page, page + 1))[1]), None)
    else:
        pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    if pixels.ndim == 3:
        pixels = pixels.take([2, 1, 0, 3][: pixels.shape[2]], axis=2)
    return pixels if image.format == "TIFF" else apply_orientation(pixels, _orientation(image))  # OpenCV turns a TIFF


def apply_orientation(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Apply an EXIF orientation to stored pixels, or to a mask that was drawn on them."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
