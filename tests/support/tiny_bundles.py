"""Real ONNX bundles, made without torch, whose answers follow from the pixels; and pictures for them.

Objects are red, green or blue boxes on black. A line of text is a white bar, and its letters R, G and B are blocks of
those colours in it.
"""

import io

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from lenscast.runtime.bundle import Manifest, checksum, write_manifest
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.tables.inputs import Scale, TableInput

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
WIDTH, HEIGHT = 256, 192


def scene(objects=()):
    """The detector is exact for boxes whose sides are multiples of 16, and that do not touch."""
    picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    for colour, (left, top, right, bottom) in objects:
        picture[top:bottom, left:right] = COLOURS[colour]
    return picture


def page(texts=(), places=None):
    """Up to five lines of up to seven letters, one under another unless their top left corners are given."""
    picture = scene()
    for text, (left, top) in zip(texts, places or [(16, 16 + 32 * n) for n in range(len(texts))], strict=True):
        picture[top : top + 16, left : left + 16 * len(text) + 8] = 255
        for number, letter in enumerate(text):
            x = left + 8 + 16 * number
            picture[top : top + 16, x : x + 8] = 255 * np.eye(3, dtype=np.uint8)["RGB".index(letter)]
    return picture


def encoded(picture, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind, **options)
    return file.getvalue()


class Net:
    """`net.Relu(x)` adds that operator and gives its output's name. An array or a number becomes a weight."""

    def __init__(self, *shape):
        self._shape, self._nodes, self._weights = shape, [], []

    def __getattr__(self, operator):
        def add(*inputs, **attributes):
            names = [each if isinstance(each, str) else self._weight(each) for each in inputs]
            self._nodes.append(helper.make_node(operator, names, [f"n{len(self._nodes)}"], **attributes))
            return self._nodes[-1].output[0]

        return add

    def _weight(self, value):
        array = np.asarray(value)
        self._weights.append(
            numpy_helper.from_array(array if array.dtype == np.int64 else array.astype("f"), f"w{len(self._weights)}")
        )
        return self._weights[-1].name

    def mix(self, x, weights, bias):
        return self.Conv(x, np.array(weights, float)[:, :, None, None], np.array(bias, float))

    def pool(self, x, *side):
        return self.AveragePool(x, kernel_shape=side, strides=side)

    def lit(self, x):
        """1 where a pixel is not black."""
        return self.Round(self.ReduceMax(x, axes=[1]))

    def save(self, path, metadata=None, **options):
        given = helper.make_tensor_value_info("x", TensorProto.FLOAT, self._shape)
        result = helper.make_tensor_value_info(self._nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "tiny", [given], [result], self._weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        helper.set_model_props(model, metadata or {})
        path.parent.mkdir(parents=True, exist_ok=True)
        onnx.save(model, path, **options)
        return path


def classifier(folder, classes=tuple(COLOURS), details=None, **given):
    """By the mean colour."""
    net = Net("n", 3, 16, 16)
    net.Mul(net.Flatten(net.GlobalAveragePool("x")), 10.0)
    return _bundle(folder, net, "classify", _image(16, 16, **given), classes, {"score": 0.9}, details)


def detector(folder, **details):
    """An object's top left cell speaks for it, and counts the lit cells to its right and below."""
    net, reach = Net("n", 3, HEIGHT // 2, WIDTH // 2), WIDTH // 16
    colours = net.pool("x", 8, 8)
    lit = net.lit(colours)
    corner = net.Relu(net.Conv(lit, np.array([[[[0.0, -1], [-1, 1]]]]), pads=[1, 1, 0, 0]))
    runs = np.tril(np.ones((reach, reach)))[:, None, None]  # filter k sums k + 1 cells
    lengths = [
        net.ReduceSum(net.Relu(net.Conv(lit, kernel, -np.arange(reach, dtype=float), pads=pads)), [1])
        for kernel, pads in ((runs, [0, 0, 0, reach - 1]), (runs.swapaxes(2, 3), [0, 0, reach - 1, 0]))
    ]
    near = net.mix(lit, [[0], [0]], np.log([1.5, 1.5]))
    far = net.Log(net.Add(net.Concat(*lengths, axis=1), 0.5))
    net.Concat(net.mix(corner, [[24]], [-20]), net.Mul(colours, 10.0), near, far, axis=1)
    return _bundle(folder, net, "detect", _image(WIDTH // 2, HEIGHT // 2), COLOURS, {"score": 0.5}, details)


def segmenter(folder, **given):
    net = Net("n", 3, HEIGHT, WIDTH)
    net.mix(net.pool("x", 2, 2), [[0, 0, 0], *(20 * np.eye(3))], [10, 0, 0, 0])
    classes = ["background", *COLOURS]
    return _bundle(
        folder, net, "segment", _image(WIDTH, HEIGHT, **given), classes, {"score": 0.5}, {"background": classes[0]}
    )


def line_finder(folder):
    net = Net("n", 3, HEIGHT, WIDTH)
    dark = net.MaxPool(net.Sub(1.0, net.lit("x")), kernel_shape=[9, 9], pads=[4] * 4)
    net.mix(net.pool(dark, 2, 2), [[-20], [0]], [10, 0])
    return _bundle(folder, net, "text-detect", _image(WIDTH, HEIGHT), thresholds={"score": 0.5})


def letter_scores(net):
    """N, 4, W / 4: the blank, R, G and B."""
    return net.Squeeze(net.mix(net.pool("x", 16, 4), [[0, 0, 0], *(60 * np.eye(3) - 20)], [22, 0, 0, 0]), [2])


def line_reader(folder):
    net = Net("n", 3, 16, 128)
    letter_scores(net)
    details = {"alphabet": list("RGB"), "right_to_left": False, "pattern": None, "match_case": True}
    return _bundle(folder, net, "text-recognize", _image(128, 16, fit="line"), details=details)


def regressor(folder):
    """price = 2 a + 3 b"""
    net = Net("n", 2)
    net.MatMul("x", [[2.0], [3.0]])
    given = TableInput(numbers=dict.fromkeys("ab", Scale(mean=0, std=1)), categories={})
    return _bundle(folder, net, "regress", given, details={"target": "price", "target_mean": 0, "target_std": 1})


def _image(width, height, **more):
    return ImageInput(width=width, height=height, mean=(0, 0, 0), std=(1, 1, 1), **more)


def _bundle(folder, net, task, given, classes=(), thresholds=None, details=None):
    model = net.save(folder / "model.onnx")
    signature = {"classes": list(classes), "input": given, "thresholds": thresholds or {}, "details": details or {}}
    files = {"model": model.name, "checksums": {model.name: checksum(model)}}
    write_manifest(folder, Manifest(task=task, target="onnx", precision="fp32", **signature, **files))
    return folder
