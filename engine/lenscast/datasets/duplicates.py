"""Finds duplicates, and clips: the frames of one video and the augmented copies of one image.

The members of a clip are found by their names and by their pixels. They are not duplicates, and may have different
labels. But a model that has seen one of them knows the others, so the automatic split keeps them together.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.fingerprints import (
    DCT_HASH_BYTES,
    component_roots,
    distances_between,
    duplicate_clusters,
    reoriented_pairs,
)
from lenscast.core.progress import Progress, silent
from lenscast.labels.task_spec import InputKind
from lenscast.project import Project
from lenscast.project.index import Index

_ROBOFLOW = re.compile(r"(?:[_.](?:jpe?g|png|bmp|webp|tiff?))*[._]rf[._][0-9a-z]{6,}.*")
_AUGMENTATION = (
    r"(?:copy(?: of)?|kopie|copie|copia|aug(?:mented|mentation|ment)?|orig(?:inal)?|[hv]?flip(?:ped)?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|crop(?:ped)?|resized?|scaled|zoom(?:ed)?|shift(?:ed)?|shear(?:ed)?|blur(?:red)?|nois[ey]"
    r"|bright(?:er|ness)?|dark(?:er)?|contrast|edited)"
    r"(?:[-_ ]?(?:[hvxy]|lr|ud|tb|horizontal|vertical))?(?:[-_ ]{0,2}\(?\d++\)?){0,2}"
)
_SUFFIXED = re.compile(rf"(.*?[^-_ .])(?:(?:[-_ .]+|(?<=\d))\(?{_AUGMENTATION}\)?)+")
_PREFIXED = re.compile(rf"(?:{_AUGMENTATION}[-_ ]+){{1,4}}?(?!{_AUGMENTATION}[-_ ])(.+)")
_NUMBERED = re.compile(r"(.+?) ?\(\d\)")
_CLIP_WORD = r"(?<![a-z])(?:clip|video|vid|seq|sequence|mvi|burst)[-_ ]?\d+"
_FRAME = re.compile(  # the group that matches is the name of the clip; it is also tried with every digit as 0
    r"(.*[_.](?:mp\d|avi|mov|mkv|mpe?g|m\dv|webm|wmv))[-_#].*\d.*"
    r"|(.+?)[-_ .]*(?<![a-z])(?:(?:frame|frm|page|slice)[-_ ]?\d|f\d{3}).*"
    r"|(.*\d)[-_ .]+(?:tile|patch)[-_ ]?\d.*"
    rf"|(.*{_CLIP_WORD}.*?)[-_ .][a-z]*\d+"
    rf"|.*\d[-_ .]+({_CLIP_WORD})"
    r"|()frame[-_ ]?\d+"
)
_CLIP_FOLDER = re.compile(rf".*{_CLIP_WORD}[^/]*", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_ZEROS = str.maketrans("123456789", "0" * 9)
_MAX_NAME = 160  # characters that are looked at
_MAX_COPIES = 100  # more names that differ only by such words are a series of their own

_MAX_STEP = 0.5  # the cosine distance between neighbouring frames
_MAX_STEP_OF_USUAL = 0.5  # that distance, as a fraction of the usual one in their class
_MAX_STEP_OF_DRIFT = 0.75  # and as a fraction of the distance over several frames
_STATIC_STEP = 0.02  # in a clip where nothing moves
_MIN_RUN = 5  # this many small steps in a row do not happen by chance


class _FileName(NamedTuple):
    """The parts of a path, with the file's name in lower case and without its suffix."""

    folder: str
    stem: str
    label: str | None


def find_duplicates(project: Project, progress: Progress = silent) -> None:
    """Search the whole project for duplicates, and store their groups in the index."""
    duplicates, ids, files = project.index.duplicates, [], []  # `files` numbers the distinct files

    def distinct_fingerprints() -> Iterator[bytes]:
        last, number = None, -1
        for sample, digest, fingerprint in duplicates.fingerprints(DCT_HASH_BYTES):
            if digest is None or digest != last:
                number += 1
                yield fingerprint
            last = digest
            ids.append(sample)
            files.append(number)

    groups = duplicate_clusters(distinct_fingerprints(), progress)[np.array(files, np.int64)]
    shared = np.bincount(groups)[groups] > 1
    numbers = np.unique(groups[shared], return_inverse=True)[1] + 1  # 1, 2, 3..., for people to read
    with project.index.transaction():
        duplicates.set_groups(zip(np.array(ids)[shared].tolist(), numbers.tolist(), strict=True))
        if project.spec.input == InputKind.TABLE:
            duplicates.group_equal_rows()


def find_clips(index: Index, progress: Progress = silent) -> list[tuple[int, int, int]]:
    """Rows of a sample, its clip, and its position in the order of the names."""
    ids, names, buffer = [], [], bytearray()
    folders: dict[str, str] = {}  # one string for the thousands of files in a folder
    for sample, path, label, fingerprint in index.duplicates.named_fingerprints(DCT_HASH_BYTES):
        folder, _, name = path.rpartition("/")
        ids.append(sample)
        names.append(_FileName(folders.setdefault(folder, folder), (name.rpartition(".")[0] or name).lower(), label))
        buffer += fingerprint
    progress("Looking for frames of clips", 0, 0)
    fingerprints = np.frombuffer(buffer, np.int8).reshape(-1, DCT_HASH_BYTES)
    named = [(rows[0], row) for rows in _groups_by_name(names) for row in rows[1:]]
    pairs = [
        np.array(named, np.int64).reshape(-1, 2),
        _consecutive_frames(names, fingerprints),
        reoriented_pairs(fingerprints, progress),
    ]
    clips = component_roots(len(ids), np.concatenate(pairs))
    return [(ids[row], ids[clips[row]], row) for row in np.flatnonzero(np.bincount(clips)[clips] > 1).tolist()]


