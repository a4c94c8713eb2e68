"""Keeping the items of one full pass, in memory or in a file."""

import json
from pathlib import Path

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating, quit_if_stopped
from lenscast.datasets.stream.graph import Item, Items, Key, Node
from lenscast.datasets.stream.nests import copied
from lenscast.datasets.stream.packing import pack, unpack
from lenscast.datasets.tfrecord import is_tfrecord, read_records, record_writer

FORMAT_VERSION = 1
_MARK = b"Lenscast stream cache\n"


class MemoryCache:
    def __init__(self) -> None:
        self.items: list[Item] | None = None

    def __call__(self, source: Node, key: Key) -> Items:
        if self.items is not None:
            for element, origin in self.items:
                quit_if_stopped()
                yield copied(element), origin
            return
        seen = []
        with source.open(key) as items:
            for element, origin in items:
                seen.append((copied(element), origin))
                yield element, origin
        self.items = seen


def file_cache(source: Node, key: Key, *, path: Path) -> Items:
    """The file is a TFRecord: a heading with the format version, then one record for each item."""
    if path.exists():
        yield from _replayed(path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    finished = False
    try:
        with record_writer(path) as write, source.open(key) as items:
            write(_MARK + json.dumps({"format_version": FORMAT_VERSION}).encode())
            for item in items:
                write(pack(item))
                yield item
            finished = True
    except PermissionError:
        if not (finished and path.exists()):  # Windows cannot replace the copy that a quicker worker now reads
            raise


def _replayed(path: Path) -> Items:
    with iterating(read_records(path)) as records:
        heading = next(records, b"") if path.is_file() and is_tfrecord(path) else b""
        if not heading.startswith(_MARK):
            raise LenscastError(f"{path} exists and is not a stream's cache. Give the cache another file name.")
        storage.check_version(json.loads(heading.removeprefix(_MARK)).get("format_version"), FORMAT_VERSION, path)
        for record in records:
            quit_if_stopped()
            yield unpack(record)
