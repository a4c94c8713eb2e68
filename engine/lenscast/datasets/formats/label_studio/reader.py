"""Label Studio's exports: a list of tasks with their annotations, or in JSON-MIN a flat row for each annotation."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote

from lenscast.core import images
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of, natural_key, suffix_of
from lenscast.datasets.formats.label_studio.results import Value, is_region, parse_results
from lenscast.datasets.parsing.coordinates import Size
from lenscast.datasets.parsing.documents import MALFORMED, LabelFileError, parse_coordinate, read_json
from lenscast.datasets.parsing.folder_names import exact_split, split_of
from lenscast.datasets.parsing.instance_masks import OBJECT_CLASS
from lenscast.datasets.parsing.merging import FileEntries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions
from lenscast.datasets.parsing.regions import POINTS, SKELETON, Annotation, Export, Region, export_candidates
from lenscast.datasets.parsing.resolve_paths import image_resolver
from lenscast.labels.records import Shape

_SIGNATURE = re.compile(
    r'"(from_name|lead_time|was_cancelled|file_upload|original_width|(rectangle|polygon|brush|keypoint|ellipse)labels)"\s*:'
    r'|"annotation_id"\s*:|"format"\s*:\s*"rle"|^\s*\[\s*\{\s*("id"\s*:\s*\d+\s*,\s*)?"(annotations|data)"\s*:'
)
_ROW_KEYS = frozenset({"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement"})
_TEXT_FIELD = re.compile(r"(?i)text|transcri|caption|answer|ocr")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_MIN_ROWS = 20  # needed to tell texts from choices by how seldom they repeat


@dataclass(slots=True)
class _Task:
    file: str
    name: str  # its image's URL
    split: str | None
    results: list[Value] | None = None  # None if nobody has labelled it
    rank: tuple[Any, ...] = field(default_factory=tuple)  # of several annotations, the highest is read
    predicted: bool = False
    score: float | None = None


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    found = tree.matching(lambda path: suffix_of(path) in (".json", "") and _SIGNATURE.search(tree.head(path)))
    tasks: dict[tuple[str | None, str], _Task] = {}
    for file in found:
        tree.progress(f"Reading {name_of(file)}", 0, 0)
        for task in _tasks_in(tree, file):
            earlier = tasks.setdefault(key := (split_of(file), task.name), task)
            tasks[key] = task if task.rank > earlier.rank else earlier
    if not tasks:
        return
    rows = defaultdict(list)
    for done, (task, image) in enumerate(zip(tasks.values(), _find_images(tree, list(tasks.values())), strict=True)):
        tree.progress("Reading annotations", done, len(tasks))
        rows[task.file, task.split or split_of(task.file)].append((task.name, image, _annotation(tree, task, image)))
    export = Export(
        [
            FileEntries(file, [row[0] for row in own], [row[1] for row in own], [row[2] for row in own], split=split)
            for (file, split), own in rows.items()
        ]
    )
    _join_lone_points(list(export.annotations()))
    regions = (region for each in export.annotations() for region in each.regions)
    for name in sorted({name for region in regions for name, _ in region.keypoints}, key=natural_key):
        export.keypoints.add([name])  # in an order that does not depend on the clicks
    yield from export_candidates("label-studio", tree, export)


def _tasks_in(tree: FileTree, file: str) -> list[_Task]:
    if not (suffix_of(file) or tree.head(file).lstrip().startswith(("[", "{"))):
        return []
    content = read_json(tree.peek(file))
    items = [item for item in (content if isinstance(content, list) else [content]) if isinstance(item, dict)]
    try:
        if any(isinstance(item.get("data"), dict) or isinstance(item.get("task"), dict) for item in items):
            return [task for item in items for task in _full_task(file, item)]
        rows = [item for item in items if _image_key(item)]
        if any("lead_time" in row or "annotator" in row or any(map(_holds_regions, row.values())) for row in rows):
            return list(_flat_tasks(file, rows))
    except MALFORMED:
        raise LabelFileError(tree.peek(file), "its tasks are not as Label Studio writes them") from None
    return []


def _image_key(data: Value) -> str | None:
    urls = [
        key
        for key, value in data.items()
        if isinstance(value, str) and (key == "image" or images.SUFFIX.search(value[:2000]))
    ]
    return min(urls, key=lambda key: key not in ("image", "ocr"), default=None)


def _new_task(file: str, data: Value, key: str) -> _Task:
    split = next((exact_split(data[name]) for name in ("split", "subset") if isinstance(data.get(name), str)), None)
    return _Task(file, data[key][:2000].encode(errors="replace").decode(), split)


def _full_task(file: str, item: Value) -> Iterator[_Task]:
    """The ground truth counts, or else the newest annotation. A target storage has a file for each annotation."""
    if isinstance(item.get("task"), dict):
        item = item["task"] | {"annotations": [item]}
    if not (key := _image_key(item["data"])):
        return
    yield _new_task(file, item["data"], key)
    for predicted, given in (
        (True, item.get("predictions")),
        (False, item.get("annotations") or item.get("completions")),
    ):
        for each in given or ():
            if isinstance(each, dict) and not (each.get("was_cancelled") or each.get("skipped")):
                task = _new_task(file, item["data"], key)
                task.results, task.predicted = list(each.get("result") or ()), predicted
                task.rank = not predicted, bool(each.get("ground_truth")), _time(each)
                task.score = parse_coordinate(each["score"]) if predicted and each.get("score") else None
                yield task


def _time(annotation: Value) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _holds_regions(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) and "original_width" in each for each in value)


def _flat_tasks(file: str, rows: list[Value]) -> Iterator[_Task]:
    """JSON-MIN has a field for each control of the labelling form. A lone choice or text is only a string there."""
    fields = [_string_fields(row) for row in rows]
    values = defaultdict(list)
    for row, own in zip(rows, fields, strict=True):
        for name in own:
            values[name].append(row[name])
    texts = {
        name
        for name, given in values.items()
        if _TEXT_FIELD.search(name) or (len(given) >= _MIN_ROWS and 2 * len(set(given)) > len(given))
    }
    for row, own in zip(rows, fields, strict=True):
        task, results = _new_task(file, row, _image_key(row) or ""), _flat_regions(row)
        regions = list({result["id"]: result for result in results}.values())
        for name, given in row.items():
            if isinstance(given, dict) and given.keys() & {"choices", "text", "taxonomy"}:
                results.append({"value": given})
            elif (
                isinstance(given, list)
                and given
                and all(isinstance(each, dict) and "taxonomy" in each for each in given)
            ):
                results += [{"value": each} for each in given]
            elif (
                regions
                and _TEXT_FIELD.search(name)
                and (name in own or (isinstance(given, list) and not _holds_regions(given)))
            ):
                _add_texts(regions, given if isinstance(given, list) else [given])
            elif name in own:
                results.append({"value": {"text" if name in texts else "choices": [given]}})
        if results or row.get("annotation_id") is not None:
            task.results, task.rank = results, (True, False, _time(row))
        yield task


def _string_fields(row: Value) -> list[str]:
    """The task's own data comes first, then its id, and then the answers. In another order, only the last is one."""
    keys, image = list(row), _image_key(row) or ""
    strings = [key for key in keys if isinstance(row[key], str) and row[key] and key not in _ROW_KEYS]
    strings = [key for key in strings if key not in (image, "split", "subset")]
    if row.get("annotation_id", 0) is None:
        return []
    if "id" in row and "annotator" in row and keys.index(image) < keys.index("id") < keys.index("annotator"):
        return [key for key in strings if keys.index(key) > keys.index("id")]
    return strings[-1:]


