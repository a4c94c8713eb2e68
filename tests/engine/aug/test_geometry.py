"""Labels move with the pixels. The oracle is the picture itself: each label is painted into it beforehand."""

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lenscast import Sample
from lenscast.aug import Chain, Op
from lenscast.aug.catalog import REGISTERED
from lenscast.aug.chain import default_chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.language.syntax import Step
from lenscast.aug.op_info import describe
from lenscast.aug.plan import run_ops
from lenscast.labels.sample import IGNORE
from support.drawn_projects import scene

OPS = {name: kind for name, kind in REGISTERED.items() if issubclass(kind, Op)}
GEOMETRIC = [name for name, kind in OPS.items() if kind.moves and kind.family != "Policies"]
TORCHVISION = [
    "RandomHorizontalFlip(p=1)",
    "RandomAffine(degrees=40, translate=(0.3, 0.3))",
    "RandomResizedCrop(size=(90, 120), scale=(0.25, 1))",  # in a smaller crop, a sliver of an object fills the view
    "RandomPerspective(p=1, distortion_scale=0.3)",
]
DOT = 5  # the radius, in pixels, of the spot that marks a point


def painted(width, height):
    """Object 0 is a red triangle; object 1 a green box, with blue spots at its left, right and top points."""
    size = np.float32((width, height))
    triangle = np.float32([(0.08, 0.1), (0.42, 0.2), (0.2, 0.62)]) * size
    left, top, right, bottom = np.rint(np.float32((0.5, 0.35, 0.92, 0.9)) * np.tile(size, 2)).astype(int)
    spots = np.floor(np.float32([(0.59, 0.78), (0.83, 0.78), (0.71, 0.47)]) * size) + 0.5
    image, mask = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    mask[filled([triangle], mask.shape)], mask[top:bottom, left:right] = 3, 7
    image[mask == 3, 0] = image[mask == 7, 1] = 255
    for x, y in spots.astype(int).tolist():
        cv2.circle(image, (x, y), DOT, (0, 255, 255), -1)
    return Sample(
        image,
        boxes=np.float32([[*triangle.min(0), *triangle.max(0)], [left, top, right, bottom]]),
        box_labels=np.array([0, 1]),
        polygons=[[triangle], []],
        points=np.float32([np.zeros((3, 3)), np.c_[spots, [2, 2, 2]]]),
        mirror=(1, 0, 2),
        texts=["triangle", "box"],
        mask=mask,
    )


def filled(outlines, shape):
    cover = np.zeros(shape, np.uint8)
    for outline in outlines:
        cv2.fillPoly(cover, [np.rint((outline - 0.5) * 16).astype(np.int32)], (1,), shift=4)
    return cover > 0


def core(region, by):
    return cv2.erode(region.astype(np.uint8), np.ones((2 * by + 1,) * 2, np.uint8)) > 0


