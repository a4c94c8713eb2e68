import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.datasets import edits
from lenscast.datasets.importing.importer import import_data, import_summary, project_for
from lenscast.datasets.importing.relocation import SourceMissing, missing_sources, relocate
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.loading.samples import SampleReader
from lenscast.project import Project
from support.data_files import Imported, coco, files, noise, reimport, voc

PETS = [f"{name}/{name}{number}.png" for name in ("cat", "dog") for number in range(5)]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and permissions")


def test_changes_are_picked_up_and_edits_stay(load, data):
    first = load(PETS)
    project, ids = first.project, first.each("id")
    edits.set_label(project, [ids["cat0.png"], ids["cat1.png"]], "lynx")
    edits.exclude(project, [ids["cat2.png"]])
    edits.move_to_split(project, [ids["cat3.png"]], "test")
    edits.rename_class(project, "dog", "hound")
    (data / "cat/cat1.png").rename(data / "cat/renamed.png")
    (data / "dog/dog0.png").unlink()
    files(data, {"dog/new.png": None, "ant/ant.png": None, "dog/dog1.png": noise(0, (50, 50))})
    again = Imported(data, project.folder)
    assert again.classes == ["cat", "hound", "lynx", "ant"]
    assert [again.records[name].label for name in ("cat0.png", "renamed.png", "new.png")] == ["lynx", "lynx", "hound"]
    assert again.records.keys().isdisjoint({"cat2.png", "dog0.png", "cat1.png"})
    assert (again.records["cat3.png"].split, again.records["dog1.png"].width) == ("test", 50)
    assert all(again.records[name].split == first.records[name].split for name in ("cat4.png", "dog2.png", "dog3.png"))


def test_new_labels_arrive_except_where_the_user_edited(load, data):
    first = load({"a.jpg": None, "b.jpg": None, "a.xml": voc(("x", 1, 1, 5, 5)), "b.xml": voc(("x", 1, 1, 5, 5))})
    edits.set_shapes(first.project, [first.records["a.jpg"].id], [])
    files(data, {"a.xml": voc(("y", 2, 2, 9, 9)), "b.xml": voc(("y", 2, 2, 9, 9))})
    again = Imported(data, first.project.folder)
    assert (again.boxes("a.jpg"), again.boxes("b.jpg"), again.classes) == ([], [("y", 1, 1, 9, 9)], ["y"])


def test_an_excluded_row_stays_excluded_when_rows_move(load, data):
    project = load({"t.csv": "a,b\n1,10\n2,20\n3,30\n"}, target="b").project
    edits.exclude(project, [project.index.ids()[1]])
    files(data, {"t.csv": "a,b\n0,5\n1,10\n2,20\n3,30\n"})
    assert [record.values["b"] for record in reimport(project).index.records()] == [5, 10, 30]


def test_sources_of_different_formats_merge(load):
    one = {"one/a.jpg": None, "one/a.xml": voc(("dog", 1, 1, 5, 5))}
    two = {"val/b.jpg": None, "val/b.txt": "1 .5 .5 .5 .5", "val/classes.txt": "cat\ndog"}
    found = load(one | two | {"more/c.jpg": None}, "more", "one", "val")
    assert (found.kind, found.classes) == (("images+voc+yolo", "detect"), ["dog", "cat"])
    assert found.each("split") == {"a.jpg": "train", "b.jpg": "val", "c.jpg": None}
    assert found.sample("b.jpg").box_labels.tolist() == [0]


def test_labels_may_come_later_and_from_elsewhere(load, data, tmp_path):
    folder = load(["a.jpg", "b.jpg"]).project.folder
    files(tmp_path / "images", ["a.jpg"])  # near the labels, but not the project's
    files(tmp_path / "labels", {"x.json": coco([{"category_id": 1, "bbox": [1, 1, 4, 4]}], {1: "cat"})})
    for sources in (tmp_path / "labels/x.json", data):
        found = Imported(sources, folder)
        assert (found.summary.task, found.summary.samples, found.boxes("a.jpg")) == ("detect", 2, [("cat", 1, 1, 5, 5)])


def test_class_folders_may_be_given_one_by_one(load):
    assert load(PETS, "cat", "dog").each("label") == load().each("label")


def test_data_for_another_task_is_refused_and_changes_nothing(load, tmp_path):
    found = load(PETS)
    with pytest.raises(LenscastError, match="has labels for classify"):
        import_data(files(tmp_path / "boxes", {"a.jpg": None, "a.xml": voc(("x", 1, 1, 5, 5))}), found.project.folder)
    assert import_summary(found.project) == found.summary


def test_the_task_can_be_corrected_and_is_remembered(load, data):
    folder = load({"1.jpg": None, "2.jpg": None, "all.txt": "1.jpg cat\n2.jpg dog"}).project.folder
    for choices in ({"task": "classify"}, {}):
        found = Imported(data, folder, **choices)
        assert (found.classes, found.each("text")) == (["cat", "dog"], {"1.jpg": None, "2.jpg": None})


