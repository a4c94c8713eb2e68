"""DOTA: a text file for each image, with the four corners of an object, its class and whether it is difficult."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import stem_of
from lenscast.datasets.formats.write_job import UNLABELLED_SPLIT, WriteJob, compact_number
from lenscast.datasets.parsing.class_lists import listed_classes
from lenscast.datasets.parsing.coordinates import bounding_box, record_with_shapes, task_classes
from lenscast.datasets.parsing.documents import LabelFileError, numbered_lines, parse_class_name, parse_coordinates
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.pairing import empty_label_files, label_files, pair_files, paired_records
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.records import Record, Shape

_FOLDER = "labelTxt"
_NUMBER = r"-?\d{1,9}(?:\.\d*)?(?:[eE][-+]?\d{1,2})?"
_SPACED = re.compile(rf"((?:{_NUMBER}(?:,\d+)?\s+){{8}})(\S.{{0,200}}?)(?:\s+([012]))?")
_WITH_COMMAS = re.compile(rf"((?:{_NUMBER}\s*[,;]\s*){{8}})(\S.{{0,200}}?)(?:\s*[,;]\s*([012]))?[,;\s]*")
_HEADER = re.compile(r"#|'?(imagesource|gsd|acquisition.dates)'?\s*:", re.IGNORECASE)


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    named = [file for file in tree.with_suffixes(".txt") if f"/{_FOLDER.lower()}" in f"/{file.lower()}"]
    files = label_files(tree, ".txt", _has_line if choices.format else _is_dota)
    if not files and named:
        files = (
            named
            if any(_has_line(tree.head(file)) for file in evenly_spaced(named, 60))
            else empty_label_files(tree, named)
        )
    if not files:
        return
    pairs = pair_files(tree, {file: stem_of(file) for file in files})
    heads = "\n".join(map(tree.head, evenly_spaced(files)))
    # With commas or tabs, the lines may as well be ICDAR's, whose last column is a text.
    weight = (0.7 if re.search(r"(?m)^\S+[,;\t] *\S+[,;\t] *\S+[,;\t]", heads) and not named else 0.87) * coverage(
        tree, len(pairs)
    )
    for task, factor in (("rotated-detect", 1), ("detect", 0.9)):
        yield FormatCandidate("dota", task, partial(_read, tree, files, pairs, task), weight * factor)


def _match(line: str) -> re.Match[str] | None:
    return _SPACED.fullmatch(line) or _WITH_COMMAS.fullmatch(line)


def _matches(head: str) -> Iterator[re.Match[str]]:
    return filter(None, (_match(line.strip()) for line in head.split("\n")[:20]))


def _has_line(head: str) -> bool:
    return any(_matches(head))


def _is_dota(head: str) -> bool:
    """A class is a word, which tells the line from YOLO's. Only with its flag does it differ from ICDAR's."""
    stated = bool(re.match(r"\s*'?imagesource'?\s*:", head))
    return stated or any(
        re.fullmatch(r"[^\W\d][^\s,;\"]*( [^\W\d]\S*)*", found[2])
        and (found[3] or not re.search("[,;\t]", found[1]))
        and max(map(abs, _corners(found))) > 2
        for found in _matches(head)
    )


def _corners(found: re.Match[str]) -> list[float]:
    return parse_coordinates(found[1].split() if found.re is _SPACED else re.findall(_NUMBER, found[1]))


def _read(tree: FileTree, files: list[str], pairs: dict[str, str], task: str, notes: ReadNotes) -> Iterator[Record]:
    def parse(file: str, image: str) -> Record | None:
        shapes = []
        for number, line in numbered_lines(file):
            try:
                if found := _match(line):
                    name, outline = parse_class_name(found[2]), _corners(found)
                    label = by_word.get(name) or notes.spelled(name)
                    shapes.append(Shape(label, bounding_box(outline), [outline], ignore=found[3] in ("1", "2")))
                elif line.strip(",;") and not _HEADER.match(line):
                    raise ValueError("not an object")
            except ValueError:
                raise LabelFileError(file, f"line {number} is not eight coordinates and a class") from None
        return record_with_shapes(image, shapes, None, notes)

    notes.list_classes(task_classes(task, listed_classes(tree, files)))
    by_word = {word: name for name, word in _words(notes.classes).items()}
    return paired_records(tree, notes, files, pairs, _has_line, parse, listed_splits(tree))


def _words(classes: list[str]) -> dict[str, str]:
    """Other tools split a line at every space, so a class is written with hyphens, as DOTA's own are."""
    words = {name: "-".join(name.split()) for name in classes}
    uses = Counter(words.values())
    return {name: word if uses[word] == 1 else name for name, word in words.items()}


def write(job: WriteJob) -> None:
    words = _words(job.classes)
    for item in job.items():
        job.save(f"{item.split}/images/{item.name}", item.data)
        lines = []
        for shape in job.shapes(item.record):
            job.warn_of_unsupported(item, shape, "polygons")
            corners = (str(compact_number(value)) for outline in shape.polygons or () for value in outline)
            lines.append(" ".join([*corners, words[shape.label], str(int(shape.ignore))]))
        if item.split != UNLABELLED_SPLIT:
            job.save_lines(f"{item.split}/{_FOLDER}/{item.stem}.txt", lines)
    job.save_classes()
