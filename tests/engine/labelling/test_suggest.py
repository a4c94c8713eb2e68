from pathlib import Path

import numpy as np
import pytest

import lenscast
from lenscast.datasets import edits, health, proposals
from lenscast.datasets.journal import editing
from lenscast.datasets.queries import Query, select
from lenscast.labelling import similar
from lenscast.labelling.suggest import check_labels, propose, suggest
from lenscast.labels import masks
from lenscast.labels.records import Record
from lenscast.runtime.decoders.boxes import iou
from support import drawing
from support.drawn_projects import make_project, table

TINY = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 64}


def partly_labelled(source, folder, every=3, **options):
    """The project, and the true records of the images whose labels were taken away."""
    project = lenscast.import_data(source, folder, **options)
    project.configure(TINY)
    hidden = list(project.index.records())[::every]
    ids = [record.id for record in hidden]
    with editing(project, "Forget") as change:
        change.samples.set_label(ids, None)
        change.annotate(ids, lambda record: record.annotate(None))
        change.update_splits(ids)
    return project, {record.path: record for record in hidden}


@pytest.fixture
def colours(tmp_path):
    """Three plain colours. The first four images of each are unlabelled."""
    rng, records, pictures = np.random.default_rng(0), [], {}
    for channel, name in enumerate(["red", "green", "blue"]):
        for number in range(14):
            records.append(Record(f"{name}/{number:02}.png", label=name if number >= 4 else None))
            pictures[records[-1].path] = (rng.integers(0, 90, (32, 32, 3)) + 150 * np.eye(3)[channel]).astype(np.uint8)
    project = make_project(tmp_path, records, pictures=pictures)
    project.configure(TINY | {"core.image_size": 32})
    return project


def colour_of(project, ids):
    return [Path(record.path).parent.name for record in project.index.get(ids)]


def test_the_command_proposes_classes_and_labels_nothing(colours, lenscast_):
    before = list(colours.index.records())
    status, output, _ = lenscast_("suggest", colours.folder, "--json")
    assert (status, len(output["suggestions"])) == (0, 12)
    assert all(each["label"] == Path(each["file"]).parent.name for each in output["suggestions"])
    assert list(colours.index.records()) == before
    assert proposals.class_counts(colours) == {"red": 4, "green": 4, "blue": 4}
    assert lenscast.Run.all(colours) == []


def test_a_refit_opens_no_image(colours, tmp_path):
    first = propose(colours, limit=5)
    assert (first.remaining, propose(colours, limit=10).remaining) == (7, 0)
    (tmp_path / "source").rename(tmp_path / "gone")
    edits.set_label(colours, [1], "red")
    assert len(proposals.store(colours, propose(colours))) == 11


def test_a_wrong_label_is_reported_until_it_changes(colours):
    edits.set_label(colours, [5], "blue")
    proposals.store(colours, check_labels(colours))
    assert health.examine(colours).findings["mislabelled"].ids.tolist() == [5]
    assert proposals.pending(colours, [5])[5][0].label == "red"
    edits.set_label(colours, [5], "green")
    assert "mislabelled" not in health.examine(colours).findings


def test_look_alikes_need_no_labels(colours):
    edits.set_label(colours, colours.index.ids(), None)
    with pytest.raises(lenscast.LenscastError, match="at least two classes"):
        suggest(colours)
    assert {len(set(colour_of(colours, ids))) for ids in similar.groups(colours)} == {1}
    assert set(colour_of(colours, similar.similar_images(colours, 1)[:14])) == {"red"}
    proposals.store(colours, similar.label_next(colours))
    assert len(set(colour_of(colours, select(colours, Query(state="unlabelled", sort="next", limit=3))))) == 3


