"""The JSON that `predict --json` and `suggest --json` print. It holds a model's guesses, so they become proposals."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from lenscast.core import images
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import suffix_of
from lenscast.datasets.parsing.documents import (
    MALFORMED,
    parse_class_name,
    parse_coordinate,
    parse_coordinates,
    read_json,
)
from lenscast.datasets.parsing.merging import FileEntries, count_images, merge_entries, resolve_entries
from lenscast.datasets.parsing.predictions import LEFT_OUT, WARNING, WEIGHT, Answer
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.labels.records import Record

_START = re.compile(r'\s*(\{\s*"suggestions"\s*:\s*)?\[\s*\{')
_KEYS = re.compile(r'"(scores?|unfamiliar)"\s*:|"(objects|regions|lines)"\s*:\s*\[\s*]')
_TASKS = {  # by the key that shows it; the first that fits
    "heat": "anomaly",
    "labels": "multi-label",
    "objects": "detect",
    "regions": "segment",
    "lines": "text-detect",
    "label": "classify",
    "text": "text-recognize",
}
_OBJECT_TASKS = {"angle": "rotated-detect", "polygons": "instance-segment"}  # by a key of an object


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    parts = []
    for file in tree.matching(partial(_may_hold_answers, tree)):
        content = read_json(tree.peek(file))
        answers = content["suggestions"] if isinstance(content, dict) else content
        if isinstance(answers, list) and all(
            isinstance(each, dict) and isinstance(each.get("file"), str) for each in answers
        ):
            names = [each["file"].encode(errors="replace").decode() for each in answers]
            parts.append(resolve_entries(tree, file, names, answers))
    answers = [each for part in parts for each in part.labels]
    key = next((key for key in _TASKS if any(key in each for each in answers)), None)
    # Predictions for images that are elsewhere do not keep those at hand from being imported.
    if key and (count_images(parts) or not tree.images):
        keys: set[str] = set()
        with suppress(*MALFORMED):
            keys.update(name for each in answers for item in each.get("objects", ()) for name in item)
        task = next((task for name, task in _OBJECT_TASKS.items() if name in keys), _TASKS[key])
        yield FormatCandidate("predictions", task, partial(_read, tree, parts, key), 1.05 * WEIGHT)


def _may_hold_answers(tree: FileTree, path: str) -> bool:
    if suffix_of(path) != ".json":
        return False
    head = tree.head(path)
    return bool(_START.match(head) and '"file"' in head and _KEYS.search(head))


def _read(tree: FileTree, parts: list[FileEntries[Answer]], key: str, notes: ReadNotes) -> Iterator[Record]:
    if not count_images(parts):
        raise LenscastError(f"{tree.peek(parts[0].file)} holds predictions for images that were not found.")
    notes.warnings.append(WARNING)
    listed = {image for part in parts for image in part.images}
    for image, _, given in merge_entries(tree, parts, notes, masks=set(tree.images)):
        record = Record(tree.absolute(image))
        try:
            if given.get("page") is not None or given.get("frame") is not None:
                notes.tally(LEFT_OUT, image)
            elif key in given:
                answer, header = _checked(given, key), images.read_header(record.path)
                record.width, record.height = header.width, header.height
                notes.classes = notes.classes or list(map(parse_class_name, given.get("areas", ())))
                notes.answers[record.path] = answer
        except (*MALFORMED, images.ImageError):
            notes.tally("Predictions that cannot be read, left out", image)
        yield record
    yield from (Record(tree.absolute(image)) for image in tree.images if image not in listed)


def _checked(given: Answer, key: str) -> Answer:
    """Return what a proposal is made of, with the types that it must have, since the file may have been edited."""
    if key == "heat":
        return {"score": parse_coordinate(given["score"]), "passes": bool(given["passes"])}
    if key == "labels":
        scores = given.get("scores") or {}
        if isinstance(scores, list):
            scores = dict(zip(given["labels"], scores, strict=True))
        return {
            "labels": list(map(parse_class_name, given["labels"])),
            "scores": {parse_class_name(name): parse_coordinate(score) for name, score in scores.items()},
        }
    if key in ("label", "text"):
        return {key: None} | _fields({name: given.get(name) for name in (key, "score")})
    if key != "lines" and not all(item["label"] for item in given[key]):
        raise ValueError("an object has no class")
    return {key: list(map(_fields, given[key]))}


def _fields(item: Answer) -> Answer:
    return {name: parse(item[name]) for name, parse in _FIELDS.items() if item.get(name) is not None}


def _pairs(points: list[list[Any]]) -> list[list[float]]:
    return [parse_coordinates([x, y]) for x, y, *_ in points]


def _flat(values: list[Any]) -> list[float]:
    return [
        value for pair in _pairs([list(pair) for pair in zip(values[::2], values[1::2], strict=True)]) for value in pair
    ]


_FIELDS: dict[str, Any] = {
    "label": parse_class_name,
    "text": lambda text: str(text).encode(errors="replace").decode(),
    "score": parse_coordinate,
    "angle": parse_coordinate,
    "box": _flat,
    "points": _pairs,
    "point_scores": parse_coordinates,
    "polygon": _pairs,
    "polygons": lambda outlines: [_flat(outline) for outline in outlines if outline],
}
