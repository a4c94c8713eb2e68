"""Accounts for every file of a source: it is used, is known clutter, or is named with a reason."""

from collections.abc import Iterable, Iterator

from lenscast.core.file_tree import Tree, never_read, only_describes
from lenscast.core.filenames import suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.parsing.reading import Notes, Reading
from lenscast.labels.records import Record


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