def test_the_newest_run_proposes_under_the_present_names(colours):
    run = lenscast.train(colours, settings={"core.epoch_num": 0})
    edits.rename_class(colours, "red", "scarlet")
    Path(colours.index.get([15])[0].path).write_bytes(b"damaged")
    assert [each["label"] for each in suggest(colours)].count("scarlet") == 4
    assert proposals.pending(colours, [1])[1][0].model == run.name
    proposals.reject(colours, [1])
    assert len(suggest(colours, run.name)) == 10
    proposals.accept(colours, [2, 3])
    edits.move_to_split(colours, [2, 3], "val")
    assert any("of 2 of these" in note for note in lenscast.evaluate(run).notes)


def test_a_model_of_another_task_and_a_table_are_refused(fitted_run, tmp_path):
    with pytest.raises(lenscast.LenscastError, match="task is classify"):
        suggest(make_project(tmp_path / "boxes", [Record("a.png")], "detect"), fitted_run)
    with pytest.raises(lenscast.LenscastError, match="only for images"):
        suggest(make_project(tmp_path / "rows", table(3), "regress"))


def test_boxes_are_proposed_and_missed_ones_are_found(tmp_path):
    project, hidden = partly_labelled(drawing.draw_boxes(tmp_path / "data", 36), tmp_path / "project", 6)
    project.configure({"core.image_size": 96})
    careless = [record for record in project.index.records() if len(record.shapes or ()) > 1][:4]
    for record in careless:
        edits.set_shapes(project, [record.id], record.shapes[1:])
    right = proposed = 0
    for answer in suggest(project):
        boxes = np.array([shape.box for shape in hidden[answer["file"]].shapes])
        right += sum(iou(np.array(each["box"]), boxes).max() > 0.5 for each in answer["objects"])
        proposed += len(answer["objects"])
    assert 2 * right / (proposed + sum(len(record.shapes) for record in hidden.values())) > 0.7
    assert set(health.examine(project).findings["missed objects"].ids) <= {record.id for record in careless}
    sample, box = careless[0].id, careless[0].shapes[0].box
    ids, boxes = similar.similar_objects(project, sample, box)
    assert iou(boxes[ids.tolist().index(sample)], np.array(box)) > 0.3


@pytest.mark.full
def test_masks_are_proposed(tmp_path):
    project, hidden = partly_labelled(drawing.draw_masks(tmp_path / "data", 6), tmp_path / "project")
    assert all(Path(answer["mask"]).is_file() for answer in suggest(project))
    proposals.accept(project, [record.id for record in hidden.values()])
    numbers = {name: number for number, name in enumerate(project.classes)}
    pairs = [(record, *project.index.get([record.id])) for record in hidden.values()]
    true, found = np.array([[masks.class_mask(each, numbers) > 0 for each in pair] for pair in pairs]).swapaxes(0, 1)
    assert (true & found).sum() / (true | found).sum() > 0.4


@pytest.mark.full
def test_lines_of_text_are_proposed(tmp_path):
    project, hidden = partly_labelled(drawing.draw_scenes(tmp_path / "data", 18), tmp_path / "project", 6)
    project.configure({"core.image_size": 128})
    assert any(answer["lines"] for answer in suggest(project))
    proposals.accept(project, ids := [record.id for record in hidden.values()])
    assert all(shape.polygons for record in project.index.get(ids) for shape in record.shapes)


@pytest.mark.full
def test_texts_come_from_a_short_run_that_is_not_kept(tmp_path):
    project, hidden = partly_labelled(drawing.draw_lines(tmp_path / "data", 12), tmp_path / "project")
    project.configure({"core.image_size": 32, "core.epoch_num": 1, "datasets.rendered": 0})
    assert {answer["file"] for answer in suggest(project)} <= hidden.keys()
    assert lenscast.Run.all(project) == []


def test_an_anomaly_model_proposes_good_or_bad(colours):
    edits.set_label(colours, colours.index.ids(label="green") + colours.index.ids(label="blue"), None)
    edits.rename_class(colours, "red", "good")
    edits.remove_class(colours, "green")
    colours.update(task="anomaly")
    labels = {(Path(each["file"]).parent.name, each["label"]) for each in suggest(colours)}
    assert ("red", "good") in labels
    assert {label for colour, label in labels if colour != "red"} == {"blue"}
