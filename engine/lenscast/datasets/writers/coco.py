"""COCO: `annotations/instances_SPLIT.json`, with the images in `images/SPLIT`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from lenscast.datasets.writers.job import UNLABELLED, Job, compact
from lenscast.labels import masks, rle
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import IGNORE


def write(job: Job) -> None:
    images, annotations, count = defaultdict(list), defaultdict(list), 0
    for number, item in enumerate(job.items(), 1):
        record = item.record
        job.save(f"images/{item.split}/{item.name}", item.data)
        size = {"width": record.width, "height": record.height}
        images[item.split].append({"id": number, "file_name": item.name, **size})
        for shape in _regions(job, record) if record.mask else record.shapes or ():
            count += 1
            ids = {"id": count, "image_id": number, "category_id": job.numbers[shape.label] + 1}
            annotations[item.split].append(ids | _annotation(shape, record, job.task == "segment"))
    for split, entries in images.items():
        content = {
            "info": {"task": job.task},
            "licenses": [],
            "categories": list(_categories(job)),
            "images": entries,
            "annotations": annotations[split],
        }
        name = "image_info" if split == UNLABELLED else "instances"
        job.save(f"annotations/{name}_{split}.json", json.dumps(content, separators=(",", ":")))


def _categories(job: Job) -> Iterator[dict[str, Any]]:
    details = job.project.details
    for name, number in job.numbers.items():
        category = {"id": number + 1, "name": name, "supercategory": details.get("supercategories", {}).get(name, "")}
        if "keypoints" in details:
            skeleton = [[one + 1, other + 1] for one, other in details.get("skeleton", ())]
            category |= {"keypoints": details["keypoints"], "skeleton": skeleton}
        yield category


def _regions(job: Job, record: Record) -> Iterator[Shape]:
    """An object for each connected region of a mask. What is ignored becomes one crowd of the background."""
    mask = job.mask(record)
    for number in np.unique(mask).tolist() if mask is not None else ():
        inside = mask == number
        if number == IGNORE:
            yield Shape(job.classes[0], rle.bounds(inside), rle=rle.encode(inside), ignore=True)
        elif number:
            yield from masks.objects_in(inside, job.classes[number])


def _annotation(shape: Shape, record: Record, outlined: bool) -> dict[str, Any]:
    """With `outlined`, a plain box gets a polygon too, since tools that make masks pass over an object with none."""
    left, top, right, bottom = shape.box
    entry: dict[str, Any] = {"bbox": list(map(compact, (left, top, right - left, bottom - top)))}
    if shape.rle:
        entry |= {"segmentation": {"counts": shape.rle, "size": [record.height, record.width]}}
        entry["area"] = sum(shape.rle[1::2])
    else:
        outlines = shape.polygons or ([masks.corners(shape.box)] if outlined else [])
        entry["segmentation"] = [list(map(compact, outline)) for outline in outlines]
        entry["area"] = compact(sum(map(_area, outlines or [masks.corners(shape.box)])))
    entry["iscrowd"] = int(shape.ignore)
    if shape.points:
        entry["keypoints"] = [compact(value) for point in shape.points for value in point]
        entry["num_keypoints"] = sum(bool(point[2]) for point in shape.points)
    return entry | {name: value for name in ("text", "attributes") if (value := getattr(shape, name))}


def _area(outline: list[float]) -> float:
    x, y = np.array(outline, float).reshape(-1, 2).T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
