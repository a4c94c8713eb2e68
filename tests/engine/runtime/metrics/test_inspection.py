import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast import LenscastError, inference
from lenscast.core.tables.table import Table
from lenscast.runs.compare import verdict
from lenscast.runs.report import write_report
from lenscast.runtime.drawing import draw_answer
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.inspection import InspectionCurve, good_class
from lenscast.runtime.model import Model
from support.drawing import QUICK, draw_boxes, draw_masks
from support.ideal_outputs import backend_of, colour_model
from support.written_runs import write_run

DRAW = {"detect": draw_boxes, "segment": draw_masks}


def alarmed(bad, good, threshold=None):
    marks = [[Mark(label="dent", box=[0, 0, 1, 1])]] * len(bad) + [[]] * len(good)
    outcomes = [
        Outcome(file="", truth="", answer="", labelled=m, alarm=a) for m, a in zip(marks, bad + good, strict=True)
    ]
    return InspectionCurve(Evaluation(samples=len(outcomes), metrics={}, outcomes=outcomes, threshold=threshold))


@pytest.fixture(params=DRAW)
def run(request, tmp_path, monkeypatch):
    """A run whose network finds the drawn things by their colour; two of its ten pictures are empty."""
    project = lenscast.import_data(DRAW[request.param](tmp_path / "data", 10, backgrounds=2), tmp_path / "project")
    model, run = colour_model(request.param), write_run(project)
    evaluation = model.evaluate(project.index.records())
    run.evaluation_path.write_text(evaluation.model_dump_json())
    run.update(signature=model.signature, metrics=evaluation.metrics)
    monkeypatch.setattr(inference, "load_model", lambda _: Model(run.record.signature, model.backend))
    return run


@pytest.fixture
def command(lenscast_):
    """Gives a command's output, or its message if it is refused."""

    def call(*arguments):
        status, shown, said = lenscast_(*arguments)
        return said if status else shown

    return call


def test_escapes_against_false_rejects():
    tradeoff = alarmed([0.2, 0.6, 0.9, 0.95], [0, 0.1, 0.3, 0.4, 0.7])
    assert [(cut.escapes, cut.false_rejects) for cut in map(tradeoff.at, (0.2, 0.5, 1))] == [(0, 3), (1, 1), (4, 0)]
    assert np.hstack(tradeoff.curves(np.array([0.5]))).tolist() == [0.25, 0.2]
    assert [each.alarm for each in tradeoff.escaped(0.7) + tradeoff.falsely_rejected(0.4)] == [0.2, 0.6, 0.7, 0.4]
    chosen = tradeoff.for_escapes(0), tradeoff.for_escapes(0.25), tradeoff.for_false_rejects(0), tradeoff.balanced()
    assert chosen == pytest.approx((0.144, 0.144, 0.8, 0.5), abs=1e-3)


def test_good_pictures_alone_lower_the_threshold_only_if_they_prove_the_limit():
    assert alarmed([], [0.27, 0.37], 0.5).for_false_rejects(0.01) == 0.5
    assert alarmed([], [0.27, 0.6], 0.5).for_false_rejects(0.01) == 0.6001
    assert alarmed([], [0.27, 0.37] * 20, 0.5).for_false_rejects(0.1) == 0.3701


def test_a_limit_that_cannot_be_kept_or_counted_is_refused():
    with pytest.raises(LenscastError, match="No threshold"):
        alarmed([0, 0.9], [0.1]).for_escapes(0)
    with pytest.raises(LenscastError, match="no validation picture is good"):
        alarmed([0.9], []).for_false_rejects(0.1)


@pytest.mark.parametrize(
    ("classes", "good"),
    [
        (["NOK", "OK"], "OK"),
        (["not_good", "good"], "good"),
        (["MT_Fray", "MT_Free"], "MT_Free"),
        (["cat", "dog"], None),
    ],
)
def test_the_good_class_is_known_by_its_name(classes, good):
    assert good_class(classes) == good


