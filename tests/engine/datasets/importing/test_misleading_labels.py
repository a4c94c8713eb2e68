"""Labels that would be wrong if they were taken at their word."""

import pytest

from lenscast.datasets.importing.verification import verify_samples
from support.data_files import Imported, files, reimport, voc
from support.drawn_projects import scene

NAMES = {"classes.txt": "cat\ndog"}


@pytest.mark.parametrize("line", ["0 .9 .5 .5 .2 .4", "0 .5 .5 .2 .4 .9"])
def test_a_yolo_score_may_come_before_the_box_or_after_it(load, line):
    found = load(NAMES | {"a.png": scene(0, 100, 100), "a.txt": line})
    assert found.boxes("a.png") == [("cat", 40, 30, 60, 70)]


@pytest.mark.parametrize(
    ("numbers", "classes"), [("12", ["cat", "dog"]), ("11", ["dog", "dog"]), ("20", ["2", "cat"]), ("13", ["dog", "3"])]
)
def test_yolo_classes_count_from_one_only_if_all_files_do(load, numbers, classes):
    labels = {f"{split}/a{split}.txt": f"{n} .5 .5 .2 .2" for split, n in zip(("train", "val"), numbers, strict=True)}
    found = load(NAMES | labels | {"train/atrain.png": None, "val/aval.png": None})
    assert [found.boxes(name)[0][0] for name in ("atrain.png", "aval.png")] == classes


def test_rows_that_disagree_leave_their_image_unlabelled(load):
    rows = "image,label\na.png,cat\nb.png,dog\nc.png,\na.png,dog\nb.png,Dog\nc.png,cat\na.png,cat"
    found = load({"a.png": None, "b.png": None, "c.png": None, "labels.csv": rows}, task="classify")
    assert found.each("label") == {"a.png": None, "b.png": "dog", "c.png": "cat"}
    assert "lists twice with different labels" in str(found.project.warnings)


@pytest.mark.parametrize("notice", [reimport, verify_samples])
@pytest.mark.parametrize("changed", [scene(0, 160, 120)[30:, 40:], scene(7, 160, 120)], ids=["cropped", "replaced"])
@pytest.mark.parametrize(
    "labels", [{"a.csv": "image,xmin,ymin,xmax,ymax,label\na.png,9,9,50,50,cat"}, {"a.txt": "0 .5 .5 .2 .2"}]
)
def test_another_picture_does_not_get_the_old_boxes(load, data, notice, changed, labels):
    project = load({"a.png": scene(0, 160, 120)} | labels).project
    (before,) = project.index.records()
    files(data, {"a.png": changed})
    for step in notice, reimport:
        step(project)
        project.reload()
        assert [record.shapes for record in project.index.records()] == [None]
        assert "cropped or replaced" in str(project.warnings)
    files(data, {"a.png": scene(0, 160, 120)})
    assert [record.shapes for record in reimport(project).index.records()] == [before.shapes]


def test_a_darkened_picture_keeps_its_boxes(load, data):
    first = load({"a.png": scene(0), "a.xml": voc(("cat", 1, 1, 9, 9))})
    boxes = first.boxes("a.png")
    found = Imported(files(data, {"a.png": scene(0) // 2}), first.project.folder)
    assert found.boxes("a.png") == boxes and "look much the same" in str(found.project.warnings)


@pytest.mark.parametrize("only", [(), ("cat", "dog")])
def test_a_folder_in_another_letter_case_joins_the_existing_class(load, data, only):
    folder = load({"cat/a.png": scene(0), "dog/b.png": scene(1)}, *only).project.folder
    files(data, {"CAT/c.png": scene(2)})
    found = Imported(data / "CAT" if only else data, folder)
    assert (found.classes, found.each("label")) == (["cat", "dog"], {"a.png": "cat", "b.png": "dog", "c.png": "cat"})
