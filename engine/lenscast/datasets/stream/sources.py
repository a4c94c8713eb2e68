"""The source nodes of a stream: arrays, generators, text files, TFRecord files and tables."""

import glob
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating, quit_if_stopped
from lenscast.core.tables.table import Table
from lenscast.core.text_files import read_lines
from lenscast.datasets.stream.graph import Item, Items, PassKey, StreamNode
from lenscast.datasets.stream.nests import copy_leaves, leaves, map_leaves
from lenscast.datasets.stream.steps import interleave_items
from lenscast.datasets.tfrecord import read_records

Files = str | PathLike[str] | Iterable[str | PathLike[str]]


def glob_files(patterns: Files) -> list[str]:
    """Return the sorted files of each pattern. The part of a pattern that exists on disk is taken literally."""
    found = []
    for pattern in [patterns] if isinstance(patterns, str | PathLike) else patterns:
        path = Path(pattern).expanduser()
        root = next((folder for folder in (path, *path.parents) if folder.exists()), path)
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207 - omits hidden files
        files = [str(path)] if root.is_file() and root == path else [str(root / name) for name in names]
        if not (files := sorted(file for file in files if Path(file).is_file())):
            hint = f" It is a folder; for the files in it, write {path / '*'}." if path.is_dir() else ""
            raise LenscastError(f"No file matches {pattern}.{hint}")
        found += files
    return found


def generate(generator: Callable[..., Iterable[Any]], args: Sequence[Any], key: PassKey) -> Items:
    with iterating(generator(*args)) as elements:
        for element in elements:
            quit_if_stopped()
            yield copy_leaves(element), None  # a generator may fill one buffer again and again


def iterable_node(elements: Iterable[Any]) -> StreamNode:
    return StreamNode(partial(generate, iter, [elements]))


def slices_node(arrays: Any) -> StreamNode:
    try:
        lengths = {len(leaf) for leaf in leaves(arrays)}
    except TypeError:
        raise LenscastError("from_tensor_slices takes arrays or lists, alone or in tuples and dicts.") from None
    if len(lengths) != 1:
        raise LenscastError(f"from_tensor_slices needs arrays of one length, but they have {sorted(lengths)} rows.")
    return StreamNode(partial(generate, _rows, [arrays]))


def _rows(arrays: Any) -> Iterator[Any]:
    indices = iter(range(len(leaves(arrays))))
    outline = map_leaves(lambda _: next(indices), arrays)
    for row in zip(*leaves(arrays), strict=True):
        yield map_leaves(row.__getitem__, outline)


def text_file_node(item: Item) -> StreamNode:
    def read(key: PassKey) -> Items:
        with iterating(read_lines(Path(item[0]))) as lines:
            for number, line in enumerate(lines, 1):
                quit_if_stopped()
                yield line.rstrip("\r\n"), f"{item[0]}, line {number}"

    return StreamNode(read)


def tfrecord_node(item: Item) -> StreamNode:
    def read(key: PassKey) -> Items:
        with iterating(read_records(item[0])) as records:
            for number, record in enumerate(records, 1):
                quit_if_stopped()
                yield record, f"{item[0]}, record {number}"

    return StreamNode(read)


def table_rows(
    key: PassKey, *, paths: list[str], layout: dict[str, Any], decoding: dict[str, Any], workers: int
) -> Items:
    """The files are one table, so a column has one type in all of them."""
    table = Table(paths, **layout)
    decode = table.decoder(**decoding)

    def read(item: Item, key: PassKey) -> Items:
        with iterating(table.cells(item[0])) as rows:
            for row in rows:
                quit_if_stopped()
                yield decode(row), row.place

    yield from interleave_items(
        iterable_node(table.shards),
        key,
        expand=lambda item: StreamNode(partial(read, item)),
        cycle=max(workers, 1),
        block=1,
        workers=workers,
    )
