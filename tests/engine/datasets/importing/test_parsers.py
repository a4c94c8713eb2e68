"""Seeded properties of the parsers."""

import json
import random
import re
from contextlib import suppress

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from lenscast.core.errors import LenscastError
from lenscast.core.filenames import is_system_file, safe_name
from lenscast.datasets.importing.contents import read_source
from lenscast.datasets.parsing.list_files import read_list
from lenscast.labels import masks, rle
from lenscast.labels.records import Shape
from support.data_files import coco, files, voc

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
regions = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=24)) | st.builds(
    lambda seed, share: np.random.default_rng(seed).random((17, 23)) < share, st.integers(0, 999), st.floats(0.3, 0.9)
)


@seeded
@given(regions)
def test_run_lengths_agree_with_pycocotools(region):
    runs = rle.decompress(coco_mask.encode(np.asfortranarray(region.astype(np.uint8)))["counts"].decode())
    assert runs == rle.encode(region) and (rle.decode(runs, *region.shape[::-1]) == region).all()


@seeded
@given(regions)
def test_outlines_cover_exactly_their_region(region):
    outlines = masks.outlines(region)
    assert len(outlines) == cv2.connectedComponents(region.astype(np.uint8))[0] - 1
    if outlines:
        assert (masks.region(Shape("", [], outlines), *region.shape[::-1]) == region).all()
        assert (coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(outlines, *region.shape))) == region).all()


@seeded
@given(regions)
def test_the_objects_in_a_mask_add_up_to_it(region):
    height, width = region.shape
    total = np.zeros(region.shape, int)
    for shape in masks.component_shapes(region, "x"):
        inside = rle.decode(shape.rle, width, height)
        assert (shape.rle, shape.box) == (rle.encode(inside), rle.bounds(inside))
        assert (masks.region(shape, width, height) == inside).all()
        total += inside
    assert (total == region).all()


@seeded
@given(st.lists(st.text(min_size=1, max_size=6), min_size=2, max_size=2, unique=True))
def test_safe_names_are_distinct_and_plain(names):
    one, other = map(safe_name, names)
    assert one != other and one not in (".", "..") and not is_system_file(one) and not set(one) & set('/\\:"\0')


@seeded
@given(
    st.lists(st.tuples(*[st.from_regex(r"[\wé(\[][\w ()\[\]é-]{0,9}\w", fullmatch=True)] * 2), min_size=1, max_size=4),
    st.sampled_from([" ", "\t", ", ", ";", "  "]),
    st.sampled_from(["\n", "\r\n", "\r", " \r\n\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_a_list_reads_the_same_however_it_is_saved(tmp_path_factory, rows, separator, ending, encoding):
    path = tmp_path_factory.mktemp("list") / "x.txt"
    path.write_bytes(ending.join(f"d\\{name}.jpg{separator}{value}" for name, value in rows).encode(encoding))
    expected = [(str(path.parent / "d" / f"{name}.jpg"), value) for name, value in rows]
    assert [(entry.path, entry.value) for entry in read_list(path)] == expected


ITEM = {"category_id": 1, "bbox": [1, 2, 9, 9], "segmentation": [[1, 2, 9, 2, 9, 9]], "keypoints": [1, 2, 2]}
RUNS = {"category_id": 1, "segmentation": {"size": [30, 40], "counts": [100, 50, 1050]}}
POLYGON = {"label": "x", "points": [[1, 2], [9, 2], [9, 9]], "shape_type": "polygon", "group_id": 1, "flags": {}}
SOURCES = {
    "voc": {"a.xml": voc(("cat", 1, 2, 9, 9))},
    "coco": {"x.json": json.dumps(coco([ITEM, RUNS], {1: "cat"}))},
    "yolo": {"a.txt": "0 0.5 0.5 0.2 0.2 0.1 0.1 2\n", "data.yaml": "train: .\nkpt_shape: [1, 3]\nnames:\n  0: cat\n"},
    "labelme": {"a.json": json.dumps({"shapes": [POLYGON], "imagePath": "a.jpg", "imageWidth": 40, "imageHeight": 30})},
    "icdar": {"gt_a.txt": '1,2,9,2,9,8,1,8,word\n1 2 9 8 "x"\n'},
    "paddleocr": {"x.txt": 'a.jpg\t[{"transcription": "x", "points": [[1, 2], [9, 2], [9, 8]]}]\n'},
    "csv": {"x.csv": "file,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,cat,1,2,9,9\n"},
    "list": {"train.txt": "a.jpg 1\na.jpg 0\n", "classes.txt": "0 cat\n1 dog\n"},
}
JUNK = [
    "",
    "null",
    "[]",
    "{}",
    '""',
    "-1",
    "0",
    "1e999",
    "NaN",
    "9" * 30,
    "[[]]",
    '"x"',
    "\0",
    "\n",
    ",",
    "²",
    "1e300",
    "true",
]


@pytest.mark.parametrize("rounds", [60, pytest.param(1500, marks=pytest.mark.full)])
@pytest.mark.parametrize("format", SOURCES)
def test_damaged_labels_give_a_message_or_sound_samples(tmp_path, format, rounds):
    chance = random.Random(format)
    files(tmp_path, ["a.jpg"])
    for _ in range(rounds):
        name, text = chance.choice(list(SOURCES[format].items()))
        pattern = chance.choice([r"[\w.]+", r'"[^"]*"|\[[^][]*]|\{[^{}]*}', r"(?s)."])
        start, end = chance.choice([found.span() for found in re.finditer(pattern, text)] or [(0, 0)])
        files(tmp_path, SOURCES[format] | {name: text[:start] + chance.choice(JUNK) + text[end:]})
        with suppress(LenscastError):
            contents = read_source(tmp_path, task=chance.choice([None, None, "segment"]))
            for record in contents.records:
                json.loads(record.annotation() or "0", parse_constant=pytest.fail)
                if (boxes := contents.sample(record).boxes) is not None:
                    assert (boxes >= 0).all() and (boxes <= [40, 30] * 2).all() and (boxes[:, 2:] > boxes[:, :2]).all()
