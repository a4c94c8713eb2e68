"""Finds the frames of one clip and the altered copies of one picture, by their names and by their pixels.

They are no duplicates, and may well have different labels. But a model that has seen one knows the others, so the
automatic split keeps them on one side.
"""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.fingerprints import LOOK_BYTES, connect, distances_between, turned_pairs
from lenscast.core.progress import Progress, silent

_ROBOFLOW = re.compile(r"(?:[_.](?:jpe?g|png|bmp|webp|tiff?))*[._]rf[._][0-9a-z]{6,}.*")
_CHANGE = (
    r"(?:copy(?: of)?|kopie|copie|copia|aug(?:mented|mentation|ment)?|orig(?:inal)?|[hv]?flip(?:ped)?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|crop(?:ped)?|resized?|scaled|zoom(?:ed)?|shift(?:ed)?|shear(?:ed)?|blur(?:red)?|nois[ey]"
    r"|bright(?:er|ness)?|dark(?:er)?|contrast|edited)"
    r"(?:[-_ ]?(?:[hvxy]|lr|ud|tb|horizontal|vertical))?(?:[-_ ]{0,2}\(?\d++\)?){0,2}"
)
_SUFFIXED = re.compile(rf"(.*?[^-_ .])(?:(?:[-_ .]+|(?<=\d))\(?{_CHANGE}\)?)+")
_PREFIXED = re.compile(rf"(?:{_CHANGE}[-_ ]+){{1,4}}?(?!{_CHANGE}[-_ ])(.+)")
_NUMBERED = re.compile(r"(.+?) ?\(\d\)")
_CLIP_WORD = r"(?<![a-z])(?:clip|video|vid|seq|sequence|mvi|burst)[-_ ]?\d+"
_FRAME = re.compile(  # the group that matches is the name of the clip
    r"(.*[_.](?:mp4|avi|mov|mkv|mpe?g|m4v|webm|wmv))[-_#].*\d.*"
    r"|(.+?)[-_ .]*(?<![a-z])(?:(?:frame|frm|page|slice)[-_ ]?\d|f\d{3}).*"
    r"|(.*\d)[-_ .]+(?:tile|patch)[-_ ]?\d.*"
    rf"|(.*{_CLIP_WORD}.*?)[-_ .][a-z]*\d+"
    rf"|.*\d[-_ .]+({_CLIP_WORD})"
    r"|()frame[-_ ]?\d+"
)
_CLIP_FOLDER = re.compile(rf".*{_CLIP_WORD}[^/]*", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_ZEROS = str.maketrans("123456789", "0" * 9)
_LONGEST_NAME = 160  # characters that are looked at
_MOST_COPIES = 100  # more names that differ only by such words are a series of their own

_CLOSE, _APART = 0.5, 0.5  # between neighbouring frames: 1 - cosine, and its share of the usual in their class
_DRIFT, _STILL = 0.75, 0.02  # a step's share of the distance over several; a step in a clip where nothing moves
_SURE = 5  # steps in a row that chance does not give


class _Name(NamedTuple):
    """The parts of a path, with the file's name in lower case and without its suffix."""

    folder: str
    stem: str
    label: str | None


def find_clips(db: sqlite3.Connection, progress: Progress = silent) -> list[tuple[int, int, int]]:
    """The rows of the table `clips`: a sample, its clip, and its place in the order of the names."""
    ids, names, looks = [], [], bytearray()
    folders: dict[str, str] = {}  # one text for the thousands of files in a folder
    query = """SELECT id, source || '/' || path, label, substr(fingerprint, 1, ?1) FROM samples
               WHERE length(fingerprint) >= ?1 ORDER BY source, length(path), path, part"""
    for sample, path, label, look in db.execute(query, (LOOK_BYTES,)):
        folder, _, name = path.rpartition("/")
        ids.append(sample)
        names.append(_Name(folders.setdefault(folder, folder), (name.rpartition(".")[0] or name).lower(), label))
        looks += look
    progress("Looking for frames of clips", 0, 0)
    prints = np.frombuffer(looks, np.int8).reshape(-1, LOOK_BYTES)
    named = [(rows[0], row) for rows in _by_name(names) for row in rows[1:]]
    pairs = [np.array(named, np.int64).reshape(-1, 2), _drifting(names, prints), turned_pairs(prints, progress)]
    clips = connect(len(ids), np.concatenate(pairs))
    return [(ids[row], ids[clips[row]], row) for row in np.flatnonzero(np.bincount(clips)[clips] > 1).tolist()]


def _by_name(names: list[_Name]) -> Iterator[list[int]]:
    """Rows whose names tell that they belong together."""
    in_folders: defaultdict[str, list[int]] = defaultdict(list)
    clips: defaultdict[str, list[int]] = defaultdict(list)
    shapes: dict[str, bool] = {}  # most names differ only in their digits, and say nothing
    clip_folders = {folder: _CLIP_FOLDER.match(folder) for folder in {name.folder for name in names}}
    altered: list[tuple[int, str, bool]] = []
    for row, (folder, stem, _) in enumerate(names):
        if inside := clip_folders[folder]:
            in_folders[inside[0]].append(row)
        if (telling := shapes.get(shape := stem.translate(_ZEROS))) is None:
            telling = shapes[shape] = _original(shape)[0] != shape or bool(_FRAME.fullmatch(shape[:_LONGEST_NAME]))
        if telling:
            original, sure = _original(stem)
            if original != stem:
                altered.append((row, original, sure))
            if frame := _FRAME.fullmatch(original[:_LONGEST_NAME]):
                clips[frame[frame.lastindex or 0]].append(row)
    yield from in_folders.values()
    yield from _with_originals(names, altered)
    for clip, rows in clips.items():
        # One clip may be sorted into several classes. Where a name repeats, each folder has a clip of its own.
        one = clip and len({names[row].stem for row in rows}) == len({names[row][:2] for row in rows})
        parts = defaultdict(list)
        for row in rows:
            parts[one or names[row].folder].append(row)
        yield from parts.values()


def _original(stem: str) -> tuple[str, bool]:
    """The name of the file that this may be a copy of, and whether that is so even if there is no such file."""
    if len(stem) > _LONGEST_NAME:
        return _ROBOFLOW.sub("", stem), True
    exported = _ROBOFLOW.sub("", stem)
    if match := _SUFFIXED.fullmatch(exported) or _PREFIXED.fullmatch(exported):
        return match[1], match[1][-1].isdigit() or exported != stem
    match = _NUMBERED.fullmatch(exported)
    return (match[1], False) if match and exported == stem else (exported, True)


def _with_originals(names: list[_Name], altered: list[tuple[int, str, bool]]) -> Iterator[list[int]]:
    """An original is looked for in its copy's folder, and then in its class."""
    wanted = {original for _, original, _ in altered}
    originals: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row, (folder, stem, label) in enumerate(names if wanted else ()):
        if stem in wanted:
            originals[folder, None, stem].append(row)
            originals[None, label, stem].append(row)
    copies = defaultdict(list)
    for row, original, sure in altered:
        beside, in_class = (names[row].folder, None, original), (None, names[row].label, original)
        if (key := beside if beside in originals else in_class) in originals or sure:
            copies[key].append(row)
    return (rows + originals[key] for key, rows in copies.items() if len(rows) <= _MOST_COPIES)


def _drifting(names: list[_Name], prints: NDArray[np.int8]) -> NDArray[np.int64]:
    """Pairs of neighbours in a numbered series that are far more alike than two pictures of their class usually are."""
    numbers: dict[Hashable, int] = {}
    series = np.array([numbers.setdefault((n.folder, _DIGITS.sub("0", n.stem)), len(numbers)) for n in names], np.int64)
    order = np.argsort(series, kind="stable")
    pairs = np.stack([order[:-1], order[1:]], axis=1)
    steps = np.where(series[pairs[:, 0]] == series[pairs[:, 1]], distances_between(prints, pairs), np.inf)
    close = steps < _CLOSE
    close[close] = steps[close] < _APART * _usual_distances(names, prints, pairs[close, 0])
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False)).reshape(-1, 2)
    sizes, close_steps = np.bincount(series), Counter(series[pairs[close, 0]].tolist())
    found = [pairs[:0]]
    for start, end in edges[edges[:, 1] - edges[:, 0] > 1].tolist():
        its = int(series[order[start]])
        if end - start >= _SURE or 2 * close_steps[its] >= sizes[its]:
            # Parts of one kind are alike in any order. Frames grow less alike the further they are apart.
            rows, leap, step = order[start : end + 1], max(2, (end - start) // 2), np.median(steps[start:end])
            far = np.median(distances_between(prints, np.stack([rows[:-leap], rows[leap:]], axis=1)))
            if step < max(_DRIFT * far, _STILL):
                found.append(pairs[start:end])
    return np.concatenate(found)


def _usual_distances(names: list[_Name], prints: NDArray[np.int8], rows: NDArray[np.int64]) -> NDArray[np.float32]:
    """From each of these rows to most others of its class."""
    numbers: dict[str | None, int] = {}
    classes = np.array([numbers.setdefault(name.label, len(numbers)) for name in names], np.int64)
    order, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    first, size = (sizes.cumsum() - sizes)[classes[rows]], sizes[classes[rows]]
    others = (order[first + size * eighth // 8] for eighth in range(8))
    return np.sort([distances_between(prints, np.stack([rows, other], axis=1)) for other in others], axis=0)[5]


def store_clips(db: sqlite3.Connection, rows: list[tuple[int, int, int]]) -> None:
    db.execute("DELETE FROM clips")
    db.executemany("INSERT INTO clips VALUES (?, ?, ?)", rows)
    db.execute("INSERT OR REPLACE INTO facts VALUES ('clips', 'found')")


def ensure_clips(db: sqlite3.Connection) -> None:
    """A project of the first release has none until it is imported again."""
    if not db.execute("SELECT 1 FROM facts WHERE name = 'clips'").fetchone():
        store_clips(db, find_clips(db))
