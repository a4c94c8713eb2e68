"""IDX, the format of MNIST: two zero bytes, a type, a rank, the big-endian sides, and the values. It may be gzipped."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import limits
from lenscast.core.file_tree import FileTree
from lenscast.datasets.parsing.arrays import StoredArray, detect_arrays
from lenscast.datasets.parsing.documents import LabelFileError
from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_ERRORS = (OSError, EOFError, zlib.error)


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = tree.matching(partial(_array, tree))
    if tree.only and files:
        files = tree.files_in("")
    # An archive that was unpacked in place leaves each file twice.
    once = {file.removesuffix(".gz").replace(".idx", "-idx"): array for file in files if (array := _array(tree, file))}
    if tree.only and (own := _array(tree, tree.only)):
        once[tree.only.removesuffix(".gz").replace(".idx", "-idx")] = own
    yield from detect_arrays("idx", tree, choices, list(once.values()))


def _open(path: str) -> Any:
    with Path(path).open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if packed else Path(path).open("rb")


def _array(tree: FileTree, file: str) -> StoredArray | None:
    path = tree.absolute(file)
    try:
        with _open(path) as stream:
            head = stream.read(20)
        zeros, kind, rank = struct.unpack_from(">HBB", head)
        if zeros or kind not in _DTYPES or not 1 <= rank <= 4:
            return None
        shape, dtype = struct.unpack_from(f">{rank}I", head, 4), np.dtype(_DTYPES[kind])
    except (*_GZIP_ERRORS, struct.error):
        return None
    return StoredArray(file, "", shape, dtype, partial(_load, path, shape, dtype))


def _load(path: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size, start = math.prod(shape) * dtype.itemsize, 4 + 4 * len(shape)
    try:
        if size <= max(limits.RATIO_FROM, limits.PACKING_RATIO * Path(path).stat().st_size):
            with _open(path) as stream:
                data = stream.read(start + size + 1)  # one more, so that gzip reaches its checksum
            if len(data) >= start + size:
                return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
    except _GZIP_ERRORS:
        pass
    raise LabelFileError(path, "it is cut short or damaged. Copy it again from its source")
