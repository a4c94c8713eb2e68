"""torchvision transforms, and plain functions, as steps."""

import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.transforms import v2

from lenscast import LenscastError, Sample
from lenscast.aug import Chain, ChainError
from lenscast.config import new
from support.drawn_projects import scene


def given(transform, text="Mine"):
    config = new()
    config.aug.Mine = transform
    return Chain(text, config)


def test_by_name_with_parameters():
    image = scene(0)
    assert np.array_equal(Chain("Flip => CenterCrop(size=(20, 40))")(image), image[20:40, 20:60][:, ::-1])
    assert Chain("torchvision.Resize(size=[10, 12]) => Noise")(Sample(image)).image.shape == (10, 12, 3)
    with pytest.raises(ChainError, match=r"column 9: CenterCrop could not be set up.*size"):
        Chain("Flip => CenterCrop")


def test_from_the_config_between_built_in_steps():
    chain = given(transforms.Compose([transforms.RandomInvert(1), transforms.ToTensor()]), "Flip => Mine => Flip")
    assert np.array_equal(chain(Sample(scene(0))).image, 255 - scene(0))


def test_labels_land_where_the_built_in_ops_put_them():
    sample = Sample(
        scene(0), boxes=np.float32([[2, 5, 10, 15]]), points=np.float32([[[3, 6, 2], [9, 6, 2]]]), mirror=(1, 0)
    )
    for theirs, ours in (("RandomHorizontalFlip(p=1)", "Flip"), ("RandomVerticalFlip(p=1)", "VerticalFlip")):
        result, expected = Chain(theirs)(sample), Chain(ours)(sample)
        assert (result.boxes.tolist(), result.points.tolist()) == (expected.boxes.tolist(), expected.points.tolist())


def test_a_tensor_stays_a_tensor():
    tensor = torch.from_numpy(scene(0)).permute(2, 0, 1)
    assert torch.equal(Chain("Flip")(tensor), tensor.flip(-1))
    assert torch.allclose(Chain("Invert")(tensor / 255), 1 - tensor / 255, atol=1e-6)


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandAugment(),
        v2.RandomResizedCrop(30),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, True), v2.GaussianNoise(), v2.RandomErasing(1)]),
        transforms.RandomChoice([transforms.RandomRotation((angle, angle)) for angle in range(0, 300, 10)]),
        lambda image: image.rotate(random.uniform(0, 90) + np.random.rand()),
    ],
)
def test_one_seed_gives_one_result_and_the_global_generators_are_left_alone(transform):
    chain, before = given(transform), (torch.get_rng_state().tolist(), random.getstate())
    first, again, other = (chain(Sample(scene(0)), np.random.default_rng(seed)).image.tobytes() for seed in (1, 1, 2))
    assert first == again != other
    assert (torch.get_rng_state().tolist(), random.getstate()) == before


def test_what_would_spoil_training_is_refused():
    with pytest.raises(LenscastError, match="leave Normalize out"):
        given(transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]))(Sample(scene(0)))
    with pytest.raises(LenscastError, match="cannot move boxes or masks"):
        given(transforms.RandomHorizontalFlip())(Sample(scene(0), boxes=np.float32([[1, 1, 9, 9]])))
    with pytest.raises(LenscastError, match="Use BoxCrop"):
        Chain("RandomIoUCrop")(Sample(scene(0), boxes=np.float32([[1, 1, 9, 9]])))


def test_built_in_steps_and_mistyped_names_load_no_torch():
    script = """
import contextlib, sys, numpy
from lenscast import aug, deepvac
import lenscast.training.aug_preview
aug.Chain("PhotoComposer")(numpy.zeros((9, 9, 3), "u1"))
with contextlib.suppress(aug.ChainError):
    aug.Chain("RandomCorp")
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
