"""Parses text files with an image on each line: label lists, and split lists such as `ImageSets/Main/val.txt`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, name_of, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.parsing.class_lists import is_class_list
from lenscast.datasets.parsing.documents import numbered_lines
from lenscast.datasets.parsing.folder_names import exact_split
from lenscast.datasets.parsing.merging import FileEntries, resolve_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions
from lenscast.datasets.parsing.resolve_paths import ImageResolver, image_resolver
from lenscast.datasets.parsing.value_labels import TEXT_LIST_ENDING, detect_values

_ENDING = "|".join(sorted(suffix[1:] for suffix in SUFFIXES))
_PATH_END = re.compile(rf"""\.(?:{_ENDING})(["']?)(?: *([\t,;|]) *|( ) *|$)""", re.IGNORECASE)
_FIRST_WORD_END = re.compile(r"""(["']?)(?: *([\t,;|]) *|( ) *|$)""")
_IMAGE_LIST_NAME = re.compile(r"(.*?)(?<![a-z])(imgs?|images?)((?:\.\w+)?)", re.IGNORECASE)
_LABEL_LIST_NAME = re.compile(r"(.*?)(?<![a-z])(labels?|masks?)((?:\.\w+)?)", re.IGNORECASE)
_NOT_LABELS = re.compile(r"licen[cs]e|readme|credit|attribution|copying|notice|checksum|md5|sha\d|\.md$|\.log$", re.I)
_OTHER_KINDS = frozenset({".xml", ".json", ".yaml", ".yml", ".html", ".py", ".ipynb", ".sh", ".toml", ".zip", ".pdf"})
_BOXES = re.compile(r"(?:^|[ ,;\t])(?:-?[\d.]+[ ,;\t]+){3}-?[\d.]+(?:$|[ ,;\t])")
_SPLIT_LIST_NAME = re.compile(r"([a-z]+?)[-_ ]?(?:list|set|files|images|ids)?\d*\.txt", re.IGNORECASE)


class ListEntry(NamedTuple):
    line: int
    path: str  # absolute; where it should be, if it was not found
    value: str  # a label, a text or a mask's absolute path; '' if the line has none
    found: bool


class ListLine(NamedTuple):
    number: int
    name: str
    value: str


@dataclass(slots=True)
class ListFile:
    file: str
    lines: list[ListLine]
    faults: list[int]  # the numbers of lines that name no image
    separator: str  # the separator on the last line
    quoted: bool  # in the manner of ICDAR: word_1.png, "text"
    companion: str | None = None  # the second file of a pair of lists, which has the labels


def read_list(
    path: str | PathLike[str], root: str | PathLike[str] | None = None, delimiter: str | None = None
) -> list[ListEntry]:
    """Return the entries of one list. Images are searched for from `root`, or else around the list."""
    path = Path(path).expanduser().resolve()
    own = FileTree(path.parent, path.name)
    listed = parse_list(own, first_of_pair(own, path.name), delimiter)
    if listed.faults:
        raise LenscastError(f"{path}, line {listed.faults[0]} names no image.")
    tree = own if root is None else FileTree(Path(root).expanduser().resolve(), path.name)
    found = image_resolver(tree).find([line.name for line in listed.lines], path.name)
    values = [line.value for line in listed.lines]
    if all(suffix_of(value) in SUFFIXES for value in values):
        masks = ImageResolver(tree, without=set(found)).find(values, path.name)
        values = [tree.absolute(mask or value) for mask, value in zip(masks, values, strict=True)]
    return [
        ListEntry(line.number, tree.absolute(image or line.name.replace("\\", "/")), value, image is not None)
        for line, image, value in zip(listed.lines, found, values, strict=True)
    ]


def list_files(tree: FileTree) -> list[ListFile]:
    """Parse the source's lists, whatever their extension. Call it through `tree.once`."""
    files = [first_of_pair(tree, tree.only)] if tree.only else []
    files = [file for file in files if _is_list(tree, file)] or tree.matching(lambda path: _is_list(tree, path))
    partners = {companion_of(tree, file) for file in files}
    return [parse_list(tree, file) for file in files if file not in partners]


def parse_list(tree: FileTree, file: str, delimiter: str | None = None) -> ListFile:
    rows = [row for row in numbered_lines(tree.absolute(file)) if row[1].strip(",;")]
    if partner := companion_of(tree, file):
        return _parse_pair(tree, file, rows, partner)
    # A list may leave out the suffixes. Then a name ends at the first separator.
    pattern = _PATH_END if any(_PATH_END.search(text) for _, text in rows[:100]) else _FIRST_WORD_END
    listed = ListFile(file, [], [], "", False)
    for number, text in rows:
        if delimiter and delimiter in text and (delimiter != " " or pattern is _FIRST_WORD_END):
            name, listed.separator, value = text.partition(delimiter)
        elif (end := pattern.search(text)) and not text.startswith("# "):
            name, value = text[: end.start(1)], text[end.end() :]
            name = name.removeprefix(end[1]) if end[1] else name
            listed.separator = end[2] or end[3] or listed.separator
            listed.quoted = end[2] == "," and not end[1] and value.startswith('"')
            if "\t" in name and not value:  # the label comes first, perhaps after a row number
                value, name = name.split("\t")[-2:]
        else:
            if listed.lines and not text.startswith("#"):  # above the first entry, it is a title or a header
                listed.faults.append(number)
            continue
        listed.lines.append(ListLine(number, name.strip(), value.strip()))
    listed.lines = _unquote_values(listed)
    return listed


def companion_of(tree: FileTree, file: str) -> str | None:
    """Return `NAME_label.txt` for `NAME_img.txt`, if it exists."""
    return _counterpart(tree, file, _IMAGE_LIST_NAME, _LABEL_LIST_NAME)


def first_of_pair(tree: FileTree, file: str) -> str:
    other = _counterpart(tree, file, _LABEL_LIST_NAME, _IMAGE_LIST_NAME)
    return other if other and companion_of(tree, other) == file else file


def _counterpart(tree: FileTree, file: str, own: re.Pattern[str], other: re.Pattern[str]) -> str | None:
    if not (found := own.fullmatch(name_of(file))):
        return None
    for path in tree.files_in(folder_of(file)):
        if (match := other.fullmatch(name_of(path))) and match.group(1, 3) == found.group(1, 3):
            paths = file if own is _IMAGE_LIST_NAME else path
            ends = [_PATH_END.search(line.strip()) for line in tree.head(paths).split("\n")[:-1]]
            if not any(end and end.end() < len(end.string) for end in ends):  # else it has labels of its own
                return path
    return None


def _parse_pair(tree: FileTree, file: str, rows: list[tuple[int, str]], partner: str) -> ListFile:
    values = numbered_lines(tree.absolute(partner))
    if len(values) != len(rows):
        raise LenscastError(
            f"{tree.absolute(file)} has {len(rows):,} lines, but {name_of(partner)} has {len(values):,}. "
            "Paired lists need one label for each image, in the same order."
        )
    lines = [ListLine(number, name.strip('"'), value) for (number, name), (_, value) in zip(rows, values, strict=True)]
    listed = ListFile(file, lines, [], "", False, partner)
    listed.lines = _unquote_values(listed)
    return listed


def _unquote_values(listed: ListFile) -> list[ListLine]:
    """Remove quotation marks if every line has them or a spreadsheet added them.

    Otherwise they are part of the text.
    """
    values = [line.value for line in listed.lines]
    if listed.separator in (",", ";") and all(value.endswith(listed.separator) for value in values):
        values = [value.rstrip(listed.separator) for value in values]  # a spreadsheet's empty columns
    wrapped = [len(value) > 1 and value[0] == value[-1] == '"' for value in values]
    always = all(quoted or not value for quoted, value in zip(wrapped, values, strict=True))
    listed.quoted &= always
    for index, value in enumerate(values):
        if wrapped[index] and listed.quoted and "\\" in value:
            values[index] = re.sub(r'\\(["\\])', r"\1", value[1:-1])
        elif wrapped[index] and (always or '""' in value or re.search(r'[,;\t]|^"\s|\s"$', value)):
            values[index] = value[1:-1].replace('""', '"')
    return [ListLine(line.number, line.name, value) for line, value in zip(listed.lines, values, strict=True)]


def _is_list(tree: FileTree, path: str) -> bool:
    if suffix_of(path) in _OTHER_KINDS | SUFFIXES or (not tree.only and _NOT_LABELS.search(name_of(path))):
        return False
    if is_class_list(tree, path):
        return False
    lines = [line.strip() for line in tree.head(path).split("\n") if line.strip(" \t,;") and line[0] != "#"]
    ends = [end for line in lines if (end := _PATH_END.search(line))]
    if suffix_of(path) in (".csv", ".tsv") and any(end[2] or re.search("[,;\t]", end.string) for end in ends):
        return False
    credits = sum("://" in end.string[end.end() :] for end in ends)
    return bool(ends) and 2 * len(ends) >= len(lines) - 3 and 2 * credits < len(ends)


def list_kind(file: ListFile) -> str:
    """Tell what follows the paths: 'values', 'polygons' as PaddleOCR writes them, or 'boxes'."""
    values = [line.value for line in evenly_spaced(file.lines, 50) if line.value]
    if file.file.endswith(TEXT_LIST_ENDING) and not any('"points"' in value for value in values):
        return "values"
    if values and all(re.match(r'"?\[\s*(\{|])', value) for value in values):
        return "polygons"
    multi_hot = all(re.fullmatch(r"[01](?:[ ,;\t]+[01])*[,;]?", value) for value in values)
    return "boxes" if not multi_hot and all(map(_BOXES.search, values)) else "values"


def detect_lists(
    format: str, tree: FileTree, choices: ReadOptions, files: list[ListFile], hint: str = ""
) -> Iterator[FormatCandidate]:
    if files := [file for file in files if file.lines]:
        hint = hint or " ".join(name_of(file.file) for file in files)
        yield from detect_values(
            format, 0.65, tree, choices, list_entries(tree, files), skipped_lines(tree, files), hint
        )


def list_entries(tree: FileTree, files: Sequence[ListFile]) -> list[FileEntries[str]]:
    parts = []
    for file in files:
        values = [line.value for line in file.lines]
        parts.append(resolve_entries(tree, file.file, [line.name for line in file.lines], values, rank=not any(values)))
        parts[-1].companion = file.companion
    return parts


def skipped_lines(tree: FileTree, files: Sequence[ListFile]) -> list[Skipped]:
    return [
        Skipped(f"{tree.absolute(file.file)}, line {number}", "it names no image")
        for file in files
        for number in file.faults
    ]


def listed_splits(tree: FileTree, prefer: str = "Main", among: ImageResolver | None = None) -> dict[str, str]:
    """Return the split of each listed image. Where lists disagree, those in the folder named `prefer` win."""
    lists = []
    for path in tree.with_suffixes(".txt"):
        if (found := _SPLIT_LIST_NAME.fullmatch(name_of(path))) and (
            exact_split(found[1]) or found[1].lower() == "trainval"
        ):
            split = exact_split(found[1])
            lists.append((name_of(folder_of(path)) != prefer, split is None, split != "train", path, split or "train"))
    splits: dict[str, str] = {}
    for *_, path, split in sorted(lists):
        for image in listed_images(tree, path, among):
            splits.setdefault(image, split)
            tree.mark_used(path)
    return splits


def listed_images(tree: FileTree, file: str, among: ImageResolver | None = None) -> list[str]:
    names = [line.strip('"') for _, line in numbered_lines(tree.peek(file))]
    return list(filter(None, (among or image_resolver(tree)).find(names, file)))
