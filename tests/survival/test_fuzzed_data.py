"""Damaged data sets are imported or refused in plain words, in bounded time and memory."""

import gzip
import io
import itertools
import json
import shutil
import struct
import zipfile

import numpy as np
import pytest

from lenscast import import_data
from lenscast.datasets.importing.contents import read_project, read_source
from lenscast.datasets.tfrecord import encode_example, write_records
from support.data_files import coco, files, noise, voc
from support.fuzzing import fuzz, into, rounds
from support.tiny_bundles import encoded
from support.tool_exports import brush, cvat, cvat_box, cvat_image, studio, studio_box, studio_result, studio_task

PICTURE, MASK = encoded(noise(0)), encoded(np.tri(30, 40, dtype=np.uint8))
STACK = np.arange(256, dtype=np.uint8).reshape(4, 8, 8)


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("cat/a.png", "dog/b.png"):
            archive.writestr(zipfile.ZipInfo(name), encoded(STACK[0]), zipfile.ZIP_DEFLATED)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


OBJECTS = [
    {"category_id": 1, "bbox": [1, 2, 9, 9], "segmentation": [[1, 2, 9, 2, 9, 9]], "keypoints": [1, 2, 2]},
    {"category_id": 2, "iscrowd": 1, "segmentation": {"size": [30, 40], "counts": [100, 50, 1050]}},
]
RUNS = [{"category_id": 1, "segmentation": {"size": [30, 40], "counts": "T3b1jP1"}}]
SHAPES = [
    {"label": "x", "points": [[1, 2], [9, 2], [9, 9]], "shape_type": "polygon", "group_id": 1, "flags": {}},
    {"label": "y", "points": [[20, 20], [25, 20]], "shape_type": "circle"},
]
DRAWN = (
    cvat_box("cat", 1, 2, 9, 9, 'rotation="20" group_id="1"'),
    '<mask label="cat" rle="1, 3, 2" left="2" top="4" width="3" height="2" group_id="1"/>',
    '<skeleton label="arm"><points label="tip" points="5,5"/></skeleton>',
    '<ellipse label="x" cx="9" cy="9" rx="4" ry="2"/>',
)
TRACK = f'<track id="0" label="cat">{cvat_box("", 1, 2, 9, 9, "frame=" + repr("0"))}</track>'
RESULTS = (
    studio_box("cat", rotation=20),
    studio_result("brushlabels", "b", rle=brush(np.arange(1200) < 90), brushlabels=["dog"]),
    studio_result("keypointlabels", "k", "r", x=30, y=20, keypointlabels=["eye"]),
)
ROW = {"image": "a.jpg", "id": 1, "label": [RESULTS[0]["value"] | {"original_width": 40}], "text": "x", "annotator": 1}
ANSWER = {
    "file": "a.jpg",
    "objects": [{"label": "cat", "score": 0.5, "box": [1, 2, 9, 9], "polygons": [[1, 2, 9, 2, 9, 9]]}],
}
SOURCES = {
    "cvat": {"x.xml": cvat(cvat_image("a.jpg", *DRAWN), "<label><name>tip</name><parent>arm</parent></label>")},
    "cvat tracks": {"x.xml": cvat(TRACK, meta="<size>1</size><mode>annotation</mode>")},
    "label studio": {"x.json": studio(studio_task("/data/upload/1/0a1b2c3d-a.jpg", *RESULTS))},
    "label studio min": {"x.json": studio(ROW)},
    "dota": {"a.txt": "gsd:0.1\n10 5 30 15 26 23 6 13 car 0\n"},
    "kitti": {"a.txt": "Car 0.00 1 1.5 10 11 20 21 1.6 1.6 3.2 -0.6 1.7 46.7 -1.5\n"},
    "predictions": {"x.json": json.dumps([ANSWER])},
    "ids": {"instances/a.png": encoded(np.tri(30, 40, dtype=np.uint8) + np.tri(30, 40, 9, dtype=np.uint8))},
    "voc": {"a.xml": voc(("cat", 1, 2, 9, 9)), "ImageSets/Main/train.txt": "a\n"},
    "coco": {"x.json": json.dumps(coco(OBJECTS, {1: "cat", 2: "dog"}))},
    "rle": {"runs.json": json.dumps(coco(RUNS, {1: "cat"}))},
    "yolo": {"a.txt": "0 0.5 0.5 0.2 0.2 0.1 0.1 2\n", "data.yaml": "train: .\nkpt_shape: [1, 3]\nnames:\n  0: cat\n"},
    "yolo polygons": {"a.txt": "1 0.1 0.1 0.8 0.1 0.5 0.9\n", "obj.names": "cat\ndog\n"},
    "labelme": {"a.json": json.dumps({"shapes": SHAPES, "imagePath": "a.jpg", "imageWidth": 40, "imageHeight": 30})},
    "icdar": {"gt_a.txt": "1,2,9,2,9,8,1,8,word\n11,2,19,2,19,8,11,8,###\n"},
    "paddleocr": {"x.txt": 'a.jpg\t[{"transcription": "x", "points": [[1, 2], [9, 2], [9, 8], [1, 8]]}]\n'},
    "boxes": {"x.csv": "file,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,cat,1,2,9,9\n"},
    "sheet": {"y.csv": "image;label;split\na.jpg;cat;train\nb.jpg;dog;val\n"},
    "list": {"train.txt": "a.jpg 1\nb.jpg 0\n", "classes.txt": "0 cat\n1 dog\n"},
    "masks": {"masks/a.png": MASK, "labelmap.txt": "background:0,0,0::\ncrack:128,0,0::\n"},
    "pictures": {"cat/c.png": PICTURE, "dog/d.jpg": encoded(noise(1), "JPEG"), "dog/e.tif": encoded(noise(2), "TIFF")},
}
CONTAINERS = {
    "table": {"t.csv": 'size,town,price\n1.5,Ely,"1,000.5"\n2,Hull,$20\nn/a,Ely,30\n4,York,(5)\n'},
    "zip": {"x.zip": saved(zipped)},
    "npy": {"x_train.npy": saved(np.save, STACK), "y_train.npy": saved(np.save, np.arange(4) % 2)},
    "npz": {"x.npz": saved(np.savez, images=STACK, labels=np.arange(4) % 2)},
    "idx": {"images-idx3-ubyte": idx(STACK), "labels-idx1-ubyte.gz": gzip.compress(idx(STACK[0, 0, :4] % 2), mtime=0)},
}
BOX = {f"image/object/bbox/{edge}": [at] for edge, at in {"xmin": 0.1, "ymin": 0.1, "xmax": 0.6, "ymax": 0.9}.items()}
EXAMPLES = {
    "class": {"image/class/label": 1, "image/class/text": "cat", "image/filename": "a.png"},
    "boxes": BOX | {"image/object/class/label": [1], "image/object/class/text": ["cat"], "image/height": 8},
    "raw": {"image/encoded": STACK[0].tobytes(), "height": 8, "width": 8, "depth": 1, "label": 1},
}


