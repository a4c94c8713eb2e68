"""Removes from the default chain whatever erases the difference between two classes, such as a flip of arrows.

Labelled patches are put through the chain, and a small classifier says which classes can still be told apart.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.aug import Chain
from lenscast.aug.language.syntax import Node, Step
from lenscast.aug.op import Op
from lenscast.aug.ops.colour import ColorJitter
from lenscast.aug.ops.crop import ResizedCrop
from lenscast.aug.ops.geometry import Affine, Flip, VerticalFlip
from lenscast.aug.plan import run_ops
from lenscast.aug.rng import keyed_rng
from lenscast.datasets.loading.sampler import in_batches
from lenscast.runtime.metrics.review import metric_noun
from lenscast.training.context import RunContext
from lenscast.training.data.feature_augment import FeatureAugment
from lenscast.training.data.sources import ImageData
from lenscast.training.inference import Inference, to_arrays
from lenscast.training.recipes.class_patches import (
    SHAPE_DESCRIPTORS,
    UNLABELLED,
    ClassPatch,
    collect_patches,
    compute_descriptors,
)

_PARAMETERS: dict[type, dict[str, int]] = {
    Affine: {"translate": 0, "degrees": 0, "shear": 0, "scale": 0},
    ResizedCrop: {"min_area": 1, "stretch": 1},
    ColorJitter: {"saturation": 0, "contrast": 0, "brightness": 0},
}
"""The parameters that are checked one by one, each with the value that switches it off."""

_SEPARABLE_ACCURACY = 0.85  # the accuracy from which a descriptor tells two classes apart
_MIN_DROP, _MIN_FLIP_DROP = 0.08, 0.2  # of that accuracy; a mirror that swaps two classes costs 0.5
_MAX_ERROR_RATE = 0.18  # caps the allowance for chance, or a class with few examples could never show a drop
_RIDGE_PENALTY = 0.03
_MODEL_CHECK_SAMPLES, _HARMFUL_METRIC_DROP = 48, 0.15


class _ChainPart(NamedTuple):
    step: int
    parameter: str | None = None  # None is the whole step
    off: int = 0


def checked_chain(context: RunContext, augments_features: bool = False) -> Chain:
    """Returns the run's chain without its harmful parts. A chain that the user wrote is never changed."""
    if not (_is_default_chain(context) and isinstance(context.train, ImageData)):
        return context.chain
    context.log.working("Checking the augmentation")
    patches = collect_patches(context.train.loader(context.chain), context.labelled_count, context.task.classes)
    context.check_stop()
    chain, notices = remove_confusing_parts(context.chain, patches, augments_features)
    for notice in notices:
        context.log.notice(notice)
    return chain


def _is_default_chain(context: RunContext) -> bool:
    return context.config.aug.chain is None and bool(context.chain.steps)


def remove_confusing_parts(
    chain: Chain, patches: Sequence[ClassPatch], augments_features: bool
) -> tuple[Chain, list[str]]:
    """Returns the harmless part of the chain, and a notice for each part that was removed.

    With `augments_features`, the patches also get the transforms that cached feature maps get.
    """
    if len({patch.label for patch in patches}) < 2:
        return chain, []
    pairs, parts, notices = _PairwiseClassifier(patches, augments_features), _chain_parts(chain), []
    flips = [each for each in parts if isinstance(chain.ops.get((each.step,)), Flip | VerticalFlip)]
    others = [each for each in parts if each not in flips]
    others.sort(key=lambda each: isinstance(chain.ops.get((each.step,)), ResizedCrop))  # the harshest is tried last
    left_out = set(parts)

    def leave_out(part: _ChainPart, classes: str) -> None:
        step = chain.steps[part.step]
        what = f"{step.name}'s {part.parameter}" if part.parameter and isinstance(step, Step) else step
        notices.append(f"Left {what} out of the default chain: it makes {classes} alike.")

    # A mirror that swaps two shapes gives wrong labels, even if something else about them happens to differ too.
    def with_best(accuracy: Tensor) -> Tensor:
        return torch.cat([accuracy[:SHAPE_DESCRIPTORS], accuracy.amax(0, keepdim=True)])

    before = pairs.accuracy(_without(chain, left_out))
    for part in flips:
        after = pairs.accuracy(_without(chain, left_out - {part}))
        if classes := pairs.confused(with_best(before), with_best(after), _MIN_FLIP_DROP):
            leave_out(part, classes)
        else:
            left_out, before = left_out - {part}, after

    # Any other change only hides a cue, which does no harm as long as another is left.
    def confused_by(added: Collection[_ChainPart], margin_scale: float = 1) -> str | None:
        after = pairs.accuracy(_without(chain, left_out - set(added)))
        return pairs.confused(before.amax(0), after.amax(0), _MIN_DROP, margin_scale)

    if not confused_by(others):
        return _without(chain, left_out - set(others)), notices
    for part in others:
        if classes := confused_by([part], margin_scale=0.6):  # some of them are known to harm
            leave_out(part, classes)
        else:
            left_out.remove(part)
    return _without(chain, left_out), notices


