"""Each switch has an effect that can be seen."""

import copy
import re
from pathlib import Path

import onnx
import pytest
import torch
from safetensors.torch import load_file

import lenscast
from lenscast import Hook, LenscastError
from lenscast.models.state_file import load_state
from lenscast.project.trust import trust_script
from support.drawing import QUICK, draw_shapes
from support.training import TINY_NET, Watcher, events, last_state, notices, train_tiny, weights


class Seen(Hook):
    def __init__(self):
        self.targets, self.rates, self.states = [], [], []

    def before_step(self, loop):
        self.rates.append([group["lr"] for group in loop.optimizer.param_groups])

    def adjust_loss(self, loop, loss, batch, outputs):
        self.targets.append(batch.targets)
        return loss

    def after_step(self, loop):
        self.states.append(copy.deepcopy(loop.model.state_dict()))


def watched(project, settings):
    seen = Seen()
    return train_tiny(project, {**settings, "core.hooks": [seen]}), seen


@pytest.mark.parametrize(
    ("precision", "kind"), [("fp32", torch.float32), ("bf16", torch.bfloat16), ("fp16", torch.half)]
)
def test_mixed_precision_sets_the_arithmetic(shapes_project, precision, kind):
    kinds = set()

    class Peek(Hook):
        def before_training(self, loop):
            layer = loop.model.backbone.net[0]
            layer.register_forward_hook(lambda module, inputs, outputs: kinds.add(outputs.dtype))

    train_tiny(shapes_project, {"core.precision": precision, "core.hooks": [Peek()], "core.epoch_num": 1})
    assert kinds == {kind}


def test_ema_keeps_the_moving_average(shapes_project):
    first = []

    class First(Hook):
        def before_training(self, loop):
            first.append(loop.model.head.bias.detach().clone())

    seen = Seen()
    run = train_tiny(
        shapes_project, {"core.ema": True, "core.ema_decay": 0.15, "core.epoch_num": 1, "core.hooks": [First(), seen]}
    )
    average = first[0]
    for state in seen.states:
        average = 0.15 * average + 0.85 * state["head.bias"]
    kept = load_file(run.model_path)["head.bias"]
    torch.testing.assert_close(kept, average, rtol=1e-5, atol=1e-8)
    assert not torch.equal(kept, seen.states[-1]["head.bias"])


def test_accumulation_equals_one_large_batch(shapes_project):
    large = train_tiny(shapes_project, {"core.train_batch_size": 16, "core.optimizer": "sgd"})
    added, seen = watched(
        shapes_project, {"core.train_batch_size": 4, "core.nominal_batch_factor": 4, "core.optimizer": "sgd"}
    )
    assert max(map(len, seen.targets)) == 4
    torch.testing.assert_close(weights(added), weights(large), rtol=0, atol=1e-6)


def test_clipping_bounds_the_gradient(shapes_project):
    def norms(clip):
        found = []
        watcher = Watcher(
            lambda loop: found.append(
                torch.nn.utils.get_total_norm([p.grad for p in loop.model.parameters() if p.grad is not None])
            )
        )
        train_tiny(shapes_project, {"core.clip_grad": clip, "core.hooks": [watcher]})
        return max(found)

    assert norms(0.01) <= 0.0101 < norms(0)


def test_early_stopping_ends_a_run_that_does_not_improve(shapes_project):
    run = train_tiny(shapes_project, {"core.patience": 2, "core.epoch_num": 50, "core.lr": 1e-30})
    assert [event.best for event in events(run, "validated")] == [True, False, False]
    assert run.status == "finished"
    assert "Stopped early" in notices(run)


