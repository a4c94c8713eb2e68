"""Text lists of `path label`, `path text` or `image mask`, and pairs of lists."""

import re
from collections.abc import Iterator, Sequence

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import Tree, probes
from lenscast.core.filenames import name_of, split_of
from lenscast.datasets.parsing.list_files import ListFile, list_files, parse
from lenscast.datasets.parsing.merging import Part, part
from lenscast.datasets.parsing.reading import Choices, Reading
from lenscast.datasets.parsing.value_labels import value_readings

_BOXES = re.compile(r"(?:^|[ ,;\t])(?:-?[\d.]+[ ,;\t]+){3}-?[\d.]+(?:$|[ ,;\t])")


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    files = tree.once(list_files)
    if choices.format and not files:  # the names have no suffixes, so nothing showed that these are lists
        files = [parse(tree, path) for path in tree.paths if tree.only or split_of(name_of(path))]
    elif not choices.format:
        files = [file for file in files if not file.quoted]
    yield from list_readings("list", tree, choices, [file for file in files if kind(file) == "values"])


def kind(file: ListFile) -> str:
    """What follows the paths: 'values', 'polygons' as PaddleOCR writes them, or 'boxes'."""
    values = [line.value for line in probes(file.lines, 50) if line.value]
    if file.file.endswith("_text.txt") and not any('"points"' in value for value in values):  # as Lenscast writes texts
        return "values"
    if values and all(re.match(r'"?\[\s*(\{|])', value) for value in values):
        return "polygons"
    return "boxes" if values and all(map(_BOXES.search, values)) else "values"


def list_readings(
    format: str, tree: Tree, choices: Choices, files: list[ListFile], hint: str = ""
) -> Iterator[Reading]:
    if files := [file for file in files if file.lines]:
        hint = hint or " ".join(name_of(file.file) for file in files)
        yield from value_readings(format, 0.65, tree, choices, parts_of(tree, files), faults_of(tree, files), hint)


def parts_of(tree: Tree, files: Sequence[ListFile]) -> list[Part[str]]:
    parts = []
    for file in files:
        values = [line.value for line in file.lines]
        parts.append(part(tree, file.file, [line.name for line in file.lines], values, rank=not any(values)))
    return parts


def faults_of(tree: Tree, files: Sequence[ListFile]) -> list[Skipped]:
    return [
        Skipped(f"{tree.absolute(file.file)}, line {number}", "it names no image")
        for file in files
        for number in file.faults
    ]
