"""Reads lists and sheets that give each image one value, and infers whether it is a class, a text or a mask."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from unicodedata import normalize

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, name_of, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.core.tables.cells import MISSING
from lenscast.datasets.parsing.class_lists import (
    JOINED_WARNING,
    class_list,
    join_classes,
    listed_classes,
    names_by_index,
    split_multi_labels,
)
from lenscast.datasets.parsing.documents import parse_coordinate
from lenscast.datasets.parsing.folder_names import name_words
from lenscast.datasets.parsing.label_sets import LabelValues
from lenscast.datasets.parsing.mask_legends import mask_records
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries, settle_repeats
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, class_key, coverage
from lenscast.datasets.parsing.resolve_paths import ImageResolver
from lenscast.labels.records import Record

TEXT_LIST_ENDING = "_text.txt"  # of the lists of texts that Lenscast writes

_TEXT_WORDS = {"text", "texts", "rec", "ocr", "transcription", "transcriptions", "transcript", "word", "words"}
_CLASS_WORDS = {"class", "classes", "category", "cls"}
_ERROR = re.compile(r"#(N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)")
_DECIMAL = re.compile(r"\d{1,9}(?:[.,]\d+)?(?:[eE]\+0?\d)?")
_INDEX = re.compile(r"0|[1-9]\d{0,4}")
_DISPUTED = "Images that one file lists twice with different labels, imported as not labelled (give each one row)"


def detect_values(
    format: str,
    weight: float,
    tree: FileTree,
    choices: ReadOptions,
    parts: list[FileEntries[str]],
    errors: list[Skipped],
    hint: str,
) -> Iterator[FormatCandidate]:
    """Yield a candidate for each meaning of the values. `hint` is the name of their column or file."""
    values = [value for each in parts for value in each.labels if value]
    labelled = count_images([each for each in parts if any(each.labels)])
    are_texts = choices.task == "text-recognize" if choices.task else hint.endswith(TEXT_LIST_ENDING)
    if not values:
        weight = 0.11 if tree.only else 0.01
        yield FormatCandidate(format, "classify", partial(_read_classes, tree, parts, errors), weight, fallback=True)
    elif not are_texts and 2 * sum(suffix_of(value) in SUFFIXES for value in values) > len(values):
        read = partial(_read_masks, tree, parts, errors, choices)
        yield FormatCandidate(format, "segment", read, weight * coverage(tree, 2 * labelled))
    else:
        weight *= coverage(tree, labelled)
        classes = _as_classes(parts)
        sets, hints = LabelValues(tree, classes), set(name_words(hint))
        text, several = _text_probability(tree, classes, hints), sets.are_sets
        if several:  # combinations are many, even where labels are few
            firsts = [each.with_labels(list(map(sets.first_label, each.labels))) for each in classes]
            text = min(text, _text_probability(tree, firsts, hints))
        for task, read, chance, likely in (
            ("classify", partial(_read_classes, tree, classes, errors), 1 - text, not several),
            ("multi-label", partial(sets.read, errors), 1 - text, several),
            ("text-recognize", partial(_read_texts, tree, parts, errors), text, True),
        ):
            share = min(1, 0.1 + 2 * chance) * (1 if likely or task == choices.task else 0.5)
            yield FormatCandidate(format, task, read, weight * share, fallback=not (chance and likely))


def _as_classes(parts: list[FileEntries[str]]) -> list[FileEntries[str]]:
    """Blank out spreadsheet errors. Among numbers, also blank out NaN and n/a, and read 1.0 as 1."""
    values = {value for each in parts for value in each.labels}
    resolved = {value: "" for value in values if _ERROR.fullmatch(value)}
    blanks = {value for value in values if value.lower() in MISSING}
    numbers = {value: _integer_digits(value) for value in values - blanks - resolved.keys()}
    if numbers and all(numbers.values()):
        resolved |= numbers | dict.fromkeys(blanks, "")
    return [each.with_labels([resolved.get(value, value) for value in each.labels]) for each in parts]


def _integer_digits(value: str) -> str:
    """Return the digits of a whole number, keeping leading zeros, or '' for anything else."""
    if value.isdecimal():
        return normalize("NFKC", value)
    return (
        f"{parse_coordinate(value):.0f}" if _DECIMAL.fullmatch(value) and parse_coordinate(value).is_integer() else ""
    )


def _text_probability(tree: FileTree, parts: list[FileEntries[str]], hints: set[str]) -> float:
    """Estimate the probability that the values are texts and not classes. At 0.5, the user is asked."""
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


def _read_classes(
    tree: FileTree, parts: list[FileEntries[str]], errors: list[Skipped], notes: ReadNotes
) -> Iterator[Record]:
    notes.skipped += errors
    groups = defaultdict(list)
    for each in parts:
        groups[class_list(tree, each.file).file].append(each)
    resolved = []
    for group in groups.values():
        listed = class_list(tree, group[0].file)
        canonical = split_multi_labels({value for each in group for value in each.labels} - {""}, listed, notes)
        names = names_by_index(tree, {name for classes in canonical.values() for name in classes}, listed, notes)
        canonical = {value: [names.get(name, name) for name in classes] for value, classes in canonical.items()}
        for each in group:
            labels = [canonical.get(value, []) for value in each.labels]
            resolved.append(each.with_labels(labels))
    exact = set(notes.classes)
    listed_keys = Counter(map(class_key, exact))

    def meaning(names: list[str]) -> frozenset[str]:
        """Spellings are one class, unless the class list tells them apart."""
        return frozenset(name if listed_keys[class_key(name)] > 1 else class_key(name) for name in names)

    notes.prefer_known(name for each in resolved for names in each.labels for name in names)
    resolved, disputed = settle_repeats(resolved, meaning, [])
    for image, split, given in merge_entries(tree, resolved, notes):
        if not given:
            notes.tally(_DISPUTED if image in disputed else "Images that are listed without a label", image)
        classes = [name if name in exact else notes.spelled(name) for name in given]
        if len(classes) > 1:
            notes.tally(JOINED_WARNING, image)
        yield Record(tree.absolute(image), label=join_classes(classes) or None, split=split)


def _read_texts(
    tree: FileTree, parts: list[FileEntries[str]], errors: list[Skipped], notes: ReadNotes
) -> Iterator[Record]:
    notes.skipped += errors
    parts, disputed = settle_repeats(parts, str, "")
    for image, split, value in merge_entries(tree, parts, notes):
        if not value:
            notes.tally(_DISPUTED if image in disputed else "Images that are listed without a text", image)
        yield Record(tree.absolute(image), text=value or None, split=split)


def _read_masks(
    tree: FileTree, parts: list[FileEntries[str]], errors: list[Skipped], choices: ReadOptions, notes: ReadNotes
) -> Iterator[Record]:
    notes.skipped += errors
    among = ImageResolver(tree, without={image for each in parts for image in each.images})
    found = []
    for each in parts:
        masks = list(zip(each.labels, among.find(each.labels, each.file), strict=True))
        found.append(each.with_labels(masks))
    entries = []
    for image, split, (name, mask) in merge_entries(
        tree, found, notes, {mask for each in found for _, mask in each.labels}
    ):
        if name and not mask:
            notes.skip(tree.absolute(image), f"its mask {name} was not found")
        else:
            entries.append((image, mask, split))
    return mask_records(tree, entries, choices.masks, notes)
