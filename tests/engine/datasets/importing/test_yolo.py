import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.contents import read_source
from support.data_files import files

BOX = "0 0.5 0.5 0.5 0.2"
POLYGON = "0 0.1 0.1 0.3 0.1 0.4 0.2 0.3 0.3 0.1 0.3"


def labelled(*folders, count=1, line=BOX):
    """Images named after their place in `folders`, with their labels where Ultralytics looks."""
    entries = {}
    for letter, folder in zip("abcdef", folders, strict=False):
        for number in range(count):
            entries[f"{folder}/{letter}{number or ''}.jpg"] = None
            entries[f"{folder.replace('images', 'labels')}/{letter}{number or ''}.txt"] = line
    return entries


def splits(found):
    return {name[0]: split for name, split in found.each("split").items()}


def labels(found):
    return {name[0]: record.shapes[0].label for name, record in found.records.items()}


@pytest.mark.parametrize("name", ["classes.txt", "obj.names", "labels.txt", "data.yaml"])
def test_each_folder_is_read_with_its_own_classes(load, name):
    lists = ["names: [bolt, nut]", "names: [nut, bolt]"] if name == "data.yaml" else ["bolt\nnut", "nut\nbolt"]
    found = load(
        labelled("monday/images", "tuesday/images") | {f"monday/{name}": lists[0], f"tuesday/{name}": lists[1]}
    )
    assert (found.classes, labels(found)) == (["bolt", "nut"], {"a": "bolt", "b": "nut"})


@pytest.mark.parametrize("top", [{"classes.txt": "bolt\nnut"}, {"data.yaml": "names: [bolt, nut]"}])
def test_a_folder_without_a_list_takes_the_one_above_and_not_its_neighbours(load, top):
    found = load(labelled("images/monday", "images/tuesday") | top | {"labels/tuesday/classes.txt": "nut\nbolt"})
    assert labels(found) == {"a": "bolt", "b": "nut"}


def test_a_folder_between_lists_that_disagree_stops_the_import(load):
    with pytest.raises(LenscastError, match="number the classes differently"):
        load(labelled("x", "y", "z") | {"x/classes.txt": "bolt\nnut", "y/classes.txt": "nut\nbolt"})


@pytest.mark.parametrize(
    "settings",
    [
        "train: north/images/cam1\nval: south/images/cam1",
        "train: ../north/images/cam1\nval: ../south/images/cam1",
        "path: ../datasets/pens\ntrain: [./north/images/cam1/]\nval: South\\images\\cam1\ntest:",
        "train: /content/pens/north/images/cam1\nvalidation: D:\\pens\\south\\images\\cam1",
        "path: north\ntrain: images\nval: ../south",
        "train: lists/north/all.txt\nval: /gone/lists/south/all.txt",
        "train: [north/images/cam1/a.jpg]\nval: [/gone/south/images/cam1/b.jpg]",
    ],
)
def test_entries_are_whole_paths_and_nothing_else_is_trained_on(load, settings):
    lists = {"lists/north/all.txt": "north/images/cam1/a.jpg", "lists/south/all.txt": "south/images/cam1/b.jpg"}
    entries = labelled("north/images/cam1", "south/images/cam1", "old/images/cam1", "old/train/images") | lists
    found = load(entries | {"data.yaml": f"{settings}\nnames: [pen]"})
    assert splits(found) == {"a": "train", "b": "val"} and "data.yaml puts it in no split" in found.skipped["c.jpg"]


def test_a_list_names_its_images_and_not_their_folder(load):
    settings = {
        "data.yaml": "train: x.txt\nval: y.txt\nnames: [pen]",
        "x.txt": "./images/a.jpg",
        "y.txt": "images/b.jpg",
    }
    assert splits(load(labelled("images", "images", "images") | settings)) == {"a": "train", "b": "val"}


def test_a_split_within_another_is_held_out(load):
    found = load(labelled("images", "images/kept") | {"data.yaml": "train: images\nval: images/kept\nnames: [pen]"})
    assert splits(found) == {"a": "train", "b": "val"}


def test_a_missing_split_takes_no_others_images(load):
    settings = "train: /x/train/images\nval: /x/one/images\ntest: /x/test/images\nnames: [pen]"
    found = load(labelled("train/images", "one/images") | {"data.yaml": settings})
    assert splits(found) == {"a": "train", "b": "val"} and "/x/test/images for test" in found.warnings


@pytest.mark.parametrize("source", ["", "settings", "settings/pens.yaml"])
@pytest.mark.parametrize("start", ["train: ../x/images\nval: ../y/images", "path: ..\ntrain: x/images\nval: y/images"])
def test_entries_may_lead_out_of_the_files_folder(load, source, start):
    found = load(
        labelled("x/images", "y/images", "z/images") | {"settings/pens.yaml": f"{start}\nnames: [pen]"}, source
    )
    assert (splits(found), found.classes) == ({"a": "train", "b": "val"}, ["pen"])


def test_a_copy_is_read_in_place_of_the_original_that_it_names(load, data, tmp_path):
    original = files(tmp_path / "original", labelled("x/images", "y/images"))
    found = load(labelled("x/images", "y/images") | {"data.yaml": f"path: {original}\ntrain: x/images\nval: y/images"})
    assert splits(found) == {"a": "train", "b": "val"}
    assert all(path.startswith(str(data)) for path in found.each("path").values())