def assert_labels_lie_on_their_pixels(result):
    image, shape = result.image.astype(int), result.image.shape[:2]
    slack = 2 + max(shape) // 100  # pixels: an edge is blurred by as much as it is enlarged
    real = result.mask != IGNORE
    regions = [(image[..., 0] - image[..., 1] > 127) & real, (image[..., 1] - image[..., 0] > 127) & real]
    assert set(np.unique(result.mask)) <= {0, 3, 7, IGNORE}
    for label, (region, value) in enumerate(zip(regions, (3, 7), strict=True)):
        assert not core(region ^ (result.mask == value), 1 + slack // 3).any(), "mask"
        if label not in result.box_labels:
            continue
        row = result.box_labels.tolist().index(label)
        assert result.texts[row] == ("triangle", "box")[label]
        box = result.boxes[row]
        assert (box[:2] >= 0).all() and (box[:2] < box[2:]).all() and (box[2:] <= shape[::-1]).all()
        rows, columns = np.nonzero(region)
        if len(rows):
            seen = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            assert ((box - seen) * (1, 1, -1, -1) <= slack).all(), "the box covers its object"
            if (box[:2] > slack).all() and (box[2:] < np.array(shape[::-1]) - slack).all():
                assert np.abs(box - seen).max() <= 3 * slack, "and is tight"
        if label == 0:
            assert not core(filled(result.polygons[row], shape) ^ region, slack // 2 + 1).any(), "polygon"
            continue
        points = result.points[row]
        for x, y, _ in points[points[:, 2] > 0]:
            assert image[min(int(y), shape[0] - 1), min(int(x), shape[1] - 1), 2] > 200, "point"
        if points[:, 2].all():  # left, right and top wind as they did only if left and right swap in a mirror
            assert np.linalg.det(points[1:, :2] - points[0, :2]) < 0, "left and right"
    for label, region in enumerate(regions):
        assert label in result.box_labels or region.mean() < 0.1, "an object in plain view was dropped"


def steps_of(name):
    """The op with any settings that its sliders allow, but for sizes at which nothing could be seen."""

    def values(parameter):
        if parameter.name in ("width", "height"):
            return st.integers(100, 260)
        if parameter.choices or isinstance(parameter.value, bool):
            return st.sampled_from(parameter.choices or (False, True))
        high = 0.5 if parameter.name == "scale" else parameter.high
        low = max(parameter.low, 0.2) if parameter.name.endswith(("_area", "_side")) else parameter.low
        return (st.integers if isinstance(parameter.value, int) else st.floats)(low, high)

    parameters = describe(Step(name), OPS[name]()).parameters
    return st.fixed_dictionaries({each.name: values(each) for each in parameters}).map(lambda p: str(Step(name, p)))


@pytest.mark.parametrize("name", [*GEOMETRIC, *TORCHVISION, "several"])
@settings(max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data(), size=st.tuples(*[st.integers(120, 220)] * 2), seed=st.integers(0, 2**32), fitted=st.booleans())
def test_every_geometric_op_moves_boxes_points_polygons_and_masks(name, data, size, seed, fitted):
    if name == "several":
        text = " => ".join(data.draw(st.lists(st.sampled_from(GEOMETRIC), min_size=2, max_size=4)))
    else:
        text = data.draw(steps_of(name)) if name in OPS else name
    rng, lazy = np.random.default_rng(seed), LazySample(painted(*size), target=(160, 128) if fitted else None)
    result = run_ops(Chain(text).plan(rng), lazy, rng).finish()
    assert not fitted or result.image.shape == (128, 160, 3)
    assert_labels_lie_on_their_pixels(result)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda sample: setattr(sample, "boxes", sample.boxes + 6),
        lambda sample: setattr(sample, "mask", np.roll(sample.mask, 6, 1)),
        lambda sample: setattr(sample, "polygons", [[sample.polygons[0][0] + 8], []]),
        lambda sample: setattr(sample, "points", sample.points + np.float32((7, 0, 0))),
        lambda sample: setattr(sample, "points", sample.points[:, [1, 0, 2]]),
    ],
)
def test_the_oracle_notices_a_label_that_is_off(spoil):
    sample = painted(160, 140)
    assert_labels_lie_on_their_pixels(sample)
    spoil(sample)
    with pytest.raises(AssertionError):
        assert_labels_lie_on_their_pixels(sample)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("Flip", np.fliplr),
        ("VerticalFlip", np.flipud),
        ("Flip => Flip", lambda array: array),
        ("QuarterTurn(turns=1)", lambda array: np.rot90(array, -1)),
        ("Flip => QuarterTurn(turns=3)", lambda array: array.swapaxes(0, 1)),
        ("Crop(width=100, height=80, centre=true)", lambda array: array[30:110, 30:130]),
    ],
)
def test_whole_pixel_moves_are_exact(text, same):
    sample = painted(160, 140)
    result = Chain(text)(sample)
    assert np.array_equal(result.image, same(sample.image))
    assert np.array_equal(result.mask, same(sample.mask))


def test_neighbours_fuse_into_one_warp_and_one_colour_matrix():
    rng, sample = np.random.default_rng(0), Sample(scene(0))
    lazy = run_ops(
        Chain(f"{default_chain('classify')} => Hue => Affine").plan(rng), LazySample(sample, target=(64, 64)), rng
    )
    assert lazy.sample.image is sample.image, "no pixel has been touched yet"
    assert lazy.finish().image.shape == (64, 64, 3)


def test_a_resized_crop_keeps_the_picture_s_size():
    assert {Chain("ResizedCrop")(scene(0), np.random.default_rng(seed)).shape for seed in range(9)} == {(60, 80, 3)}


@pytest.mark.parametrize("pad", ["PadSquare(fill=black)", "Letterbox(width=40, height=40, fill=black)"])
def test_padding_is_neither_what_was_cropped_away_nor_coloured_by_earlier_steps(pad):
    white = Sample(np.zeros((60, 80, 3), np.uint8), mask=np.ones((60, 80), np.uint8))
    result = Chain(f"Crop(width=40, height=20, centre=true) => Invert => {pad}")(white)
    assert result.image[:, 20, 0].tolist() == [0] * 10 + [255] * 20 + [0] * 10
    assert result.mask[:, 20].tolist() == [IGNORE] * 10 + [1] * 20 + [IGNORE] * 10


def test_a_box_aware_crop_keeps_objects_whole():
    sample, rng = painted(200, 150), np.random.default_rng(0)
    sides = sample.boxes[:, 2:] - sample.boxes[:, :2]
    for text, needed in (("BoxCrop(min_side=0.1)", 1), ("BoxCrop(min_side=0.1, keep_all=true)", 2)):
        for _ in range(30):
            result = Chain(text)(sample, rng)
            kept = result.boxes[:, 2:] - result.boxes[:, :2]
            assert (np.abs(kept - sides[result.box_labels]).max(1) < 1).sum() >= needed


def test_a_strong_shrink_averages_fine_detail():
    stripes = np.zeros((400, 400, 3), np.uint8)
    stripes[:, ::2] = 255
    rng = np.random.default_rng(0)
    result = run_ops(Chain("Rotate(degrees=3)").plan(rng), LazySample(Sample(stripes), target=(50, 50)), rng).finish()
    assert np.abs(result.image.astype(int) - 128).max() < 10
