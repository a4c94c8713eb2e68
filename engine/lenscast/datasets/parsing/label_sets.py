"""Reads a set of labels for each image, from values such as `dent;rust`, `['dent']` and `1,0,1`, or from classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.datasets.parsing.class_lists import class_list, names_by_index, split_multi_labels
from lenscast.datasets.parsing.merging import FileEntries, merge_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes
from lenscast.labels.class_names import UNLABELLED, split_joined
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind, first_task_with

TASK = first_task_with(LabelKind.LABELS)
LabelSet = list[str] | None  # None is not labelled

_SEPARATOR = re.compile(r"\s*[,;|\t\n]\s*")
_LISTING = re.compile("[;|]")  # unlike a comma, these are seldom part of a name
_BRACKETED = re.compile(r"[\[{(](.*)[]})]", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,;'"][^,;]*)""")
_VECTOR = re.compile(r"\[?[01](?:\.0)?(?:[\s,;|]+[01](?:\.0)?)*[\s,;]*]?")
_NONE = frozenset({"none", "no label", "no labels", "-"})
_MIN_REPEATED, _MIN_REPEATED_SHARE = 5, 0.1  # of the images; fewer with rows that disagree are mistakes


class LabelValues:
    """The values of a source's lists or sheets, each split into its labels."""

    def __init__(self, tree: FileTree, parts: Sequence[FileEntries[str]]) -> None:
        self._tree, self._parts = tree, parts
        self._values = values = {value for each in parts for value in each.labels} - {""}
        self._listed = listed = class_list(tree, parts[0].file)
        self._vectors = _vectors(values, len(listed.names))
        self._bracketed = all(map(_BRACKETED.fullmatch, values))
        self._pieces = self._vectors or self._split(set(listed.names.values()))

    @property
    def are_sets(self) -> bool:
        """Whether images plainly have several labels, so that the source is read so without being asked."""
        if self._vectors:
            is_index = self._values == {"0"}  # of the only class
            return (
                bool(self._listed.names) and not is_index and any(len(labels) != 1 for labels in self._vectors.values())
            )
        several = any(len(labels) != 1 for value, labels in self._pieces.items() if value.lower() not in _NONE)
        certain = any(len(labels) > 1 for labels in self._certain_pieces().values())
        counts = Counter(name for labels in self._pieces.values() for name in labels)
        listed = any(
            counts[name] > 1 for value, labels in self._pieces.items() if _LISTING.search(value) for name in labels
        )
        plain = self._bracketed or listed or _recombine(self._pieces.values(), 1)
        return certain or (several and plain) or self._repeats()

    def first_label(self, value: str) -> str:
        return next(iter(self._pieces.get(value, ())), "")

    def read(self, errors: list[Skipped], notes: ReadNotes) -> Iterator[Record]:
        """A row without a value has no labels, unless other rows say so in words or its whole file has none."""
        notes.skipped += errors
        tree, parts, pieces = self._tree, [], self._pieces
        blank: LabelSet = [] if all(pieces.values()) and not self._vectors else None
        for each in self._parts:
            listed = class_list(tree, each.file)
            used = {name for value in set(each.labels) for name in pieces.get(value, ())}
            names = names_by_index(tree, used, listed, notes) if used else {}
            split = _splitter([*listed.names.values(), *notes.known_classes], listed.names.values())
            sets = {
                value: [part for name in pieces[value] for part in split(names.get(name, name))]
                for value in pieces.keys() & each.labels
            }
            notes.list_classes(dict.fromkeys(part for name in notes.classes for part in split(name)))
            if sets and blank is not None and "" in each.labels:
                example = each.names[each.labels.index("")]
                notes.tally(
                    "Images that are listed without a label, taken to have none", example, each.labels.count("")
                )
            parts.append(each.with_labels([sets.get(value, blank if sets else None) for value in each.labels]))
        return label_set_records(tree, parts, notes)

    def _certain_pieces(self) -> dict[str, list[str]]:
        return split_multi_labels(self._values, self._listed, ReadNotes(self._tree.root))

    def _split(self, listed: set[str]) -> dict[str, list[str]]:
        """Spaces separate labels only where nothing else does, and the words plainly stand for themselves."""
        values = self._values - listed
        if self._bracketed:
            pieces = {value: _items(value) for value in values}
        elif any(map(_SEPARATOR.search, values)):
            pieces = {value: list(filter(None, _SEPARATOR.split(value))) for value in values}
        else:
            pieces = {value: value.split() for value in values}
            if not (
                all(name.isdecimal() for names in pieces.values() for name in names) or _recombine(pieces.values(), 2)
            ):
                pieces = self._certain_pieces()
        pieces |= {value: [] for value in values if value.lower() in _NONE}
        return pieces | {value: [value] for value in self._values & listed}

    def _repeats(self) -> bool:
        """Whether many images have a row for each of their labels."""
        rows = defaultdict(set)
        for each in self._parts:
            for image, value in zip(each.images, each.labels, strict=True):
                if image and value:
                    rows[each.file, image].add(value.casefold())
        repeated = sum(len(values) > 1 for values in rows.values())
        return repeated >= max(_MIN_REPEATED, _MIN_REPEATED_SHARE * len(rows))


