"""Opens a folder, an archive or a file, and begins to read it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from lenscast.core import archives, limits, storage
from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.file_tree import Tree
from lenscast.core.filenames import natural
from lenscast.core.progress import Progress
from lenscast.core.registry import Registry
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.importing.accounting import accounted
from lenscast.datasets.importing.detect_format import Recognition, recognise
from lenscast.datasets.parsing.pages import is_page, paged
from lenscast.datasets.parsing.reading import MASK_READINGS, Choices, Notes, Reading
from lenscast.datasets.parsing.unpacking import folder_for
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS

PathName = str | PathLike[str]


@dataclass(slots=True)
class Source:
    """A source whose reading is chosen, and whose first record has shown that it is usable."""

    origin: Path
    root: Path  # the folder that its samples are in or near
    tree: Tree
    choices: Choices
    reading: Reading
    notes: Notes
    records: Iterator[Record]


def ordered_classes(notes: Notes, used: set[str]) -> list[str]:
    return list(dict.fromkeys([*notes.classes, *sorted(used.difference(notes.classes), key=natural)]))


def checked_origins(sources: PathName | Sequence[PathName], choices: Choices) -> list[Path]:
    given = [sources] if isinstance(sources, str | PathLike) else sources
    origins = list(dict.fromkeys(Path(source).expanduser().resolve() for source in given))
    if not origins:
        raise LenscastError("Name a folder, an archive or a file to import.")
    if choices.task:
        TASKS.check(choices.task)
    if choices.masks:
        Registry("reading of masks", dict.fromkeys(MASK_READINGS, "")).check(choices.masks)
    if choices.format:
        FORMATS.check(choices.format)
    for origin in origins:
        if not (origin.is_dir() or origin.is_file()):
            raise LenscastError(
                f"{origin} does not exist." if not origin.exists() else f"{origin} is not a plain file."
            )
    return origins


def survey(origin: Path, media: Path, choices: Choices, others: Sequence[Path], progress: Progress) -> Recognition:
    """Unpack an archive into `media`, and find the readings. `others` are the folders of the other sources."""
    if origin.is_dir():
        tree = Tree(origin, None, progress, others)
    elif not archives.is_archive(origin):
        tree = Tree(origin.parent, origin.name, progress, others)
    else:
        folder = folder_for(origin, media)
        with storage.atomic_folder(folder, replace=True) as draft:
            damaged = archives.unpack(origin, draft, progress, limits.INNER_ARCHIVES)
        tree = Tree(archives.unwrapped(folder, origin), None, progress, others)
        tree.unreadable += damaged
    return recognise(origin, tree, choices)


def begin(found: Recognition, task: str | None, media: Path) -> Source:
    notes = Notes(media)
    reading, notes.warnings = found.choose(task)
    notes.skipped += found.tree.unreadable
    found.tree.used = set(reading.files)
    records = paged(accounted(reading.read(notes), found.tree, reading, notes), found.tree, notes)
    if (first := next(records, None)) is None:
        raise nothing_usable(f"{found.origin}, read as {reading.format},", notes.skipped)
    # Paths into the project start from a folder in it, so that they survive its move.
    unpacked = Path(first.path).is_relative_to(media) and not found.tree.root.is_relative_to(media)
    root = media if unpacked and not is_page(first.path) else found.tree.root
    return Source(found.origin, root, found.tree, found.choices, reading, notes, itertools.chain([first], records))


def nothing_usable(name: str, skipped: list[Skipped]) -> LenscastError:
    cause = f" Left out: {len(skipped):,}, such as {skipped[0].path}: {skipped[0].reason}." if skipped else ""
    return LenscastError(f"{name} holds no sample that can be used.{cause}")
