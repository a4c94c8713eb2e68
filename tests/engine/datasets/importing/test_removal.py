"""Removing a source, undoing an import, and changing the task."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import lenscast
from lenscast import LenscastError, change_task, import_data, remove_source, undo_import
from lenscast.datasets import edits
from lenscast.datasets.parsing.reading import ChoiceNeeded
from lenscast.labels.records import Shape
from lenscast.labels.task_spec import TASKS
from lenscast_studio.cli import app
from support.data_files import coco, files, picture, reimport, unchecked_import
from support.drawing import draw_shapes
from support.training import train_tiny

NAMES = [f"{number}.png" for number in range(10)]
OUTLINE = Shape("dent", [2, 2, 12, 12], polygons=[[2, 2, 12, 2, 7, 12]])


@pytest.fixture
def pets(tmp_path):
    source = files(tmp_path / "pets", [f"{name}/{name}{file}" for name in ("cat", "dog") for file in NAMES])
    return import_data(source, tmp_path / "project")


@pytest.fixture
def plain(tmp_path):
    return import_data(files(tmp_path / "photos", NAMES), tmp_path / "project")


def state(project):
    project.reload()
    records = {record.id: record for record in project.index.records()}
    sources = [(source.origin, source.format, source.classes) for source in project.index.sources.all()]
    return project.task, project.classes, project.details, project.warnings, records, sources, project.index.skipped()


def by_name(project):
    return {Path(record.path).name: record for record in project.index.records()}


def sheet(path, labels):
    path.write_text("file,label\n" + "".join(f"{name},{label}\n" for name, label in labels.items()))
    return path


def polygons(folder):
    objects = [
        {"image_id": n, "category_id": 1, "bbox": [2, 2, 10, 10], "segmentation": OUTLINE.polygons} for n in range(10)
    ]
    return files(folder, dict.fromkeys(NAMES) | {"all.json": coco(objects, {1: "dent"}, NAMES)})


@pytest.mark.parametrize("reverse", [undo_import, lambda project: remove_source(project, "more")])
def test_added_samples_and_classes_go_and_edits_stay(tmp_path, pets, reverse):
    before = state(pets)
    more = files(tmp_path / "more", ["bird/a.png", "bird/b.png", "cat/c.png", "plan.docx.png"])
    import_data(more, pets.folder)
    edits.set_label(pets, [by_name(pets)["cat0.png"].id, by_name(pets)["a.png"].id], "lynx")
    result = reverse(pets)
    assert (result.removed, result.kept_edits, result.samples) == (4, 1, 20)
    assert pets.classes == ["cat", "dog", "lynx"] and by_name(pets)["cat0.png"].label == "lynx"
    assert len(list(more.rglob("*.png"))) == 4
    assert by_name(import_data(more, pets.folder))["a.png"].label == "lynx"
    reverse(pets)
    edits.undo(pets)
    assert state(pets) == before


@pytest.mark.parametrize("reverse", [undo_import, lambda project: remove_source(project, "other.csv")])
def test_labels_that_another_source_replaced_return(tmp_path, pets, reverse):
    before = state(pets)
    labels = {f"pets/cat/cat{name}": ("tabby", "black")[number % 2] for number, name in enumerate(NAMES)}
    assert "tabby" in import_data(sheet(tmp_path / "other.csv", labels), pets.folder).classes
    assert reverse(pets).removed == 0
    assert state(pets) == before


def test_images_stay_for_as_long_as_any_source_names_them(tmp_path, plain):
    import_data(tmp_path / "photos/0.png", plain.folder)
    remove_source(plain, tmp_path / "photos")
    assert list(by_name(plain)) == ["0.png"]


def test_importing_a_changed_label_file_again_is_undone(tmp_path):
    source = files(tmp_path / "photos", [*NAMES, "new.png"])
    labels = sheet(source / "labels.csv", {name: "ab"[number % 2] * 3 for number, name in enumerate(NAMES)})
    project = import_data(labels, tmp_path / "project")
    edits.set_label(project, [by_name(project)["9.png"].id], "mine")
    before = state(project)
    sheet(labels, {name: ("aaa", "ccc")[number % 2] for number, name in enumerate([*NAMES[1:], "new.png"])})
    assert reimport(reimport(project)).classes == ["aaa", "mine", "ccc"] and "0.png" not in by_name(project)
    undo_import(project)
    assert state(project) == before
    assert undo_import(project).samples == 0
    with pytest.raises(LenscastError, match="no import to undo"):
        undo_import(project)


def test_undoing_follows_a_class_that_was_renamed_since(tmp_path, pets):
    import_data(sheet(tmp_path / "other.csv", {f"pets/cat/cat{name}": "tabby" for name in NAMES}), pets.folder)
    edits.rename_class(pets, "tabby", "striped")
    edits.rename_class(pets, "cat", "feline")
    undo_import(pets)
    assert pets.classes == ["feline", "dog"] and len(pets.index.ids(label="feline")) == 10


def test_undoing_leaves_a_sample_with_its_renamed_file(tmp_path, pets):
    sample = by_name(pets)["cat0.png"].id
    (tmp_path / "pets/cat/cat0.png").rename(tmp_path / "pets/cat/first.png")
    picture(tmp_path / "pets/cat/new.png")
    undo_import(reimport(pets))
    assert by_name(pets)["first.png"].id == sample and pets.index.count() == 20


def test_an_import_that_changed_the_task_or_was_cancelled_is_undone(tmp_path, pets):
    before = state(pets)
    assert reimport(pets, task="detect", format="images").classes == []
    undo_import(pets)
    assert state(pets) == before == state(reimport(pets))
    undo_import(unchecked_import(files(tmp_path / "more", ["bird/a.png", "fish/b.png"]), pets.folder))
    assert state(pets) == before


def test_removing_the_validation_source_splits_the_rest(tmp_path):
    train, val = (
        files(tmp_path / name, [f"{c}/{name}{file}" for c in "ab" for file in NAMES]) for name in ("train", "val")
    )
    project = import_data([train, val], tmp_path / "project")
    shutil.rmtree(val)
    remove_source(project, val)
    assert project.index.split_counts() == {"train": 16, "val": 4}
    with pytest.raises(LenscastError, match=r"no source val\. Its sources are: .*train"):
        remove_source(project, "val")


@pytest.mark.parametrize("irreplaceable", ["", "labelled", "deleted"])
def test_unpacked_images_are_deleted_only_if_nothing_is_lost(tmp_path, plain, irreplaceable):
    archive = Path(shutil.make_archive(tmp_path / "more", "zip", files(tmp_path / "more", ["a.png"])))
    import_data(archive, plain.folder)
    if irreplaceable == "labelled":
        edits.set_label(plain, [by_name(plain)["a.png"].id], "cat")
    elif irreplaceable:
        archive.unlink()
    remove_source(plain, archive)
    assert any((plain.folder / "media").rglob("a.png")) == bool(irreplaceable)


def test_a_tables_rows_keep_their_edits(tmp_path):
    for name, start in (("a.csv", 0), ("b.csv", 20)):
        (tmp_path / name).write_text("x,y\n" + "".join(f"{n},{n * n}\n" for n in range(start, start + 20)))
    project = import_data(tmp_path / "a.csv", tmp_path / "project", target="y")
    edits.exclude(project, import_data(tmp_path / "b.csv", project.folder, target="y").index.ids()[-1:])
    assert undo_import(project).samples == 20
    assert import_data(tmp_path / "b.csv", project.folder, target="y").index.count() == 39
    with pytest.raises(LenscastError, match="needs images"):
        change_task(project, "detect")


def test_a_warning_goes_with_its_cause(tmp_path, plain):
    assert "change-task" in str(plain.warnings)
    edits.set_label(plain, plain.index.ids()[:5], "cat")
    assert ["only one class" in warning for warning in plain.warnings] == [True]
    edits.set_label(plain, plain.index.ids()[5:], "dog")
    assert plain.warnings == []
    more = files(tmp_path / "more", ["loose.png", "cat/a.png", "dog/b.png"])
    shutil.copy(more / "cat/a.png", more / "dog/copy.png")
    assert len(import_data(more, plain.folder).warnings) == 2
    edits.set_label(plain, [by_name(plain)["loose.png"].id], "cat")
    edits.exclude(plain, [by_name(plain)["copy.png"].id])
    assert lenscast.Project(plain.folder).warnings == []


def test_unlabelled_images_take_any_task_and_remember_it(plain):
    classes = {"segment": ["background"], "text-detect": ["text"], "anomaly": ["good"], "detect": [], "classify": []}
    for task, expected in classes.items():
        assert (change_task(plain, task).task, plain.classes) == (task, expected)
        assert (reimport(plain).task, plain.classes, plain.index.count()) == (task, expected, 10)
    assert "change-task" not in str(plain.warnings)


def test_polygons_serve_detection_and_segmentation(tmp_path):
    project = import_data(polygons(tmp_path / "dents"), tmp_path / "project")
    edits.set_shapes(project, [1], [Shape("chip", OUTLINE.box, OUTLINE.polygons)])
    splits = project.index.split_counts()
    assert (
        sorted(change_task(project, "segment").classes[1:]) == ["chip", "dent"] and project.classes[0] == "background"
    )
    assert sorted(change_task(project, "detect").classes) == ["chip", "dent"]
    assert project.index.get([1])[0].shapes[0].label == "chip" and project.index.split_counts() == splits
    edits.set_shapes(project, [1], [Shape("chip", OUTLINE.box)])
    with pytest.raises(LenscastError, match="labels that you made"):
        change_task(project, "segment")


def test_labels_that_do_not_suit_are_never_dropped(pets):
    before = state(pets)
    with pytest.raises(LenscastError, match="pets has no labels for that task"):
        change_task(pets, "detect")
    assert state(pets) == before


def test_labels_of_the_old_task_come_back_neither_by_undo_nor_with_their_source(tmp_path, plain):
    edits.set_label(plain, [1], "cat")
    edits.set_label(plain, [1], None)
    edits.set_label(
        plain, import_data(more := files(tmp_path / "more", ["a.png"]), plain.folder).index.ids()[-1:], "dog"
    )
    remove_source(plain, more)
    assert edits.undo(change_task(plain, "detect")) is None
    assert not import_data(more, plain.folder).index.labels.any()


def test_good_and_bad_folders_change_between_anomalies_and_classes(tmp_path):
    source = files(tmp_path / "parts", [f"{name}/{name}{file}" for name in ("good", "bad") for file in NAMES])
    project = import_data(source, tmp_path / "project", task="classify")
    assert not change_task(project, "anomaly").index.ids("train", "bad")
    assert len(change_task(project, "classify").index.ids("train", "bad")) == 8


@pytest.mark.parametrize(
    ("names", "tasks"),
    [
        (NAMES, set(TASKS) - {"regress"}),
        (["good/a.png", "scratch/b.png"], {"classify", "anomaly"}),
        (None, {"detect", "segment", "instance-segment"}),
    ],
)
def test_data_that_suits_several_tasks_can_ask(tmp_path, names, tasks):
    source = files(tmp_path / "data", names) if names else polygons(tmp_path / "data")
    with pytest.raises(ChoiceNeeded) as asked:
        import_data(source, tmp_path / "project", ask=True)
    assert set(asked.value.choices) == tasks and not (tmp_path / "project").exists()
    assert import_data(files(tmp_path / "pets", ["cat/a.png", "dog/b.png"]), tmp_path / "project", ask=True).classes


def test_an_earlier_run_stays_usable(tmp_path):
    project = import_data(source := draw_shapes(tmp_path / "shapes", {"disc": 8, "ring": 8}), tmp_path / "p")
    run = train_tiny(project)
    metrics, answers = lenscast.evaluate(run).metrics, lenscast.predict(run, [source])
    reimport(project, task="detect", format="images")
    edits.set_shapes(project, [1], [OUTLINE])
    assert lenscast.predict(run, [source]) == answers
    assert lenscast.evaluate(run, source).metrics.keys() == metrics.keys()
    assert [bundle.status for bundle in lenscast.export(run, ["onnx"])] == ["verified"]


@pytest.mark.parametrize("part", ["", "results.csv", "rejected"])
def test_the_records_of_watch_are_not_labels(tmp_path, part):
    table = "time,number,file,frame,passes,verdict,label\n0,1,rejected/a.png,,false,reject,dent\n"
    source = files(tmp_path / "line", {"results.csv": table, "rejected/a.png": None, "passed/b.png": None})
    with pytest.raises(LenscastError, match="lenscast collect"):
        import_data(source / part, tmp_path / "project")


@pytest.mark.parametrize("reverse", [undo_import, lambda project: change_task(project, "detect")])
def test_imported_predictions_go_with_their_import_or_their_task(tmp_path, plain, reverse):
    (tmp_path / "predictions.csv").write_text(f"file,label,score\n{tmp_path / 'photos/0.png'},cat,0.9\n")
    import_data(tmp_path / "predictions.csv", plain.folder)
    assert len(plain.index.proposals.of(plain.index.ids())) == 1 and not plain.index.labels.any()
    reverse(plain)
    assert not plain.index.proposals.of(plain.index.ids()) and plain.index.count() == 10


def test_the_commands(tmp_path, plain):
    def run(command, *arguments):
        return json.loads(CliRunner().invoke(app, [command, str(plain.folder), *arguments, "--json"]).stdout)

    assert run("change-task", "detect")["task"] == "detect"
    import_data(files(tmp_path / "more", ["a.png"]), plain.folder)
    assert run("undo-import")["sources"] == [str(tmp_path / "more")]
    assert (run("remove-source", "photos")["removed"], plain.index.count()) == (10, 0)
