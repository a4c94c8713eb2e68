"""Where the items of a stream come from."""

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
from lenscast.datasets.stream.graph import Item, Items, Key, Node
from lenscast.datasets.stream.interleaving import interleaved
from lenscast.datasets.stream.nests import copied, leaves, map_leaves
from lenscast.datasets.tfrecord import read_records

Files = str | PathLike[str] | Iterable[str | PathLike[str]]


def matching(patterns: Files) -> list[str]:
    """The files of each pattern in turn, sorted. The part of a pattern that exists is taken as it is written."""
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


def generated(generator: Callable[..., Iterable[Any]], args: Sequence[Any], key: Key) -> Items:
    with iterating(generator(*args)) as elements:
        for element in elements:
            quit_if_stopped()
            yield copied(element), None  # a generator may fill one buffer again and again


def holding(elements: Iterable[Any]) -> Node:
    return Node(partial(generated, iter, [elements]))


def slicing(arrays: Any) -> Node:
    try:
        lengths = {len(leaf) for leaf in leaves(arrays)}
    except TypeError:
        raise LenscastError("from_tensor_slices takes arrays or lists, alone or in tuples and dicts.") from None
    if len(lengths) != 1:
        raise LenscastError(f"from_tensor_slices needs arrays of one length, but they have {sorted(lengths)} rows.")
    return Node(partial(generated, _rows, [arrays]))


def _rows(arrays: Any) -> Iterator[Any]:
    places = iter(range(len(leaves(arrays))))
    outline = map_leaves(lambda _: next(places), arrays)
    for row in zip(*leaves(arrays), strict=True):
        yield map_leaves(row.__getitem__, outline)


def lines_in(item: Item) -> Node:
    def read(key: Key) -> Items:
        with iterating(read_lines(Path(item[0]))) as lines:
            for number, line in enumerate(lines, 1):
                quit_if_stopped()
                yield line.rstrip("\r\n"), f"{item[0]}, line {number}"

    return Node(read)


def records_in(item: Item) -> Node:
    def read(key: Key) -> Items:
        with iterating(read_records(item[0])) as records:
            for number, record in enumerate(records, 1):
                quit_if_stopped()
                yield record, f"{item[0]}, record {number}"

    return Node(read)


def table_rows(key: Key, *, paths: list[str], layout: dict[str, Any], decoding: dict[str, Any], workers: int) -> Items:
    """The files are one table, so a column has one type in all of them."""
    table = Table(paths, **layout)
    decode = table.decoder(**decoding)

    def read(item: Item, key: Key) -> Items:
        with iterating(table.cells(item[0])) as rows:
            for row in rows:
                quit_if_stopped()
                yield decode(row), row.place

    yield from interleaved(
        holding(table.shards),
        key,
        expand=lambda item: Node(partial(read, item)),
        cycle=max(workers, 1),
        block=1,
        workers=workers,
    )