def test_balancing_shows_a_rare_class_as_often(tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", {"bar": 50, "disc": 5}), tmp_path / "project")
    plain, balanced = (
        torch.cat(watched(project, {"datasets.balance": on})[1].targets).mean(0)[1] for on in (False, True)
    )
    assert plain < 0.15
    assert balanced == pytest.approx(0.5, abs=0.03)


def test_label_smoothing_lowers_confidence(shapes_project):
    def confidence(smoothing):
        run = train_tiny(
            shapes_project, {"loss.label_smoothing": smoothing, "core.epoch_num": 15, "core.lr": 0.01, "aug.chain": ""}
        )
        return max(outcome.score for outcome in run.evaluation().outcomes)

    assert confidence(0.6) < 0.8 < 0.95 < confidence(0)


def test_layer_wise_rates_fall_towards_the_input(shapes_project):
    _, seen = watched(
        shapes_project, {"core.layer_decay": 0.25, "core.lr": 0.01, "core.schedule": "constant", "core.warmup": 0}
    )
    assert seen.rates[0] == pytest.approx([0.01, 0.01, 0.0025, 0.0025, 0.01, 0.01])


@pytest.mark.parametrize(
    ("schedule", "middle", "last"),
    [("constant", 1, 1), ("linear", 0.5, 1 / 12), ("step", 1, 0.01), ("cosine", 0.5, 0.017)],
)
def test_schedules_shape_the_rate(shapes_project, schedule, middle, last):
    run = train_tiny(shapes_project, {"core.schedule": schedule, "core.warmup": 0, "core.lr": 0.001})
    rates = [event.lr / 0.001 for event in events(run, "stepped")]
    assert [rates[0], rates[6], rates[11]] == pytest.approx([1, middle, last], abs=1e-3)


@pytest.mark.parametrize(("name", "moment"), [("adamw", "exp_avg_sq"), ("sgd", "momentum_buffer")])
def test_the_optimiser_can_be_chosen(shapes_project, name, moment):
    state = last_state(train_tiny(shapes_project, {"core.optimizer": name}))["loop"]["optimizer"]["state"]
    assert moment in state[0]


def test_frozen_layers_stay_as_they_were(shapes_project):
    _, seen = watched(shapes_project, {"backbones.trainable": 0.5})
    moved = {name for name, value in seen.states[0].items() if not torch.equal(value, seen.states[-1][name])}
    assert moved == {"backbone.net.3.weight", "backbone.net.3.bias", "head.weight", "head.bias"}


def test_without_shuffling_every_epoch_has_the_same_order(shapes_project):
    ordered, shuffled = (
        torch.cat(watched(shapes_project, {"core.shuffle": on})[1].targets).chunk(2) for on in (False, True)
    )
    assert torch.equal(*ordered)
    assert not torch.equal(*shuffled)


def test_a_student_learns_from_unlabelled_pictures(fitted_run, tmp_path):
    draw_shapes(tmp_path / "data" / "train", 1, seed=1)
    draw_shapes(tmp_path / "data" / "val", 15, seed=2)
    (tmp_path / "unlabelled").mkdir()
    for number, path in enumerate(draw_shapes(tmp_path / "drawn", 40, seed=3).glob("*/*")):
        path.rename(tmp_path / "unlabelled" / f"{number}.png")
    project = lenscast.import_data([tmp_path / "data", tmp_path / "unlabelled"], tmp_path / "project")
    run = train_tiny(
        project, {"core.teacher": str(fitted_run.folder), "core.epoch_num": 8, "core.lr": 0.005, "aug.chain": ""}
    )
    found = run.record.findings["distillation"]
    used = events(run, "started")[0].train_samples
    assert used > 60 and f"too like a validation or test one are left out: {123 - used}." in notices(run)
    assert found["student"] == run.metrics["accuracy"] > 0.9
    assert found["gain"] == pytest.approx(found["student"] - found["without_teacher"])
    assert found["gain"] > 0
    assert [each.name for each in lenscast.Run.all(project)] == [run.name]


def test_a_teacher_of_other_classes_is_refused(fitted_run, tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", {"bar": 5, "disc": 5}), tmp_path / "project")
    with pytest.raises(LenscastError, match="it knows bar, dash, disc, not bar, disc"):
        train_tiny(project, {"core.teacher": str(fitted_run.folder)})


def test_a_student_frames_its_pictures_as_its_teacher_does(shapes_project, tmp_path):
    (shapes_project.folder / "config.py").write_text(TINY_NET)
    trust_script(shapes_project.folder / "config.py")
    teacher = lenscast.train(shapes_project, settings={"core.epoch_num": 1})
    wide = lenscast.import_data(draw_shapes(tmp_path / "data", 6, seed=5, size=(96, 48)), tmp_path / "wide")
    taught = {"core.teacher": str(teacher.folder), "core.teacher_control": False}
    assert train_tiny(wide).record.signature.input.padding.aspect == 2
    assert train_tiny(wide, taught).record.signature.input.padding == teacher.record.signature.input.padding
    with pytest.raises(LenscastError, match=r"another datasets\.region"):
        train_tiny(wide, taught | {"datasets.region": (0, 0, 0.5, 1)})


def test_the_weights_of_a_model_of_another_column_are_refused(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,c\n" + "".join(f"{n}.5,{n * n % 17}.5,{3 * n}.5\n" for n in range(40)))
    first, second = (lenscast.import_data(tmp_path / "rows.csv", tmp_path / name, target=name) for name in "cb")
    earlier = {
        "core.model_path": str(lenscast.train(first, settings={"core.epoch_num": 1}).folder),
        "core.epoch_num": 1,
    }
    assert lenscast.train(first, settings=earlier).status == "finished"
    with pytest.raises(LenscastError, match="predicts the column 'c'"):
        lenscast.train(second, settings=earlier)


def test_quantisation_aware_weights_lose_nothing_as_int8(shapes_project):
    def rounding_error(aware):
        run = train_tiny(shapes_project, {"core.epoch_num": 8, "core.lr": 0.005, "core.qat": aware})
        (bundle,) = lenscast.export(run, precision=None if aware else "int8")
        assert (bundle.precision, bundle.status, bundle.metrics["accuracy"]) == ("int8", "verified", 1)
        stored = {
            t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(Path(bundle.path, "model.onnx")).graph.initializer
        }
        whole, steps = (stored[f"/backbone/net/net.3/Gemm/weight:{part}"] for part in "01")
        return abs(whole * steps[:, None] - load_file(run.model_path)["backbone.net.3.weight"].numpy()).max()

    assert rounding_error(True) < 1e-6 < 1e-4 < rounding_error(False)


@pytest.mark.full
def test_paradigms_combine(shapes_project, fitted_run):
    switches = {
        "core": {
            "ema": True,
            "qat": True,
            "teacher": str(fitted_run.folder),
            "teacher_control": False,
            "precision": "bf16",
        },
        "core.nominal_batch_factor": 2,
        "core.train_batch_size": 4,
        "core.layer_decay": 0.9,
        "core.epoch_num": 15,
        "core.lr": 0.003,
        "datasets.balance": True,
        "loss.name": "focal",
        "aug.chain": "Flip@0.5",
    }
    run = lenscast.train(shapes_project, settings=QUICK | switches)
    assert run.metrics["accuracy"] > 0.8
    assert lenscast.export(run, settings={"cast.max_loss": 0.1})[0].status == "verified"


def test_hooks_read_the_latest_score(shapes_project):
    scores = []

    class Noting(lenscast.Trainer):
        def hooks(self):
            return [Watcher(lambda loop: scores.append(self.config.core.acc))]

    run = train_tiny(shapes_project, {"core.trainer": Noting})
    assert scores[-1] == events(run, "validated")[0].metrics["accuracy"]


def test_the_manuals_new_paradigm_runs(shapes_project, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "training.md").read_text(encoding="utf-8")
    example = next(code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "(lenscast.Trainer)" in code)
    assert len(example.splitlines()) < 30
    (tmp_path / "plain.py").write_text(TINY_NET)
    (tmp_path / "own.py").write_text(example + TINY_NET.replace("config = new()", ""))
    plain, own = (
        lenscast.train(shapes_project, config=tmp_path / name, settings={"core.epoch_num": 2})
        for name in ("plain.py", "own.py")
    )
    assert own.status == "finished"
    assert not torch.equal(weights(plain), weights(own))


def test_an_average_of_quantisation_aware_weights_is_kept_rounded(shapes_project):
    run = train_tiny(shapes_project, {"core.qat": True, "core.ema": True})
    kept = load_state(run.model_path)["backbone.net.3.weight"]
    levels = kept / kept.abs().amax(1, keepdim=True) * 64
    torch.testing.assert_close(levels, levels.round(), rtol=0, atol=1e-3)
