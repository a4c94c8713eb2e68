"""The frequencies are those that DeepVAC's composers have."""

import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from lenscast import LenscastError, Sample, aug, deepvac
from lenscast.aug.composers import composer_as_text
from support.drawn_projects import scene

READY_MADE = [
    aug.PhotoComposer,
    aug.InspectionComposer,
    aug.DocumentComposer,
    aug.TextLineComposer,
    aug.DetectionComposer,
    aug.RetinaAugComposer,
]


def shares(composer, draws=4000):
    rng = np.random.default_rng(0)
    counts = Counter(" ".join(op.title for op in composer.plan(rng)) for _ in range(draws))
    return {plan: count / draws for plan, count in counts.items()}


@pytest.mark.parametrize("spelling", [aug, deepvac])
@pytest.mark.parametrize(
    ("kind", "chances", "expected"),
    [
        ("Composer", (0.2, 0.5), {"Flip": 0.1, "Grey": 0.4, "Flip Grey": 0.1, "": 0.4}),
        ("DiceComposer", (0.9, 0.1, 0), {"Flip": 1 / 3, "Grey": 1 / 3, "Noise": 1 / 3}),
        ("PickOneComposer", (0.2, 0.5, 0.1), {"Flip": 0.2, "Grey": 0.4, "Noise": 0.4}),
        ("PickOneComposer", (0.5, 0.5), {"Flip": 0.5, "Grey": 0.5}),
        ("PickOneComposer", (0, 0), {"Grey": 1}),
        ("PickOneComposer", (1, 1), {"Flip": 1}),
        ("PickOneComposer", (), {"": 1}),
        ("DiceComposer", (), {"": 1}),
    ],
)
def test_frequencies(spelling, kind, chances, expected):
    composer = getattr(spelling, kind)()
    for name, p in zip(("Flip", "Grey", "Noise"), chances, strict=False):
        composer.add(name.lower(), name, p)
    assert shares(composer) == pytest.approx(expected, abs=0.025)


def test_a_name_keeps_its_place_and_can_be_removed():
    composer = aug.Composer().add("a", "Flip").add("b", "Grey").add("c", aug.Chain("Noise")).add("a", "Invert")
    composer.remove("b")
    assert shares(composer, 1) == {"Invert Noise": 1}
    with pytest.raises(LenscastError, match="from 0 to 1"):
        composer.add("d", "Flip", 50)


def test_it_gives_back_the_form_that_it_was_called_on():
    composer, image = aug.Composer().add("mirror", "Flip"), scene(0)
    assert np.array_equal(composer(image), image[:, ::-1])
    assert np.array_equal(composer(image[..., 0]), image[:, ::-1, 0])
    assert composer(image / np.float32(255)) == pytest.approx(image[:, ::-1] / 255, abs=1e-6)
    assert composer(Image.fromarray(image)) == Image.fromarray(image[:, ::-1])
    assert composer(Image.fromarray(image).convert("L")).mode == "L"
    result = composer(Sample(image, label=2, boxes=np.float32([[10, 5, 30, 20]])))
    assert (result.label, result.boxes.tolist()) == (2, [[50, 5, 70, 20]])
    with pytest.raises(LenscastError, match="not str"):
        composer("a.png")


def test_without_a_generator_the_global_seed_decides():
    def draw(seed):
        random.seed(seed)
        return aug.PhotoComposer()(scene(0)).tobytes()

    assert draw(1) == draw(1) != draw(2)


def test_a_composer_is_a_step_whose_parameters_are_its_chances():
    assert shares(aug.Chain("DetectionComposer(framing=0, mosaic=1, camera=0) => Grey")) == {
        "Mosaic ColorJitter Grey": 1
    }
    with pytest.raises(aug.ChainError, match="Did you mean 'light'"):
        aug.Chain("PhotoComposer(ligth=0)")


@pytest.mark.parametrize("kind", READY_MADE)
def test_a_ready_made_composer_varies_pictures_and_spells_itself_out(kind):
    composer, rng = kind(), np.random.default_rng(0)
    sample = Sample(scene(0), boxes=np.float32([[25, 20, 55, 40]]), box_labels=np.array([3]))
    draws = [composer(sample, rng) for _ in range(40)]
    assert len({draw.image.tobytes() for draw in draws}) > 30
    assert all(set(draw.box_labels.tolist()) == {3} for draw in draws)

    def use(planner):
        return Counter(op.title for _ in range(2000) for op in planner.plan(rng))

    assert use(aug.Chain(composer_as_text(kind))) == pytest.approx(use(composer), abs=140)


def test_text_is_never_mirrored():
    for kind in (aug.DocumentComposer, aug.TextLineComposer):
        assert not any("Flip" in plan for plan in shares(kind()))


def test_a_face_stays_whole_with_its_eyes_on_their_sides():
    landmarks = np.float32([[34, 26, 46, 26, 40, 31, 35, 36, 45, 36]])
    to_face_labels, rng = [np.float32([[30, 20, 50, 40]]), landmarks, np.array([1])], np.random.default_rng(0)
    for _ in range(30):
        image, (boxes, points, labels) = aug.RetinaAugComposer()([scene(0), to_face_labels], rng)
        x = points[0, ::2]
        assert (image.shape[0], labels.tolist()) == (image.shape[1], [1])
        assert boxes[0, 0] < x[0] < x[3] < x[2] < x[4] < x[1] < boxes[0, 2]