def label_set_records(tree: FileTree, parts: Sequence[FileEntries[LabelSet]], notes: ReadNotes) -> Iterator[Record]:
    """An image that has several rows in a file has the labels of them all."""
    sets: dict[tuple[str, int, str | None], list[str]] = {}
    exact = set(notes.classes)
    notes.prefer_known(name for each in parts for labels in each.labels for name in labels or ())
    for each in parts:
        for image, labels in zip(each.images, each.labels, strict=True):
            if labels is not None:
                names = (name if name in exact else notes.spelled(name) for name in labels)
                key = each.file, each.rank, image
                sets[key] = sorted({*sets.get(key, ()), *filter(None, names)})
    joined = [each.with_labels([sets.get((each.file, each.rank, image)) for image in each.images]) for each in parts]
    for image, split, labels in merge_entries(tree, joined, notes):
        if labels is None:
            notes.tally("Images that are listed, but not labelled", image)
        yield Record(tree.absolute(image), labels=labels, split=split)


def as_label_sets(readings: Sequence[FormatCandidate]) -> list[FormatCandidate]:
    """Readings of classes as sets of labels, for the formats that have none. They have to be asked for."""
    own = {each.format for each in readings if each.task == TASK}
    return [
        FormatCandidate(each.format, TASK, partial(_read_classes, each), each.weight / 2, fallback=True)
        for each in readings
        if each.task == "classify" and each.format not in own
    ]


def _read_classes(reading: FormatCandidate, notes: ReadNotes) -> Iterator[Record]:
    def split_listed() -> None:
        if notes.classes != listed:
            notes.classes = list(dict.fromkeys(part for name in notes.classes for part in split_joined(name)))
            listed[:] = notes.classes

    listed: list[str] = []
    for record in reading.read(notes):
        split_listed()
        known = record.label and record.label.lower() not in UNLABELLED
        yield replace(record, label=None, mask=None, labels=sorted(split_joined(record.label or "")) if known else None)
    notes.classes = [name for name in notes.classes if name.lower() not in UNLABELLED]


def _splitter(known: Iterable[str], listed: Iterable[str]) -> Callable[[str], list[str]]:
    """Splits 'a+b'. A name from a class list stays whole, unless its parts are classes too."""
    classes, whole = set(known), set(listed)
    return lambda name: parts if classes.issuperset(parts := split_joined(name)) or name not in whole else [name]


def _items(value: str) -> list[str]:
    """The items of a list as Python, NumPy or JSON print it."""
    return [item for found in _ITEM.findall(value[1:-1]) if (item := "".join(found).strip())]


def _vectors(values: Collection[str], classes: int) -> dict[str, list[str]]:
    """The numbers of the labels in rows such as `1,0,1`, which have a digit for each class.

    A few damaged rows are left out. Values of another kind give nothing.
    """
    rows = {value: re.findall(r"([01])(?:\.0)?", value) for value in values if _VECTOR.fullmatch(value)}
    width = classes or max([2, *map(len, rows.values())])
    rows = {value: row for value, row in rows.items() if len(row) == width}
    if len(rows) < len(values) and (width < 3 or 2 * len(rows) <= len(values)):  # two digits may be two classes
        return {}
    return {value: [str(at) for at, digit in enumerate(row) if digit == "1"] for value, row in rows.items()}


def _recombine(sets: Collection[list[str]], times: int) -> bool:
    """Whether a few labels make many more combinations, as the words of separate names do not."""
    return times * len({name for names in sets for name in names}) < len({frozenset(names) for names in sets})
