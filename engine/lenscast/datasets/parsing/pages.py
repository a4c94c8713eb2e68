"""Unpacks each page of a TIFF and each frame of an animation into the project, as a sample of its own."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.core import image_pages, images
from lenscast.core.file_tree import FileTree
from lenscast.core.parallel import iterating
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.unpacking import Unpacker, encode_image
from lenscast.labels.records import Record

MaskEntry = tuple[str, str | None, str | None]  # an image, its mask and its split


def is_page(path: str) -> bool:
    return bool(re.search(r"_page\d{4,}\.(png|tif)$", path))


def expand_pages(records: Iterable[Record], tree: FileTree, notes: ReadNotes) -> Iterator[Record]:
    """Yield a record for each page. All pages get the file's class and split, and only the first its other labels."""
    for record in records:
        pages = [] if record.values is not None else _pages(record.path, notes)
        if pages == []:
            yield record
        for index, path in enumerate(_unpack_pages(record.path, pages, tree, notes) if pages else ()):
            if index and record.annotation():
                notes.tally("Pages after the one that a file's labels describe, imported as not labelled", record.path)
            yield Record(path, label=record.label, split=record.split) if index else replace(record, path=path)


def expand_mask_pages(tree: FileTree, entries: Sequence[MaskEntry], notes: ReadNotes) -> list[MaskEntry]:
    """Where a mask has pages, pair them in order with those of its image."""
    found: list[MaskEntry] = []
    for image, mask, split in entries:
        mask_pages = _pages(tree.absolute(mask), notes) if mask else []
        if not (mask and mask_pages):
            found += [] if mask_pages is None else [(image, mask, split)]
            continue
        if (pages := _pages(tree.absolute(image), notes)) is None:
            continue
        if len(pages := pages or [1]) != len(mask_pages):
            notes.skip(tree.absolute(mask), f"it has {len(mask_pages):,} pages, and its image has {len(pages):,}")
            found.append((image, None, split))
            continue
        photos = list(_unpack_pages(tree.absolute(image), pages, tree, notes))
        masks = list(_unpack_pages(tree.absolute(mask), mask_pages, tree, notes))
        found += [(tree.relative(a), tree.relative(b), split) for a, b in zip(photos, masks, strict=False)]
    return found


def _pages(path: str, notes: ReadNotes) -> list[int] | None:
    """Return the pages of a multi-page file, or None if the file is unreadable."""
    try:
        return image_pages.pages_of(path)
    except images.ImageError as error:
        notes.skip(path, error.reason)
        return None


def _unpack_pages(path: str, pages: list[int], tree: FileTree, notes: ReadNotes) -> Iterator[str]:
    unpacker, done = Unpacker(path, notes), 0
    name = Path(path).name
    try:
        with iterating(image_pages.read_pages(path, pages)) as photos:
            for picture in photos:
                tree.progress(f"Unpacking {name}", done, len(pages))
                done += 1
                yield unpacker.save(f"{Path(path).stem}_page{done:04}.png", _encode_page(picture))
    except images.ImageError as error:
        notes.skip(f"{path}, from page {done + 1}", error.reason)
    unpacker.finish()
    if done > 1:
        notes.tally("Files with several pages or frames, each of which became a sample or its mask", name)


def _encode_page(picture: NDArray[Any] | Image.Image) -> bytes:
    if isinstance(picture, np.ndarray):
        return encode_image(picture)
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
