import random

import numpy as np
import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, journal
from lenscast.datasets.importing.importer import import_data
from lenscast.datasets.queries import Query, count, select
from lenscast.labels import masks
from lenscast.labels.records import Mask, Record, Shape
from lenscast.project import Project
from support.drawn_projects import boxed, by_name, classified, make_project, scene, state


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path, [*classified(cat=6, dog=6), Record("new.png")])


def test_an_edit_is_saved_at_once_and_can_be_undone_after_reopening(project):
    before = state(project)
    edits.set_label(project, [1, 2], "fox")
    reopened = Project(project.folder)
    assert [record.label for record in reopened.index.get([1, 2, 3])] == ["fox", "fox", "cat"]
    assert reopened.classes == ["cat", "dog", "fox"]
    after = state(project)
    assert edits.undo(reopened) == "Label 2 images as fox"
    assert state(project) == before
    assert edits.undo(reopened) is None
    assert edits.redo(reopened) == "Label 2 images as fox"
    assert state(project) == after


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_edits_undoes_and_redoes_exactly_and_leaves_the_sources(project, tmp_path, seed):
    chance = random.Random(seed)
    files = {path: path.read_bytes() for path in (tmp_path / "source").rglob("*.png")}
    states = [state(project)]
    for _ in range(20):
        ids, name = chance.sample(range(1, 14), 3), chance.choice(["cat", "dog", "żółw", "a'b\"c"])
        edit, *args = chance.choice(
            [
                (edits.set_label, ids, name),
                (edits.set_label, ids, None),
                (edits.exclude, ids),
                (edits.include, ids),
                (edits.move_to_split, ids, "test"),
                (edits.rename_class, chance.choice(project.classes), name),
                (edits.set_shapes, ids, [Shape(name, [1, 2, 3, 4])]),
                (edits.split_again, True),
            ]
        )
        edit(project, *args)
        if state(project) != states[-1]:
            states.append(state(project))
    for expected in states[-2::-1]:
        assert edits.undo(project)
        assert state(project) == expected
    for expected in states[1:]:
        assert edits.redo(project)
        assert state(project) == expected
    assert {path: path.read_bytes() for path in (tmp_path / "source").rglob("*.png")} == files


def test_a_new_edit_ends_redo_but_one_that_changes_nothing_does_not(project):
    edits.exclude(project, [1])
    edits.undo(project)
    edits.set_label(project, [1], "cat")
    assert edits.undo_redo_titles(project) == (None, "Exclude 1 image")
    edits.set_label(project, [1], "dog")
    assert edits.undo_redo_titles(project) == ("Label 1 image as dog", None)


def test_the_journal_forgets_its_oldest_edits(project):
    for number in range(journal.DEPTH + 3):
        (edits.include if number % 2 else edits.exclude)(project, [1])
    assert len(list(iter(lambda: edits.undo(project), None))) == journal.DEPTH


def test_a_sample_has_a_split_while_it_has_a_label(project):
    new = by_name(project)["new.png"]
    edits.move_to_split(project, [new.id], "val")
    assert by_name(project)["new.png"].split is None
    edits.set_label(project, [new.id], "cat")
    assert by_name(project)["new.png"].split in ("train", "val")
    edits.set_label(project, [new.id], None)
    assert by_name(project)["new.png"].split is None


def test_a_relabelled_test_image_stays_in_the_test_split(tmp_path):
    project = make_project(tmp_path, [Record("t.png", label="cat", split="test"), *classified(cat=3, dog=3)])
    edits.set_label(project, [1], None)
    edits.set_label(project, [1], "dog")
    assert by_name(project)["t.png"].split == "test"


def test_edits_outlive_importing_again(tmp_path):
    make_project(tmp_path, classified(cat=4, dog=4, puppy=2))
    project = import_data(tmp_path / "source", tmp_path / "real")
    ids = {name: record.id for name, record in by_name(project).items()}
    edits.rename_class(project, "puppy", "dog")
    edits.rename_class(project, "dog", "hound")
    edits.set_label(project, [ids["cat/00.png"]], "hound")
    edits.exclude(project, [ids["cat/01.png"]])
    edits.split_again(project, test_fraction=0.25)
    before = by_name(project)
    project = import_data(tmp_path / "source", tmp_path / "real")
    assert by_name(project) == before
    assert project.classes == ["cat", "hound"]


def objects(project):
    return {name: splits.total() for name, splits in count(project).objects.items()}


def test_objects_follow_a_merge_and_a_relabelling(tmp_path):
    project = make_project(tmp_path, boxed(4), "detect")
    edits.relabel_objects(project, [1], "nut", "washer")
    edits.relabel_objects(project, [2], None, "nut")
    assert objects(project) == {"nut": 4, "bolt": 3, "washer": 1}
    edits.rename_class(project, "bolt", "nut")
    assert objects(project) == {"nut": 7, "washer": 1}
    assert project.classes == ["nut", "washer"]


def test_a_painted_mask_is_kept_in_the_project_and_follows_its_classes(tmp_path):
    given = np.zeros((60, 80), np.uint8)
    given[:10] = 255
    records = [Record("a.png", mask=Mask("a_mask.png", "binary", "crack")), Record("b.png")]
    classes, pictures = ["background", "crack", "stain"], {"a_mask.png": given, "a.png": scene(0)}
    project = make_project(tmp_path, records, "segment", classes, pictures)

    def read():
        return masks.class_mask(project.index.get([1])[0], {name: n for n, name in enumerate(project.classes)})

    painted = given // 255
    painted[20:30], painted[50:] = 2, 255
    edits.set_mask(project, 1, painted)
    assert np.array_equal(read(), painted)
    assert select(project, Query(label="stain")).tolist() == [1]
    edits.rename_class(project, "crack", "background")
    assert np.array_equal(read(), np.choose(painted.clip(max=3), [0, 0, 1, 255]))
    edits.undo(project)
    edits.undo(project)
    assert np.array_equal(read(), given // 255)
    with pytest.raises(LenscastError, match="height and width"):
        edits.set_mask(project, 1, painted.T)
    with pytest.raises(LenscastError, match="background"):
        edits.remove_class(project, "background")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda p: edits.set_label(p, [1], " "), "needs a name"),
        (lambda p: edits.set_label(p, [1], ""), "needs a name"),
        (lambda p: edits.rename_class(p, "cat", "a\nb"), "on one line"),
        (lambda p: edits.rename_class(p, "caat", "b"), "Did you mean 'cat'"),
        (lambda p: edits.remove_class(p, "cat"), "still has samples"),
        (lambda p: edits.move_to_split(p, [1], "vall"), "Did you mean 'val'"),
        (lambda p: edits.set_shapes(p, [1], [Shape("new", [5, 5, 5, 9])]), "no area"),
        (lambda p: edits.split_again(p, val_fraction=0.6, test_fraction=0.4), "nothing to train on"),
        (lambda p: edits.split_again(p, group="("), "not a regular expression"),
        (lambda p: edits.split_again(p, group="patient"), "matches no"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(project, edit, message):
    before = state(project)
    with pytest.raises(LenscastError, match=message):
        edit(project)
    assert state(project) == before
    assert edits.undo_redo_titles(project) == (None, None)