def test_a_chosen_threshold_decides_until_it_is_reset(run, command, tmp_path):
    def passes():
        return [answer.get("passes") for answer in lenscast.predict(run, pictures, masks=tmp_path / "masks")]

    pictures, trained, scored = tmp_path / "data" / "images", run.record.signature, run.evaluation()
    assert passes() == [None] * 10
    assert "Escapes, of 8 bad" in command("threshold", run.folder)
    assert command("threshold", run.folder, "--max-escapes", 0, "--json")["false_rejects"] == 0
    assert passes() == [False] * 8 + [True] * 2
    assert "Escapes: 8 of 8; could be as high as 100%" in command("threshold", run.folder, 1)
    assert passes() == [True] * 10
    shown = command("eval", run.folder, tmp_path / "data", "--json")
    counts = {"threshold": 1, "escapes": 8, "bad": 8, "false_rejects": 0, "good": 2}
    assert counts.items() <= shown["inspection"].items()
    assert "between 0 and 1" in command("threshold", run.folder, 50)
    assert "Only a classifier" in command("threshold", run.folder, 0.5, "--good", "disc")
    command("threshold", run.folder, "--reset")
    assert (run.record.signature, run.evaluation(), passes()) == (trained, scored, [None] * 10)


def test_a_classifiers_threshold_travels_with_its_export(shapes_project, shapes):
    run = lenscast.train(shapes_project, settings=QUICK | {"core.epoch_num": 0})
    with pytest.raises(LenscastError, match="one of bar, dash, disc"):
        lenscast.choose_threshold(run, 0.5)
    cut = lenscast.choose_threshold(run, good="disc", max_escapes=0)
    (bundle,) = lenscast.export(run)
    assert json.loads(Path(bundle.path, "bundle.json").read_text())["thresholds"] == {"score": cut.threshold}
    answers = lenscast.predict(bundle.path, [shapes / name / "0-000.png" for name in ("bar", "disc")])
    assert [answer["passes"] for answer in answers] == [False, True]


