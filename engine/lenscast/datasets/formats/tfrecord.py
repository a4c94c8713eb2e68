"""TFRecord files of images, with the feature names of TensorFlow's Object Detection API, Slim and DeepLab."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from lenscast.core import images, limits
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import name_of, stem_of, suffix_of
from lenscast.core.parallel import iterating
from lenscast.datasets.formats.write_job import OutputImage, WriteJob
from lenscast.datasets.parsing.class_lists import ClassList, ClassLists
from lenscast.datasets.parsing.coordinates import NORMALISED, record_with_shapes
from lenscast.datasets.parsing.documents import MALFORMED, read_text
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.mask_legends import mask_records
from lenscast.datasets.parsing.pages import MaskEntry
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.datasets.parsing.unpacking import Unpacker, encode_image, encoded_suffix
from lenscast.datasets.tfrecord import Example, encode_example, is_tfrecord, read_examples, record_writer
from lenscast.labels import masks, rle
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_MASK_FEATURE = "image/segmentation/class/encoded"

_IMAGE_KEYS = ("image/encoded", "image_raw", "image", "img_raw", "img", "image_bytes", "encoded")
_NAME_KEYS = ("image/filename", "filename", "file_name", "image_name", "image/source_id")
_LABEL_KEYS = ("image/class/label", "label", "class", "target", "image/label")
_TEXT_KEYS = ("image/text", "text", "transcription")
_MASK_KEYS = (_MASK_FEATURE, "mask", "mask_raw", "segmentation_mask")
_SUFFIX = re.compile(r"\.(tfrecords?|records?|tfrec)(\b|_)", re.IGNORECASE)


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = tree.matching(lambda path: _SUFFIX.search(name_of(path)) or _begins_with_record(tree, path))
    if not (files := [file for file in files if "tfevents" not in file]):
        return
    keys: set[str] = set()
    for file in evenly_spaced(files, 5):
        with iterating(read_examples(tree.absolute(file))) as examples:
            keys.update(key for example in itertools.islice(examples, 20) for key in example)
    if keys.isdisjoint(_IMAGE_KEYS):
        raise LenscastError(
            f"{tree.absolute(files[0])} holds no images: none of its features ({', '.join(sorted(keys)[:10])}) is "
            f"called {' or '.join(_IMAGE_KEYS[:3])}."
        )
    features_by_task = {
        "detect": ["image/object/bbox/xmin"],
        "segment": _MASK_KEYS,
        "text-recognize": _TEXT_KEYS,
        "classify": _LABEL_KEYS,
    }
    tasks = [task for task, names in features_by_task.items() if not keys.isdisjoint(names)] or ["classify"]
    for index, task in enumerate(tasks):
        yield FormatCandidate("tfrecord", task, partial(_read, tree, files, task, choices), 0.5 if index else 0.55)


def _begins_with_record(tree: FileTree, path: str) -> bool:
    try:
        return is_tfrecord(tree.peek(path))
    except OSError:
        return False


def _read(tree: FileTree, files: list[str], task: str, choices: ReadOptions, notes: ReadNotes) -> Iterator[Record]:
    lists = ClassLists(tree, _label_maps(tree))
    masked: list[MaskEntry] = []
    for file in files:
        path = tree.absolute(file)
        unpacker, split = Unpacker(path, notes), split_of(file)
        names = lists.near(file).names if task in ("classify", "detect") else {}
        notes.classes = list(dict.fromkeys([*notes.classes, *names.values()]))
        for index, example in enumerate(read_examples(path), 1):
            tree.progress(f"Unpacking {name_of(file)}", index, 0)
            try:
                name = _text(_first(example, _NAME_KEYS) or f"{index:06}")
                image = unpacker.save(name, _image_bytes(example, _first(example, _IMAGE_KEYS)))
                if task == "segment":
                    stored = _first(example, _MASK_KEYS)
                    mask = stored and unpacker.save(f"{stem_of(name)}_mask.png", _image_bytes(example, stored))
                    masked.append((tree.relative(image), mask and tree.relative(mask), split))
                elif record := _record(image, example, task, names, notes):
                    record.split = split
                    yield record
            except (*MALFORMED, images.ImageError):
                notes.skip(f"{path}, record {index}", "it has no image, or its features do not fit together")
        unpacker.finish()
    yield from mask_records(tree, masked, choices.masks, notes)


def _record(image: str, example: Example, task: str, names: dict[int, str], notes: ReadNotes) -> Record | None:
    if task == "text-recognize":
        return Record(image, text=_text(_first(example, _TEXT_KEYS) or "") or None)
    if task == "classify":
        number, text = _first(example, _LABEL_KEYS), _first(example, ["image/class/text"])
        return Record(image, label=None if number is None and not text else _class(number, text, names))
    boxes = list(zip(*(example.get(f"image/object/bbox/{corner}", []) for corner in _CORNERS), strict=True))
    if not np.isfinite(boxes).all():
        raise ValueError("not a box")

    def each(name: str) -> list[Any]:
        return example.get(f"image/object/{name}") or [None] * len(boxes)

    shapes = []
    columns = boxes, each("class/label"), each("class/text"), each("is_crowd"), each("difficult")
    for box, number, text, crowd, difficult in zip(*columns, strict=True):
        shapes.append(Shape(_class(number, text, names), list(box), ignore=bool(crowd or difficult)))
    record = record_with_shapes(image, shapes, NORMALISED, notes)
    for shape, png in zip(shapes, each("mask"), strict=True):
        if record and png:
            region = masks.resize_mask(masks.codes(masks.stored_values(png), "indices"), record.width, record.height)
            shape.rle = rle.encode(region > 0) if region.any() else None
    return record


def _class(number: Any, text: Any, names: dict[int, str]) -> str:
    return _text(text or "") or names.get(number) or ("object" if number is None else _text(number))


def _first(example: Example, names: Iterable[str]) -> Any:
    return next((example[name][0] for name in names if example.get(name)), None)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _image_bytes(example: Example, data: bytes) -> bytes:
    """Return an image file's bytes for a feature that holds either an encoded image or raw pixels."""
    height, width = (_first(example, [f"image/{side}", side]) or 0 for side in ("height", "width"))
    bare = height > 0 < width and len(data) in (height * width, height * width * 3, height * width * 4)
    if (encoded_suffix(data) and not (bare and data.startswith(b"BM"))) or not bare:
        return data
    return encode_image(np.frombuffer(data, np.uint8).reshape(height, width, -1))


