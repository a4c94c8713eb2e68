"""Writes COCO: `annotations/instances_SPLIT.json`, with the images in `images/SPLIT`."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from lenscast.datasets.formats.write_job import UNLABELLED_SPLIT, WriteJob, compact_number
from lenscast.labels import masks, rle
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import LabelKind, first_task_with


def write(job: WriteJob) -> None:
    images, annotations, count = defaultdict(list), defaultdict(list), 0
    for index, item in enumerate(job.items(), 1):
        record = item.record
        job.save(f"images/{item.split}/{item.name}", item.data)
        size = {"width": record.width, "height": record.height}
        images[item.split].append({"id": index, "file_name": item.name, **size})
        for shape in _mask_objects(job, record) if record.mask else job.shapes(record):
            count += 1
            ids = {"id": count, "image_id": index, "category_id": job.numbers[shape.label] + 1}
            annotations[item.split].append(ids | _annotation(shape, record, job.label_kind == LabelKind.MASK))
    for split, entries in images.items():
        content = {
            "info": {"task": first_task_with(job.label_kind)},
            "licenses": [],
            "categories": list(_categories(job)),
            "images": entries,
            "annotations": annotations[split],
        }
        name = "image_info" if split == UNLABELLED_SPLIT else "instances"
        job.save(f"annotations/{name}_{split}.json", json.dumps(content, separators=(",", ":")))


def _categories(job: WriteJob) -> Iterator[dict[str, Any]]:
    details = job.project.details
    for name, index in job.numbers.items():
        category = {"id": index + 1, "name": name, "supercategory": details.get("supercategories", {}).get(name, "")}
        if "keypoints" in details:
            skeleton = [[one + 1, other + 1] for one, other in details.get("skeleton", ())]
            category |= {"keypoints": details["keypoints"], "skeleton": skeleton}
            category |= {
                key: details[own] for key, own in (("flip_idx", "mirror"), ("sigmas", "sigmas")) if own in details
            }
        yield category


def _mask_objects(job: WriteJob, record: Record) -> Iterator[Shape]:
    """Yield an object for each connected region of a mask. Ignored pixels become one crowd of the background."""
    mask = job.mask(record)
    for index in np.unique(mask).tolist() if mask is not None else ():
        inside = mask == index
        if index == IGNORE:
            yield Shape(job.classes[0], rle.bounds(inside), rle=rle.encode(inside), ignore=True)
        elif index:
            yield from masks.component_shapes(inside, job.classes[index])


def _annotation(shape: Shape, record: Record, outlined: bool) -> dict[str, Any]:
    """With `outlined`, a plain box also gets a polygon, since tools that make masks skip objects without one."""
    left, top, right, bottom = shape.box
    entry: dict[str, Any] = {"bbox": list(map(compact_number, (left, top, right - left, bottom - top)))}
    if shape.rle:
        entry |= {"segmentation": {"counts": shape.rle, "size": [record.height, record.width]}}
        entry["area"] = sum(shape.rle[1::2])
    else:
        outlines = shape.polygons or ([masks.box_polygon(shape.box)] if outlined else [])
        entry["segmentation"] = [list(map(compact_number, outline)) for outline in outlines]
        entry["area"] = compact_number(sum(map(_polygon_area, outlines or [masks.box_polygon(shape.box)])))
    entry["iscrowd"] = int(shape.ignore)
    if shape.points:
        entry["keypoints"] = [compact_number(value) for point in shape.points for value in point]
        entry["num_keypoints"] = sum(bool(point[2]) for point in shape.points)
    return entry | {name: value for name in ("text", "attributes") if (value := getattr(shape, name))}


def _polygon_area(outline: list[float]) -> float:
    x, y = np.array(outline, float).reshape(-1, 2).T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
