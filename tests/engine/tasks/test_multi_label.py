"""Several labels on a picture, from a sheet to a verified export, its verdicts and a pipeline."""

import pytest
import tomlkit

import lenscast
from lenscast.aug.ops.mixing import merge_labels
from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, proposals
from lenscast.datasets.loading.cache import Decoded, _pack, _unpack
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TASKS
from lenscast.runs.threshold import choose_threshold, reset_threshold
from lenscast.runtime.answer_files import write_answers
from support.drawing import QUICK
from support.labelled_sets import COLOURS, draw_label_sets


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    draw_label_sets(folder / "data", 96)
    project = lenscast.import_data(folder / "data", folder / "project")
    return lenscast.train(project, settings=QUICK | {"core.epoch_num": 0})


@pytest.fixture
def new(tmp_path):
    return {tmp_path / "new" / name: labels for name, labels in draw_label_sets(tmp_path / "new", 8, seed=1).items()}


def test_an_export_names_any_number_of_labels(run, new, tmp_path):
    assert run.metrics["map"] > 0.95 and run.metrics["macro_f1"] > 0.9
    assert list(run.record.signature.details.label_thresholds) == list(COLOURS)
    (bundle,) = lenscast.export(run, "onnx", out=tmp_path)
    model = lenscast.load(bundle.path)
    assert bundle.status == "verified" and {file: model.predict(file)["labels"] for file in new} == new
    assert model.predict(min(new)).keys() == {"labels", "scores", "unfamiliar"}
    assert lenscast.evaluate(model, tmp_path / "new").metrics["map"] == 1

    ops = [{"op": "multi-label", "model": bundle.path}, {"op": "rule", "require": ["label != dent", "labels in rust"]}]
    (tmp_path / "line.toml").write_text(tomlkit.dumps({"ops": ops}))
    passes = [each["passes"] for each in lenscast.predict(tmp_path / "line.toml", list(new))]
    assert passes == ["rust" in labels and "dent" not in labels for labels in new.values()]


def test_predictions_come_back_as_proposals(run, new, tmp_path):
    write_answers(lenscast.predict(run, list(new)), tmp_path / "out", run.classes, None)
    project = lenscast.import_data(tmp_path / "out" / "predictions.csv", tmp_path / "project")
    assert project.task == "multi-label" and not project.index.labels.any()
    proposals.accept(project, project.index.ids())
    assert [each.labels for each in project.index.records()] == list(new.values())


def test_the_quick_model_proposes_sets_and_doubts_a_label(tmp_path):
    sets = list(draw_label_sets(tmp_path / "data", 104).values())
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    project.configure(QUICK)
    ids = project.index.ids()
    edits.set_labels(project, ids[:8], None)
    edits.toggle_label(project, ids[15:16], "rust")
    assert [each["labels"] for each in lenscast.suggest(project)] == sets[:8]
    (doubt,) = proposals.pending(project, ids[8:])[ids[15]]
    assert (doubt.kind, doubt.labels) == ("mislabelled", sets[15])


def test_thresholds_and_verdicts(run, new):
    def answers():
        return lenscast.predict(run, list(new))

    assert choose_threshold(run, rules={"class_thresholds": {"dent": 0}}) is None
    assert all("dent" in each["labels"] and "passes" not in each for each in answers())
    reset_threshold(run)
    with pytest.raises(LenscastError, match="no label 'rusty'"):
        choose_threshold(run, 0.5, good=["rusty"])
    counts = choose_threshold(run, good=["burr", "rust"], max_escapes=0.1)
    assert (counts.bad, counts.good, counts.escapes) == (48, 48, 0)
    assert [each["passes"] for each in answers()] == ["dent" not in labels for labels in new.values()]
    reset_threshold(run)
    assert [each["labels"] for each in answers()] == list(new.values())


def test_mixed_samples_mix_their_labels(run):
    samples = Sample(labels={0: 1.0, 1: 1.0}), Sample(labels={}), Sample()
    task, mixed = TASKS[run.task].task(run.config, run.classes), merge_labels(samples[:2], [0.75, 0.25])
    targets = task.targets([mixed, *samples[1:]], run.record.signature)
    assert targets[:2].tolist() == [[0.75, 0.75, 0], [0, 0, 0]] and targets[2].isnan().all()
    assert [_unpack(_pack(Decoded(each, (1, 1)))).sample.labels for each in samples] == [{0: 1, 1: 1}, {}, None]
