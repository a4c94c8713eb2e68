"""What each op does to pixels and classes."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from lenscast import LenscastError, Sample
from lenscast.aug import Chain
from lenscast.aug.language.syntax import Step
from lenscast.aug.op_info import describe
from lenscast.aug.ops import BUILT_IN
from lenscast.aug.ops.policies import FixedColour
from support.drawn_projects import scene

NEED_SETTINGS = {"Crop", "Resize", "Cv2Pil", "Pil2Cv", "GatherToList"}


def labelled(seed, width=80, height=60):
    image = cv2.add(scene(seed, width, height), np.random.default_rng(seed).integers(0, 20, (height, width, 3), "u1"))
    sample = Sample(image, label=seed, mask=np.full((height, width), seed, np.uint8))
    sample.boxes, sample.box_labels = np.float32([[0, 0, width / 2, height / 2]]), np.array([seed])
    for array in (sample.image, sample.mask, sample.boxes):
        array.flags.writeable = False
    return sample


def plain(label):
    """A picture whose level and mask tell its class."""
    return Sample(np.full((40, 60, 3), 200 * label, np.uint8), label=label, mask=np.full((40, 60), label, np.uint8))


def draws(text, value, count=10, **options):
    chain = Chain(text)
    return [chain(value, np.random.default_rng(seed), **options) for seed in range(count)]


@pytest.mark.parametrize("kind", BUILT_IN)
def test_an_op_changes_the_picture_and_one_seed_gives_one_result(kind):
    sample = labelled(0)
    first, again = (draws(kind.__name__, sample, 4, others=[labelled(1)]) for _ in range(2))
    assert all(np.array_equal(a.image, b.image) for a, b in zip(first, again, strict=True))
    assert kind.__name__ in NEED_SETTINGS or any(not np.array_equal(draw.image, sample.image) for draw in first)
    if not kind.moves and kind.family != "Mixing":
        assert all(np.array_equal(d.boxes, sample.boxes) and np.array_equal(d.mask, sample.mask) for d in first)


@pytest.mark.parametrize("kind", BUILT_IN)
def test_an_op_works_at_both_ends_of_every_slider_on_any_shape(kind):
    description = describe(Step(kind.__name__), kind())
    assert description.summary
    assert all(parameter.doc for parameter in description.parameters)
    ends = [
        {each.name: value}
        for each in description.parameters
        for value in each.choices or ((False, True) if each.low is None else (each.low, min(each.high, 300)))
    ]
    for params in [{}, *ends]:
        for size in ((1, 1), (2, 90), (90, 3), (33, 31)):
            for draw in draws(str(Step(kind.__name__, params)), labelled(0, *size), 2, others=[labelled(1)]):
                assert (draw.image.dtype, draw.image.shape) == (np.uint8, (*draw.mask.shape, 3))
                assert np.isfinite(draw.boxes).all()


@pytest.mark.parametrize(
    ("op", "oracle"),
    [
        (FixedColour(brightness=1.3), lambda image: ImageEnhance.Brightness(image).enhance(1.3)),
        (FixedColour(contrast=0.6), lambda image: ImageEnhance.Contrast(image).enhance(0.6)),
        (FixedColour(saturation=1.4), lambda image: ImageEnhance.Color(image).enhance(1.4)),
        (Chain("Grey"), lambda image: image.convert("L").convert("RGB")),
        (Chain("Invert"), ImageOps.invert),
        (Chain("AutoContrast"), ImageOps.autocontrast),
        (Chain("Posterize(bits=3)"), lambda image: ImageOps.posterize(image, 3)),
        (Chain("Solarize(threshold=100)"), lambda image: ImageOps.solarize(image, 100)),
        (Chain("RGB2BGR"), lambda image: np.asarray(image)[..., ::-1]),
        (Chain("RGB2BGR => BGR2RGB"), lambda image: image),
    ],
)
def test_colours_agree_with_pillow(op, oracle):
    image = Image.fromarray(scene(0, 320, 240))
    assert np.abs(np.asarray(op(image), int) - np.asarray(oracle(image))).max() <= 2


def test_hue_keeps_brightness_and_leaves_grey_alone():
    image = np.uint8([[(150, 100, 90), (70, 70, 70)]])
    results = np.array(draws("Hue(degrees=180)", image))
    assert results[:, 0, 0] @ (0.299, 0.587, 0.114) == pytest.approx([113.8] * 10, abs=1)
    assert (results[:, 0, 1] == 70).all()
    assert len(set(results[:, 0, 0].argmax(1))) == 3


def test_motion_smears_only_along_its_direction():
    dot = np.zeros((21, 21, 3), np.uint8)
    dot[10, 10] = 255
    for name, along in (("LRmotion", 1), ("UDmotion", 0)):
        places = np.nonzero(draws(name, dot, 1)[0][..., 0])
        assert (set(places[1 - along]), len(set(places[along])) > 2) == ({10}, True)


@pytest.mark.parametrize("paper", [0, 255])
def test_strokes_thin_and_thicken_whatever_the_ink(paper):
    page = np.full((40, 120, 3), paper, np.uint8)
    cv2.putText(page, "word", (8, 30), cv2.FONT_HERSHEY_SIMPLEX, 1, (255 - paper,) * 3, 2)
    thin, same, thick = (np.abs(draws(text, page, 1)[0] - float(paper)).sum() for text in ("Thin", "", "Thicken"))
    assert thin < same < thick


@pytest.mark.parametrize("name", ["Mosaic", "MixUp", "CutMix"])
def test_classes_are_shared_as_the_pixels_are(name):
    for draw in draws(name, plain(0), others=[plain(1)]):
        assert sum(draw.shares.values()) == pytest.approx(1)
        assert draw.shares.get(1, 0) == pytest.approx(draw.image.mean() / 200, abs=0.01)
        assert name == "MixUp" or np.array_equal(draw.mask, draw.image[..., 0] // 200)


@pytest.mark.parametrize("name", ["Mosaic", "CutMix", "CopyPaste(share=1)"])
def test_mixed_in_objects_lie_on_their_pixels(name):
    def holding(label, left, top):
        image = np.zeros((80, 80, 3), np.uint8)
        image[top : top + 30, left : left + 30, label] = 255
        return Sample(image, boxes=np.float32([[left, top, left + 30, top + 30]]), box_labels=np.array([label]))

    results = draws(name, holding(0, 4, 6), 20, others=[holding(1, 40, 44)])
    assert any(set(draw.box_labels.tolist()) == {0, 1} for draw in results)
    for draw in results:
        for (left, top, right, bottom), label in zip(np.rint(draw.boxes).astype(int), draw.box_labels, strict=True):
            assert draw.image[top:bottom, left:right, label].mean() > (200 if label else 0.25 * 255)


def test_copy_paste_cuts_along_a_mask():
    other = plain(0)
    cv2.circle(other.mask, (30, 20), 9, (1,), -1)
    other.image[:] = 90
    (draw,) = draws("CopyPaste(share=1)", plain(0), 1, others=[other])
    assert np.array_equal(draw.mask, other.mask)
    assert np.array_equal(draw.image[..., 0], 90 * other.mask)


def test_partners_have_been_through_the_earlier_steps():
    assert all(draw.image.min() == 255 for draw in draws("Invert => MixUp", plain(0), others=[plain(0)]))


def test_mixing_without_others_says_what_to_give():
    with pytest.raises(LenscastError, match="others="):
        Chain("MixUp")(plain(0))


def test_policies_pick_their_number_of_ops_among_many():
    rng = np.random.default_rng(0)
    for text, count in (("RandAugment(num_ops=3, magnitude=30)", 3), ("TrivialAugment", 1)):
        plans = [Chain(text).plan(rng) for _ in range(200)]
        assert {len(plan) for plan in plans} == {count}
        assert len({op.title for plan in plans for op in plan}) == 7


def test_conversions_decide_the_form_of_a_direct_call():
    image = scene(0)
    assert Chain("Flip => Cv2PilAug => Flip")(image) == Image.fromarray(image)
    assert np.array_equal(Chain("Pil2CvAug")(Image.fromarray(image)), image)
    gathered = Chain("GatherToListAug => Flip")(image, image[..., 0])
    assert np.array_equal(gathered[1], image[:, ::-1, 0])
    assert np.array_equal(Chain("Cv2PilAug => GatherToListAug => Pil2CvAug")(Sample(image)).image, image)


def test_labels_in_an_unknown_form_are_not_left_behind():
    with pytest.raises(LenscastError, match="cannot tell how the labels"):
        Chain("Flip")([scene(0), np.zeros((2, 5))])
