"""A label belongs to a picture's content, not to its path; and undo takes back only its own edit."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenscast.datasets import edits
from lenscast.datasets.importing.verification import seems_changed, verify_samples
from lenscast.datasets.loading.samples import SampleReader
from lenscast.labels.records import Shape
from support.data_files import Imported, files, reimport, voc
from support.drawn_projects import scene, state

noticing = pytest.mark.parametrize("notice", [reimport, verify_samples])


def now(project):
    return {Path(record.path).name: record for record in project.index.records()}


def labels(project):
    return {name: record.label for name, record in now(project).items()}


def boxes(project, name):
    return [shape.box for shape in now(project)[name].shapes]


def scenes(count, name="{}.png"):
    return {name.format(number): scene(number) for number in range(count)}


def halve(path):
    Image.open(path).reduce(2).save(path)


def turn(path, orientation=6):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.open(path).copy().save(path, exif=exif)


def swap(one, other):
    kept = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(kept)


@noticing
def test_renumbered_files_keep_their_labels_ids_and_splits(load, data, notice):
    project = load({f"{n}.png": np.full((30, 40, 3), n + 200 * (n % 2), np.uint8) for n in range(10)}).project
    for number in range(10):
        edits.set_label(project, [now(project)[f"{number}.png"].id], "light" if number % 2 else "dark")
    before = now(project)
    for number in range(1, 10):
        (data / f"{number}.png").replace(data / f"{number - 1}.png")
    notice(project)
    facts = [[(each.id, each.label, each.split) for each in found.values()] for found in (before, now(project))]
    assert facts[1] == facts[0][1:]


@noticing
def test_exclusions_and_splits_follow_swapped_names_and_can_be_undone(load, data, notice):
    found = load(scenes(6, "a/{}.png"))
    project, ids = found.project, found.each("id")
    edits.move_to_split(project, [ids["1.png"]], "test")
    edits.exclude(project, [ids["0.png"]])
    swap(data / "a/0.png", data / "a/1.png")
    notice(project)
    assert now(project)["0.png"].split == "test" and "1.png" not in now(project)
    edits.undo(project)
    assert now(project)["1.png"].id == ids["0.png"]


def test_a_file_moved_to_another_class_or_source_keeps_what_the_user_did(load, data):
    found = load(scenes(3, "one/a/{}.png") | {"one/b/3.png": scene(3), "two/a/4.png": scene(4)}, "one", "two")
    edits.set_label(found.project, [found.records["0.png"].id], "own")
    edits.move_to_split(found.project, [found.records["1.png"].id], "test")
    shutil.move(data / "one/a/0.png", data / "two/a/moved.png")
    shutil.move(data / "one/a/1.png", data / "one/b/1.png")
    moved = now(reimport(found.project))
    assert (moved["moved.png"].label, moved["1.png"].label, moved["1.png"].split) == ("own", "b", "test")


@noticing
def test_another_picture_under_the_same_name_inherits_nothing(load, data, notice):
    found = load(scenes(4, "a/{}.png"))
    project = found.project
    edits.set_label(project, [found.records["0.png"].id], "own")
    assert not seems_changed(project)
    files(data, {"a/0.png": scene(50)})
    assert seems_changed(project)
    notice(project)
    assert labels(project)["0.png"] == "a" and "another picture" in str(project.warnings)
    files(data, {"a/back.png": scene(0)})
    assert labels(reimport(project))["back.png"] == "own"


def test_another_part_on_the_same_fixture_is_another_picture(load, data):
    fixture = scene(0, 320, 240)
    project = load({"0.png": fixture}).project
    edits.set_label(project, project.index.ids(), "good")
    fixture[100:116, 90:106] = 0
    files(data, {"0.png": fixture})
    assert labels(reimport(project)) == {"0.png": None}


def test_deleting_an_excluded_copy_does_not_exclude_the_other(load, data):
    found = load({"a/1.png": scene(1), "a/copy.png": scene(1)})
    edits.exclude(found.project, [found.records["copy.png"].id])
    (data / "a/copy.png").unlink()
    assert list(now(reimport(found.project))) == ["1.png"]
    (data / "a/1.png").rename(data / "a/2.png")
    assert list(now(reimport(found.project))) == ["2.png"]


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [3, 0, 1, 2], [5, 6, 7, 8]])
def test_labels_survive_converting_and_renaming_at_once(load, data, names):
    project = load(scenes(4)).project
    for name, record in now(project).items():
        edits.set_label(project, [record.id], name[0])
    for number, name in enumerate(names):
        Image.fromarray(scene(number)).resize((64, 48)).save(data / f"{name}.jpg", quality=80)
        (data / f"{number}.png").unlink()
    assert labels(reimport(project)) == {f"{name}.jpg": str(number) for number, name in enumerate(names)}


LABELS = {  # each is the box 20, 12, 60, 48
    "fractions": {"0.txt": "0 .5 .5 .5 .6", "classes.txt": "x"},
    "pixels": {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\n0.png,x,20,12,60,48\n"},
    "pixels and size": {"0.xml": voc(("x", 21, 13, 60, 48), size=(80, 60))},
}


@noticing
@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(("change", "expected"), [(halve, [10, 6, 30, 24]), (turn, [12, 20, 48, 60])])
def test_a_sources_boxes_follow_a_picture_that_changed_in_place(load, data, notice, kind, change, expected):
    project = load(scenes(1) | LABELS[kind]).project
    change(data / "0.png")
    for look in notice, reimport, reimport:
        look(project)
        assert boxes(project, "0.png") == [pytest.approx(expected, abs=1)]


@noticing
def test_labels_that_changed_with_the_picture_are_taken_as_they_are(load, data, notice):
    project = load(scenes(1) | LABELS["pixels"]).project
    halve(data / "0.png")
    files(data, {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\n0.png,x,11,6,30,25\n"})
    notice(project)
    assert boxes(project, "0.png") == [[11, 6, 30, 25]]


@noticing
def test_drawn_objects_and_their_history_follow_a_resized_and_turned_picture(load, data, notice):
    project = load(scenes(1), task="detect").project
    ids = project.index.ids()
    edits.set_shapes(project, ids, [Shape("x", [0, 0, 8, 4])])
    edits.set_shapes(project, ids, [Shape("x", [20, 12, 60, 48], [[20, 12, 60, 12, 60, 48]], points=[[40, 20, 2]])])
    halve(data / "0.png")
    turn(data / "0.png")
    notice(project)
    assert project.index.get(ids)[0].shapes == [
        Shape("x", [6, 10, 24, 30], [[24, 10, 24, 30, 6, 30]], None, [[20, 20, 2]])
    ]
    edits.undo(project)
    assert boxes(project, "0.png") == [[28, 0, 30, 4]]


@pytest.mark.parametrize(("orientation", "quarters"), [(3, 2), (6, -1), (8, 1)])
def test_a_painted_mask_turns_with_its_picture(load, data, orientation, quarters):
    project, mask = load(scenes(1), task="segment").project, np.tri(60, 80, dtype=np.uint8)
    edits.add_class(project, "dent")
    edits.set_mask(project, project.index.ids()[0], mask)
    turn(data / "0.png", orientation)
    verify_samples(project)
    assert np.array_equal(SampleReader(project)(now(project)["0.png"]).mask, np.rot90(mask, quarters))


@noticing
@pytest.mark.parametrize("mask_too", [False, True])
@pytest.mark.parametrize(("quarters", "colour"), [(1, 1), (2, 1), (2, (200, 0, 50))])
def test_a_sources_mask_turns_once_with_its_picture(load, data, notice, mask_too, quarters, colour):
    mask = np.tri(60, 80, dtype=np.uint8)
    stored = np.multiply.outer(mask, np.array(colour, np.uint8))
    project = load(scenes(2, "images/{}.png") | {"masks/0.png": stored, "masks/1.png": stored}).project
    turned = {"images/0.png": np.rot90(scene(0), quarters)} | (
        {"masks/0.png": np.rot90(stored, quarters)} if mask_too else {}
    )
    files(data, turned)
    for look in notice, reimport, reimport:
        look(project)
        assert np.array_equal(SampleReader(project)(now(project)["0.png"]).mask, np.rot90(mask, quarters))


def sheet(*names):
    return {"labels.csv": "file,label\n" + "".join(f"{number}.png,{name}\n" for number, name in enumerate(names))}


def test_undoing_a_split_leaves_the_labels_that_came_since(load, data):
    first = load(scenes(20) | sheet(*["cat", "dog"] * 10))
    edits.split_again(project := first.project, split_seed=5, val_fraction=0.5)
    project.configure({"datasets.balance": True})
    second = Imported(files(data, sheet(*["dog", "cat"] * 10)), project.folder)
    edits.undo(project)
    assert labels(project) == second.each("label") and project.settings == {"datasets": {"balance": True}}
    assert {name: record.split for name, record in now(project).items()} == first.each("split")
    edits.redo(project)
    assert now(project) == second.records


def test_undoing_a_label_gives_the_sources_label_of_today(load, data):
    project = load(scenes(3) | sheet("cat", "cat", "dog")).project
    edits.set_label(project, [now(project)["0.png"].id], "own")
    reimport(Imported(files(data, sheet("ant", "ant", "dog")), project.folder).project)
    edits.undo(project)
    assert (labels(project)["0.png"], project.classes) == ("ant", ["dog", "ant"])
    edits.redo(project)
    assert labels(project)["0.png"] == "own"


@pytest.mark.parametrize("new", ["hound", "cat"])
def test_undoing_a_rename_reaches_the_samples_that_came_since(load, data, new):
    project = load(["cat/0.png", "dog/1.png"]).project
    edits.rename_class(project, "dog", new)
    files(data, ["dog/2.png", "cat/3.png"])
    renamed = state(reimport(project))
    edits.undo(project)
    assert labels(project) == {"0.png": "cat", "3.png": "cat", "1.png": "dog", "2.png": "dog"}
    assert project.classes == ["cat", "dog"]
    edits.redo(project)
    assert (labels(project)["2.png"], project.classes) == (new, renamed[1])


def test_an_edit_that_is_undone_while_its_file_is_away_stays_undone(load, data, tmp_path):
    project = load(scenes(3, "a/{}.png")).project
    edits.set_label(project, [now(project)["0.png"].id], "own")
    shutil.move(data / "a/0.png", tmp_path)
    edits.undo(reimport(project))
    shutil.move(tmp_path / "0.png", data / "a")
    assert (labels(reimport(project))["0.png"], project.classes) == ("a", ["a"])


def test_undoing_an_exclusion_finds_the_row_that_has_moved(load, data):
    project = load({"t.csv": "a,b\n1,10\n2,20\n3,30\n"}, target="b").project
    edits.exclude(project, [project.index.ids()[1]])
    files(data, {"t.csv": "a,b\n0,5\n1,10\n2,20\n3,30\n"})
    edits.undo(reimport(project))
    files(data, {"t.csv": "a,b\n2,20\n3,30\n0,5\n"})
    edits.redo(reimport(project))
    assert [record.values["b"] for record in project.index.records()] == [30, 5]