def _chain_parts(chain: Chain) -> list[_ChainPart]:
    """Lists the parts that may be removed. A parameter that the user has set is never among them."""
    parts = []
    for position, step in enumerate(chain.steps):
        op = chain.ops.get((position,))
        if isinstance(step, Step) and isinstance(op, Op) and type(op) in _PARAMETERS:
            given = op.model_fields_set - set(step.params)
            for name, off in _PARAMETERS[type(op)].items():
                if getattr(op, name) != off and name not in given:
                    parts.append(_ChainPart(position, name, off))
        else:
            parts.append(_ChainPart(position))
    return parts


def _without(chain: Chain, parts: Collection[_ChainPart]) -> Chain:
    steps: list[Node] = []
    for position, step in enumerate(chain.steps):
        values = {each.parameter: each.off for each in parts if each.step == position and each.parameter}
        if _ChainPart(position) not in parts:
            steps.append(
                replace(step, params=step.params | dict(sorted(values.items()))) if isinstance(step, Step) else step
            )
    return chain.only(steps)


class _PairwiseClassifier:
    """Kernel ridge regression on each descriptor of the patches, scored with each picture left out in turn."""

    def __init__(self, patches: Sequence[ClassPatch], augments_features: bool) -> None:
        self.patches, self.augments_features = patches, augments_features
        self.names = sorted({patch.label for patch in patches})
        self.labels = torch.tensor([self.names.index(patch.label) for patch in patches])
        members = functional.one_hot(self.labels).double()
        counts, pictures = members.sum(0), torch.tensor([patch.picture for patch in patches])
        self.targets, self.same_picture = members / counts, pictures[:, None] == pictures
        # As in McNemar's test, the largest drop that chance explains is the root of this times the error rates.
        self.noise = math.log(10 * math.comb(len(self.names), 2)) * (1 / counts[:, None] + 1 / counts) / 2

    def accuracy(self, chain: Chain) -> Tensor:
        """Returns each pair's balanced accuracy under the chain, with the shape descriptors, classes, classes."""
        augment, drafts = (
            FeatureAugment.of(chain) if self.augments_features else None,
            [patch.draft() for patch in self.patches],
        )
        for number, draft in enumerate(drafts):
            rng = keyed_rng(number)
            ops = [op.model_copy(update={"fill": "edge"}) if isinstance(op, Affine) else op for op in chain.plan(rng)]
            run_ops(ops, draft, rng)  # with another fill it would render the whole frame
            if augment:
                augment.apply_to_image(draft, rng)
        recall = torch.stack(
            [self._pairwise_recall(each.double()) for each in compute_descriptors(self.patches, drafts)]
        )
        return (recall + recall.mT) / 2

    def confused(self, before: Tensor, after: Tensor, min_drop: float, margin_scale: float = 1) -> str | None:
        """Names the pair of classes with the largest drop in accuracy, if it exceeds both `min_drop` and chance.

        `margin_scale` multiplies both limits.
        """
        chance = (self.noise * (2 - before - after).clamp(0, _MAX_ERROR_RATE)).sqrt()
        excess = (before - after - margin_scale * chance.clamp(min=min_drop)).where(before >= _SEPARABLE_ACCURACY, 0)
        if excess.max() <= 0:
            return None
        pair = sorted(self.names[number] for number in torch.unravel_index(excess.argmax(), excess.shape)[-2:])
        return " and ".join("things without a label" if name == UNLABELLED else f"'{name}'" for name in pair)

    def _pairwise_recall(self, descriptors: Tensor) -> Tensor:
        """Returns the fraction of each class's patches that score higher for it than for each other class."""
        distances = torch.cdist(descriptors, descriptors)
        kernel = (-distances / (distances.mean() + 1e-6)).exp()
        kernel.diagonal().add_(_RIDGE_PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        held_out = self.targets - torch.linalg.solve(inverse * self.same_picture, inverse @ self.targets)
        return self.targets.T @ (held_out.gather(1, self.labels[:, None]) > held_out).double()


def model_check_forwards(chain: Chain) -> int:
    """Returns the number of forward passes that `without_steps_that_hurt` takes."""
    return _MODEL_CHECK_SAMPLES * (len(chain.steps) + 1)


def without_steps_that_hurt(context: RunContext, inference: Inference, chain: Chain, positions: list[int]) -> Chain:
    """Tries each step of a default chain on a fitted model, with a few of the training records at `positions`.

    The model may depend on something that the patches are too coarse to show, such as a small defect.
    """
    if not _is_default_chain(context):
        return chain
    evaluator, positions = context.evaluator, positions[:_MODEL_CHECK_SAMPLES]
    records = [context.train.records[at] for at in positions]

    def metrics(trial: Chain) -> dict[str, float]:
        context.check_stop()
        batches = context.train.augmented([(0, batch) for batch in in_batches(positions, 16)], trial)
        outputs = [to_arrays(inference(context.network.eval(), inputs)) for inputs, _ in batches]
        return evaluator.evaluate(records, outputs).metrics

    baseline, kept = metrics(chain.only([])), []
    for step in chain.steps:
        drop = evaluator.points_lost(baseline, metrics(chain.only([step])))
        if drop < _HARMFUL_METRIC_DROP:
            kept.append(step)
        else:
            context.log.notice(
                f"Left {step} out of the default chain: "
                f"{metric_noun(evaluator.metric)} falls by {100 * drop:.0f} points."
            )
    return chain.only(kept)
