"""Each page of a TIFF, and each frame of an animation, becomes a file in the project and a sample of its own."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.core import images
from lenscast.core.file_tree import Tree
from lenscast.core.parallel import iterating
from lenscast.datasets.parsing.reading import Notes
from lenscast.datasets.parsing.unpacking import Unpacker, encode
from lenscast.labels.records import Record

Entry = tuple[str, str | None, str | None]  # an image, its mask and its split


def is_page(path: str) -> bool:
    return bool(re.search(r"_page\d{4,}\.(png|tif)$", path))


def paged(records: Iterable[Record], tree: Tree, notes: Notes) -> Iterator[Record]:
    """A file's class and split hold for all its pages. What was drawn or read on it belongs to the first."""
    for record in records:
        pages = [] if record.values is not None else _pages(record.path, notes)
        if pages == []:
            yield record
        for place, path in enumerate(_unpacked(record.path, pages, tree, notes) if pages else ()):
            if place and record.annotation():
                notes.tally("Pages after the one that a file's labels describe, imported as not labelled", record.path)
            yield Record(path, label=record.label, split=record.split) if place else replace(record, path=path)


def paged_masks(tree: Tree, entries: Sequence[Entry], notes: Notes) -> list[Entry]:
    """Where a mask has pages, pair them in order with those of its image."""
    found: list[Entry] = []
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
        pictures = list(_unpacked(tree.absolute(image), pages, tree, notes))
        masks = list(_unpacked(tree.absolute(mask), mask_pages, tree, notes))
        found += [(tree.relative(a), tree.relative(b), split) for a, b in zip(pictures, masks, strict=False)]
    return found


def _pages(path: str, notes: Notes) -> list[int] | None:
    """None if the file is left out."""
    try:
        return images.pages_of(path)
    except images.ImageError as error:
        notes.skip(path, error.reason)
        return None


def _unpacked(path: str, pages: list[int], tree: Tree, notes: Notes) -> Iterator[str]:
    unpacker, done = Unpacker(path, notes), 0
    name = Path(path).name
    try:
        with iterating(images.read_pages(path, pages)) as pictures:
            for picture in pictures:
                tree.progress(f"Unpacking {name}", done, len(pages))
                done += 1
                yield unpacker.save(f"{Path(path).stem}_page{done:04}.png", _encoded(picture))
    except images.ImageError as error:
        notes.skip(f"{path}, from page {done + 1}", error.reason)
    unpacker.finish()
    if done > 1:
        notes.tally("Files with several pages or frames, each of which became a sample or its mask", name)


def _encoded(picture: NDArray[Any] | Image.Image) -> bytes:
    if isinstance(picture, np.ndarray):
        return encode(picture)
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()
