"""NumPy's `.npy` and `.npz`. Arrays of Python objects are pickles, which can run code, and are never loaded."""

import errno
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import suffix_of
from lenscast.datasets.parsing.arrays import StoredArray, detect_arrays
from lenscast.datasets.parsing.documents import LabelFileError
from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions

_DAMAGED = "it is cut short, damaged, or not a NumPy file"


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    arrays: list[StoredArray] = []
    files = tree.with_suffixes(".npy", ".npz")
    if tree.only and suffix_of(tree.only) == ".npy":
        files = [path for path in tree.files_in("") if suffix_of(path) == ".npy"]
    for file in files:
        try:
            arrays += _arrays(file, tree.absolute(file))
        except LenscastError:
            if file == tree.only or not (tree.only or tree.images):
                raise
    yield from detect_arrays("numpy", tree, choices, arrays)


@contextmanager
def _plain_errors(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, SyntaxError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise LabelFileError(path, _DAMAGED) from error
    except OSError as error:
        if error.errno not in (None, errno.EINVAL):  # which come of a wrong method or offset inside the archive
            raise
        raise LabelFileError(path, _DAMAGED) from error
    except MemoryError:
        raise LabelFileError(path, "it does not fit in memory. Save it in several files") from None


def _arrays(file: str, path: str) -> list[StoredArray]:
    with _plain_errors(path):
        if suffix_of(file) == ".npy":
            with Path(path).open("rb") as stream:
                return [_array(file, "", path, stream, Path(path).stat().st_size)]
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            size = sum(member.file_size for member in members)
            if size > max(limits.RATIO_FROM, limits.PACKING_RATIO * Path(path).stat().st_size):
                raise LabelFileError(path, f"it would grow more than {limits.PACKING_RATIO:,} times when unpacked")
            return [_array(file, each.filename[:-4], path, archive.open(each), each.file_size) for each in members]


def _array(file: str, key: str, path: str, stream: IO[bytes], size: int) -> StoredArray:
    first = np.lib.format.read_magic(stream) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(stream)
    if dtype.hasobject:
        reason = "it holds pickled Python objects, which Lenscast does not load. Save plain arrays of numbers or text"
        raise LabelFileError(path, reason)
    if math.prod(shape) * dtype.itemsize > size:
        raise EOFError
    return StoredArray(file, key, shape, dtype, partial(_load, path, key))


def _load(path: str, key: str) -> NDArray[Any]:
    with _plain_errors(path):
        if not key:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        with np.load(path, allow_pickle=False) as archive:
            return archive[key]
