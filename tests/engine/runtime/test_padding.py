"""Pictures of another shape than the usual one keep their proportions."""

import cv2
import numpy as np
import pytest

from lenscast import Pipeline
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.datasets.loading.framing import Framing, padded_aspect
from lenscast.labels.sample import Sample
from lenscast.runtime.model import Model
from lenscast.runtime.occlusion import occlusion_map
from lenscast.runtime.signature import PADDING, Padding
from support.drawing import COLOURS
from support.ideal_outputs import backend_of, colour_model, signature_of
from support.tiny_bundles import Net

SHAPES = [(300, 200), (200, 300), (400, 100), (90, 90)]


def with_square(size, left=24, top=32, side=48):
    picture = np.zeros((size[1], size[0], 3), np.uint8)
    picture[top : top + side, left : left + side] = (255, 0, 0)
    return picture


@pytest.mark.parametrize("size", SHAPES)
def test_a_square_is_stretched_alike_in_every_picture(size):
    spec = signature_of("classify", (224, 224), padding=Padding(aspect=1.5)).input
    red, _, blue = spec.prepare(with_square(size)).inputs[0]
    _, _, width, height = cv2.boundingRect((red - blue > 0.5).view(np.uint8))
    assert height / width == pytest.approx(1.5, rel=0.06)


@pytest.mark.parametrize(
    ("first", "second", "padded"),
    [
        ([1], [1.6, 0.625], True),
        ([1], [1.15], True),
        ([0.5, 0.8, 1.2, 2], [0.5, 0.8, 1.2, 2], True),
        ([1.5], [1.5], True),
        ([1.33, 1.5] * 4 + [0.75], [1.33, 1.5] * 4 + [0.75], False),
    ],
)
def test_a_classifier_stretches_only_ordinary_photographs(first, second, padded):
    aspects = [*np.resize(first, 90), *np.resize(second, 90)]
    assert bool(padded_aspect(aspects, ["a"] * 90 + ["b"] * 90)) == padded


def test_a_picture_of_the_usual_shape_fills_the_input():
    padded, plain = (signature_of("classify", padding=each).input for each in (Padding(aspect=1.5), None))
    assert np.array_equal(*(spec.prepare(with_square((300, 200))).inputs for spec in (padded, plain)))


@pytest.mark.parametrize("size", [*SHAPES, (1, 500), (500, 1)])
@pytest.mark.parametrize("region", [None, (0.1, 0, 0.7, 1)])
def test_training_pads_as_a_runtime_does(size, region):
    spec, picture = signature_of("classify", padding=Padding(aspect=1.5), region=region).input, with_square(size)
    draft = Framing(spec, (96, 64))(LazySample(Sample(picture), target=(96, 64)), np.random.default_rng(0))
    learnt, shown = draft.finish().image, spec.pixels(picture, spec.windows(size)[0])
    assert np.abs(learnt.astype(int) - shown).mean() < 3
    assert (shown == PADDING).any() == (size != (300, 200) or region is not None)


@pytest.mark.parametrize("size", SHAPES)
def test_boxes_and_masks_come_in_pixels_of_the_picture(size):
    settings = {"size": (384, 256), "padding": Padding(aspect=1.5, multiple=8)}
    for task, key in ("detect", "objects"), ("segment", "regions"):
        (found,) = colour_model(task, **settings).predict(with_square(size))[key]
        assert found["label"] == next(iter(COLOURS)) and found["box"] == pytest.approx([24, 32, 72, 80], abs=1.5)


def test_a_heat_map_lies_over_the_picture_and_not_over_its_padding():
    signature = signature_of("classify", (64, 64), padding=Padding(aspect=1))
    model = Model(signature, backend_of(lambda batch: batch.mean((2, 3))[:, [0, 2]]))
    heat = occlusion_map(model, with_square((400, 100), left=0, top=0, side=12))
    assert heat[0, 0] == 1 and not heat[2:].any()


@pytest.mark.parametrize("cell", [8, 32])
def test_the_padding_of_an_onnx_file_may_begin_within_a_cell(tmp_path, cell):
    net = Net(1, 3, 320, 320)
    net.mix(net.pool("x", cell, cell), [[0, 0, 0], [2, 0, 0]], [1, 0])
    net.save(tmp_path / "net.onnx")
    given = 'input = { fit = "pad", width = 320, height = 320 }'
    (tmp_path / "p.toml").write_text(f'[[ops]]\nop = "segment"\nmodel = "net.onnx"\nnames = ["no", "yes"]\n{given}')
    (region,) = Pipeline(tmp_path / "p.toml").predict(with_square((1920, 1080), 384, 384, 384))["regions"]
    assert region["box"] == [384, 384, 768, 768]
