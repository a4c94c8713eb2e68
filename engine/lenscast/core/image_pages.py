"""The pages of a TIFF and the frames of an animation, each of which is an image of its own."""

import io
import itertools
import struct
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.core.images import (
    MAX_PIXELS,
    ImageError,
    ImageSource,
    TooManyPixels,
    current_page,
    opened,
    resize,
    to_rgb,
)

MAX_PAGES = 50_000  # of one file
MAX_PAGE_PIXELS = 50_000_000_000  # of all the pages of one file

_SUBFILE_TYPE = 0x00FE  # a TIFF tag
_REDUCED_OR_MASK = 0b101  # bits of a TIFF's subfile type
_MULTI_PAGE_SUFFIXES = (".tif", ".tiff", ".gif", ".webp", ".png", ".avif", ".heic", ".heif", ".hif")
_MAX_PYRAMID_LEVELS = 32


def pages_of(path: str | PathLike[str]) -> list[int]:
    """Return the numbers (from 1) of a file's pages or frames, without thumbnails. An ordinary image gives []."""
    if not _may_have_pages(str(path)):
        return []
    pages: list[int] = []
    try:
        with opened(path) as image:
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
    with opened(source) as image:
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
        thumbnails.append(resize(to_rgb(current_page(source, image, native=True)), 8, 8))
    return bool(np.abs(np.subtract(*thumbnails, dtype=int)).mean() < 4)


def read_pages(path: str | PathLike[str], pages: Sequence[int]) -> Generator[NDArray[Any] | Image.Image, None, None]:
    """Yield the given pages upright, in one pass. Palette and grey pages stay PIL images."""
    with opened(path) as image:
        for page in pages:
            image.seek(page - 1)
            if image.width * image.height > MAX_PIXELS:
                raise TooManyPixels(path, f"it has more than {MAX_PIXELS:,} pixels")
            yield current_page(path, image, native=image.mode not in ("P", "L", "1"))


def image_sources(wanted: Iterable[tuple[str, int | None]]) -> Iterator[ImageSource]:
    """Yield a source for `read_image` for each (file, page). The page is None for an ordinary file."""
    for path, group in itertools.groupby(wanted, key=lambda each: each[0]):
        pages = [page or 0 for _, page in group]
        yield from read_pages(path, pages) if all(pages) else [path] * len(pages)
