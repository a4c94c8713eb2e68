"""The barcode op, and rules that hold a text against a pattern or a code. What was not read never passes."""

import csv
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import zxingcpp
from PIL import Image

import lenscast
from lenscast import LenscastError, Pipeline
from lenscast.core.errors import explain
from lenscast.runtime.answer_files import write_answers
from lenscast.runtime.bundle import Bundle, write_manifest
from lenscast.serve.conditions import Condition
from lenscast.serve.definition import Definition
from lenscast.serve.deploy import write_deployment
from lenscast.serve.limits import Limits
from lenscast.serve.schema import keys_of
from lenscast.serve.state import Roi
from support import tiny_bundles as tiny
from support.servers import running

READ = {"op": "text-detect", "model": "line_finder"}, "crop", {"op": "text-recognize", "model": "line_reader"}


def symbol(text, kind="QR Code", scale=3):
    grey = np.array(zxingcpp.create_barcode(text, zxingcpp.barcode_format_from_str(kind)).to_image(scale=scale))
    return np.dstack([np.pad(grey, 12, constant_values=255)] * 3)


def sheet(*symbols):
    picture = np.full((400, 240 * len(symbols) + 240, 3), 255, np.uint8)
    for number, each in enumerate(symbols):
        picture[40 : 40 + len(each), 20 + 240 * number :][:, : each.shape[1]] = each
    return picture


def label(texts, code):
    """The code is too dark for the tiny detector, which takes whatever is bright for a line."""
    picture = tiny.page(texts)
    if code:
        drawn = symbol(code, scale=2) * 0.45
        picture[-len(drawn) :, -len(drawn) :] = drawn
    return picture


def rule(**settings):
    return {"op": "rule", **settings}


@pytest.mark.parametrize(
    ("kind", "text"),
    [("QR Code", "Größe-17"), ("Data Matrix", "KX-204817"), ("Code 128", "KX-2"), ("EAN-13", "4006381333931")],
)
def test_each_kind_of_code_is_read_where_it_lies(written, kind, text):
    pipeline, drawn = Pipeline(written("barcode")), symbol(text, kind)
    picture = sheet(drawn)
    answer = pipeline.predict(picture)
    (code,) = answer["codes"]
    assert (answer["code"], code["text"], code["format"]) == (text, text, kind)
    assert np.mean(code["polygon"], 0) == pytest.approx((20 + drawn.shape[1] / 2, 40 + len(drawn) / 2), abs=8)
    for changed in np.rot90(picture), picture[..., 0], picture[..., 0].astype(np.uint16) * 257:
        assert pipeline.predict(np.ascontiguousarray(changed))["code"] == text


def test_formats_choose_among_codes(written):
    picture = sheet(symbol("one"), symbol("2", "Code 128"))
    both = Pipeline(written("barcode")).predict(picture)
    assert both["code"] is None and {code["text"] for code in both["codes"]} == {"one", "2"}
    for formats, code in (["qr-code"], "one"), (["Linear"], "2"), (["Data Matrix, Aztec"], None):
        assert Pipeline(written({"op": "barcode", "formats": formats})).predict(picture)["code"] == code
    with pytest.raises(LenscastError, match="Did you mean 'Data Matrix'"):
        Pipeline(written({"op": "barcode", "formats": ["Data Matix"]}))


@pytest.mark.parametrize(
    "settings",
    [
        {"require": ["code matches .*"]},
        {"require": ["code != recalled"]},
        {"require": ["barcode.code not in a, b"]},
        {"each": ["text matches KX.*"]},
        {"each": ["format == QR Code"]},
        {"at_least": 1},
    ],
)
def test_a_missing_or_damaged_code_never_passes(written, settings):
    pipeline, damaged = Pipeline(written("barcode", rule(**settings))), symbol("KX-1")
    damaged[45:80, 45:80] = 0
    passes = [pipeline.predict(each)["passes"] for each in (sheet(symbol("KX-1")), sheet(), sheet(damaged))]
    assert passes == [True, False, False]


@pytest.mark.parametrize(
    "ops",
    [
        (*READ, "reading-order", "barcode", rule(require=["text same as code"])),
        (*READ, "reading-order", "barcode", rule(each=["text same as code"])),
        (*READ, "join", "barcode", rule(count=["code same as text"], at_least=1)),
    ],
)
def test_a_text_is_held_against_a_code(written, ops):
    pipeline = Pipeline(written(*ops))
    cases = (["RGB"], "RGB"), (["RGB"], "RGG"), (["RGB"], ""), ([], "RGB"), ([], ""), ([""], "RGB")
    assert [pipeline.predict(label(*case))["passes"] for case in cases] == [True] + 5 * [False]


def test_a_failure_names_both_texts(written):
    pipeline = Pipeline(written(*READ, "reading-order", "barcode", rule(require=["text same as code"])))
    assert pipeline.predict(label(["RGB"], "RGG"))["reasons"] == [
        "text is 'RGB' and code is 'RGG', against text same as code"
    ]
    assert pipeline.predict(label(["RGB"], ""))["cause"] == "no code"


@pytest.mark.parametrize(
    ("condition", "text", "code", "holds"),
    [
        ("text same as code", "4 006381 333931", "4006381333931", True),
        ("text same as code", "kx-1", "KX-1", False),
        ("text same as code", " ", "", False),
        ("text part of code", "LOT 7", "(01)04006381333931(10)LOT7", True),
        ("text part of code", "KX-20481", "https://example.com/KX-204817", False),
        ("text part of code", "K.", "KX", False),
        ("code part of text", "Serial KX-1\nLot 3", "KX-1", True),
        ("text part of code", "", "KX-1", False),
    ],
)
def test_comparing_two_texts(condition, text, code, holds):
    keys, item = keys_of("text", "code"), Roi(("", 0), {"op": {"text": text, "code": code}})
    assert Condition(condition, keys, keys).holds(item, item) == holds


