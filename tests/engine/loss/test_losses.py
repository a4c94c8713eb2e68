import math

import pytest
import torch
from torch.nn import functional

import lenscast
from lenscast import loss
from support.training import train_tiny

LOGITS, CLASSES = torch.tensor([[2.0, 0.0], [0.0, 1.0]]), torch.tensor([0, 0])
RIGHT = LOGITS.softmax(1)[:, 0]


def test_focal_discounts_easy_samples():
    assert loss.focal(LOGITS, CLASSES, gamma=0) == pytest.approx(functional.cross_entropy(LOGITS, CLASSES))
    assert loss.focal(LOGITS, CLASSES) == pytest.approx(-((1 - RIGHT) ** 2 * RIGHT.log()).mean())


def test_arcface_adds_its_margin_to_the_true_angle():
    logits = 20 * torch.tensor([[math.cos(0.5), math.cos(1.0)]])
    expected = functional.cross_entropy(20 * torch.tensor([[math.cos(0.8), math.cos(1.0)]]), CLASSES[:1])
    assert loss.arcface(logits, CLASSES[:1], margin=0.3) == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(("function", "expected"), [(loss.dice, 1 - (2 / 3 + 0) / 2), (loss.iou, 1 - (1 / 2 + 0) / 2)])
def test_overlap_losses_on_masks(function, expected):
    masks = torch.zeros(1, 100, 100, dtype=torch.long)
    masks[:, 50:] = 1
    perfect = 50.0 * functional.one_hot(masks).movedim(-1, 1)
    assert function(perfect, masks) == pytest.approx(0, abs=1e-5)
    assert function(50.0 * functional.one_hot(0 * masks, 2).movedim(-1, 1), masks) == pytest.approx(expected, abs=1e-3)


def test_ctc_sums_the_alignments_and_refuses_a_text_that_is_too_long():
    even = torch.zeros(1, 2, 2)  # 'a' in two steps is aa, a- or -a
    assert loss.ctc(even, [[1]]) == pytest.approx(-math.log(3 / 4))
    with pytest.raises(ValueError, match="needs 3 steps"):
        loss.ctc(even, [[1, 1]])


def test_huber_is_linear_far_out():
    outputs, targets = torch.tensor([[3.0]]), torch.zeros(1)
    assert (loss.mse(outputs, targets), loss.huber(outputs, targets)) == (9, 2.5)


@pytest.mark.parametrize("name", ["focal", "arcface", "dice", "iou"])
def test_each_class_loss_trains_a_classifier(shapes_project, name):
    run = train_tiny(shapes_project, {"loss.name": name, "core.epoch_num": 12, "core.lr": 0.003, "aug.chain": ""})
    assert run.metrics["accuracy"] > 0.9


def test_the_users_own_loss_is_the_one_minimised(shapes_project):
    def contrary(outputs, targets):
        return functional.cross_entropy(outputs, targets.roll(1, 1))

    run = train_tiny(shapes_project, {"loss.criterion": contrary, "core.epoch_num": 8, "core.lr": 0.003})
    stepped = lenscast.runs.events.EventReader(run.events_path).read()
    assert [event.metrics["accuracy"] for event in stepped if event.kind == "validated"][-1] < 0.2
