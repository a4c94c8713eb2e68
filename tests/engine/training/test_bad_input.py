import math
import shutil

import pytest
import torch
from torch import nn

import lenscast
from lenscast import Hook, LenscastError
from lenscast.models.state_file import load_state
from support.drawing import QUICK, draw_shapes
from support.training import events, notices, tiny_net, train_tiny, weights


def project_of(tmp_path, counts):
    return lenscast.import_data(draw_shapes(tmp_path / "data", counts), tmp_path / "project")


@pytest.mark.parametrize("counts", [{"bar": 6, "disc": 5}, {"bar": 9, "disc": 1}, {"bar": 1, "disc": 1}])
@pytest.mark.parametrize("epochs", [0, 2])
def test_very_few_images_train_and_export(tmp_path, counts, epochs):
    run = lenscast.train(
        project_of(tmp_path, counts), settings=QUICK | {"core.train_batch_size": 8, "core.epoch_num": epochs}
    )
    assert "Too few training images" in notices(run)
    assert all(math.isfinite(event.loss) for event in events(run, "stepped"))
    assert len({event.step for event in events(run, "validated")}) >= 2  # no epoch was empty
    assert lenscast.export(run)[0].status == "verified"


def test_a_single_class_is_refused(tmp_path):
    draw_shapes(tmp_path / "data", {"bar": 6, "disc": 2})
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    project.index.db.execute("UPDATE samples SET excluded = 1 WHERE label = 'disc'")
    with pytest.raises(LenscastError, match="one class, 'bar'"):
        lenscast.train(project, settings=QUICK)
    assert lenscast.Run.all(project) == []


def test_files_damaged_or_deleted_after_the_import_are_left_out(tmp_path):
    project = project_of(tmp_path, 10)
    first, second, *_ = sorted((tmp_path / "data" / "bar").iterdir())
    first.write_bytes(first.read_bytes()[:200])
    second.unlink()
    (started,) = events(lenscast.train(project, settings=QUICK), "started")
    assert started.train_samples + started.val_samples == 28


def test_moved_images_are_named(tmp_path):
    project = project_of(tmp_path, 5)
    shutil.move(tmp_path / "data", tmp_path / "elsewhere")
    with pytest.raises(LenscastError, match="data"):
        lenscast.train(project, settings=QUICK)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"backbones.name": "resnet81"}, "Did you mean 'resnet18'"),
        ({"aug.chain": "Flip => Rotat"}, "Rotate"),
        ({"loss.name": "ctc"}, "does not suit"),
        ({"core.device": "cuda:7"}, "no device 'cuda:7'"),
        ({"backbones.weights": "absent.pt"}, "no weights file"),
        ({"core.checkpoint_suffix": "none"}, "checkpoint__none"),
        ({"backbones.net": nn.Linear(3, 3)}, "cannot take an input of 3×32×32"),
        ({"loss.criterion": lambda outputs: 0}, "A trial step failed. TypeError"),
        ({"core.hooks": [Hook]}, "list of lenscast.Hook objects"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(shapes_project, settings, words):
    with pytest.raises(LenscastError, match=words):
        lenscast.train(shapes_project, settings=QUICK | settings)
    assert lenscast.Run.all(shapes_project) == []


class Hungry(nn.Module):
    """Asks for more memory than any computer has, once its batch is too large."""

    def forward(self, inputs):
        if len(inputs) > 3:
            torch.empty(2**60, dtype=torch.uint8)
        return inputs


def test_out_of_memory_goes_on_with_a_smaller_batch(shapes_project):
    settings = {"core.optimizer": "sgd"}
    run = train_tiny(shapes_project, {**settings, "backbones.net": nn.Sequential(Hungry(), *tiny_net())})
    assert "smaller batch of 2" in notices(run)
    torch.testing.assert_close(weights(run), weights(train_tiny(shapes_project, settings)), rtol=0, atol=1e-6)


class Overflowing(Hook):
    def __init__(self, when):
        self.when = when

    def adjust_loss(self, loop, loss, batch, outputs):
        return loss * math.inf if self.when(loop) else loss


def test_one_bad_step_is_skipped(shapes_project):
    run = train_tiny(shapes_project, {"core.hooks": [Overflowing(lambda loop: loop.step == 3)]}, norm=True)
    assert [event.step for event in events(run, "stepped")] == [1, 2, 3, *range(5, 13)]
    assert weights(run).isfinite().all()


def test_lasting_overflow_falls_back_to_fp32(shapes_project):
    hooks = [Overflowing(lambda loop: loop.precision == "bf16")]
    run = train_tiny(shapes_project, {"core.hooks": hooks, "core.precision": "bf16"})
    assert "going on in fp32" in notices(run)
    assert (run.status, len(events(run, "stepped"))) == ("finished", 7)


def test_divergence_stops_with_the_reason_and_keeps_the_model(shapes_project):
    with pytest.raises(LenscastError, match="diverged"):
        train_tiny(shapes_project, {"core.hooks": [Overflowing(lambda loop: loop.step >= 6)]})
    (run,) = lenscast.Run.all(shapes_project)
    assert run.status == "failed"
    assert all(value.isfinite().all() for value in load_state(run.model_path).values())


class Unconvertible(nn.Module):
    def forward(self, inputs):
        return inputs + 0 * torch.linalg.svdvals(inputs).mean()


def test_a_network_that_cannot_be_exported_is_found_out_first(shapes_project):
    net = nn.Sequential(Unconvertible(), *tiny_net())
    with pytest.raises(LenscastError, match="cannot be exported to ONNX, so it was not trained"):
        train_tiny(shapes_project, {"backbones.net": net, "cast.onnx": True})
    run = train_tiny(shapes_project, {"backbones.net": net})
    assert "will not export to ONNX" in notices(run)
    onnx, torchscript = lenscast.export(run, "onnx,torchscript")
    assert (onnx.status, torchscript.status) == ("failed", "verified")
