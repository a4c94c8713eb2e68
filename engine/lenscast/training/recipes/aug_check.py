"""Takes out of the default chain whatever erases the difference between two classes, such as a flip of arrows.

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
from lenscast.aug.plan import run
from lenscast.aug.rng import keyed_rng
from lenscast.datasets.loading.sampler import in_batches
from lenscast.training.data.feature_augment import Jolts
from lenscast.training.data.sources import ImageData
from lenscast.training.recipes.class_patches import OF_SHAPE, UNLABELLED, Patch, collect_patches, describe
from lenscast.training.session import Session

_PARAMETERS: dict[type, dict[str, int]] = {
    Affine: {"translate": 0, "degrees": 0, "shear": 0, "scale": 0},
    ResizedCrop: {"min_area": 1, "stretch": 1},
    ColorJitter: {"saturation": 0, "contrast": 0, "brightness": 0},
}
"""Of these steps, each parameter is judged alone. With each is the value that switches it off."""

_DISTINCT = 0.85  # the accuracy from which a descriptor tells two classes apart
_LEAST_LOSS, _LEAST_MIRROR_LOSS = 0.08, 0.2  # of that accuracy; a mirror that swaps two classes costs 0.5
_MOST_ERRORS = 0.18  # that count towards chance, or a class with few examples could never show a loss
_PENALTY = 0.03
_SAMPLES, _HARMFUL = 48, 0.15  # for a fitted model: the pictures that it is shown, and a loss of its metric


class _Variation(NamedTuple):
    step: int
    parameter: str | None = None  # None is the whole step
    off: int = 0


def checked_chain(session: Session, chain: Chain, fitted_on: list[int] | None = None) -> Chain:
    """The chain without its harmful parts, unless the user wrote it. A head that is `fitted_on` some of the training
    records has a say too, since it may rest on what the patches are too coarse to show, such as a small defect."""
    if session.config.aug.chain is not None or not chain.steps or not isinstance(session.train, ImageData):
        return chain
    session.journal.working("Checking the augmentation")
    patches = collect_patches(session.train.loader(chain), session.labelled, session.task.classes)
    session.check_stop()
    chain, notices = keeping_classes_apart(
        chain, patches, jolted=session.preset.in_steps and session.preset.frozen_first
    )
    for notice in notices:
        session.journal.notice(notice)
    return _as_the_model_allows(session, chain, fitted_on[:_SAMPLES]) if fitted_on else chain


def forwards_needed(chain: Chain) -> int:
    return _SAMPLES * (len(chain.steps) + 1)


def keeping_classes_apart(chain: Chain, patches: Sequence[Patch], jolted: bool) -> tuple[Chain, list[str]]:
    """What is left of the chain, and a notice of each part that is not. `jolted` adds what feature maps go through."""
    if len({patch.label for patch in patches}) < 2:
        return chain, []
    pairs, variations, notices = _Pairs(patches, jolted), _variations(chain), []
    mirrors = [each for each in variations if isinstance(chain.ops.get((each.step,)), Flip | VerticalFlip)]
    others = [each for each in variations if each not in mirrors]
    others.sort(key=lambda each: isinstance(chain.ops.get((each.step,)), ResizedCrop))  # the harshest is tried last
    left_out = set(variations)

    def leave_out(variation: _Variation, alike: str) -> None:
        step = chain.steps[variation.step]
        what = f"{step.name}'s {variation.parameter}" if variation.parameter and isinstance(step, Step) else step
        notices.append(f"Left {what} out of the default chain: it makes {alike} alike.")

    # A mirror that swaps two shapes gives wrong labels, even if something else about them happens to differ too.
    def with_best(accuracy: Tensor) -> Tensor:
        return torch.cat([accuracy[:OF_SHAPE], accuracy.amax(0, keepdim=True)])

    before = pairs.accuracy(_without(chain, left_out))
    for variation in mirrors:
        after = pairs.accuracy(_without(chain, left_out - {variation}))
        if alike := pairs.confused(with_best(before), with_best(after), _LEAST_MIRROR_LOSS):
            leave_out(variation, alike)
        else:
            left_out, before = left_out - {variation}, after

    # Any other change only hides a cue, which does no harm as long as another is left.
    def confused_by(added: Collection[_Variation], doubt: float = 1) -> str | None:
        after = pairs.accuracy(_without(chain, left_out - set(added)))
        return pairs.confused(before.amax(0), after.amax(0), _LEAST_LOSS, doubt)

    if not confused_by(others):
        return _without(chain, left_out - set(others)), notices
    for variation in others:
        if alike := confused_by([variation], doubt=0.6):  # some of them are known to harm
            leave_out(variation, alike)
        else:
            left_out.remove(variation)
    return _without(chain, left_out), notices


def _variations(chain: Chain) -> list[_Variation]:
    """A parameter that the user has set, as in `aug.ColorJitter.brightness`, is not among them."""
    variations = []
    for position, step in enumerate(chain.steps):
        op = chain.ops.get((position,))
        if isinstance(step, Step) and isinstance(op, Op) and type(op) in _PARAMETERS:
            given = op.model_fields_set - set(step.params)
            for name, off in _PARAMETERS[type(op)].items():
                if getattr(op, name) != off and name not in given:
                    variations.append(_Variation(position, name, off))
        else:
            variations.append(_Variation(position))
    return variations


def _without(chain: Chain, variations: Collection[_Variation]) -> Chain:
    steps: list[Node] = []
    for position, step in enumerate(chain.steps):
        values = {each.parameter: each.off for each in variations if each.step == position and each.parameter}
        if _Variation(position) not in variations:
            steps.append(
                replace(step, params=step.params | dict(sorted(values.items()))) if isinstance(step, Step) else step
            )
    return chain.only(steps)


class _Pairs:
    """Kernel ridge regression on each descriptor of the patches, scored with each picture left out in turn."""

    def __init__(self, patches: Sequence[Patch], jolted: bool) -> None:
        self.patches, self.jolted = patches, jolted
        self.names = sorted({patch.label for patch in patches})
        self.labels = torch.tensor([self.names.index(patch.label) for patch in patches])
        members = functional.one_hot(self.labels).double()
        counts, pictures = members.sum(0), torch.tensor([patch.picture for patch in patches])
        self.targets, self.same_picture = members / counts, pictures[:, None] == pictures
        # As in McNemar's test, chance takes the root of this times the error rates from the unluckiest of the pairs.
        self.noise = math.log(10 * math.comb(len(self.names), 2)) * (1 / counts[:, None] + 1 / counts) / 2

    def accuracy(self, chain: Chain) -> Tensor:
        """Descriptors, classes, classes: the balanced accuracy between each two, with the chain applied."""
        jolts, drafts = Jolts.of(chain) if self.jolted else None, [patch.draft() for patch in self.patches]
        for number, draft in enumerate(drafts):
            rng = keyed_rng(number)
            ops = [op.model_copy(update={"fill": "edge"}) if isinstance(op, Affine) else op for op in chain.plan(rng)]
            run(ops, draft, rng)  # with another fill it would render the whole frame
            if jolts:
                jolts.apply(draft, rng)
        wins = torch.stack([self._wins(each.double()) for each in describe(self.patches, drafts)])
        return (wins + wins.mT) / 2

    def confused(self, before: Tensor, after: Tensor, least: float, doubt: float = 1) -> str | None:
        """The two classes that have lost the most accuracy, in words, if any have lost more than `least` and more than
        chance explains. `doubt` scales both."""
        chance = (self.noise * (2 - before - after).clamp(0, _MOST_ERRORS)).sqrt()
        excess = (before - after - doubt * chance.clamp(min=least)).where(before >= _DISTINCT, 0)
        if excess.max() <= 0:
            return None
        pair = sorted(self.names[number] for number in torch.unravel_index(excess.argmax(), excess.shape)[-2:])
        return " and ".join("things without a label" if name == UNLABELLED else f"'{name}'" for name in pair)

    def _wins(self, descriptors: Tensor) -> Tensor:
        """The share of each class's patches that score higher for it than for each other class."""
        distances = torch.cdist(descriptors, descriptors)
        kernel = (-distances / (distances.mean() + 1e-6)).exp()
        kernel.diagonal().add_(_PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        held_out = self.targets - torch.linalg.solve(inverse * self.same_picture, inverse @ self.targets)
        return self.targets.T @ (held_out.gather(1, self.labels[:, None]) > held_out).double()


def _as_the_model_allows(session: Session, chain: Chain, positions: list[int]) -> Chain:
    """Shows the fitted model a few training pictures through each step alone."""
    records = [session.train.records[at] for at in positions]

    def metrics(trial: Chain) -> dict[str, float]:
        session.check_stop()
        batches = session.train.augmented([(0, batch) for batch in in_batches(positions, 16)], trial)
        outputs = torch.cat([session.infer(session.network.eval(), inputs) for inputs, _ in batches])
        return session.decoder.evaluate(records, outputs.numpy()).metrics

    untouched, kept = metrics(chain.only([])), []
    for step in chain.steps:
        lost = session.decoder.points_lost(untouched, metrics(chain.only([step])))
        if lost < _HARMFUL:
            kept.append(step)
        else:
            session.journal.notice(
                f"Left {step} out of the default chain: {session.decoder.metric} falls by {100 * lost:.0f} points."
            )
    return chain.only(kept)
