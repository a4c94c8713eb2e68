"""What a model has learnt from is never scored as if it were new."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, Run
from lenscast.core.tables.writing import write_csv
from lenscast.datasets import edits
from lenscast.runs.compare import summaries, verdict
from lenscast.runs.holdout import trained_on
from lenscast.runtime.trained_on import FILE, TrainedOn
from released import files
from support.training import TINY_NET, Watcher, identical, last_state, notices, train_tiny


def draw(folder, count, seed=0):
    rng = np.random.default_rng(seed)
    for number in range(count):
        place = folder / ("good", "bad")[number % 2]
        place.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(rng.integers(0, 256, (6, 6, 3), np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)
        picture.save(place / f"{seed}-{number}.png")
    return folder


@pytest.fixture
def project(tmp_path):
    return lenscast.import_data(draw(tmp_path / "data", 60), tmp_path / "project")


def names(project, split):
    return {Path(record.path).name for record in project.index.records(split)}


def scored(evaluation):
    return {Path(outcome.file).name for outcome in evaluation.outcomes}


def as_released(run):
    (run.folder / FILE).unlink()
    run.update(val_trained_on=None, val_left_out=0)
    return run


@pytest.mark.parametrize("stored", [lambda run: run, as_released])
def test_a_test_split_made_later(project, tmp_path, stored):
    run, learnt = stored(train_tiny(project)), names(project, "train")
    lenscast.import_data(draw(tmp_path / "data", 20, seed=1), project.folder)
    edits.split_again(project, test_fraction=0.3, split_seed=7)
    test, result = names(project, "test"), lenscast.evaluate(run, split="test")
    assert scored(result) == test - learnt
    assert result.left_out == len(test & learnt) > 0
    assert result.notes[0].endswith(f"are not scored: {result.left_out}.")
    asked = lenscast.evaluate(run, split="train")
    assert (scored(asked), asked.trained_on) == (names(project, "train"), len(names(project, "train") & learnt))


def test_an_old_run_whose_labels_changed_counts_all_that_it_may_have_seen(project):
    run, val = as_released(train_tiny(project)), names(project, "val")
    edits.set_label(project, project.index.ids("train", "good")[:1], "bad")
    edits.split_again(project, test_fraction=0.3, split_seed=7)
    result = lenscast.evaluate(run, split="test")
    assert scored(result) == names(project, "test") & val
    assert "earlier release" in result.notes[0]


def test_the_released_run_and_bundle_know_their_pictures(tmp_path):
    release = files.unpacked(files.ZIPS[0], tmp_path.resolve() / "release")
    project = lenscast.Project(release / "project")
    edits.move_to_split(project, project.index.ids("train")[:3], "val")
    assert [lenscast.evaluate(release / model).left_out for model in (files.FINISHED, files.BUNDLE)] == [3, 3]


def test_a_bundle_knows_its_pictures_however_it_is_loaded(tmp_path):
    release = files.unpacked(files.ZIPS[0], tmp_path.resolve() / "release")
    project = lenscast.Project(release / "project")
    edits.move_to_split(project, project.index.ids("train")[:3], "val")
    assert lenscast.evaluate(lenscast.Bundle(release / files.BUNDLE).load(), project).left_out == 3


def test_copies_in_another_folder(project, tmp_path):
    run, other = train_tiny(project), draw(tmp_path / "other", 10, seed=2)
    new = {path.name for path in other.rglob("*.png")}
    first, second, third = list(project.index.records("train"))[:3]
    shutil.copy(first.path, other / "good" / "renamed.png")
    Image.open(second.path).save(other / "good" / "saved again.jpg", quality=85)
    Image.open(third.path).resize((128, 128)).save(other / "bad" / "larger.png")
    for source in other, lenscast.import_data(other, tmp_path / "second"):
        if isinstance(source, lenscast.Project):
            edits.move_to_split(source, source.index.ids(), "val")
        result = lenscast.evaluate(run, source)
        assert (scored(result), result.left_out) == (new, 3)
    for name in new:
        next(other.rglob(name)).unlink()
    with pytest.raises(LenscastError, match="has learnt from all 3 of these"):
        lenscast.evaluate(run, other)


@pytest.mark.parametrize("way", ["folder", "copied file", "checkpoint", "teacher"])
def test_a_run_inherits_what_its_weights_have_seen(project, tmp_path, way):
    first, learnt = train_tiny(project), names(project, "train")
    edits.split_again(project, val_fraction=0.5, split_seed=7)
    settings = {
        "folder": {"core.model_path": first.name},
        "copied file": {"core.model_path": str(shutil.copy(first.model_path, tmp_path / "best.safetensors"))},
        "checkpoint": {"core.checkpoint_suffix": max(first.checkpoints.iterdir()).stem.removeprefix("checkpoint__")},
        "teacher": {"core.teacher": first.name},
    }[way]
    if way == "teacher":  # it is loaded from its folder, so its network has to be in a file
        (tmp_path / "net.py").write_text(TINY_NET)
        settings["core.teacher"] = lenscast.train(
            project, config=tmp_path / "net.py", settings={"core.epoch_num": 1, "core.model_path": first.name}
        ).name
    second, val = train_tiny(project, settings | {"core.epoch_num": 3}), names(project, "val")
    assert scored(second.evaluation()) == val - learnt
    assert f"are not scored: {len(val & learnt)}." in notices(second)
    for control in second.folder.glob("without-teacher/*"):
        assert scored(Run(control).evaluation()) == val - learnt
    shutil.rmtree(first.folder)
    assert scored(lenscast.evaluate(second)) == val - learnt


def test_scores_of_seen_pictures_choose_no_threshold_and_win_no_comparison(project):
    first, learnt = train_tiny(project), project.index.ids("train")
    edits.move_to_split(project, project.index.ids("val"), "train")
    edits.move_to_split(project, learnt[::4], "val")
    fair, second = train_tiny(project), train_tiny(project, {"core.model_path": first.name})
    assert "learnt from every validation sample" in notices(second)
    for run in second, as_released(second):
        assert verdict(fair, run) is None
        assert not any(row.best for row in summaries(project))
        assert summaries(project)[-1].score_text.endswith("on training data")
        with pytest.raises(LenscastError, match="cannot tell its escapes"):
            lenscast.choose_threshold(run.folder, max_escapes=0.1)
    assert lenscast.choose_threshold(str(fair.folder), max_escapes=0.1).bad


def test_a_resumed_run_keeps_its_splits(project):
    whole = train_tiny(project, {"core.hooks": [Watcher(lambda loop: None)]})
    stop = Watcher(lambda loop: loop.step == 3 and Run.all(project.folder)[-1].request_stop())
    run = train_tiny(project, {"core.hooks": [stop]})
    edits.split_again(project, test_fraction=0.3, split_seed=7)
    lenscast.resume(run)
    assert scored(run.evaluation()) == scored(whole.evaluation())
    assert identical(last_state(run)["network"], last_state(whole)["network"])


def test_rows_are_known_in_any_spelling(tmp_path):
    rows = [[f"P{n}", f"{n % 28 + 1:02}/03/2024", n, ("Ely", "Hull")[n % 2], 3 * n] for n in range(60)]
    write_csv(tmp_path / "a.csv", ["serial", "day", "size", "town", "price"], rows)
    project = lenscast.import_data(tmp_path / "a.csv", tmp_path / "project", target="price")
    run = lenscast.train(project, settings={"core.epoch_num": 1})
    others = [[price + 1, town.upper(), f"{size}.0", f"2024-03-{day[:2]}"] for _, day, size, town, price in rows]
    write_csv(tmp_path / "b.csv", ["price", "town", "size", "day"], others[::-1])
    result, counts = lenscast.evaluate(run, tmp_path / "b.csv"), project.index.split_counts()
    assert (result.samples, result.left_out) == (counts["val"], counts["train"])


def test_a_damaged_record_is_named(project):
    run = train_tiny(project)
    (run.folder / FILE).write_bytes((run.folder / FILE).read_bytes()[:200])
    with pytest.raises(LenscastError, match=r"trained-on\.npz is damaged"):
        trained_on(run)


def test_a_bundle_that_has_left_its_project(project, tmp_path):
    run, learnt = train_tiny(project), names(project, "train")
    edits.split_again(project, val_fraction=0.5, split_seed=7)
    (made,), val = lenscast.export(run, "onnx"), names(project, "val")
    assert made.left_out == len(val & learnt)
    moved = lenscast.Bundle(shutil.move(made.path, tmp_path / "moved"))
    for model in moved, lenscast.load(moved):
        assert lenscast.evaluate(model, tmp_path / "data").left_out == len(learnt)
    assert not TrainedOn.load(moved.folder).looks.size
    assert lenscast.export(run, "onnx")[0].path == f"{made.path}-2"