def test_predict_writes_pictures_tables_and_masks(run, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers = command("predict", run.folder, "data/images", "--out", "out", "--json")
    parts = "objects" if run.task == "detect" else "regions"
    assert len(list(Path("out").glob("*.predicted.jpg"))) == len(list(Table(Path("out/predictions.csv")).cells())) == 10
    assert len(list(Table(Path(f"out/{parts}.csv")).cells())) == sum(len(answer[parts]) for answer in answers) >= 8
    assert ("count disc" if run.task == "detect" else "area disc") in Path("out/predictions.csv").read_text()
    assert "nothing" in command("predict", run.folder, "data/images/0-009.png", "--out", "out")
    if run.task == "segment":
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        for answer in answers[0], command("predict", run.folder, answers[0]["file"], "--json")[0]:
            assert Path(answer["mask"]).is_absolute()
            assert (
                np.mean(np.asarray(Image.open(answer["mask"])) == np.asarray(Image.open("data/masks/0-000.png"))) > 0.98
            )


def test_answers_written_among_the_pictures_are_not_taken_for_pictures(run, command, tmp_path):
    pictures = tmp_path / "data" / "images"
    for _ in range(2):
        assert len(command("predict", run.folder, pictures, "--out", pictures / "out", "--json")) == 10


def test_other_data_is_matched_by_class_name(run, command, tmp_path):
    def renamed(name, **names):
        folder = DRAW[run.task](tmp_path / name, 8, seed=3)
        file = folder / ("annotations.json" if run.task == "detect" else "classes.txt")
        for old, new in names.items():
            file.write_text(file.read_text().replace(old, new))
        return folder

    disc, square = lenscast.evaluate(run, renamed("cased", disc="DISC", background="_Background_")).classes[-2:]
    assert min(disc.recall, square.recall) > 0.85
    swapped = lenscast.evaluate(run, renamed("swapped", disc="x_", square="disc", x_="square"))
    assert swapped.errors["wrong class"] >= 8 and len(review.worst_errors(swapped)) == 8
    assert "no class 'ring'" in command("eval", run.folder, renamed("more", disc="ring"))
    assert "none of the model's classes" in command("eval", run.folder, renamed("other", disc="ring", square="slab"))


def test_the_report_and_the_comparison_go_by_marks(run, tmp_path):
    model, other = colour_model(run.task), write_run(run.project)
    faulty = Model(model.signature, backend_of(lambda batch: model.run(batch[:, ::-1])["output"]))  # takes red for blue
    evaluation = faulty.evaluate(run.project.index.records())
    other.evaluation_path.write_text(evaluation.model_dump_json())
    other.update(signature=model.signature)
    assert verdict(run, other).better == run.name
    assert not review.worst_errors(run.evaluation())
    page = write_report(other).read_text()
    assert page.count("<img") == 8
    assert all(words in page for words in ("Wrong class", "False rejects", "AP 50" if run.task == "detect" else "IoU"))
    has_disc = [o for o in evaluation.outcomes if "disc" in o.truth]
    assert {o.id for o in review.outcomes_of(evaluation, "disc", "square")} == {o.id for o in has_disc}


def test_a_sure_box_without_a_label_casts_doubt_on_the_label(tmp_path):
    project = lenscast.import_data(draw_boxes(tmp_path / "data", 16), tmp_path / "project")
    records = list(project.index.records())
    records[3].shapes.pop()
    evaluation = colour_model("detect").evaluate(records)
    assert [outcome.file for outcome in review.likely_wrong_labels(evaluation)] == [records[3].path]


def test_each_key_of_an_answer_is_drawn():
    image, mask = np.zeros((500, 500, 3), np.uint8), np.zeros((500, 500), np.uint8)
    mask[400:450, 400:450] = 1
    answer = {
        "objects": [{"label": "a\nb", "score": 0.5, "box": [50, 50, 150, 150], "points": [[100, 100]]}],
        "lines": [{"polygon": [[200, 200], [300, 220], [300, 260], [200, 240]], "text": None, "score": 0.9}],
        "mask": mask,
        "areas": {"background": 0, "dent": 2500},
        "regions": [{"label": "dent", "box": [400, 400, 450, 450], "polygons": [[400, 400, 450, 400, 450, 450]]}],
        "passes": False,
    }
    drawn = np.asarray(draw_answer(image, answer)).any(2)
    assert drawn[[150, 100, 250, 440, 505], [100, 100, 250, 410, 490]].all()
    assert not drawn[[130, 230, 470], [100, 250, 470]].any() and not image.any()


def test_a_limit_spends_only_the_escapes_that_it_can_prove():
    bad, good = np.linspace(0.2, 1, 200).tolist(), np.linspace(0, 0.6, 200).tolist()
    tradeoff = alarmed(bad, good)
    cut = tradeoff.at(tradeoff.for_escapes(0.05))
    assert cut.escapes == 3 and "show at most 5% of escapes" in cut.proof(0.05)
    cut = tradeoff.at(tradeoff.for_escapes(0.01))
    assert cut.escapes == 0 and "do not prove at most 1% of escapes. That would take 168 more" in cut.proof(0.01)
    hopeless = alarmed([0, *bad], good)
    assert hopeless.at(hopeless.for_escapes(0.01)).escapes == 1
    assert alarmed([0.98, 0.99], [0.02] * 40).for_escapes(0.01) < 0.1


def test_rules_are_set_changed_and_refused_from_the_command_line(run, command, tmp_path):
    def verdicts():
        return [each["verdict"] for each in lenscast.predict(run, tmp_path / "data" / "images", masks=tmp_path / "m")]

    assert "Defects under 9000 px are ignored" in command("threshold", run.folder, "--min-area", 9000)
    assert verdicts() == ["pass"] * 10
    command("threshold", run.folder, 1, "--min-area", "off", "--review-from", 0.3)
    assert verdicts() == ["review"] * 8 + ["pass"] * 2
    shown = command("threshold", run.folder, "--limit", "disc=0.5", "--min-area", "square=9000", "--json")
    assert (shown["threshold"], shown["rules"]["review_from"], shown["escapes"]) == (1, 0.3, 0)
    assert {"fail", "pass"} == set(verdicts())
    stored = run.record.signature
    for words, *arguments in (
        ("no class of defects named 'disk'", "--limit", "disk=0.5"),
        ("as in scratch=0.8", "--limit", "0.5"),
        ("cannot be 'big'", "--min-area", "big"),
        ("cannot be nan", "--min-area", "nan"),
        ("not at 50", "--limit", "disc=50"),
        ("already fail from 0.5", "0.5", "--review-from", "0.6"),
    ):
        assert words in command("threshold", run.folder, *arguments)
    assert run.record.signature == stored
    command("threshold", run.folder, "--reset")
    assert "rules" not in run.record.signature.details
