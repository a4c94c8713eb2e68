"""Label files as people and converters leave them: no object is lost, misnamed or taught as background."""

import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from support.data_files import coco, voc

TWO = {"a.jpg": None, "b.jpg": None}
HEADER = "image,xmin,ymin,xmax,ymax,label\n"
BOX = {"category_id": 1, "bbox": [1, 1, 8, 8]}
CAT, DOG = ("cat", 1, 1, 9, 9), ("dog", 11, 11, 19, 19)


def sheet(*rows):
    return {"boxes.csv": HEADER + "\n".join(["a.jpg,1,1,9,9,cat", *rows])}


def both(*annotations):
    return {"x.json": coco([BOX, *(each | {"image_id": 1} for each in annotations)], {1: "cat"}, list(TWO))}


def labelme(label, kind="rectangle"):
    return {"shapes": [{"label": label, "points": [[1, 1], [9, 9]], "shape_type": kind}], "imagePath": "a.jpg"}


@pytest.mark.parametrize(
    "labels",
    [
        sheet("b.jpg,1,1,9,9,cat", "b.jpg,1,x,9,9,cat"),
        sheet("b.jpg,1,1,9,9,cat", "b.jpg,11,11,19,19,"),
        sheet("b.jpg,,,,,cat"),
        both(BOX, BOX | {"bbox": [1, 2, 3]}),
        {"a.txt": "0 .125 .16667 .2 .26667", "b.txt": "0 20 15 10 10", "classes.txt": "cat"},
        {"a.json": labelme("cat"), "b.json": labelme("cat", "line")},
    ],
)
def test_an_image_that_lost_an_object_is_not_labelled(load, labels):
    found = load(TWO | labels)
    assert found.boxes("a.jpg") == [CAT] and found.records["b.jpg"].shapes is None
    assert "imported as not labelled: 1 (first: b.jpg)" in found.warnings


def test_a_box_does_not_stand_in_for_its_mask(load):
    found = load(TWO | both(BOX | {"segmentation": {"size": [5, 5], "counts": [7, 3, 15]}}), task="segment")
    assert found.records["b.jpg"].shapes is None


@pytest.mark.parametrize("labels", [sheet("b.jpg,,,,,No finding"), both({"category_id": 1}, BOX | {"category_id": 7})])
def test_a_tag_or_an_unlisted_category_is_no_lost_object(load, labels):
    assert load(TWO | labels).boxes("b.jpg") == []


@pytest.mark.parametrize(
    "labels",
    [
        sheet(",11,11,19,19,dog"),
        sheet("./a.jpg,11,11,19,19,dog"),
        sheet() | {"dogs.csv": HEADER + "a.jpg,11,11,19,19,dog"},
        {
            "a.xml": voc(("cat", 2, 2, 9, 9), ("dog", 12, 12, 19, 19)).replace(
                "<annotation>", '<annotation xmlns="urn:x">'
            )
        },
        {
            "a.xml": voc(("cat", 2, 2, 9, 9), ("dog", 12, 12, 19, 19))
            .replace("</size>", "</size><objects>")
            .replace("</annotation>", "</objects></annotation>")
        },
        {"a.xml": voc(("0", 2, 2, 9, 9), ("1", 12, 12, 19, 19)), "classes.txt": "cat\ndog"},
        {"a.xml": voc(("cat", 1 / 40, 1 / 30, 9 / 40, 9 / 30), ("dog", 11 / 40, 11 / 30, 19 / 40, 19 / 30))},
        {
            "x.json": coco(
                [{"category_id": n, "bbox": [at / 40, at / 30, 8 / 40, 8 / 30]} for n, at in enumerate([1, 11])],
                {0: "cat", 1: "dog"},
            )
        },
    ],
)
def test_an_image_gets_all_its_objects(load, labels):
    found = load({"a.jpg": None} | labels)
    assert found.boxes("a.jpg") == [CAT, DOG] and found.classes == ["cat", "dog"] and not found.skipped


def test_a_row_without_an_image_is_named_where_other_rows_repeat_theirs(load):
    found = load({"a.jpg": None} | sheet("a.jpg,11,11,19,19,dog", ",5,5,8,8,cat"))
    assert found.boxes("a.jpg") == [CAT, DOG] and list(found.skipped.values()) == ["it names no image"]


def test_run_lengths_in_a_sheet_for_each_class_are_joined(load):
    sheets = {f"{name}.csv": f"image,class,rle\na.jpg,{name},{start} 5" for name, start in (("cat", 1), ("dog", 91))}
    assert [box[0] for box in load({"a.jpg": None} | sheets).boxes("a.jpg")] == ["cat", "dog"]


@pytest.mark.parametrize("labels", [sheet(), {"a.xml": voc(CAT)}, {"a.json": labelme("cat")}])
def test_a_class_list_that_matches_no_label_is_named_and_not_used(load, labels):
    found = load({"a.jpg": None, "predefined_classes.txt": "person\ntv"} | labels)
    assert found.classes == ["cat"] and list(found.skipped) == ["predefined_classes.txt"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"images": [{"id": 0, "file_name": name} for name in TWO]}, "images a.jpg and b.jpg have the same id, 0"),
        ({"categories": [{"id": 1, "name": name} for name in ("cat", "dog")]}, "cat and dog have the same id, 1"),
        ({"categories": [{"id": 2, "name": "cat"}]}, "categories count from 2, and its annotations from 1"),
    ],
)
def test_coco_ids_that_would_mislabel_are_refused(load, change, cause):
    with pytest.raises(LenscastError, match=cause):
        load(TWO | {"x.json": coco([BOX], {1: "cat"}) | change})


def test_masks_of_ones_and_of_white_are_one_class(load):
    mask = np.tri(30, 40, dtype=np.uint8)
    found = load({"images/a.jpg": None, "images/b.jpg": None, "masks/a.png": mask, "masks/b.png": 255 * mask})
    assert all(np.array_equal(found.sample(name).mask, mask) for name in TWO)


def test_ok_and_ng_are_two_classes_in_any_letter_case(load):
    assert load(["train/OK/a.jpg", "train/ng/b.jpg", "val/ok/c.jpg", "val/NG/d.jpg"]).classes == ["NG", "OK"]


def test_a_null_transcription_is_no_text(load):
    line = 'a.jpg\t[{"transcription": null, "points": [[1, 1], [9, 1], [9, 9], [1, 9]]}]'
    assert load({"a.jpg": None, "Label.txt": line}).records["a.jpg"].shapes[0].text is None
