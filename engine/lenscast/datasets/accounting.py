"""Accounts for every file of a source: it is used, is known clutter, or is named with a reason."""

import re
from collections.abc import Iterable, Iterator

from lenscast.datasets import archives
from lenscast.datasets.formats.names import name_of, suffix_of
from lenscast.datasets.formats.reading import Notes, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record
from lenscast.images import SUFFIXES

_CLUTTER = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog|authors|notice)([-_.][\w.-]*)?\.(txt|rst|cff|html?|pdf)"
    r"|readme|licen[cs]e|copying|changelog|authors|notice|(notes|sources|credits|attributions?)\.txt|.*\.(md|cache)",
    re.IGNORECASE,
)
_NEVER_READ = {
    "an archive, which is not opened as part of a folder. Give the archive itself, or unpack it": archives.SUFFIXES,
    "an archive other than zip, tar or 7z. Unpack it": (".rar", ".zst", ".001", ".iso", ".dmg"),
    "a pickle, which could run code and is never loaded": (".pkl", ".pickle", ".pt", ".pth"),
    "Parquet, HDF5, LMDB or MATLAB data, which Lenscast does not read": (".parquet", ".h5", ".hdf5", ".mdb", ".mat"),
    "a video. Save its frames as images": (
        *(".mp4", ".m4v", ".avi", ".mov", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mts", ".flv", ".3gp"),
    ),
    "in an image format that Lenscast does not read. Convert it to JPEG or PNG": (
        *(".jxl", ".jp2", ".dcm", ".exr", ".hdr", ".psd", ".svg", ".tga", ".mpo", ".fits", ".nii", ".nii.gz"),
        *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".raw"),
    ),
}


def only_describes(path: str) -> bool:
    """A read-me, a licence or a tool's cache: what comes with data and is none."""
    return bool(_CLUTTER.fullmatch(name_of(path)))


def never_read(path: str) -> str | None:
    """What a file is, in words that follow 'it is', if its name shows that no format reads it."""
    name = path.lower()
    return next((what for what, suffixes in _NEVER_READ.items() if name.endswith(suffixes)), None)


def accounted(records: Iterable[Record], tree: Tree, reading: Reading, notes: Notes) -> Iterator[Record]:
    """The records. After the last, the files that the reading did not use are in `notes.skipped`."""
    known = set()
    for record in records:
        known.add(record.path)
        if record.mask:
            known.add(record.mask.path)
        yield record
    unused = [path for path in tree.paths if path not in tree.used and not only_describes(path)]
    if not unused or tree.only:
        return
    known.update((item.path for item in notes.skipped), map(tree.absolute, list(tree.used)))
    for path in unused:
        if (file := tree.absolute(path)) not in known:
            notes.skip(file, _reason(path, reading))


def _reason(path: str, reading: Reading) -> str:
    if what := never_read(path):
        return f"it is {what}"
    read_as = f"the data, read as {reading.format} for {reading.task}"
    if suffix_of(path) in SUFFIXES:
        return f"it is not among the images of {read_as}"
    return f"it has no part in {read_as}"
