import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lenscast
from lenscast.models.cross_validation import assign_folds, out_of_fold
from lenscast.runs.cross_validation import cross_validation_of, no_skill_of
from lenscast.runs.report import write_report
from lenscast.runs.threshold import threshold_evaluation
from support.drawing import QUICK, draw_shapes

PROBE = QUICK | {"core.epoch_num": 0}


def test_folds_keep_groups_together_and_spread_each_class():
    labels, groups = ["good"] * 40 + ["bad"] * 10, [number // 2 for number in range(50)]
    folds = assign_folds(labels, groups)
    assert folds[::2] == folds[1::2]
    assert set(Counter(zip(labels, folds, strict=True)).values()) == {8, 2}

    def positions(train, held_out):
        assert not {groups[at] for at in train} & {groups[at] for at in held_out}
        return torch.tensor(held_out)

    assert out_of_fold(positions, labels, groups).tolist() == list(range(50))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    project = lenscast.import_data(draw_shapes(folder / "data", {"disc": 30, "bar": 10}), folder / "project")
    return lenscast.train(project, settings=PROBE)


def test_a_small_sets_threshold_comes_from_all_but_its_test_samples(run, lenscast_):
    records, crossed = list(run.project.index.records()), cross_validation_of(run)
    assert sorted(o.id for o in crossed.outcomes) == sorted(r.id for r in records if r.split != "test")
    bad = sum(outcome.truth == "bar" for outcome in crossed.outcomes)
    _, shown, _ = lenscast_("threshold", run.folder, "--good", "disc", "--max-escapes", 0.01, "--json")
    assert (shown["bad"], shown["folds"], shown["proven"], shown["more_needed"]) == (bad, 5, False, 368 - bad)
    assert shown["rates"]["escapes"]["high"] == pytest.approx(1 - 0.025 ** (1 / bad))
    _, text, _ = lenscast_("threshold", run.folder, "--max-escapes", 0.01)
    assert f"0 of {bad}; could be as high as" in text and f"take {368 - bad} more bad parts" in text
    _, scored, _ = lenscast_("eval", run.folder, "--json")
    assert scored["samples"] == scored["rates"]["accuracy"]["total"] < scored["cross_validation"]["samples"]
    assert all(words in write_report(run).read_text() for words in ("with cross-validation", "could be as high as"))


def test_rules_travel_with_the_export_and_into_a_pipeline(run, lenscast_, tmp_path):
    assert lenscast_("threshold", run.folder, 1, "--good", "disc", "--review-from", 0.0001)[0] == 0
    (bundle,) = lenscast.export(run, out=tmp_path)
    assert json.loads(Path(bundle.path, "bundle.json").read_text())["details"]["rules"]["review_from"] == 0.0001
    card = Path(bundle.path, "card.html").read_text()
    assert all(words in card for words in ("could be as high as", "could be as low as", "a person for review"))
    picture = next(record.path for record in run.project.index.records("train") if record.label == "bar")
    assert "Review: bar scores" in lenscast_("predict", bundle.path, picture)[1]
    model = f"[[ops]]\nop = 'classify'\nmodel = {json.dumps(bundle.path)}\n"
    for condition, verdict in ("score > 0", "review"), ("passes == true", "review"), ("score > 1", "fail"):
        (tmp_path / "pipeline.toml").write_text(f"{model}[[ops]]\nop = 'rule'\nrequire = ['{condition}']\n")
        answer = lenscast.Pipeline(tmp_path / "pipeline.toml").predict(picture)
        assert (answer["passes"], answer["verdict"]) == (False, verdict)
        assert answer["cause"] == ("review" if verdict == "review" else condition)
    lenscast.reset_threshold(run)


@pytest.fixture(scope="module")
def guessing(tmp_path_factory):
    """Labels that mean nothing, with three near copies of each picture, which a careless fold would recognise."""
    folder, rng = tmp_path_factory.mktemp("noise"), np.random.default_rng(0)
    for number in range(20):
        pixels = Image.fromarray(rng.integers(0, 250, (6, 6, 3), np.uint8)).resize((48, 48))
        for copy in range(3):
            path = folder / "data" / ("good", "bad")[number % 4 == 0] / f"{number}{'abc'[copy]}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.asarray(pixels).clip(0, 250) + copy).save(path)
    return lenscast.train(lenscast.import_data(folder / "data", folder / "project"), settings=PROBE)


def test_copies_do_not_lend_skill_to_a_model_that_has_none(guessing, lenscast_):
    assert cross_validation_of(guessing).metrics["accuracy"] < 0.85
    assert "no better than always answering 'good'" in no_skill_of(guessing)
    assert "no better than always" in lenscast_("threshold", guessing.folder)[1]
    assert "no better than always" in write_report(guessing).read_text()


def test_the_probes_scores_are_not_used_for_a_model_that_replaced_it(run, tmp_path):
    tuned = lenscast.Run(shutil.copytree(run.folder, run.folder.with_name("900-tuned")))
    tuned.evaluation_path.write_text(run.evaluation().model_copy(update={"stage": "fine-tune"}).model_dump_json())
    assert cross_validation_of(tuned) is None
    assert len(threshold_evaluation(tuned).outcomes) == run.evaluation().samples