@pytest.mark.parametrize(
    ("condition", "message"),
    [("text == code", "write 'text same as code'"), ("text same as cod", "'code'"), ("text part of text", "itself")],
)
def test_a_slip_in_a_comparison_is_refused_at_load(written, condition, message):
    with pytest.raises(LenscastError, match=message):
        Pipeline(written(*READ, "reading-order", "barcode", rule(require=[condition])))


@pytest.mark.parametrize("settings", [{"each": ["text matches [RGB]*"]}, {"require": ["text != BB"]}])
def test_no_text_never_passes(written, settings):
    pipeline = Pipeline(written(*READ, "reading-order", rule(**settings)))
    assert [pipeline.predict(tiny.page(texts))["passes"] for texts in (["RG"], [], [""])] == [True, False, False]


def test_a_rule_can_ask_for_no_text(written):
    for settings in {"require": ['text == ""']}, {"each": ["text matches R+"], "at_least": 0}:
        pipeline = Pipeline(written(*READ, "reading-order", rule(**settings)))
        assert [pipeline.predict(tiny.page(texts))["passes"] for texts in ([], ["G"])] == [True, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"each": ["text matches R+"]},
        {"require": ["text matches R+"]},
        {"count": ["text matches R+"], "at_least": 1},
        {"count": ["text == GB"], "at_most": 0},
    ],
)
def test_a_text_that_the_recognisers_pattern_forced_is_unreadable(written, tmp_path, settings):
    manifest = Bundle(folder := tiny.line_reader(tmp_path / "only-red")).manifest
    manifest.details.pattern = "R+"
    write_manifest(folder, manifest)
    ops = *READ[:2], {"op": "text-recognize", "model": str(folder)}, "reading-order"
    pipeline = Pipeline(written(*ops, rule(**settings)))
    forced = pipeline.predict(tiny.page(["GB"]))
    assert set(forced["text"]) == {"R"} and not forced["passes"] and pipeline.predict(tiny.page(["RR"]))["passes"]


def test_each_crop_needs_its_own_code(written, tmp_path):
    (tmp_path / "halves.py").write_text(
        "class Halves:\n    def answer(self, picture, found):\n"
        "        return {'objects': [{'box': [left, 0, left + 240, 400]} for left in (0, 240)]}\n"
    )
    halves = {"op": "python", "code": "halves.py", "class": "Halves", "gives": ["objects"]}
    pipeline = Pipeline(written(halves, "crop", "barcode", rule(each=["code matches [ab]"])), trust=True)
    answer = pipeline.predict(sheet(symbol("a"), symbol("b")))
    assert answer["passes"] and [each["code"] for each in answer["objects"]] == ["a", "b"]
    assert answer["codes"][1]["within"]["box"][0] == 240 < answer["codes"][1]["polygon"][0][0]
    assert pipeline.predict(sheet(symbol("a")))["reasons"][0].startswith("objects[1]: no code was read")


def test_codes_in_files_records_the_server_and_a_deployment(written, tmp_path):
    path, camera = written("barcode", rule(require=["code matches KX.*"])), tmp_path / "camera"
    camera.mkdir()
    for name, picture in ("a.png", sheet(symbol("KX-1"))), ("b.png", sheet()):
        Image.fromarray(picture).save(camera / name)
    write_answers(lenscast.predict(path, camera), tmp_path / "out")
    assert '"KX-1","QR Code"' in (tmp_path / "out" / "codes.csv").read_text(encoding="utf-8-sig")
    assert (cv2.imread(str(tmp_path / "out" / "1-a.predicted.jpg")).std(2) > 30).any()  # its outline, in colour

    lenscast.watch(path, camera, out=tmp_path / "records", count=2)
    with (tmp_path / "records" / "results.csv").open(encoding="utf-8-sig") as file:
        assert {(row["code"], row["passes"]) for row in csv.DictReader(file)} == {("KX-1", "true"), ("", "false")}

    with running(path) as server:
        assert server.send("/predict", (camera / "a.png").read_bytes()).json["code"] == "KX-1"
        tensor = {"name": "image", "datatype": "UINT8", "shape": [1, 1, 3], "data": [0, 0, 0]}
        outputs = server.send("/v2/models/line/infer", json.dumps({"inputs": [tensor]})).json["outputs"]
        assert {each["name"]: each["data"] for each in outputs}["code"] == [""]

    write_deployment(tmp_path, Definition.load(path), 8000, Limits())
    assert "zxing-cpp" in (tmp_path / "deploy" / "requirements.txt").read_text()


def test_a_tilde_that_names_no_user_is_part_of_a_name(written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(LenscastError, match="not a folder"):
        lenscast.watch(written("barcode"), "~nouser/x")
    (tmp_path / "~nouser").mkdir()
    Image.fromarray(sheet()).save(tmp_path / "~nouser" / "a.png")
    assert lenscast.watch(written("barcode"), "~nouser", out="~nouser-out", count=1).pictures == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows guesses the home of any user")
def test_any_other_command_explains_such_a_name():
    with pytest.raises(RuntimeError) as caught:
        Path("~nouser/x").expanduser()
    assert "put ./ before it" in explain(caught.value)