@pytest.mark.parametrize("name", ["pens.yaml", "settings/pens.yaml"])
def test_the_yaml_of_a_model_or_a_run_is_not_the_datas(load, name):
    others = {
        "custom.yaml": "nc: 80\nkpt_shape: [17, 3]\nbackbone:\n  - [-1, 1, Conv, [64, 3, 2]]\nhead: []",
        "args.yaml": "task: segment\nval: true\ntrain: true",
        "broken.yaml": "nc: [",
    }
    found = load(labelled("x/images", "y/images") | others | {name: "train: ../x\nval: ../y\nnames: [pen]"})
    assert (found.summary.task, found.classes, splits(found)) == ("detect", ["pen"], {"a": "train", "b": "val"})


def test_two_files_that_split_differently_need_a_choice(load):
    folds = {"one.yaml": "train: x\nval: y\nnames: [pen]", "two.yaml": "train: y\nval: x\nnames: [pen]"}
    with pytest.raises(LenscastError, match="describe the same images differently"):
        load(labelled("x/images", "y/images") | folds)
    assert splits(load((), "two.yaml")) == {"a": "val", "b": "train"}


@pytest.mark.parametrize("extra", ["", " 0.91", " 17", " 0.91 17", " 17 0.91", " 0.91 1", " leaf", " 0.5 # seen"])
@pytest.mark.parametrize(
    ("line", "box", "corners", "points"),
    [
        (BOX, [10, 12, 30, 18], 0, 0),
        ("0 0.5 0.5 -0.5 -0.2", [10, 12, 30, 18], 0, 0),
        ("0 0.1 0.1 0.4 0.1 0.4 0.3", [4, 3, 16, 9], 3, 0),
        ("0 0.1 0.1 0.4 0.1 0.4 0.3 0.1 0.3", [4, 3, 16, 9], 4, 0),
        (POLYGON, [4, 3, 16, 9], 5, 0),
        (POLYGON + " 0.1 0.2", [4, 3, 16, 9], 6, 0),
        (BOX + " 0.4 0.5 2", [10, 12, 30, 18], 0, 1),
        (BOX + " 0.4 0.5 2 0.6 0.5 1", [10, 12, 30, 18], 0, 2),
        (BOX + " 0.4 0.5 2 0 0 0 0.6 0.5 2", [10, 12, 30, 18], 0, 3),
        (BOX + " 0.4 0.5 0.97 0.6 0.5 0.8", [10, 12, 30, 18], 0, 2),
    ],
)
def test_a_score_or_a_track_id_changes_no_shape(data, line, box, corners, points, extra):
    (record,) = read_source(files(data, {"a.jpg": None, "a.txt": line + extra}), task="detect").records
    (shape,) = record.shapes
    assert (shape.box, len((shape.polygons or [[]])[0]), len(shape.points or ())) == (box, 2 * corners, points)


def test_polygons_of_any_length_with_a_score(load):
    found = load({"a.jpg": None, "a.txt": f"{POLYGON} 0.91\n{POLYGON} 0.1 0.2 0.87\n0 0 0 1 0 1 1 0 1 0.5"})
    assert found.summary.task == "segment"
    assert [len(shape.polygons[0]) for shape in found.records["a.jpg"].shapes] == [10, 12, 8]


@pytest.mark.parametrize("extra", ["", " 0.9", " 0.9 3"])
def test_each_class_may_name_its_own_keypoints(load, extra):
    settings = "names: [pen, cup]\nkpt_shape: [2, 2]\nkpt_names: {0: [tip, top], 1: [top, handle]}"
    line = "0.5 0.5 0.5 0.5 0.5 0.5 0.25 0.5" + extra
    found = load({"a.jpg": None, "a.txt": f"0 {line}\n1 {line}", "data.yaml": settings})
    assert found.project.details["keypoints"] == ["tip", "top", "handle"]
    assert found.sample("a.jpg").points[..., 0].tolist() == [[20, 10, 0], [0, 20, 10]]


def test_one_polygon_among_boxes_does_not_change_the_task(load):
    found = load(labelled("images", count=10) | {"labels/a.txt": POLYGON})
    assert found.summary.task == "detect" and found.boxes("a.jpg") == [("0", 4, 3, 16, 9)]
    assert load(labelled("images", count=10, line=POLYGON) | {"labels/a.txt": BOX}).summary.task == "segment"


def test_names_may_be_percent_encoded_or_decomposed_on_either_side(load):
    names = {
        "a b": "a%20b",
        "caf\u00e9": "cafe%CC%81",
        "d%20e": "d e",
        "e\u0301": "\u00e9",
        "50%": "50%",
        "x%41": "x%41",
    }
    entries = {f"images/{image}.jpg": None for image in names} | {f"labels/{name}.txt": BOX for name in names.values()}
    found = load(entries | {"images/xA.jpg": None, "labels/xA.txt": ""})
    assert {name: len(shapes) for name, shapes in found.each("shapes").items()} == {"xA.jpg": 0} | {
        f"{image}.jpg": 1 for image in names
    }


def test_a_data_set_whose_label_files_are_all_empty(load):
    found = load(labelled("x/images", "y/images", line="") | {"data.yaml": "train: x\nval: y\nnames: [pen]"})
    assert (found.kind, found.classes, found.records["a.jpg"].shapes) == (("yolo", "detect"), ["pen"], [])
