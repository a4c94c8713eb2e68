"""Any project, written in any format that can hold its labels, comes back the same by every route."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

from lenscast.datasets import edits
from lenscast.datasets.importing.importer import import_data, import_summary
from lenscast.datasets.loading.torch_datasets import ProjectDataset, SourceDataset
from lenscast.datasets.writing import write
from lenscast.labels import rle
from lenscast.labels.class_names import is_background, normalise_class_name
from lenscast.labels.records import SPLITS, Shape
from support.data_files import noise, picture

NAMES = ["10", "2", "0", "big cat", "naïve 猫", "a/b", "<b>&", "no", "test", 'say "x"', "..", "# 1", "a, b", "1 st"]
NAMES += ["x: 1", "mask", "images", "null", "50%"]
TEXTS = [
    *NAMES,
    '"all quoted"',
    " padded ",
    "tab\tinside",
    "back\\slash",
    "=1+1",
    "[1]",
    "ends,",
    "1 2 3 4",
    "[]",
    "x.jpg",
]
STEMS = ["p 1.v1", "1", "a_mask", "val", "é", "a,b", "x.png y", "#1", "50%20", "classes", "A", "a"]

typed = st.text(
    st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x24F) | st.just(" "), min_size=1, max_size=6
)
class_names = (st.sampled_from(NAMES) | typed.map(normalise_class_name)).filter(
    lambda name: name and not is_background(name)
)
texts = st.sampled_from(TEXTS) | typed.filter(lambda text: text.strip(" #*"))


def blots(size, values):
    """Masks of cells of one to four pixels, which have holes, islands and regions that touch at a corner."""

    def blot(seed, cell):
        cells = np.random.default_rng(seed).choice(np.array(values, np.uint8), size[::-1])
        return cells.repeat(cell, 0).repeat(cell, 1)[: size[1], : size[0]].copy()

    return st.builds(blot, st.integers(0, 999), st.sampled_from([4, 8, 1]))


@st.composite
def shapes(draw, size, labels, held):
    def span(side):
        ends = st.lists(st.integers(0, 4 * side), min_size=2, max_size=2, unique=True)
        return sorted(end / 4 for end in draw(ends))

    (left, right), (top, bottom) = map(span, size)
    right = max(right, 1.25)  # boxes that all lie within the first pixel are read as fractions of the image
    shape = Shape(
        draw(st.sampled_from(labels)), [left, top, right, bottom], ignore="ignore" in held and draw(st.booleans())
    )
    kind = draw(st.sampled_from([name for name in ("polygon", "pieces", "rle", "box") if name in held] or ["box"]))
    if kind in ("polygon", "pieces"):
        shape.polygons = [[left, top, right, top, left, bottom]]
    if kind == "pieces":
        shape.polygons.append([right, bottom, (left + right) / 2, bottom, right, top])
    if kind == "rle" and (inside := draw(blots(size, [0, 1, 1])) > 0).any():
        shape.rle, shape.box = rle.encode(inside), rle.bounds(inside)
    if "points" in held:
        shape.points = [[left, top, 2], draw(st.sampled_from([[0, 0, 0], [right, top, 2]])), [right, bottom, 1]]
    if "text" in held:
        shape.text = draw(texts)
    if "attributes" in held and draw(st.booleans()):
        shape.attributes = {"occluded": "1", "part": [{"name": "head"}, {"name": "<hand>"}]}
    return shape


def drawn_project(draw, folder, task, held):
    stems = draw(st.lists(st.sampled_from(STEMS), min_size=3, max_size=5), "stems")
    for number, stem in enumerate(stems):
        size, suffix = (
            draw(st.sampled_from([(40, 30), (17, 23), (32, 32)])),
            draw(st.sampled_from(["jpg", "png", "bmp"])),
        )
        picture(folder / f"data/{number}/{stem}.{suffix}", noise(number, size))
    project = import_data(folder / "data", folder / "project", task=task, format="images")
    if task in ("classify", "detect", "segment", "instance-segment"):
        for name in draw(st.lists(class_names, min_size=1, max_size=4, unique_by=str.casefold), "classes"):
            edits.add_class(project, name)
    records = list(project.index.records())
    for number, record in enumerate(records[len(records) > 3 :]):  # one may stay without labels
        size = record.width, record.height
        if task == "classify":
            edits.set_label(project, [record.id], draw(st.sampled_from(project.classes)))
        elif task == "text-recognize":
            edits.set_text(project, [record.id], draw(texts))
        elif "mask" in held:
            values = st.sampled_from([*range(len(project.classes)), *[255] * ("ignore" in held)])
            edits.set_mask(project, record.id, draw(blots(size, draw(st.lists(values, min_size=1, max_size=4)))))
        else:  # the first has an object, so that the files show what they are
            drawn = st.lists(shapes(size, project.classes[task == "segment" :], held), min_size=not number, max_size=4)
            edits.set_shapes(project, [record.id], draw(drawn))
        edits.move_to_split(project, [record.id], SPLITS[number % 3])
    return project


def state(dataset):
    """The split and the labels of each picture, by its pixels."""
    found = {}
    for place, record in enumerate(dataset.records):
        sample = dataset.read(place)
        objects = [replace(shape, box=np.round(shape.box, 3).tolist()) for shape in record.shapes or ()]
        labels = sample.mask.tobytes() if dataset.task == "segment" else objects
        found[hash(sample.image.tobytes())] = record.split, record.label, record.text, labels
    return dataset.task, dataset.classes, found


@pytest.mark.parametrize("examples", [4, pytest.param(60, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("task", "format", "held"),
    [
        *(("classify", format, "") for format in ("folders", "list", "tfrecord", "cvat")),
        ("detect", "voc", "ignore attributes"),
        ("detect", "coco", "ignore attributes box polygon pieces rle points text"),
        *(("detect", "yolo", held) for held in ("box", "points", "polygon")),
        ("detect", "cvat", "ignore box polygon pieces text"),
        ("instance-segment", "coco", "ignore polygon pieces rle"),
        ("instance-segment", "yolo", "polygon"),
        ("detect", "tfrecord", "ignore box rle"),
        *(
            ("segment", format, f"{held} ignore")
            for format in ("voc", "list", "coco", "tfrecord")
            for held in ("mask", "box polygon pieces rle")
        ),
        *(("segment", "yolo", held) for held in ("mask", "box polygon pieces rle")),
        *(("text-detect", format, "polygon text ignore") for format in ("list", "coco")),
        *(("text-recognize", format, "") for format in ("list", "tfrecord")),
    ],
)
def test_a_round_trip_loses_nothing(task, format, held, examples):
    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=examples,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check(data):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            project = drawn_project(data.draw, folder, task, held.split())
            expected = state(ProjectDataset(None, project))
            # Masks of nothing but 0 and 255 are read as binary ones.
            assume(task != "segment" or any(set(mask) - {0, 255} for *_, mask in expected[2].values()))
            # With one class, a list of nothing but 0 is read as that class's number.
            assume((task, format) != ("multi-label", "list") or len(project.classes) > 1)
            written = write(project, folder / "out", format)
            again = import_data(folder / "out", folder / "again")
            try:
                assert (import_summary(again).samples, import_summary(again).skipped) == (written.samples, [])
                assert state(ProjectDataset(None, again)) == expected
                assert state(SourceDataset(None, folder / "out")) == expected
                assert all("without labels" in text or "several pieces" in text for text in written.warnings)
            finally:
                project.index.close()
                again.index.close()

    check()
