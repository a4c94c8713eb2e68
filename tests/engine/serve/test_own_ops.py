"""Ops in Python, and the trust that they need."""

import re

import pytest

from lenscast import LenscastError, Pipeline
from lenscast.project.trust import NotTrusted, trust_script
from lenscast.serve.context import OpError
from lenscast.serve.definition import Definition
from lenscast.serve.graph import validate
from support.ppocr import MANUAL
from support.tiny_bundles import Net, classifier, scene

FIND = {"op": "detect", "model": "detector"}
PICTURE = scene([("red", (16, 16, 64, 48))])


@pytest.fixture
def own(tmp_path):
    """The table of an op with this code."""

    def table(answer, prepare=None, **more):
        lines = ["class Own:", f"    def answer(self, picture, found, output=None): return {answer}"]
        lines += [f"    def prepare(self, picture): return {prepare}"] if prepare else []
        (tmp_path / "own.py").write_text("\n".join(lines))
        return {"op": "python", "code": "own.py", "class": "Own", **more}

    return table


def test_the_manuals_op(tmp_path):
    section = MANUAL.read_text(encoding="utf-8").partition("## An op of your own")[2]
    code, table = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "brightness.py").write_text(code)
    (tmp_path / "a.toml").write_text(f"{table}\n[[ops]]\nop = 'rule'\nrequire = ['too_dark == false']")
    pipeline = Pipeline(tmp_path / "a.toml", trust=True)
    answer = pipeline.predict(scene() + 30)
    assert answer == {"brightness": 30, "too_dark": False, "passes": True, "verdict": "pass", "reasons": []}
    assert type(answer["too_dark"]) is bool
    assert not pipeline.predict(scene() + 20)["passes"]


def test_code_runs_only_while_it_is_what_was_trusted(written, own, tmp_path):
    path, code = written(own("{}")), tmp_path / "own.py"
    code.write_text(f"{code.read_text()}\nopen(__file__ + '.ran', 'w').close()")
    validate(Definition.load(path))
    with pytest.raises(NotTrusted, match=r"own\.py"):
        Pipeline(path)
    assert not (tmp_path / "own.py.ran").exists()
    trust_script(code)
    assert Pipeline(path).predict(PICTURE) == {}
    code.write_text(f"{code.read_text()}\n# edited")
    with pytest.raises(NotTrusted):
        Pipeline(path)


def test_it_sees_each_crop_and_then_the_whole(written, own):
    measure = own("{'seen': (picture.shape, sorted(found))}")
    answer = Pipeline(written(FIND, "crop", measure, "join", measure), trust=True).predict(PICTURE)
    assert answer["objects"][0]["seen"] == [[32, 48, 3], ["box", "label", "score"]]
    assert answer["seen"] == [[192, 256, 3], ["objects"]]


def test_it_changes_the_picture_only_by_saying_so(written, own):
    colour = {"op": "classify", "model": "classifier"}
    swapped = own("{'picture': picture[..., ::-1]}", gives=["picture"])
    assert Pipeline(written(swapped, colour), trust=True).predict(PICTURE)["label"] == "blue"
    scribbled = own("picture[..., 1].fill(255) or {}")
    assert Pipeline(written(scribbled, colour), trust=True).predict(PICTURE)["label"] == "red"


def test_with_a_bundle(written, own):
    table = own("{'shout': output['label'].upper()}", "picture[..., ::-1]", model="classifier")
    assert Pipeline(written(table), trust=True).predict(PICTURE) == {"shout": "BLUE"}


def test_with_a_bundle_for_rows(written, own):
    table = own("{'half': output['value'] / 2}", "{'a': picture['x'], 'b': 0}", model="regressor")
    assert Pipeline(written(table), trust=True).predict({"x": 4}) == {"half": 4}


def test_without_a_model_what_was_prepared_comes_through(written, own):
    assert Pipeline(written(own("{'most': output}", "picture.max()")), trust=True).predict(PICTURE) == {"most": 255}


def test_deep_samples_are_scaled_by_a_bundles_range(written, own, tmp_path):
    deep, picture = str(classifier(tmp_path / "deep", intensity=(0, 4080))), PICTURE.astype("uint16") * 16
    most = own("{'most': picture.max()}")
    for ops in [most | {"model": deep}], [most, {"op": "classify", "model": deep}]:
        assert Pipeline(written(*ops), trust=True).predict(picture)["most"] == 255


def test_with_an_onnx_file(written, own, tmp_path):
    net = Net("n", 3)
    net.Mul("x", 2.0)
    net.save(tmp_path / "twice.onnx")
    table = own("{'twice': output}", "picture[0, 0]", model="twice.onnx")
    assert Pipeline(written(FIND, "crop", table), trust=True).predict(PICTURE)["objects"][0]["twice"] == [510, 0, 0]
    with pytest.raises(LenscastError, match="needs a method `prepare`"):
        Pipeline(written(own("{}", model="twice.onnx")), trust=True)


@pytest.mark.parametrize(
    ("answer", "gives", "words"),
    [
        ("1 / 0", [], "ZeroDivisionError"),
        ("__import__('sys').exit(3)", [], "SystemExit"),
        ("None", [], "should return a dict"),
        ("{}", ["size"], "lacks 'size'"),
        ("{'objects': []}", [], "must then be among its `gives`"),
        ("{'objects': [{'label': 'a'}]}", ["objects"], "needs a 'box'"),
        ("{'mask': picture}", ["mask"], r"shape \(192, 256\)"),
        ("{'reasons': 'dark'}", [], "should be a list"),
        ("{'what': object()}", [], "JSON cannot"),
    ],
)
def test_a_bad_answer_names_its_op(written, own, answer, gives, words):
    with pytest.raises(OpError, match=f"The op 'python' failed: .*{words}"):
        Pipeline(written(own(answer, gives=gives)), trust=True).predict(PICTURE)


@pytest.mark.parametrize(
    ("more", "words"), [({"class": "own"}, "Did you mean 'Own'"), ({"arguments": {"a": 1}}, "takes no arguments")]
)
def test_a_class_that_cannot_be_made(written, own, more, words):
    with pytest.raises(LenscastError, match=words):
        Pipeline(written(own("{}", **more)), trust=True)
