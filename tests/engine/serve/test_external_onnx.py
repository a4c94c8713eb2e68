"""Somebody else's ONNX files."""

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont

from lenscast import LenscastError, Pipeline
from lenscast.serve.definition import Definition
from lenscast.serve.export import export_pipeline
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.network import OnnxModel
from support import ppocr
from support.tiny_bundles import COLOURS, Net, letter_scores, page, scene

SQUARE = {"width": 32, "height": 32}
RED = scene([("red", (0, 0, 256, 192))])


@pytest.fixture
def colours(tmp_path):
    """A classifier for one picture at a time, with its weights in a file of their own."""
    net = Net(1, 3, 32, 32)
    net.MatMul(net.Flatten(net.GlobalAveragePool("x")), np.eye(3))
    net.save(tmp_path / "net.onnx", save_as_external_data=True, location="net.data", size_threshold=0)
    return {"op": "classify", "model": "net.onnx", "input": SQUARE, "names": list(COLOURS)}


def constant(folder, rows):
    """A model that gives these for any picture."""
    net = Net(1, 3, 32, 32)
    net.Add(net.Mul(net.ReduceMean("x", keepdims=0), 0.0), np.array([rows], float))
    return net.save(folder / "net.onnx").name


def test_a_classifier(written, colours):
    assert Pipeline(written(colours)).predict(RED)["score"] == pytest.approx(np.e / (np.e + 2))
    assert Pipeline(written(colours | {"output": {"values": "probabilities"}})).predict(RED)["score"] == 1
    pipeline = Pipeline(
        written({"op": "detect", "model": "detector"}, "crop", colours | {"input": SQUARE | {"channels": "bgr"}})
    )
    answer = pipeline.predict(scene([("red", (0, 0, 32, 32)), ("green", (64, 0, 96, 32))]))
    assert [each["label"] for each in answer["objects"]] == ["blue", "green"]


def test_names_and_weights_travel_with_an_export(written, colours, tmp_path):
    (tmp_path / "names.txt").write_text("rosé \n\ngreen\nblue\n\n", "utf-8-sig", newline="\r\n")
    folder = export_pipeline(Definition.load(written(colours | {"names": "names.txt"})), tmp_path / "out")
    for name in ("names.txt", "net.onnx", "net.data"):
        (tmp_path / name).unlink()
    assert Pipeline(folder).predict(RED)["label"] == "rosé"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"input": None}, "needs an `input` table"),
        ({"input": {"width": 32}}, "needs a width and a height"),
        ({"input": {"width": 64, "height": 64}}, "does not take the input"),
        ({"names": ["a", "b"]}, "gives N, 3, but its description means N, 2"),
        ({"output": {"names_key": "labels"}}, "has no 'labels'"),
        ({"output": {"unclip": 2}}, "output.unclip"),
        ({"op": "text-detect", "names": None}, "a map of probabilities"),
    ],
)
def test_a_description_that_does_not_fit_is_refused_at_load(written, colours, change, words):
    with pytest.raises(LenscastError, match=words):
        Pipeline(written({key: value for key, value in (colours | change).items() if value is not None}))


def test_a_file_that_is_not_onnx(written, colours, tmp_path):
    (tmp_path / "net.onnx").write_text("version https://git-lfs")
    with pytest.raises(LenscastError, match="not an ONNX file"):
        Pipeline(written(colours))


@pytest.mark.parametrize(
    ("given", "size", "shape"),
    [
        ({"fit": "scale", "shorter_side": 736}, (1280, 720), (3, 736, 1312)),
        ({"fit": "scale", "shorter_side": 736, "longer_side": 960, "multiple": 16}, (1, 5000), (3, 960, 16)),
        ({"fit": "line", "width": 320, "height": 48}, (20, 10), (3, 48, 320)),
        ({"fit": "line", "width": 320, "height": 48}, (100, 10), (3, 48, 480)),
        (SQUARE | {"channels": "grey", "layout": "nhwc"}, (7, 9), (32, 32, 1)),
    ],
)
def test_the_inputs_shape(given, size, shape):
    assert InputDescription(**given).prepare(np.zeros((*size[::-1], 3), np.uint8))[0].shape == shape


def test_the_inputs_values():
    row, _ = InputDescription(fit="pad", **SQUARE, channels="bgr", mean=(0.1, 0.2, 0.5), std=0.5).prepare(RED)
    assert row[:, 23, 31] == pytest.approx([-0.2, -0.4, 1])
    assert not row[:, 24:].any()


