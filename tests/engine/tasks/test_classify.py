import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import RidgeCV
from torch import nn

import lenscast
from lenscast.backbones.base import Features
from lenscast.models.class_head import ClassHead, ColourHistogram
from lenscast.models.solvers import Adam, fit_ridge
from support.drawing import QUICK
from support.training import events, notices


@pytest.mark.parametrize("shape", [(30, 50), (80, 10)])
def test_held_out_predictions_equal_scikit_learns(shape):
    torch.manual_seed(0)
    inputs = torch.randn(shape)
    targets = inputs[:, :2] + 0.5 * torch.randn(len(inputs), 2)
    ridge = fit_ridge(inputs, targets, torch.ones(len(inputs)))
    unit = (inputs - inputs.mean(0)).square().sum().item() / len(inputs)
    theirs = RidgeCV(unit * np.logspace(-2.5, 2, 10), store_cv_results=True).fit(inputs, targets)
    np.testing.assert_allclose(ridge.weight, theirs.coef_, atol=1e-3)
    assert (ridge.held_out - targets).square().mean() == pytest.approx(-theirs.best_score_, rel=1e-2)


def test_our_adam_takes_the_steps_of_torchs():
    ours, theirs = (torch.arange(5.0).requires_grad_() for _ in range(2))
    for weights, optimiser in (ours, Adam([ours], 0.1)), (theirs, torch.optim.Adam([theirs], 0.1)):
        for _ in range(20):
            optimiser.zero_grad()
            (weights - 1.5).pow(4).sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("prior", [0.5, 0.05])
def test_a_fitted_heads_confidence_is_honest(prior):
    torch.manual_seed(0)
    labels = (torch.rand(600) < prior).long()
    summary = torch.randn(600, 4) + labels[:, None]
    head = ClassHead(Features(summary, []), 2, multi_label=False, cosine=False)
    pooled = torch.cat([summary, torch.zeros(600, ColourHistogram.width)], 1)
    chance = head.fit(pooled, nn.functional.one_hot(labels).float(), torch.ones(600)).softmax(1)[:, 1]
    exact = (summary.sum(1) - 2 + np.log(prior / (1 - prior))).sigmoid()  # Bayes' rule for these two Gaussians
    assert (chance - exact).abs().mean() < 0.04


def test_visual_words_show_one_patch_that_the_mean_drowns():
    torch.manual_seed(0)
    maps, thing = torch.randn(300, 32, 8, 8), 1.5 * torch.randn(32)
    labels = (torch.arange(300) % 2).float()
    maps[torch.arange(300), :, torch.randint(8, (300,)), torch.randint(8, (300,))] += labels[:, None] * thing
    features, pixels = Features(maps.mean((2, 3)), [maps]), torch.zeros(300, 3, 8, 8)

    def held_out_accuracy(words):
        head = ClassHead(features, 1, multi_label=True, cosine=False, words=words)
        head.init_from_batch(pixels, lambda inputs: maps[: len(inputs)])
        outputs = head.fit(head.pool(features, pixels), labels[:, None], torch.ones(300))
        return ((outputs[:, 0] > 0) == labels).float().mean()

    assert held_out_accuracy(words=True) > max(0.9, held_out_accuracy(words=False) + 0.05)


def two_classes(tmp_path, draw, count):
    rng = np.random.default_rng(0)
    for label in (0, 1):
        (tmp_path / "data" / str(label)).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(draw(label, rng).clip(0, 255).astype(np.uint8)).save(
                tmp_path / "data" / str(label) / f"{number}.png"
            )
    return lenscast.import_data(tmp_path / "data", tmp_path / "project")


BLIND = {
    "backbones.net": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Hardtanh(99, 100)),
    "core.epoch_num": 0,
}


def test_a_shade_is_learnt_though_the_backbone_is_blind_to_it(tmp_path):
    def draw(label, rng):
        pixels = rng.uniform(0, 255, (4, 4, 3)).repeat(8, 0).repeat(8, 1)
        pixels[8:24, 8:24] = (200, 40 + 20 * label, 40)
        return pixels

    run = lenscast.train(two_classes(tmp_path, draw, 30), settings=BLIND | {"core.image_size": 32})
    assert run.metrics["accuracy"] == 1


@pytest.mark.full
def test_a_small_defect_is_learnt_from_the_pixels(tmp_path):
    def draw(label, rng):
        pixels = rng.normal(rng.uniform(90, 170), 12, (96, 96))
        y, x = rng.integers(4, 90, 2)
        pixels[y : y + 2, x : x + 2] += label * np.array([[80, -80], [-80, 80]])  # it leaves every average as it was
        return pixels

    run = lenscast.train(two_classes(tmp_path, draw, 100), settings=BLIND | {"core.image_size": 96})
    by_stage = {event.stage: event.metrics["accuracy"] for event in events(run, "validated")}
    assert by_stage["head"] < 0.75
    assert by_stage["detail"] > 0.9
    assert lenscast.export(run)[0].metrics["accuracy"] > 0.9


def test_a_flip_that_changes_the_class_leaves_the_default_chain(tmp_path):
    def draw(label, rng):
        return rng.normal(0, 8, (32, 32)) + (np.arange(32) % 8 * 30)[:: 1 if label else -1]

    run = lenscast.train(
        two_classes(tmp_path, draw, 30), settings=QUICK | {"backbones.trainable": 0, "core.epoch_num": 1}
    )
    assert "Left Flip@0.5 out" in notices(run)
    assert "Flip" not in run.record.plan.fine_tuning.chain


def test_fine_tuned_weights_are_kept_only_if_validation_prefers_them(fitted_run, shapes_project):
    run = lenscast.train(
        shapes_project, settings={"core.model_path": fitted_run.folder, "core.epoch_num": 1, "core.lr": 1}
    )
    assert [event.best for event in events(run, "validated")] == [True, False]
    assert lenscast.evaluate(run).metrics == fitted_run.metrics
