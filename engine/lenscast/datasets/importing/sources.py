"""Opens a folder, an archive or a file, and starts to read its records."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from lenscast.core import archives, limits, storage
from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.file_tree import FileTree, is_documentation, unsupported_kind
from lenscast.core.filenames import name_of, natural_key, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.core.progress import Progress
from lenscast.core.registry import Registry
from lenscast.datasets.formats import FORMATS
from lenscast.datasets.importing.detect_format import FormatDetection, detect_format
from lenscast.datasets.parsing.frames import expand_videos
from lenscast.datasets.parsing.objects import fit_to_kind
from lenscast.datasets.parsing.pages import expand_pages, is_page
from lenscast.datasets.parsing.reading import MASK_ENCODINGS, FormatCandidate, ReadNotes, ReadOptions
from lenscast.datasets.parsing.unpacking import unpack_folder
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS

PathName = str | PathLike[str]

_WATCH_TABLE, _WATCH_FOLDERS = "results.csv", ("rejected", "unfamiliar", "passed")
_WATCH_HEADER = r"\W*time\W+number\W+file\W+frame\W+passes\W+verdict"  # also as a spreadsheet saves it again


@dataclass(slots=True)
class OpenSource:
    """A source whose format is chosen, and whose first record has been read."""

    origin: Path
    root: Path  # the folder that its samples are in or near
    tree: FileTree
    choices: ReadOptions
    reading: FormatCandidate
    notes: ReadNotes
    records: Iterator[Record]


def ordered_classes(notes: ReadNotes, used: set[str]) -> list[str]:
    return list(dict.fromkeys([*notes.classes, *sorted(used.difference(notes.classes), key=natural_key)]))


def resolve_origins(sources: PathName | Sequence[PathName], choices: ReadOptions) -> list[Path]:
    given = [sources] if isinstance(sources, str | PathLike) else sources
    origins = list(dict.fromkeys(Path(source).expanduser().resolve() for source in given))
    if not origins:
        raise LenscastError("Name a folder, an archive or a file to import.")
    if choices.task:
        TASKS.check(choices.task)
    if choices.masks:
        Registry("reading of masks", dict.fromkeys(MASK_ENCODINGS, "")).check(choices.masks)
    if choices.format:
        FORMATS.check(choices.format)
    for origin in origins:
        if not (origin.is_dir() or origin.is_file()):
            raise LenscastError(
                f"{origin} does not exist." if not origin.exists() else f"{origin} is not a plain file."
            )
    return origins


def probe_source(
    origin: Path, media: Path, choices: ReadOptions, others: Sequence[Path], progress: Progress
) -> FormatDetection:
    """Unpack an archive into `media`, and detect the format. `others` are the folders of the other sources."""
    if origin.is_dir():
        tree = FileTree(origin, None, progress, others)
    elif not archives.is_archive(origin):
        tree = FileTree(origin.parent, origin.name, progress, others)
    else:
        folder = unpack_folder(origin, media)
        with storage.atomic_folder(folder, replace=True) as draft:
            damaged = archives.unpack(origin, draft, progress, limits.INNER_ARCHIVES)
        tree = FileTree(archives.unwrapped(folder, origin), None, progress, others)
        tree.unreadable += damaged
    _refuse_watch_records(tree)
    return detect_format(origin, tree, choices)


def _refuse_watch_records(tree: FileTree) -> None:
    """Their folders and their table hold a model's guesses, which would be read as labels."""
    tables = [path for path in tree.with_suffixes(".csv") if tree.only or name_of(path) == _WATCH_TABLE]
    tables += [f"../{_WATCH_TABLE}"] if tree.root.name in _WATCH_FOLDERS and not tree.only else []
    for path in tables:
        if re.match(_WATCH_HEADER, tree.head(path)):
            folder = Path(tree.peek(path)).parent
            raise LenscastError(
                f"{folder} holds the records of 'lenscast watch'. Add its images, with the model's answers as "
                f"proposals, by 'lenscast collect \"{folder}\" --project PROJECT'."
            )


def open_source(detected: FormatDetection, task: str | None, media: Path, classes: Iterable[str] = ()) -> OpenSource:
    notes = ReadNotes(media, known_classes=frozenset(classes))
    reading, notes.warnings = detected.choose(task)
    notes.kind = TASKS[reading.task].label
    notes.skipped += detected.tree.unreadable
    detected.tree.used = set()
    records = _with_videos(reading.read(notes), detected.tree) if detected.choices.videos else reading.read(notes)
    records = _reporting_unused(fit_to_kind(records, notes), detected.tree, reading, notes)
    records = expand_pages(records, detected.tree, notes)
    records = expand_videos(records, notes, detected.tree.progress) if detected.choices.videos else records
    if (first := next(records, None)) is None:
        raise no_samples_error(f"{detected.origin}, read as {reading.format},", notes.skipped)
    # Paths into the project start from a folder in it, so that they survive its move.
    unpacked = Path(first.path).is_relative_to(media) and not detected.tree.root.is_relative_to(media)
    root = media if unpacked and not is_page(first.path) else detected.tree.root
    return OpenSource(
        detected.origin, root, detected.tree, detected.choices, reading, notes, itertools.chain([first], records)
    )


def no_samples_error(name: str, skipped: list[Skipped]) -> LenscastError:
    cause = f" Left out: {len(skipped):,}, such as {skipped[0].path}: {skipped[0].reason}." if skipped else ""
    return LenscastError(f"{name} holds no sample that can be used.{cause}")


def _with_videos(records: Iterable[Record], tree: FileTree) -> Iterator[Record]:
    """Pass the records on, and add an unlabelled one for each video that has none."""
    left = dict.fromkeys(map(tree.peek, tree.videos))
    for record in records:
        left.pop(record.path, None)
        yield record
    yield from map(Record, left)


def _reporting_unused(
    records: Iterable[Record], tree: FileTree, reading: FormatCandidate, notes: ReadNotes
) -> Iterator[Record]:
    """Pass the records on. After the last one, add each file that was not used to `notes.skipped`, with a reason."""
    known = set()
    for record in records:
        known.add(record.path)
        if record.mask:
            known.add(record.mask.path)
        yield record
    unused = [path for path in tree.paths if path not in tree.used and not is_documentation(path)]
    if not unused or tree.only:
        return
    known.update(notes.masks, (item.path for item in notes.skipped), map(tree.absolute, list(tree.used)))
    for path in unused:
        if (file := tree.absolute(path)) not in known:
            notes.skip(file, _unused_reason(path, reading))


def _unused_reason(path: str, reading: FormatCandidate) -> str:
    if what := unsupported_kind(path):
        return f"it is {what}"
    read_as = f"the data, read as {reading.format} for {reading.task}"
    if suffix_of(path) in SUFFIXES:
        return f"it is not among the images of {read_as}"
    return f"it has no part in {read_as}"
