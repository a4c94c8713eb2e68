"""Lists and spreadsheets that give each image one value: a class, a text or a mask. Which it is shows in the values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from unicodedata import normalize

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import Tree
from lenscast.core.filenames import folder_of, name_of, suffix_of, words
from lenscast.core.images import SUFFIXES
from lenscast.core.tables.cells import MISSING
from lenscast.datasets.parsing.class_lists import JOINED, class_list, classes_in, joined, listed_classes, named
from lenscast.datasets.parsing.documents import number
from lenscast.datasets.parsing.mask_legends import mask_records
from lenscast.datasets.parsing.merging import Part, covered, merged
from lenscast.datasets.parsing.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.parsing.resolve_paths import Finder
from lenscast.labels.records import Record

_TEXT_WORDS = {"text", "texts", "rec", "ocr", "transcription", "transcriptions", "transcript", "word", "words"}
_CLASS_WORDS = {"class", "classes", "category", "cls"}
_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_POINTED = re.compile(r"\d{1,9}(?:[.,]\d+)?(?:[eE]\+0?\d)?")
_INDEX = re.compile(r"0|[1-9]\d{0,4}")


def value_readings(
    format: str, weight: float, tree: Tree, choices: Choices, parts: list[Part[str]], faults: list[Skipped], hint: str
) -> Iterator[Reading]:
    """`hint` is what the source calls the values: the name of their column, or of their file."""
    values = [value for each in parts for value in each.labels if value]
    labelled = covered([each for each in parts if any(each.labels)])
    if not values:
        weight = 0.11 if tree.only else 0.01
        yield Reading(format, "classify", partial(_classes, tree, parts, faults), weight, fallback=True)
    elif 2 * sum(suffix_of(value) in SUFFIXES for value in values) > len(values):
        read = partial(_masks, tree, parts, faults, choices)
        yield Reading(format, "segment", read, weight * coverage(tree, 2 * labelled))
    else:
        weight *= coverage(tree, labelled)
        classes = _as_classes(parts)
        text = _chance_of_text(tree, classes, set(words(hint)))
        for task, read, chance in (
            ("classify", partial(_classes, tree, classes, faults), 1 - text),
            ("text-recognize", partial(_texts, tree, parts, faults), text),
        ):
            yield Reading(format, task, read, weight * min(1, 0.1 + 2 * chance), fallback=not chance)


def _as_classes(parts: list[Part[str]]) -> list[Part[str]]:
    """A spreadsheet's error is no class. Among numbers, nor is NaN or n/a; and 1.0 or 1.00e+00 is 1."""
    values = {value for each in parts for value in each.labels}
    meant = {value: "" for value in values if _ERROR.fullmatch(value)}
    blanks = {value for value in values if value.lower() in MISSING}
    numbers = {value: _whole(value) for value in values - blanks - meant.keys()}
    if numbers and all(numbers.values()):
        meant |= numbers | dict.fromkeys(blanks, "")
    return [each.with_labels([meant.get(value, value) for value in each.labels]) for each in parts]


def _whole(value: str) -> str:
    """The digits of a whole number, with the zeros that lead a code; '' for anything else."""
    if value.isdecimal():
        return normalize("NFKC", value)
    return f"{number(value):.0f}" if _POINTED.fullmatch(value) and number(value).is_integer() else ""


def _chance_of_text(tree: Tree, parts: list[Part[str]], hints: set[str]) -> float:
    """0 or 1 where it is plain, and a half where it has to be asked."""
    if bool(hints & _TEXT_WORDS) != bool(hints & _CLASS_WORDS):
        return float(bool(hints & _TEXT_WORDS))
    once = {name: value for each in parts for name, value in zip(each.names, each.labels, strict=True) if value}
    distinct = set(once.values())
    listed = set(listed_classes(tree, (each.file for each in parts)))
    indices = all(map(_INDEX.fullmatch, distinct))
    if distinct <= listed or (indices and max(map(int, distinct)) < max(len(listed) + 1, 2 * len(distinct), 10)):
        return 0
    if all(name_of(folder_of(name.replace("\\", "/"))) == value for name, value in once.items()):
        return 0
    share = (len(distinct) - 1) / max(len(once) - 1, 1)
    if len(once) >= 20 and abs(share - 0.5) < 0.03:
        return 0.5
    return 0.8 if share > 0.5 else 0.2 if share > 0.25 and len(once) >= 20 else 0


def _classes(tree: Tree, parts: list[Part[str]], faults: list[Skipped], notes: Notes) -> Iterator[Record]:
    notes.skipped += faults
    groups = defaultdict(list)
    for each in parts:
        groups[class_list(tree, each.file).file].append(each)
    resolved = []
    for group in groups.values():
        listed = class_list(tree, group[0].file)
        meant = classes_in({value for each in group for value in each.labels} - {""}, listed, notes)
        names = named({name for classes in meant.values() for name in classes}, listed, notes)
        meant = {value: [names.get(name, name) for name in classes] for value, classes in meant.items()}
        for each in group:
            labels = [meant.get(value, []) for value in each.labels]
            resolved.append(each.with_labels(labels))
    exact = set(notes.classes)
    for image, split, given in merged(tree, resolved, notes):
        if not given:
            notes.tally("Images that are listed without a label", image)
        classes = [name if name in exact else notes.spelled(name) for name in given]
        if len(classes) > 1:
            notes.tally(JOINED, image)
        yield Record(tree.absolute(image), label=joined(classes) or None, split=split)


def _texts(tree: Tree, parts: list[Part[str]], faults: list[Skipped], notes: Notes) -> Iterator[Record]:
    notes.skipped += faults
    for image, split, value in merged(tree, parts, notes):
        if not value:
            notes.tally("Images that are listed without a text", image)
        yield Record(tree.absolute(image), text=value or None, split=split)


def _masks(
    tree: Tree, parts: list[Part[str]], faults: list[Skipped], choices: Choices, notes: Notes
) -> Iterator[Record]:
    notes.skipped += faults
    among = Finder(tree, without={image for each in parts for image in each.images})
    found = []
    for each in parts:
        masks = list(zip(each.labels, among.find(each.labels, each.file), strict=True))
        found.append(each.with_labels(masks))
    entries = []
    for image, split, (name, mask) in merged(tree, found, notes, {mask for each in found for _, mask in each.labels}):
        if name and not mask:
            notes.skip(tree.absolute(image), f"its mask {name} was not found")
        else:
            entries.append((image, mask, split))
    return mask_records(tree, entries, choices.masks, notes)