@pytest.mark.parametrize(
    ("output", "rows"),
    [
        ({}, [[0, 0, 9, 9, 0.1, 0], [2, 4, 10, 12, 0.9, 1]]),
        ({"layout": "centres"}, np.transpose([[6, 8, 8, 8, 0.2, 0.9], [7, 8, 8, 8, 0, 0.8], [20, 8, 8, 8, 0.1, 0]])),
    ],
)
def test_a_detector(written, tmp_path, output, rows):
    table = {"model": constant(tmp_path, rows), "input": SQUARE | {"fit": "pad"}, "output": output, "names": ["a", "b"]}
    pipeline = Pipeline(written({"op": "detect", **table}))
    assert pipeline.predict(RED) == {"objects": [{"label": "b", "score": pytest.approx(0.9), "box": [16, 32, 80, 96]}]}
    assert pipeline.predict(RED, 0.95) == {"objects": []}


@pytest.mark.parametrize(("background", "regions"), [(True, ["green"]), (False, ["green", "none"])])
def test_a_segmenter(written, tmp_path, background, regions):
    net = Net("n", 3, 64, 64)
    net.mix(net.pool("x", 2, 2), [[0, 0, 0], [0, 1, 0]], [0.5, 0])
    table = {"op": "segment", "model": net.save(tmp_path / "net.onnx").name, "names": ["none", "green"]}
    table |= {"input": {"fit": "pad", "width": 64, "height": 64}, "output": {"background": background}}
    answer = Pipeline(written(table)).predict(scene([("green", (64, 96, 128, 176))]))
    assert answer["mask"].shape == (192, 256)
    assert sorted(region["label"] for region in answer["regions"]) == regions
    assert [64, 96, 128, 176] in [region["box"] for region in answer["regions"]]


def test_a_pair_for_text(written, tmp_path):
    finder = Net("n", 3, "height", "width")
    finder.Sub(1.0, finder.MaxPool(finder.Sub(1.0, finder.lit("x")), kernel_shape=[9, 9], pads=[4] * 4))
    reader = Net("n", 3, 16, "width")
    reader.Transpose(letter_scores(reader), perm=[0, 2, 1])
    find = {"op": "text-detect", "model": finder.save(tmp_path / "db.onnx").name, "input": {"fit": "scale"}}
    read = {"op": "text-recognize", "model": reader.save(tmp_path / "ctc.onnx", {"letters": "я\n文\n"}).name}
    read |= {"input": {"fit": "line", "width": 64, "height": 16}, "output": {"names_key": "letters", "space": True}}
    pipeline = Pipeline(written(find | {"output": {"unclip": 1.4, "pixel_threshold": 0.5}}, "crop", read))
    short, long = pipeline.predict(page(["GRR", "RGBGRGR"]))["lines"]
    assert (short["text"], long["text"]) == ("文яя", "я文 文я文я")
    assert np.array(short["polygon"]) == pytest.approx(np.array([[16, 16], [72, 16], [72, 32], [16, 32]]), abs=2)
    assert pipeline.predict(scene()) == {"lines": []}


def test_only_negligible_weights_become_zero(tmp_path):
    net = Net("n", 3)
    net.Add(net.Mul("x", [1.0, 1e-9, 1e-30]), 1e-35)
    path = net.save(tmp_path / "net.onnx")
    assert OnnxModel(path)(np.ones((1, 3)))["output"][0] == pytest.approx([1, 1e-9, 1e-35], abs=0)
    assert onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]).all()


@pytest.mark.full
def test_the_pp_ocr_pair_reads_as_rapidocr_does(tmp_path):
    texts = ["Platform 7", "Trains to the coast leave every hour", "EXIT"]
    sign = Image.new("RGB", (800, 740), "white")
    for number, text in enumerate(texts):
        ImageDraw.Draw(sign).text((60, 200 + 110 * number), text, "navy", ImageFont.load_default(36))
    sign.rotate(4, Image.Resampling.BICUBIC, fillcolor="white").save(tmp_path / "sign.png")
    ppocr.install()
    lines = Pipeline(ppocr.pipeline_file(tmp_path)).predict(tmp_path / "sign.png")["lines"]
    assert [line["text"] for line in lines] == ppocr.peer()(tmp_path / "sign.png") == texts
