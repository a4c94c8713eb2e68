"""The counts that each public set's SOURCE.md states."""

from collections import Counter

import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.contents import read_source
from lenscast.datasets.writing import formats_for, write
from support.data_files import Imported

SETS = [
    ("flowers", {}, "folders", "classify", {None: 1250}, 0, 5),
    ("bccd", {}, "voc", "detect", {"train": 205, "val": 87, "test": 72}, 4888, 3),
    ("raccoon", {}, "voc", "detect", {None: 200}, 217, 1),
    ("raccoon", {"format": "csv"}, "csv", "detect", {"train": 160, "test": 40}, 217, 1),
    ("raccoon/data/test.record", {}, "tfrecord", "detect", {"test": 40}, 44, 1),
    ("aquarium", {}, "yolo", "detect", {"train": 84, "val": 26}, 768, 7),
    ("magnetic-tile", {}, "masks", "segment", {None: 297}, 0, 6),
    ("words", {}, "icdar", "text-recognize", {"train": 1200, "test": 300}, 0, 0),
    ("scene-text", {}, "icdar", "text-detect", {"train": 75, "test": 25}, 1335, 1),
    ("scene-text", {"format": "paddleocr"}, "paddleocr", "text-detect", {"train": 75, "test": 25}, 1335, 1),
    ("housing", {"target": "median_house_value"}, "table", "regress", {None: 20640}, 0, 0),
    ("mnist", {}, "idx", "classify", {"test": 10000}, 0, 10),
    ("formats/exif-orientation", {}, "images", "classify", {None: 12}, 0, 0),
    ("formats/pngsuite", {}, "images", "classify", {None: 161}, 0, 0),
]
READ = {
    "coco": "coco coco_instances coco_person_keypoints coco_stuff coco_image_info",
    "voc": "voc_dataset1 voc_dataset3",
    "yolo": "yolo yolov8_detection yolov8_detection_with_list_of_imgs yolov8_detection_with_list_of_names "
    "yolov8_detection_with_subset_txt yolov8_oriented_boxes yolov8_pose yolov8_pose_two_values_per_point "
    "yolov8_segmentation",
    "folders": "yolov8_classification",
    "icdar": "text_localization word_recognition",
    "list": "basic",
    "cvat": "for_images for_video",
    "tfrecord": "tf_detection_api_dataset",
}
REFUSED = {
    "labelme_dataset": "LabelMe XML",
    "coco_captions": "COCO captions",
    "coco_panoptic": "COCO panoptic",
    "coco_labels": "COCO image labels",
    "text_segmentation": "ICDAR text segmentation",
    "voc_dataset2": "image was not found",
    "custom_labels": "image was not found",
    "no_labels": "image was not found",
}


@pytest.mark.parametrize(("name", "choices", "format", "task", "splits", "objects", "classes"), SETS)
def test_counts(shared_data, name, choices, format, task, splits, objects, classes):
    found = read_source(shared_data / name, **choices)
    assert (found.format, found.task, len(found.classes)) == (format, task, classes)
    labelled_twice = name in ("raccoon", "scene-text", "words")
    reasons = ("has no part", "other files label the same images") if labelled_twice else ()
    assert not [item for item in found.skipped if not any(reason in item.reason for reason in reasons)]
    assert Counter(record.split for record in found.records) == splits
    assert sum(len(record.shapes or ()) for record in found.records) == objects


def test_the_two_formats_of_scene_text_agree(shared_data):
    icdar, paddle = (read_source(shared_data / "scene-text", format=name).records for name in ("icdar", "paddleocr"))
    assert {record.path: record for record in icdar} == {record.path: record for record in paddle}
    assert sum(shape.ignore for record in icdar for shape in record.shapes) == 853


def test_datumaro(shared_data):
    folders = {
        path.name: path for pattern in ("*/", "*/*/") for path in (shared_data / "formats/datumaro").glob(pattern)
    }
    for format, names in READ.items():
        assert {read_source(folders[name]).format for name in names.split()} == {format}
    for name, words in REFUSED.items():
        with pytest.raises(LenscastError, match=words):
            read_source(folders[name])


@pytest.mark.full
@pytest.mark.parametrize(("name", "choices"), [each[:2] for each in SETS])
def test_each_set_survives_every_format(shared_data, tmp_path, name, choices):
    first = Imported(shared_data / name, tmp_path / "project", **choices)
    for format in formats_for(first.project) if first.summary.splits else ():
        write(first.project, tmp_path / format, format)
        again = Imported(tmp_path / format, tmp_path / f"{format}-project", target=choices.get("target")).summary
        assert (again.task, again.classes, again.splits) == (first.summary.task, first.classes, first.summary.splits)
        assert again.objects == first.summary.objects or again.task == "segment"
