"""Decodes a file, an upload or an array to upright 8-bit RGB, in the same way everywhere.

EXIF orientation is applied; grey, palette and CMYK become RGB; transparency is composited on white; samples deeper
than 8 bits are scaled so that the project's `intensity` range, or else their own, becomes 0 to 255.
"""

import io
import itertools
import re
import struct
from collections.abc import Generator, Iterable, Iterator, Sequence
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
MAX_PAGES = 50_000  # of one file
MAX_PAGE_PIXELS = 50_000_000_000  # of all the pages of one file

ImageSource = str | PathLike[str] | bytes | NDArray[Any] | Image.Image

_DECODERS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM")
_ORIENTATION, _BITS_PER_SAMPLE, _SUBFILE_TYPE, _SAMPLE_FORMAT = 0x0112, 0x0102, 0x00FE, 0x0153  # EXIF and TIFF tags
_REDUCED_OR_MASK = 0b101  # bits of a TIFF's subfile type
_MULTI_PAGE_SUFFIXES = (".tif", ".tiff", ".gif", ".webp", ".png", ".avif", ".heic", ".heif", ".hif")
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
_MAX_PYRAMID_LEVELS = 32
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
    with _opened(source) as image:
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
    with _opened(source, min(max_pixels, MAX_PIXELS)) as image:
        if _needs_opencv(image):
            return _decode_with_opencv(source, image)
        if min_side:
            image.draft(None, (min_side, min_side))
        ImageOps.exif_transpose(image, in_place=True)
        return _pixels(image)


def pages_of(path: str | PathLike[str]) -> list[int]:
    """Return the numbers (from 1) of a file's pages or frames, without thumbnails. An ordinary image gives []."""
    if not _may_have_pages(str(path)):
        return []
    pages: list[int] = []
    try:
        with _opened(path) as image:
            if getattr(image, "is_animated", False):
                for page, pixels in enumerate(itertools.accumulate(_page_sizes(path, image, pages)), 1):
                    if page > MAX_PAGES or pixels > MAX_PAGE_PIXELS:
                        reason = f"it has more than {MAX_PAGES:,} pages, or {MAX_PAGE_PIXELS:,} pixels in all"
                        raise TooManyPixels(path, reason)
    except TooManyPixels:
        raise
    except ImageError:  # reading the first damaged page will report the error
        pages += [pages[-1] + 1] if pages else []
    return [] if pages == [1] else pages


def require_single_page(source: ImageSource) -> None:
    """Refuse a file of several pages or frames where one answer is due, since a defect could be on any of them."""
    if isinstance(source, np.ndarray | Image.Image):
        return
    if source.startswith(b"\xff\xd8") if isinstance(source, bytes) else not _may_have_pages(str(source)):
        return  # the other frames of a JPEG are previews
    pages: list[int] = []
    with _opened(source) as image:
        if image.format == "MPO" or not getattr(image, "is_animated", False):
            return
        sizes = enumerate(_page_sizes(source, image, pages))
        several = any(len(pages) > 1 or index >= _MAX_PYRAMID_LEVELS for index, _ in sizes)
    if several or pages != [1]:
        raise ImageError(
            "The image" if isinstance(source, bytes) else source,
            "it has several pages or frames. Send each one as its own image, or use `lenscast predict`, "
            "which answers every page",
        )


def _may_have_pages(path: str) -> bool:
    """Check a few bytes where possible, because opening each file with Pillow makes listing ten times slower."""
    if not path.lower().endswith(_MULTI_PAGE_SUFFIXES):
        return False
    with suppress(OSError, struct.error), open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start = file.read(4096)
        if start.startswith((b"\x89PNG", b"RIFF")):
            return b"acTL" in start or b"ANIM" in start
        if not (order := {b"II*\0": "<", b"MM\0*": ">"}.get(start[:4])):
            return True
        file.seek(struct.unpack_from(f"{order}I", start, 4)[0])  # to the first page's tags, of 12 bytes each
        file.seek(12 * struct.unpack(f"{order}H", file.read(2))[0], io.SEEK_CUR)
        return any(file.read(4))  # the place of the next page
    return False


def _page_sizes(source: str | PathLike[str] | bytes, image: Any, pages: list[int]) -> Iterator[int]:
    """Yield each page's pixel count, and append its number to `pages` unless it is a pyramid level."""
    full = None  # the last page that is no copy: its place and size
    for index in itertools.count() if image.format == "TIFF" else range(image.n_frames):
        if image.format == "TIFF":
            try:
                image.seek(index)
            except EOFError:
                return
            if image.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK or (full and _is_reduction(source, image, *full)):
                yield 0
                continue
            full = index, image.size
        pages.append(index + 1)
        yield image.width * image.height


def _is_reduction(source: str | PathLike[str] | bytes, image: Image.Image, full: int, size: tuple[int, int]) -> bool:
    """Return whether the current page is a downscaled copy of page `full`. Many writers do not mark such levels."""
    width, height = image.size
    if width >= size[0] or abs(width * size[1] - height * size[0]) > max(size) or size[0] * size[1] > MAX_PIXELS:
        return False
    thumbnails = []
    for index in (image.tell(), full):
        image.seek(index)
        thumbnails.append(resize(to_rgb(_page(source, image, native=True)), 8, 8))
    return bool(np.abs(np.subtract(*thumbnails, dtype=int)).mean() < 4)


def read_pages(path: str | PathLike[str], pages: Sequence[int]) -> Generator[NDArray[Any] | Image.Image, None, None]:
    """Yield the given pages upright, in one pass. Palette and grey pages stay PIL images."""
    with _opened(path) as image:
        for page in pages:
            image.seek(page - 1)
            if image.width * image.height > MAX_PIXELS:
                raise TooManyPixels(path, f"it has more than {MAX_PIXELS:,} pixels")
            yield _page(path, image, native=image.mode not in ("P", "L", "1"))


def _page(source: str | PathLike[str] | bytes, image: Image.Image, native: bool) -> Any:
    if _needs_opencv(image):
        return _decode_with_opencv(source, image)
    upright = ImageOps.exif_transpose(image)
    return _pixels(upright) if native else upright


def image_sources(wanted: Iterable[tuple[str, int | None]]) -> Iterator[ImageSource]:
    """Yield a source for `read_image` for each (file, page). The page is None for an ordinary file."""
    for path, group in itertools.groupby(wanted, key=lambda each: each[0]):
        pages = [page or 0 for _, page in group]
        yield from read_pages(path, pages) if all(pages) else [path] * len(pages)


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
def _opened(source: str | PathLike[str] | bytes, max_pixels: int = MAX_PIXELS) -> Iterator[Image.Image]:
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
