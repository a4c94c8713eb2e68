"""The default chain keeps whatever tells the classes apart. The names of the classes give nothing away."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from lenscast import train
from lenscast.aug import Chain
from lenscast.datasets.loading.loader import Loader
from lenscast.datasets.loading.project_chain import project_chain
from lenscast.labels.records import Record, Shape
from lenscast.training.data.feature_augment import FeatureAugment
from lenscast.training.recipes.aug_check import remove_confusing_parts
from lenscast.training.recipes.class_patches import collect_patches
from support.drawing import QUICK
from support.drawn_projects import make_project, scene
from support.training import notices

SIDE = 128
ARROW = np.array([(-1, -0.2), (0.1, -0.2), (0.1, -0.8), (1, 0), (0.1, 0.8), (0.1, 0.2), (-1, 0.2)])
DISC = np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 32)])
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * 0.9


def tilted(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return SQUARE * (1, 0.3) @ np.array([(cos, sin), (-sin, cos)])


THINGS = {  # from the class, 0 or 1, to how a thing is drawn
    "shape": lambda kind: {"outline": SQUARE if kind else DISC},
    "mirror": lambda kind: {"outline": ARROW * (1 if kind else -1, 1)},
    "upright": lambda kind: {"outline": ARROW[:, ::-1] * (1, 1 if kind else -1)},
    "shade": lambda kind: {"colour": (70 + 14 * kind,) * 3},
    "size": lambda kind: {"radius": 11 + 3 * kind},
    "proportions": lambda kind: {"outline": DISC * (1, 1 - 0.15 * kind)},
    "tilt": lambda kind: {"outline": tilted(7 * kind)},
}


def drawn(folder, task, difference, labelled=(0, 1), classes=("a", "b")):
    rng, records, pictures = np.random.default_rng(0), [], {}
    for number in range(60 if task == "classify" else 30):
        picture, shapes = Image.fromarray(scene(number, SIDE, SIDE) // 6 + 170), []
        for place in (
            [(64, 64)] if task == "classify" else rng.permutation([(30, 30), (96, 30), (30, 96), (96, 96)])[:3]
        ):
            kind = number % 2 if task == "classify" else int(rng.integers(2))
            usual = {"outline": DISC, "radius": rng.uniform(10, 16), "colour": tuple(rng.integers(0, 100, 3).tolist())}
            thing = usual | THINGS[difference](kind)
            points = thing["outline"] * thing["radius"] * (2 if task == "classify" else 1)
            points = points + place + rng.uniform(-12, 12, 2)
            ImageDraw.Draw(picture).polygon(points.ravel().tolist(), thing["colour"])
            if kind in labelled:
                outlines = [points.ravel().tolist()] if task == "segment" else None
                shapes.append(Shape(classes[kind], [*points.min(0).tolist(), *points.max(0).tolist()], outlines))
        labels = {"label": classes[kind]} if task == "classify" else {"shapes": shapes}
        records.append(Record(f"{number}.png", **labels))
        pictures[f"{number}.png"] = np.asarray(picture)
    names = ["background"] * (task == "segment") + [classes[kind] for kind in labelled]
    return make_project(folder, records, task, names, pictures)


def checked(project):
    chain, records = project_chain(project), list(project.index.records())
    patches = collect_patches(
        Loader(project, records, project.config, (SIDE, SIDE), chain), len(records), project.classes
    )
    kept, said = remove_confusing_parts(chain, patches, augments_features=project.task != "classify")
    return kept, [notice.split(" out of")[0].removeprefix("Left ") for notice in said]


@pytest.mark.parametrize("task", ["classify", "detect", "segment"])
def test_a_chain_that_does_no_harm_stays_whole(tmp_path, task):
    project = drawn(tmp_path, task, "shape")
    assert checked(project) == (project_chain(project), [])


@pytest.mark.parametrize(
    ("task", "difference", "harmful"),
    [
        ("classify", "mirror", "Flip@0.5"),
        ("classify", "shade", "ColorJitter's brightness"),
        ("classify", "size", "ResizedCrop's min_area"),
        ("classify", "proportions", "ResizedCrop"),
        ("classify", "tilt", "Rotate(degrees=10)"),
        ("detect", "mirror", "Flip@0.5"),
        ("detect", "shade", "ColorJitter's brightness"),
        ("detect", "size", "Affine's scale"),
        ("detect", "proportions", "Affine's scale"),
        ("segment", "mirror", "Flip@0.5"),
        ("segment", "upright", "VerticalFlip@0.5"),
        ("segment", "shade", "ColorJitter's brightness"),
        ("segment", "size", "Affine's scale"),
    ],
)
def test_what_makes_two_classes_alike_is_left_out(tmp_path, task, difference, harmful):
    kept, left_out = checked(drawn(tmp_path, task, difference))
    assert any(each.startswith(harmful) for each in left_out)
    assert any(str(step) == "Flip@0.5" for step in kept.steps) == (difference != "mirror")


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_a_class_is_not_mirrored_into_things_without_a_label(tmp_path, task):
    assert checked(drawn(tmp_path, task, "mirror", labelled=(0,)))[1] == ["Flip@0.5"]


@pytest.mark.parametrize("classes", [("left_glove", "right_glove"), ("turnLeft", "turnRight"), ("CW", "CCW")])
def test_names_that_a_mirror_would_swap_switch_the_flip_off(tmp_path, classes):
    assert "Flip" not in str(project_chain(drawn(tmp_path, "detect", "shape", classes=classes)))


def test_kept_views_vary_only_as_the_chain_does():
    assert FeatureAugment.of(Chain("ColorJitter")) is None
    assert FeatureAugment.of(Chain("VerticalFlip@0.5")) == FeatureAugment(
        (False, True), zoom=False, shift=False, brightness=False
    )
    assert FeatureAugment.of(Chain("Affine(scale=0) => ColorJitter")) == FeatureAugment((False, False), zoom=False)


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_a_run_checks_the_default_chain_and_never_the_users(tmp_path, task):
    project, settings = drawn(tmp_path, task, "mirror"), QUICK | {"core.image_size": 64, "core.epoch_num": 1}
    run = train(project, "fast", settings=settings)
    assert "Left Flip@0.5 out of the default chain: it makes 'a' and 'b' alike." in notices(run)
    assert "Flip" not in run.record.plan.fine_tuning.chain
    own = train(project, "fast", settings=settings | {"aug.chain": "Flip@0.5"})
    assert own.record.plan.fine_tuning.chain == "Flip@0.5"