@pytest.fixture
def take(tmp_path):
    """Reads every sample of a source. Every fourth goes through a project, which is slower."""
    turns = itertools.cycle([True, False, False, False])

    def take(source, **choices):
        shutil.rmtree(tmp_path / "project", ignore_errors=True)
        if next(turns):
            contents = read_project(import_data(source, tmp_path / "project", **choices))
        else:
            contents = read_source(source, **choices)
        for record in contents.records:
            json.loads(record.annotation() or "0", parse_constant=pytest.fail)
            sample = contents.sample(record)
            if (boxes := sample.boxes) is not None:
                assert (boxes >= 0).all() and (boxes[:, 2:] > boxes[:, :2]).all()
                assert (boxes[:, 2:] <= sample.image.shape[1::-1]).all()

    return take


@rounds
@pytest.mark.parametrize("kind", SOURCES)
def test_labels_beside_images(tmp_path, take, kind, rounds):
    folder = files(tmp_path / "data", ["a.jpg", "b.jpg"] if kind in ("sheet", "list") else ["a.jpg"])
    task = {"rle": "segment", "sheet": "classify", "cvat": "instance-segment"}.get(kind)
    fuzz(lambda contents: take(into(folder, contents), task=task), SOURCES[kind], rounds)


@rounds
@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers(tmp_path, take, kind, rounds):
    source, target = tmp_path / "data" / ("x.zip" if kind == "zip" else ""), "price" if kind == "table" else None
    fuzz(lambda contents: into(tmp_path / "data", contents) and take(source, target=target), CONTAINERS[kind], rounds)


@rounds
@pytest.mark.parametrize("kind", EXAMPLES)
def test_tfrecords_whose_checksums_hold(tmp_path, take, kind, rounds):
    def read(contents):
        write_records(tmp_path / "x.tfrecord", contents.values())
        take(tmp_path / "x.tfrecord")

    fuzz(read, {kind: encode_example({"image/encoded": encoded(STACK[0])} | EXAMPLES[kind])}, rounds)
