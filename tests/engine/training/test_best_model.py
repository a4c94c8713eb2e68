"""Which weights a run keeps, and what it says when it has none."""

import os
import subprocess
import sys

import pytest
import torch
from sklearn.linear_model import RidgeCV
from torch import nn

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.sampler import fixed_permutation, stratified_subset
from lenscast.models.solvers import fit_ridge
from lenscast.models.state_file import load_state, save_state
from lenscast.runtime.metrics.evaluator import evaluator_class
from support.training import TINY_NET, Watcher, checkpoints, events, tiny_net, train_tiny


@pytest.mark.parametrize(
    ("task", "worse", "better"),
    [
        ("classify", {"accuracy": 0.99, "macro_f1": 0.5}, {"accuracy": 0.985, "macro_f1": 0.8}),
        ("detect", {"map50": 0.985, "map": 0.635}, {"map50": 0.983, "map": 0.775}),
        ("instance-segment", {"mask_map50": 1, "mask_map": 0.6}, {"mask_map50": 0.99, "mask_map": 0.7}),
        ("text-detect", {"hmean": 1, "hmean_iou": 0.6}, {"hmean": 0.99, "hmean_iou": 0.85}),
        ("text-detect", {"hmean": 0.8}, {"hmean": 0.81, "hmean_iou": 0.1}),
        ("text-recognize", {"word_accuracy": 0.01, "cer": 0.4}, {"word_accuracy": 0, "cer": 0.1}),
        ("regress", {"rmse": 2}, {"rmse": 1}),
    ],
)
def test_the_figure_that_still_moves_decides(task, worse, better):
    low, high = evaluator_class(task).fitness(worse, better)
    assert low < high


def test_a_checkpoint_that_holds_one_metric_resumes_to_the_same_model(shapes_project):
    def stop(loop):
        if loop.step == 13 and not stopped:
            stopped.append(lenscast.Run.find(shapes_project).request_stop())

    stopped, settings = [], {"core.epoch_num": 5}
    whole = train_tiny(shapes_project, settings)
    run = train_tiny(shapes_project, settings | {"core.hooks": [Watcher(stop)]})
    assert run.status == "stopped"
    state = load_state(checkpoints(run)[-1])
    del state["best_metrics"]
    save_state(checkpoints(run)[-1], state)
    lenscast.resume(run)
    assert [event.best for event in events(run, "validated")] == [event.best for event in events(whole, "validated")]


@pytest.mark.parametrize("epochs", [0, 1, 3])
def test_a_run_whose_loss_is_never_a_number_fails_and_claims_no_model(shapes_project, epochs):
    settings = {"loss.criterion": lambda outputs, _: outputs.sum() * torch.nan, "core.epoch_num": epochs}
    with pytest.raises(LenscastError, match="The run has no model"):
        train_tiny(shapes_project, settings | {"core.train_batch_size": 16})
    assert not any(run.has_model or "kept" in run.record.message for run in lenscast.Run.all(shapes_project))


def test_a_run_that_diverges_later_keeps_its_model(shapes_project):
    def spoil(loop):
        if loop.step == 8:
            next(loop.model.parameters()).data.fill_(torch.nan)

    with pytest.raises(LenscastError, match="The best model so far is kept"):
        train_tiny(shapes_project, {"core.epoch_num": 4, "core.hooks": [Watcher(spoil)]})
    assert lenscast.Run.find(shapes_project).has_model


def test_features_that_are_not_numbers_are_named(shapes_project):
    net = nn.Sequential(tiny_net(), nn.Threshold(1e9, torch.nan))
    with pytest.raises(LenscastError, match="features that are not numbers"):
        train_tiny(shapes_project, {"backbones.net": net, "core.epoch_num": 0})


def test_a_head_that_sees_a_part_of_the_pictures_sees_all_of_a_rare_class():
    labels = ["good"] * 5000 + ["cracked"] * 5
    chosen = stratified_subset(labels, 100)
    assert len(set(chosen)) == 100
    assert [labels[at] for at in chosen].count("cracked") == 5
    assert stratified_subset(labels, 6000) == fixed_permutation(5005)


@pytest.mark.parametrize("alive", [0, 90])
def test_the_ridge_fit_takes_features_that_never_vary(alive):
    torch.manual_seed(0)
    inputs = torch.zeros(1250, 512)
    inputs[:, torch.randperm(512)[:alive]] = torch.randn(1250, alive).sub(torch.linspace(0, 3, alive)).relu()
    targets = inputs @ torch.randn(512, 2) + torch.randn(1250, 2)
    ridge = fit_ridge(inputs, targets, torch.ones(1250))
    theirs = RidgeCV([0.01, 0.1, 1, 10]).fit(inputs.double(), targets.double())
    assert (ridge.held_out - targets).square().mean() == pytest.approx(-theirs.best_score_, rel=0.02)


@pytest.mark.skipif(sys.platform == "win32", reason="it closes descriptors between fork and exec")
@pytest.mark.parametrize("fault", ["closed", "broken"])
def test_training_outlives_its_standard_streams(shapes_project, tmp_path, fault):
    script = tmp_path / "talkative.py"
    script.write_text(f"{TINY_NET}\nconfig.core.epoch_num = 1\nprint('hello')\n")
    reader, writer = os.pipe()
    os.close(reader)
    streams = {"preexec_fn": lambda: os.closerange(0, 3)} if fault == "closed" else {"stdout": writer, "stderr": writer}
    command = [sys.executable, "-m", "lenscast_studio", "train", shapes_project.folder, "--config", script]
    subprocess.run(command, check=True, timeout=300, **streams)
    os.close(writer)
    assert lenscast.Run.find(shapes_project).status == "finished"
