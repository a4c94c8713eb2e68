"""The interface between the importer and the formats' readers."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.file_tree import FileTree
from lenscast.labels.class_names import normalise_class_name
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind

INSTANCE_IDS = "instances"
MASK_ENCODINGS = ("indices", "binary", "colours", INSTANCE_IDS)


class ChoiceNeeded(LenscastError):
    """The data is ambiguous. Import again with one of `choices` as the argument that `option` names."""

    def __init__(self, message: str, option: str, choices: list[str]) -> None:
        super().__init__(message)
        self.option, self.choices = option, choices

    def __reduce__(self) -> tuple[type, tuple[str, str, list[str]]]:
        return type(self), (str(self), self.option, self.choices)


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The user's import options. None means that the value is detected from the content."""

    task: str | None = None
    format: str | None = None
    target: str | None = None  # the column to predict
    masks: str | None = None  # one of MASK_ENCODINGS
    videos: bool = False  # an earlier import took frames from the source, so its videos never count as strays


@dataclass(slots=True)
class ReadNotes:
    """What a reader reports besides its records: classes, project details, warnings and skipped files."""

    media: Path  # the folder in the project for images that are inside a container
    classes: list[str] = field(default_factory=list)  # as the source orders them; others follow, sorted
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    warning_counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    containers: dict[str, str] = field(default_factory=dict)  # the file that each folder in `media` was unpacked from
    known_classes: frozenset[str] = frozenset()  # the names that the project already has
    answers: dict[str, dict[str, Any]] = field(default_factory=dict)  # a model's, by image; they become proposals
    kind: LabelKind | None = None  # of the task that the source is read for
    masks: set[str] = field(default_factory=set)  # the mask files that were turned into objects
    _spellings: dict[str, str] = field(default_factory=dict)

    @property
    def wants_objects(self) -> bool:
        return self.kind is not None and self.kind.has_objects

    def list_classes(self, classes: Iterable[str]) -> None:
        """Adopt the source's class list, whose order and spelling take precedence."""
        self.classes = list(classes)
        self._spellings = {_spelling_key(name): name for name in self.classes}

    def prefer_known(self, labels: Iterable[str]) -> None:
        """Where the labels spell a class in several ways, keep the spelling that the project has."""
        for label in sorted(self.known_classes.intersection(labels)):
            self._spellings.setdefault(_spelling_key(label), label)

    def spelled(self, label: str) -> str:
        """Return the canonical spelling of a class. Short names, such as a and A, stay distinct."""
        label = normalise_class_name(label)
        first = self._spellings.setdefault(_spelling_key(label), label) if _is_word(label) else label
        if first != label:
            self.tally("Labels that differ from a class only in letter case, width or a full stop, joined to it", label)
        return first

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(path, reason))

    def tally(self, what: str, example: str, count: int = 1) -> None:
        """Count an event that may occur thousands of times, to report it in one warning."""
        self.warning_counts[what] += count
        self.examples.setdefault(what, example)

    def unlabelled(self, path: str) -> Record:
        """The record of an image whose labels are partly unreadable. The missing object would pass for background."""
        self.tally("Images with a label that cannot be read, imported as not labelled", Path(path).name)
        return Record(path)

    def sentences(self) -> list[str]:
        counts = [f"{what}: {count:,} (first: {self.examples[what]})." for what, count in self.warning_counts.items()]
        return list(dict.fromkeys(self.warnings + counts))


def _is_word(name: str) -> bool:
    return len(name) > 2 or name.lower() in ("ok", "ng")


def _spelling_key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().removesuffix(".")


def class_key(name: str) -> str:
    """What all spellings of a class have in common."""
    name = normalise_class_name(name)
    return _spelling_key(name) if _is_word(name) else name


@dataclass(frozen=True, slots=True)
class FormatCandidate:
    """One way in which a format could read a source. `read` yields the records, and marks the files that it uses."""

    format: str
    task: str
    read: Callable[[ReadNotes], Iterable[Record]]
    weight: float  # confidence, from 0 to 1; the candidate with the highest is used
    fallback: bool = False  # fits nearly any source, so it is not worth naming as an alternative
    converted: bool = False  # its labels are made from those for another task, as objects are from a mask's regions


def coverage(tree: FileTree, labelled: int) -> float:
    """Return the factor for a candidate's weight, which is lower if only a few of the images are labelled."""
    return 0.25 + 0.75 * min(1, labelled / len(tree.images)) ** 0.5 if tree.images and labelled else 1
