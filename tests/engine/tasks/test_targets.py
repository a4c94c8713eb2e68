"""A network that gave exactly its targets would be decoded into exactly its labels."""

import numpy as np
import pytest
import torch

from lenscast import Config, Sample
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import TASKS
from lenscast.models import box_targets
from lenscast.models.box_loss import box_loss
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.tasks.segment import mask_loss
from lenscast.tasks.text_detect import kernel_loss
from support.ideal_outputs import SingleOutput

SIZE = 160, 96
BLANK = np.zeros((96, 160, 3), np.uint8)


def made_for(task, classes, **details):
    spec = ImageInput(width=SIZE[0], height=SIZE[1], mean=(0, 0, 0), std=(1, 1, 1))
    signature = Signature(task=task, classes=classes, input=spec, thresholds={"score": 0.5}, details=details)
    return TASKS[task].task(Config(), classes), signature


def test_boxes_of_any_size_come_back_with_their_landmarks():
    task, signature = made_for("detect", ["a", "b"], points=["tip"])
    found = np.array([[3, 5, 8, 9], [20, 10, 150, 90], [100, 20, 130, 41]], np.float32)
    points = np.array([[[4, 6, 2]], [[30, 80, 2]], [[120, 30, 1]]], np.float32)
    targets = task.targets([Sample(BLANK, boxes=found, box_labels=np.array([0, 1, 0]), points=points)], signature)
    classes = 30 * torch.nn.functional.one_hot(targets[:, box_targets.LABEL].long(), 2).permute(0, 3, 1, 2)
    near_centres = targets[:, [box_targets.WEIGHT]] > 0  # a head of version 1 learns sides nowhere else
    parts = [
        targets[:, :1].logit(1e-4),
        classes,
        (targets[:, box_targets.SIDES] + 1).log() * near_centres,
        targets[:, box_targets.BOX_PLANES : -1],
    ]
    (answer,) = SingleOutput(signature).answers(torch.cat(parts, 1).numpy(), [SIZE])
    objects = sorted(answer["objects"], key=lambda each: each["box"])
    assert [each["label"] for each in objects] == ["a", "b", "a"]
    assert np.array([each["box"] for each in objects]) == pytest.approx(found, abs=0.1)
    assert np.array([each["points"] for each in objects]) == pytest.approx(points[..., :2], abs=0.1)


@pytest.mark.parametrize(("box", "learnt"), [([0, 40, 10, 60], False), ([0, 0, 160, 96], True)])
def test_a_sliver_that_was_cut_teaches_nothing_but_a_large_piece_does(box, learnt):
    task, signature = made_for("detect", ["a"])
    sample = Sample(BLANK, boxes=np.array([box], np.float32), box_labels=np.zeros(1, int), shown=np.array([0.3]))
    assert task.targets([sample], signature)[:, box_targets.WEIGHT].any() == learnt


def test_a_batch_without_boxes_has_a_finite_loss_and_a_crowd_costs_nothing():
    task, signature = made_for("detect", ["a"])
    crowd = Sample(BLANK, boxes=np.array([[0, 0, 160, 96]], np.float32), box_labels=np.zeros(1, int))
    crowd.ignored = np.ones(1, bool)
    outputs = torch.zeros(1, 6, 12, 20, requires_grad=True)
    loss = box_loss(outputs, task.targets([Sample(BLANK)], signature))
    loss.backward()
    assert loss > 0
    assert outputs.grad.isfinite().all()
    assert box_loss(outputs, task.targets([crowd], signature)) == 0


@pytest.mark.parametrize("outline", [[20, 20, 140, 20, 140, 44, 20, 44], [20, 40, 120, 10, 126, 30, 26, 60]])
def test_a_line_grows_back_from_its_kernel(outline):
    task, signature = made_for("text-detect", ["text"])
    corners = np.array(outline, np.float32).reshape(4, 2)
    sample = Sample(BLANK, boxes=np.zeros((1, 4), np.float32), polygons=[[corners]])
    targets = task.targets([sample], signature)
    outputs = torch.stack([targets[:, 0].logit(1e-3), targets[:, 2].logit()], 1)
    (answer,) = SingleOutput(signature).answers(outputs.numpy(), [SIZE])
    (line,) = answer["lines"]
    assert np.array(line["polygon"]) == pytest.approx(corners, abs=2.5)
    assert kernel_loss(outputs, targets) < kernel_loss(outputs.roll(3, 2), targets) / 3


def test_joining_two_words_costs_more_than_lengthening_one():
    task, signature = made_for("text-detect", ["text"])
    targets = task.targets(
        [Sample(BLANK, boxes=np.array([[30, 20, 70, 44], [72, 20, 120, 44]], np.float32))], signature
    )

    def loss_of_filling(left, right):
        outputs = torch.stack([targets[:, 0].logit(1e-3), targets[:, 2].logit()], 1)
        outputs[:, 0, 13:19, left:right] = 3
        return kernel_loss(outputs, targets)

    assert loss_of_filling(32, 39) > 3 * loss_of_filling(11, 18)


def test_unreadable_text_counts_neither_way():
    task, signature = made_for("text-detect", ["text"])
    sample = Sample(BLANK, boxes=np.array([[20, 20, 100, 60]], np.float32), ignored=np.ones(1, bool))
    targets, outputs = task.targets([sample], signature), torch.zeros(1, 2, 48, 80, requires_grad=True)
    kernel_loss(outputs, targets).backward()
    assert not outputs.grad[..., 11:29, 11:49].any()
    assert outputs.grad.any()


def test_missing_a_speck_costs_about_as_much_as_missing_a_stain():
    def loss_of_missing(side):
        targets = torch.zeros(1, 100, 100, dtype=torch.uint8)
        targets[:, :side, :side] = 1
        return mask_loss(torch.tensor([3.0, -3.0])[None, :, None, None].expand(1, 2, 100, 100), targets)

    assert loss_of_missing(3) > 0.5 * loss_of_missing(20)


def test_ignored_pixels_have_no_gradient():
    targets = torch.randint(0, 3, (2, 8, 8), dtype=torch.uint8)
    targets[0], targets[1, :4] = IGNORE, IGNORE
    logits = torch.randn(2, 3, 8, 8, requires_grad=True)
    mask_loss(logits, targets).backward()
    assert not logits.grad[0].any()
    assert not logits.grad[1, :, :4].any()
    assert logits.grad[1, :, 4:].all()
