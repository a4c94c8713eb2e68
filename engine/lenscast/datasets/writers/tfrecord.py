"""A TFRecord file for each split, with the features of TensorFlow's Object Detection API, Slim and DeepLab."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from lenscast.datasets.formats.tfrecord import CORNERS, MASK
from lenscast.datasets.parsing.unpacking import encode
from lenscast.datasets.tfrecord import encode_example, record_writer
from lenscast.datasets.writers.job import Item, Job
from lenscast.labels import masks


def write(job: Job) -> None:
    writers: dict[str, Callable[[bytes], None]] = {}
    with ExitStack() as stack:
        # To the Object Detection API, an image with no boxes is background.
        for item in job.items(unlabelled=job.task != "detect", plain=True):
            if item.split not in writers:
                writers[item.split] = stack.enter_context(record_writer(job.folder / f"{item.split}.tfrecord"))
            writers[item.split](encode_example(_image(item) | _labels(job, item)))
    if job.task == "detect":
        escaped = (name.replace("\\", "\\\\").replace('"', '\\"') for name in job.classes)
        items = (f'item {{\n  id: {number}\n  name: "{name}"\n}}' for number, name in enumerate(escaped, 1))
        job.save_lines("label_map.pbtxt", items)
    elif job.classes:
        job.save_classes()


def _image(item: Item) -> dict[str, Any]:
    return {
        "image/encoded": item.data,
        "image/format": "png" if item.name.endswith(".png") else "jpeg",
        "image/filename": item.name,
        "image/source_id": item.stem,
        "image/key/sha256": hashlib.sha256(item.data).hexdigest(),
        "image/width": item.record.width,
        "image/height": item.record.height,
    }


def _labels(job: Job, item: Item) -> dict[str, Any]:
    record = item.record
    if job.task == "detect":
        return _objects(job, item)
    if job.task == "segment":
        png = job.mask_png(record, palette=False)  # TensorFlow would turn a palette into colours
        return {MASK: png, "image/segmentation/class/format": "png"} if png else {}
    if record.label:
        return {"image/class/label": job.numbers[record.label], "image/class/text": record.label}
    return {"image/text": record.text} if record.text else {}


def _objects(job: Job, item: Item) -> dict[str, Any]:
    record, shapes = item.record, item.record.shapes or []
    boxes = np.array([shape.box for shape in shapes], float).reshape(-1, 4) / ([record.width, record.height] * 2)
    features: dict[str, Any] = {f"bbox/{corner}": column for corner, column in zip(CORNERS, boxes.T, strict=True)}
    features["class/label"] = np.array([job.numbers[shape.label] + 1 for shape in shapes], int)
    features["class/text"] = [shape.label for shape in shapes]
    features["is_crowd"] = np.array([shape.ignore for shape in shapes], int)
    if any(shape.rle for shape in shapes):
        # Every object needs one. That of a plain box is empty, so that it stays a box.
        regions = (
            masks.region(shape, record.width, record.height) & bool(shape.rle or shape.polygons) for shape in shapes
        )
        features["mask"] = [encode(region.astype(np.uint8)) for region in regions]
    for shape in shapes:
        job.keep_only(item, shape, "rle")
    return {f"image/object/{name}": values for name, values in features.items()}