def test_a_project_moved_with_its_data_finds_it(tmp_path):
    import_data(files(tmp_path / "old/data", PETS), tmp_path / "old/project").index.close()
    project = Project((tmp_path / "old").rename(tmp_path / "new") / "project")
    assert SampleReader(project)(next(project.index.records())).label == 0
    assert reimport(project).index.count() == 10


def test_a_moved_project_keeps_what_it_unpacked(tmp_path):
    np.savez(tmp_path / "d.npz", x=np.stack([noise(1), noise(2)]), y=[0, 1])
    import_data(tmp_path / "d.npz", tmp_path / "project").index.close()
    (tmp_path / "d.npz").unlink()
    project = Project(shutil.move(tmp_path / "project", tmp_path / "a/b/moved"))
    assert (SampleReader(project)(next(project.index.records())).image == noise(1)).all()
    assert reimport(project).index.count() == 2


@pytest.mark.parametrize("way", ["relocate", "import"])
def test_moved_data_is_asked_for_and_nothing_is_lost(load, data, tmp_path, way):
    found = load(PETS)
    edits.set_label(found.project, [found.records["cat0.png"].id], "dog")
    moved = Path(shutil.move(data, tmp_path / "disk/pets"))
    assert missing_sources(found.project) == [data]
    with pytest.raises(SourceMissing, match="lenscast relocate"):
        verify_samples(found.project)
    with pytest.raises(LenscastError, match="does not hold"):
        relocate(found.project, files(tmp_path / "a/b/c/wrong", ["x.jpg"]))
    relocate(found.project, moved.parent) if way == "relocate" else import_data(moved, found.project.folder)
    again = Imported(moved, found.project.folder)
    assert (again.summary.samples, again.sample("cat0.png").label) == (10, 1)


def test_a_project_inside_its_data_does_not_import_itself(data):
    project = import_data(files(data, PETS), data / "project")
    files(project.cache, ["thumbnail.jpg"])
    assert import_summary(reimport(project)).classes == ["cat", "dog"]


def test_a_cancelled_import_goes_on_later(data, tmp_path):
    def cancel(message, done, total):
        if message == "Checking images" and done == 4:
            raise Cancelled

    with pytest.raises(Cancelled):
        import_data(files(data, PETS), tmp_path / "project", progress=cancel)
    verify_samples(project := Project(tmp_path / "project"))
    assert import_summary(project).splits == {"train": 8, "val": 2}


def test_a_dropped_source_gets_the_same_project_again(data, tmp_path):
    import_data(files(data, PETS), first := project_for(data))
    assert project_for(data) == first != project_for(files(tmp_path / "other" / data.name, PETS))


def run(setup, source, folder):
    """Import in a process that is limited by `setup`; returns the error."""
    script = f"""
import os, resource, sys
from lenscast.datasets.importing.importer import import_data
from lenscast.core.errors import LenscastError
import_data(sys.argv[1], sys.argv[3])  # loads every module while that is still allowed
assert "torch" not in sys.modules
{setup}
try:
    import_data(sys.argv[1], sys.argv[2])
except LenscastError as error:
    print(error)
"""
    with tempfile.TemporaryDirectory() as spare:
        return subprocess.check_output([sys.executable, "-c", script, source, folder, spare], text=True, timeout=120)


@posix
def test_a_full_disk_is_named_and_loses_nothing(load, data):
    found = load(PETS)
    found.project.index.close()
    files(data, ["ant/1.png"])
    assert "full" in run("resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))", data, found.project.folder)
    assert import_summary(found.project) == found.summary


@posix
def test_a_read_only_folder_can_be_a_source_but_not_a_project():
    with tempfile.TemporaryDirectory() as name:
        root = files(Path(name), [f"data/{path}" for path in PETS])
        (root / "open").mkdir()
        for path, mode in ((root, 0o755), (root / "open", 0o777), (root / "data", 0o555)):
            path.chmod(mode)
        drop = "os.getuid() or os.setuid(65534)\nimport_data(sys.argv[1], sys.argv[1] + '/../open/project')"
        assert "may not read or write" in run(drop, root / "data", root / "data/project")
        assert Project(root / "open/project").index.count() == 10


@pytest.mark.parametrize("first", [["cat", "dog"], ["cat"], [""]])
def test_a_class_folder_that_is_added_later_is_a_class(load, data, first):
    found = load([path for path in PETS if first != ["cat"] or "cat" in path], *first)
    added = Imported(files(data, ["ant/1.png"]) / "ant", found.project.folder)
    assert all(record.label == Path(record.path).parent.name for record in added.records.values())
    assert import_summary(reimport(added.project)).classes == added.classes


@pytest.mark.parametrize(("first", "later"), [(["cat", "dog"], "unlabelled"), (["day1"], "day2")])
def test_more_pictures_to_label_are_no_class(load, data, first, later):
    found = load([f"{name}/{name}.png" for name in first], *first)
    added = Imported(files(data, [f"{later}/new.png"]) / later, found.project.folder)
    assert import_summary(reimport(added.project)).classes == found.classes