def _flat_regions(row: Value) -> list[Value]:
    """Without ids, the fields that describe one region are found by their equal geometry."""
    results = []
    for given in row.values():
        seen: Counter[str] = Counter()
        for value in given if isinstance(given, list) else ():
            if isinstance(value, dict) and is_region(value):
                seen[place := repr([value.get(key) for key in ("x", "y", "width", "height", "points", "rle")])] += 1
                results.append(value | {"id": (place, seen[place]), "value": dict(value)})
    return results


def _add_texts(regions: list[Value], texts: list[Any]) -> None:
    """The texts come in the order of the regions. If a region has none, nothing tells which."""
    for region, text in zip(regions, texts, strict=True) if len(regions) == len(texts) else ():
        region["value"]["text"] = text.get("text") if isinstance(text, dict) else text


def _find_images(tree: FileTree, tasks: list[_Task]) -> list[str | None]:
    """An uploaded file got a random prefix, and lost the characters that Django keeps out of file names."""
    found: dict[int, str | None] = {}
    by_file = defaultdict(list)
    for index, task in enumerate(tasks):
        by_file[task.file].append(index)
    for file, indices in by_file.items():
        found |= zip(indices, image_resolver(tree).find([tasks[index].name for index in indices], file), strict=True)
    names = {index: name_of(unquote(tasks[index].name)) for index, image in found.items() if not image}
    originals = {index: _UPLOAD_PREFIX.sub("", name).casefold() for index, name in names.items()}
    uses, at_hand = Counter(originals.values()), defaultdict(list)
    for path in [*tree.whole.images, *image_resolver(tree).elsewhere()] if originals else ():
        at_hand[re.sub(r"[^-\w.]", "", name_of(path).strip().replace(" ", "_")).casefold()].append(path)
    for index, name in originals.items():
        if uses[name] == len(set(at_hand[name])) == 1:  # of two uploads with one name, nothing tells which is which
            found[index] = at_hand[name][0]
    return [found[index] for index in range(len(tasks))]


def _annotation(tree: FileTree, task: _Task, image: str | None) -> Annotation | None:
    if task.results is None:
        return None
    try:
        annotation = parse_results(task.results, partial(_image_size, tree, image))
    except (*MALFORMED, images.ImageError):
        return None if task.predicted else Annotation(problem="a region has no label, or is of a kind that is not read")
    annotation.predicted, annotation.score = task.predicted, task.score
    return annotation


def _image_size(tree: FileTree, image: str | None) -> Size:
    if image is None:  # it is only looked at for its kinds of region
        return 100, 100
    header = images.read_header(tree.peek(image))
    return header.width, header.height


def _join_lone_points(annotations: list[Annotation]) -> None:
    """Where the form has keypoints and nothing else, those of an image make one object, unless a name repeats."""
    if all(region.kind == POINTS for each in annotations for region in each.regions):
        for each in annotations:
            points = [point for region in each.regions for point in region.keypoints]
            if points and len(dict(points)) == len(points):
                each.regions = [Region(SKELETON, Shape(OBJECT_CLASS, []), points)]
