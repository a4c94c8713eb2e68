import math

import numpy as np
import pytest

from lenscast.runs.diagnosis import Diagnosis
from lenscast.runs.events import Ended, Started, Stepped, Validated, Working


def diagnose(events):
    diagnosis = Diagnosis()
    for event in events:
        diagnosis.add(event)
    return diagnosis.findings()


def started(step=0, val_samples=200):
    facts = {"device": "CPU", "precision": "fp32", "backbone": "net", "image_size": 32, "train_samples": 800}
    return Started(step=step, metric="accuracy", higher_is_better=True, val_samples=val_samples, **facts)


def stage(training, validation=(), name="fine-tune", first=0, noise=0.25, seed=0, lowest=math.inf):
    """200 noisy steps along the losses in `training`, with the validations spread over them."""
    losses = np.interp(np.linspace(0, len(training) - 1, 200), range(len(training)), training)
    losses *= np.random.default_rng(seed).lognormal(0, noise, 200)
    checks = {200 * (number + 1) // len(validation): loss for number, loss in enumerate(validation)}
    for step, loss in enumerate(losses, 1):
        yield Stepped(stage=name, step=first + step, loss=loss, lr=0.1)
        if step in checks:
            yield Validated(stage=name, step=first + step, loss=checks[step], metrics={}, best=checks[step] < lowest)
            lowest = min(lowest, checks[step])


def kinds(*parts):
    return [finding.kind for finding in diagnose(event for part in ([started()], *parts) for event in part)]


@pytest.mark.parametrize("seed", range(10))
def test_a_healthy_run_is_never_accused(seed):
    head = stage([1.6, 0.1, 0.02], [0.5, 0.35, 0.3], "head", seed=seed)
    tuning = stage([0.6, 0.7, 0.3, 0.2, 0.15], [0.4, 0.33, 0.28, 0.29, 0.28], first=200, noise=0.7, seed=seed)
    events = [started(), *head, *tuning]
    assert not any(diagnose(events[:end]) for end in range(0, len(events), 7))


def test_overfitting_names_where_it_began():
    [finding] = diagnose([started(), *stage([1.5, 0.5, 0.1, 0.02], [0.9, 0.6, 0.7, 0.9, 1.4])])
    assert finding.kind == "overfitting"
    assert "since step 80" in finding.message
    assert "from 0.6 to 1.4" in finding.message


def test_one_bad_validation_is_not_overfitting():
    assert kinds(stage([1.5, 0.5, 0.1], [0.9, 0.6, 0.55, 0.9])) == []


def test_a_rising_loss_is_divergence_until_it_recovers():
    assert kinds(stage([1.5, 0.6, 0.5, 4, 9])) == ["diverging"]
    assert kinds(stage([1.5, 0.6, 9, 0.6, 0.4])) == []


def test_weights_ruined_by_the_first_steps_are_divergence():
    head = stage([1.6, 0.2], [0.3], "head")
    assert kinds(head, stage([1.7, 1.6], [1.65, 1.6], first=200, lowest=0.3)) == ["diverging"]


def test_a_loss_that_is_no_number():
    assert kinds(stage([1, 0.5], [0.6, math.nan])) == ["diverging"]


def test_steps_that_a_resume_took_back_do_not_count():
    assert kinds(stage([1.5, 0.5, 0.1, 0.02], [0.9, 0.6, 0.7, 0.9, 1.1]), [started(step=80)]) == []


def test_waiting_for_data_must_last():
    def waits(*shares):
        return [Working(message="", waiting=share) for share in shares]

    assert kinds(waits(0.9, 0.5, 0.2, 0.1), waits(None)) == []
    [finding] = diagnose(waits(0.5, 0.6, 0.6, 0.62))
    assert finding.kind == "data bottleneck"
    assert "62% of the time" in finding.message


@pytest.mark.parametrize(("steps", "seconds", "short"), [(30, 20, True), (900, 600, False)])
def test_a_short_run_is_told_only_to_train_longer(steps, seconds, short):
    checks = [Validated(stage="head", step=steps // n, loss=1, metrics={"map50": 0}, best=False) for n in (3, 2, 1)]
    working = [Working(message="", fraction=0.9, waiting=0.6, seconds=seconds, seconds_left=2)] * 4
    found = diagnose([started().model_copy(update={"metric": "map50"}), *checks, *working])
    assert [finding.kind for finding in found] == ["not learning", *["data bottleneck"] * (not short)]
    assert ("only 30 steps" in found[0].message, "datasets.tile" in found[0].message) == (short, not short)


def test_a_handful_of_validation_samples():
    assert [finding.kind for finding in diagnose([started(val_samples=4)])] == ["few samples"]


def test_a_segmenter_that_sees_only_background_is_told_of_tiles():
    def kinds(defect_iou, done):
        metrics = {"miou": 0.5, "defect_iou": defect_iou}
        checks = [Validated(stage="head", step=step, loss=1, metrics=metrics, best=False) for step in (1, 2, 3)]
        begun = started().model_copy(update={"metric": "miou"})
        return [finding.kind for finding in diagnose([begun, *checks, Working(message="", fraction=done)])]

    assert (kinds(0, 0.8), kinds(0, 0.2), kinds(0.3, 0.8)) == (["not learning"], [], [])


def test_a_run_that_ends_after_a_few_steps_with_nothing_right_is_told_to_train_for_longer():
    check = Validated(stage="head", step=11, loss=9, metrics={"map50": 0}, best=True)
    events = [started().model_copy(update={"metric": "map50"}), Working(message="", fraction=0.9), check]
    assert diagnose(events) == []
    assert "only 11 steps" in diagnose([*events, Ended(status="finished")])[0].message
