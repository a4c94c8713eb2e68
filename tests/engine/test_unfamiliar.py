"""A model says when its input is unlike the training data, and such a picture never passes."""

import csv

import cv2
import numpy as np
import pytest
import tomlkit
import torch
from PIL import Image

import lenscast
from lenscast import Pipeline, Run
from lenscast.backbones.base import CustomBackbone
from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.target import convert
from lenscast.cast.targets import TARGETS
from lenscast.models.familiarity import Picture, PixelStatistics, fit_familiarity
from lenscast.runs.threshold import choose_threshold
from lenscast.runtime.signature import ImageInput, Padding, Signature, decoder_for
from support import tiny_bundles
from support.drawing import QUICK, draw_boxes, draw_lines
from support.small_bundles import only, printed
from support.training import Watcher, tiny_net, train_tiny

SIDE = 96
SPEC = ImageInput(width=SIDE, height=SIDE, mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25))


def conveyor(rng):
    return cv2.resize(rng.integers(55, 80, (12, 12, 3), np.uint8), (SIDE, SIDE))


def part(rng, scratch=0):
    picture, (x, y) = conveyor(rng), rng.integers(42, 54, 2).tolist()
    cv2.circle(picture, (x, y), 32, rng.integers(170, 200, 3).tolist(), -1)
    return cv2.line(picture, (x - 20, y + 12), (x + 20, y - 12), (0, 0, 0), scratch) if scratch else picture


def spoilt_pictures():
    rng = np.random.default_rng(1)
    return {
        "white": np.full((SIDE, SIDE, 3), 255, np.uint8),
        "black": np.zeros((SIDE, SIDE, 3), np.uint8),
        "dark": part(rng) // 10,
        "blurred": cv2.GaussianBlur(part(rng), (0, 0), 6),
        "no part": conveyor(rng),
    }


def usual_pictures():
    rng = np.random.default_rng(2)
    return [part(rng), part(rng, 2), part(rng, 6), (0.85 * part(rng)).astype(np.uint8)]