def _label_maps(tree: FileTree) -> list[ClassList]:
    files = [path for path in (tree.files_in("") if tree.only else tree.paths) if suffix_of(path) == ".pbtxt"]
    maps = (_label_map(tree, file) for file in files if re.search(r"\bitem\s*:?\s*\{", tree.head(file)))
    return [listed for listed in maps if listed.names]


def _label_map(tree: FileTree, file: str) -> ClassList:
    names = {}
    quoted = r"""(["'])((?:\\.|(?!\1)[^\\\n])*)\1"""
    text = read_text(tree.peek(file), limits.SETTINGS_BYTES)
    for item in re.split(r"(?:^|[\n}])[ \t]*item\s*:?\s*\{", text):
        index = re.search(r"(?m)(?:^|[\s,])id\s*:\s*(\d{1,9})\b", re.sub(quoted, "", item))
        name = re.search(rf"\bdisplay_name\s*:\s*{quoted}", item) or re.search(rf"\bname\s*:\s*{quoted}", item)
        if index and name:
            names[int(index[1])] = re.sub(r"\\(.)", r"\1", name[2])
    return ClassList(file, dict(sorted(names.items())))


def write(job: WriteJob) -> None:
    writers: dict[str, Callable[[bytes], None]] = {}
    with ExitStack() as stack:
        # To the Object Detection API, an image with no boxes is background.
        for item in job.items(unlabelled=job.label_kind != LabelKind.BOXES, plain=True):
            if item.split not in writers:
                writers[item.split] = stack.enter_context(record_writer(job.folder / f"{item.split}.tfrecord"))
            writers[item.split](encode_example(_image_features(item) | _label_features(job, item)))
    if job.label_kind == LabelKind.BOXES:
        escaped = (name.replace("\\", "\\\\").replace('"', '\\"') for name in job.classes)
        items = (f'item {{\n  id: {number}\n  name: "{name}"\n}}' for number, name in enumerate(escaped, 1))
        job.save_lines("label_map.pbtxt", items)
    elif job.classes:
        job.save_classes()


def _image_features(item: OutputImage) -> dict[str, Any]:
    return {
        "image/encoded": item.data,
        "image/format": "png" if item.name.endswith(".png") else "jpeg",
        "image/filename": item.name,
        "image/source_id": item.stem,
        "image/key/sha256": hashlib.sha256(item.data).hexdigest(),
        "image/width": item.record.width,
        "image/height": item.record.height,
    }


def _label_features(job: WriteJob, item: OutputImage) -> dict[str, Any]:
    record = item.record
    if job.label_kind == LabelKind.BOXES:
        return _object_features(job, item)
    if job.label_kind == LabelKind.MASK:
        png = job.mask_png(record, palette=False)  # TensorFlow would turn a palette into colours
        return {_MASK_FEATURE: png, "image/segmentation/class/format": "png"} if png else {}
    if record.label:
        return {"image/class/label": job.numbers[record.label], "image/class/text": record.label}
    return {"image/text": record.text} if record.text else {}


def _object_features(job: WriteJob, item: OutputImage) -> dict[str, Any]:
    record, shapes = item.record, item.record.shapes or []
    boxes = np.array([shape.box for shape in shapes], float).reshape(-1, 4) / ([record.width, record.height] * 2)
    features: dict[str, Any] = {f"bbox/{corner}": column for corner, column in zip(_CORNERS, boxes.T, strict=True)}
    features["class/label"] = np.array([job.numbers[shape.label] + 1 for shape in shapes], int)
    features["class/text"] = [shape.label for shape in shapes]
    features["is_crowd"] = np.array([shape.ignore for shape in shapes], int)
    if any(shape.rle for shape in shapes):
        # Every object needs one. That of a plain box is empty, so that it stays a box.
        regions = (
            masks.region(shape, record.width, record.height) & bool(shape.rle or shape.polygons) for shape in shapes
        )
        features["mask"] = [encode_image(region.astype(np.uint8)) for region in regions]
    for shape in shapes:
        job.warn_of_unsupported(item, shape, "rle")
    return {f"image/object/{name}": values for name, values in features.items()}