def _groups_by_name(names: list[_FileName]) -> Iterator[list[int]]:
    """Sets of rows whose names show that they belong together."""
    in_folders: defaultdict[str, list[int]] = defaultdict(list)
    clips: defaultdict[str, list[int]] = defaultdict(list)
    patterns: dict[str, bool] = {}  # a cache, since most names differ only in their digits
    clip_folders = {folder: _CLIP_FOLDER.match(folder) for folder in {name.folder for name in names}}
    altered: list[tuple[int, str, bool]] = []
    for row, (folder, stem, _) in enumerate(names):
        if inside := clip_folders[folder]:
            in_folders[inside[0]].append(row)
        if (informative := patterns.get(pattern := stem.translate(_ZEROS))) is None:
            informative = patterns[pattern] = _original(pattern)[0] != pattern or bool(
                _FRAME.fullmatch(pattern[:_MAX_NAME])
            )
        if informative:
            original, certain = _original(stem)
            if original != stem:
                altered.append((row, original, certain))
            if frame := _FRAME.fullmatch(original[:_MAX_NAME]):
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
    """The name of the file that this may be a copy of, and whether that is certain even if no such file exists."""
    if len(stem) > _MAX_NAME:
        return _ROBOFLOW.sub("", stem), True
    exported = _ROBOFLOW.sub("", stem)
    if match := _SUFFIXED.fullmatch(exported) or _PREFIXED.fullmatch(exported):
        return match[1], match[1][-1].isdigit() or exported != stem
    match = _NUMBERED.fullmatch(exported)
    return (match[1], False) if match and exported == stem else (exported, True)


def _with_originals(names: list[_FileName], altered: list[tuple[int, str, bool]]) -> Iterator[list[int]]:
    """An original is looked for in its copy's folder, and then in its class."""
    wanted = {original for _, original, _ in altered}
    originals: defaultdict[Hashable, list[int]] = defaultdict(list)
    for row, (folder, stem, label) in enumerate(names if wanted else ()):
        if stem in wanted:
            originals[folder, None, stem].append(row)
            originals[None, label, stem].append(row)
    copies = defaultdict(list)
    for row, original, certain in altered:
        beside, in_class = (names[row].folder, None, original), (None, names[row].label, original)
        if (key := beside if beside in originals else in_class) in originals or certain:
            copies[key].append(row)
    return (rows + originals[key] for key, rows in copies.items() if len(rows) <= _MAX_COPIES)


def _consecutive_frames(names: list[_FileName], fingerprints: NDArray[np.int8]) -> NDArray[np.int64]:
    """Pairs of neighbours in a numbered series that are far more similar than is usual in their class."""
    numbers: dict[Hashable, int] = {}
    series = np.array([numbers.setdefault((n.folder, _DIGITS.sub("0", n.stem)), len(numbers)) for n in names], np.int64)
    order = np.argsort(series, kind="stable")
    pairs = np.stack([order[:-1], order[1:]], axis=1)
    steps = np.where(series[pairs[:, 0]] == series[pairs[:, 1]], distances_between(fingerprints, pairs), np.inf)
    close = steps < _MAX_STEP
    close[close] = steps[close] < _MAX_STEP_OF_USUAL * _usual_distances(names, fingerprints, pairs[close, 0])
    edges = np.flatnonzero(np.diff(close, prepend=False, append=False)).reshape(-1, 2)
    sizes, close_steps = np.bincount(series), Counter(series[pairs[close, 0]].tolist())
    found = [pairs[:0]]
    for start, end in edges[edges[:, 1] - edges[:, 0] > 1].tolist():
        number = int(series[order[start]])
        if end - start >= _MIN_RUN or 2 * close_steps[number] >= sizes[number]:
            # Parts of one kind are alike in any order. Frames grow less alike the further they are apart.
            rows, stride, step = order[start : end + 1], max(2, (end - start) // 2), np.median(steps[start:end])
            far = np.median(distances_between(fingerprints, np.stack([rows[:-stride], rows[stride:]], axis=1)))
            if step < max(_MAX_STEP_OF_DRIFT * far, _STATIC_STEP):
                found.append(pairs[start:end])
    return np.concatenate(found)


def _usual_distances(
    names: list[_FileName], fingerprints: NDArray[np.int8], rows: NDArray[np.int64]
) -> NDArray[np.float32]:
    """The upper quartile of the distances from each of these rows to others of its class."""
    numbers: dict[str | None, int] = {}
    classes = np.array([numbers.setdefault(name.label, len(numbers)) for name in names], np.int64)
    order, sizes = np.argsort(classes, kind="stable"), np.bincount(classes)
    first, size = (sizes.cumsum() - sizes)[classes[rows]], sizes[classes[rows]]
    others = (order[first + size * eighth // 8] for eighth in range(8))
    return np.sort([distances_between(fingerprints, np.stack([rows, other], axis=1)) for other in others], axis=0)[5]