def saved(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{number}.png")
    return sorted(folder.glob("*.png"))


def flags(model, pictures):
    return [model.predict(picture)["unfamiliar"] for picture in pictures]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parts"), np.random.default_rng(0)
    saved(folder / "data/ok", [part(rng) for _ in range(24)])
    saved(folder / "data/scratched", [part(rng, 2) for _ in range(24)])
    project = lenscast.import_data(folder / "data", folder / "project")
    run = lenscast.train(project, settings=QUICK | {"core.image_size": 64, "core.epoch_num": 0})
    choose_threshold(run, 1, "ok")  # which rejects only what it is certain of
    return run


@pytest.fixture(scope="module")
def bundle(run):
    (result,) = lenscast.export(run)
    assert result.status == "verified" and result.flags_compared, result.message
    return result.path


def test_blank_dark_and_blurred_frames_never_pass(run, bundle):
    for model in map(lenscast.load, (run, bundle)):
        for name, picture in spoilt_pictures().items():
            answer = model.predict(picture)
            assert (answer["unfamiliar"], answer["passes"], answer["cause"]) == (True, False, "unfamiliar"), name
        assert flags(model, usual_pictures()) == [False] * 4


def test_an_evaluation_counts_and_marks_them(run, bundle, tmp_path):
    assert run.evaluation().unfamiliar == 0
    saved(tmp_path / "ok", [usual_pictures()[0], spoilt_pictures()["white"]])
    saved(tmp_path / "scratched", usual_pictures()[1:2])
    evaluation = lenscast.evaluate(bundle, tmp_path)
    assert evaluation.unfamiliar == 1
    assert [each.file for each in evaluation.outcomes if each.unfamiliar] == [str(tmp_path / "ok/1.png")]


def test_the_example_and_the_files_of_predict_say_so(bundle, tmp_path, lenscast_):
    files = saved(tmp_path / "new", [usual_pictures()[0], conveyor(np.random.default_rng(0))])
    (tmp_path / "packages").mkdir()
    python = only(tmp_path / "packages", "numpy", "cv2", "onnxruntime")
    assert [answer["unfamiliar"] for answer in printed(python(f"{bundle}/example.py", *files))] == [False, True]
    lenscast_("predict", bundle, tmp_path / "new", "--out", tmp_path / "out")
    rows = csv.DictReader((tmp_path / "out/predictions.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["unfamiliar"].lower() for row in rows] == ["false", "true"]


def pipeline_of(folder, *ops):
    (folder / "line.toml").write_text(tomlkit.dumps({"ops": list(ops)}), encoding="utf-8")
    return Pipeline(folder / "line.toml")


def test_a_rule_gives_it_as_the_reason(bundle, tmp_path):
    grade = {"name": "grade", "op": "classify", "model": bundle}
    pipeline = pipeline_of(tmp_path, grade, {"op": "rule", "require": ["score > 0"]})
    assert pipeline.predict(usual_pictures()[0])["passes"]
    answer = pipeline.predict(spoilt_pictures()["white"])
    assert (answer["passes"], answer["reasons"]) == (False, ["grade: its input is unfamiliar"])


def test_an_unfamiliar_crop_fails_the_whole_picture(bundle, tmp_path):
    find = {"op": "detect", "model": str(tiny_bundles.detector(tmp_path / "detector"))}
    grade = {"name": "grade", "op": "classify", "model": bundle}
    pipeline = pipeline_of(tmp_path, find, {"op": "crop"}, grade, {"op": "rule", "at_most": 5})
    assert pipeline.predict(tiny_bundles.scene())["passes"]
    answer = pipeline.predict(tiny_bundles.scene([("red", (16, 16, 64, 48))]))
    assert answer["objects"][0]["unfamiliar"] and answer["unfamiliar"]
    assert (answer["passes"], answer["reasons"]) == (False, ["grade: its input is unfamiliar"])


EVERY_EXPORT = [f"{name}:{precision}" for name in TARGETS for precision in TARGETS[name].precisions]


@pytest.mark.parametrize(
    "targets", [["onnx:fp16", "onnx:int8"], pytest.param(EVERY_EXPORT, marks=pytest.mark.full)], ids=["onnx", "all"]
)
def test_it_survives_every_precision(run, targets, tmp_path):
    for result in lenscast.export(run, targets, out=tmp_path, settings={"cast.max_loss": 0.2}):
        assert result.status != "failed", result.message
        if TARGETS[result.target].runs_here():
            found = flags(lenscast.load(result.path), [*spoilt_pictures().values(), *usual_pictures()])
            assert found == [True] * 5 + [False] * 4, result.path


def test_an_export_that_loses_it_fails(run, tmp_path, monkeypatch):
    import onnx

    def faulty(self, message, function, *arguments):
        result = call(self, message, function, *arguments)
        if function is convert:
            model = onnx.load(arguments[-1])
            (last,) = [node for node in model.graph.node if "unfamiliarity" in node.output]
            last.output[0] = "exact"
            model.graph.node.append(onnx.helper.make_node("Sub", ["exact", "exact"], ["unfamiliarity"]))
            onnx.save(model, arguments[-1])
        return result

    call = IsolatedCaller.call
    monkeypatch.setattr(IsolatedCaller, "call", faulty)
    (result,) = lenscast.export(run, "onnx:fp16", out=tmp_path)
    assert result.status == "failed" and "on what is unfamiliar" in result.message


def test_a_stopped_run_has_it_too(shapes_project):
    stop = Watcher(lambda loop: Run.find(shapes_project).request_stop())
    run = train_tiny(shapes_project, {"core.hooks": [stop]})
    assert run.status == "stopped" and flags(lenscast.load(run), [spoilt_pictures()["white"]]) == [True]


@pytest.mark.parametrize(
    ("draw", "settings"),
    [(draw_boxes, {"datasets.tile": 48, "core.image_size": 64}), (draw_lines, {"datasets.rendered": 0})],
    ids=["tiles", "lines"],
)
def test_models_with_several_windows_or_padding(draw, settings, tmp_path):
    project = lenscast.import_data(draw(tmp_path / "data", 20), tmp_path / "project")
    model = lenscast.load(lenscast.train(project, settings=QUICK | {"core.epoch_num": 1} | settings))
    new = [np.array(Image.open(file).convert("RGB")) for file in draw(tmp_path / "new", 6, seed=1).rglob("*.png")]
    assert flags(model, new) == [False] * 6
    assert flags(model, [np.full_like(new[0], level) for level in (0, 128, 255)]) == [True] * 3


def fitted(pictures):
    """Gives a function that tells which pictures are unfamiliar, with a small untrained network."""
    net = tiny_net()[:2]
    backbone = CustomBackbone(net, SIDE).eval()
    familiarity, _ = fit_familiarity(
        backbone, SPEC, (Picture(torch.from_numpy(SPEC.normalised([p]))) for p in pictures)
    )

    def unfamiliar(*pictures):
        inputs = torch.from_numpy(SPEC.normalised(pictures))
        return (familiarity(backbone(inputs).summary, inputs).amax(1) > 1).tolist()

    return unfamiliar


@pytest.mark.parametrize(("parts", "empty"), [(9, 1), (40, 2), (400, 4)])
def test_an_empty_conveyor_that_the_data_showed_is_familiar(parts, empty):
    rng, spoilt = np.random.default_rng(0), spoilt_pictures()
    unfamiliar = fitted([*(part(rng) for _ in range(parts)), *(conveyor(rng) for _ in range(empty))])
    assert unfamiliar(conveyor(rng), part(rng), part(rng, 2)) == [False] * 3
    assert unfamiliar(spoilt["white"], spoilt["black"], spoilt["dark"], spoilt["blurred"]) == [True] * 4


def test_a_single_picture_is_enough_to_tell_a_blank_frame():
    picture = part(np.random.default_rng(0))
    assert fitted([picture])(picture, spoilt_pictures()["white"]) == [False, True]


def test_the_edge_of_the_padding_is_no_detail():
    spec = SPEC.model_copy(update={"padding": Padding(aspect=1)})
    square, wide = (spec.prepare(np.full((height, 90, 3), 250, np.uint8)).inputs for height in (90, 40))
    statistics = PixelStatistics(spec)(torch.from_numpy(np.concatenate([square, wide])))
    assert statistics[1].tolist() == pytest.approx(statistics[0].tolist(), abs=0.5)


def test_one_odd_tile_is_a_defect_and_not_an_unfamiliar_picture():
    spec = SPEC.model_dump() | {"tiles": {"side": 50, "overlap": 0}}
    decoder = decoder_for(Signature(task="detect", classes=["dent"], input=spec))
    distances = np.array([[0.4], [0.4], [0.4], [1.5], [1.2], [1.2], [1.2], [0.9], [np.nan]], np.float32)
    assert decoder.unfamiliar(distances, [(100, 100), (100, 100), (50, 50)]) == [False, True, True]


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("houses"), np.random.default_rng(0)
    lines = ["area,town,street,price"]
    for number, area in enumerate(rng.integers(500, 3000, 200).tolist()):
        town, street = ["Springfield", "Ely", ""][number % 3], f"street {number if number % 2 else number % 10}"
        lines.append(f"{area},{town},{street},{10 * area + 20_000 * (number % 3)}")
    (folder / "houses.csv").write_text("\n".join(lines))
    project = lenscast.import_data(folder / "houses.csv", folder / "project", target="price")
    (result,) = lenscast.export(lenscast.train(project, settings={"core.epoch_num": 1}))
    return result.path


ROWS = [
    ({}, False),
    ({"town": " SPRINGFIELD"}, False),
    ({"town": "", "area": ""}, False),
    ({"street": "a new one, as half of them are"}, False),
    ({"area": 3300}, False),
    ({"town": "Sprngfield"}, True),
    ({"area": 30_000}, True),
    ({"area": -1000}, True),
]


def test_a_row_with_an_unknown_category_or_a_value_far_out_of_range(houses, tmp_path):
    rows = [{"area": 1000, "town": "Springfield", "street": "street 2"} | changes for changes, _ in ROWS]
    expected = [unfamiliar for _, unfamiliar in ROWS]
    assert flags(lenscast.load(houses), rows) == expected
    assert flags(pipeline_of(tmp_path, {"op": "regress", "model": houses}), rows) == expected
    with (tmp_path / "new.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert [answer["unfamiliar"] for answer in lenscast.predict(houses, tmp_path / "new.csv")] == expected
    (tmp_path / "packages").mkdir()
    python = only(tmp_path / "packages", "numpy", "cv2", "onnxruntime")
    for at in (0, 5):
        (answer,) = printed(python(f"{houses}/example.py", *(f"{name}={value}" for name, value in rows[at].items())))
        assert answer["unfamiliar"] == expected[at]


@pytest.mark.parametrize("output", [np.nan, np.inf])
def test_an_output_that_is_no_number_gives_no_value(houses, output):
    (answer,) = lenscast.load(houses).decoder.answers({"output": np.full((1, 1), output, np.float32)}, [(0, 0)])
    assert answer == {"value": None, "unfamiliar": True}
