"""Shares out a run's arithmetic when its head has to be trained in steps: on frozen features, then with the backbone.

Costs are counted, not timed, so that one preset gives one result on any computer. A time budget is turned into
arithmetic at the speed measured as the run begins, and `Pace` corrects the rest.
"""

import math
from functools import partial

from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.runs.plan import FineTuning, Plan
from lenscast.runs.presets import Preset
from lenscast.training.initial_weights import Origin
from lenscast.training.planning import gflop_allowed
from lenscast.training.session import Session

_HEAD_SLOWNESS, _TUNING_SLOWNESS = 1.6, 1.2  # thin and backward layers run further below the processor's peak
_FEATURES_SHARE, _HEAD_SHARE, _VALIDATION_SHARE = 0.55, 0.15, 0.07
_MOST_VIEWS, _LEAST_PICTURES, _LEAST_VALIDATED, _VALIDATIONS = 24, 64, 24, (3, 15)
_MOST_OUTPUTS = 1 << 27  # numbers held for one validation
_HEAD_RATE = 3e-3


def validated(plan: Plan, config: Config, preset: Preset, rows: float, outputs: int) -> int:
    """How many validation samples there is time and room for, if each gives so many rows of so many outputs."""
    share = _VALIDATION_SHARE * (1.5 if preset.frozen_first else 1 / _VALIDATIONS[0])
    most = min(share * gflop_allowed(plan, config, preset) / (plan.gflop + plan.head_gflop), _MOST_OUTPUTS / outputs)
    if preset.frozen_first:
        most = min(most, _room(plan, config) / 5)
    return min(plan.val_samples, max(int(max(most, _LEAST_VALIDATED) / rows), 2))


def _room(plan: Plan, config: Config) -> float:
    """For how many inputs feature maps can be kept. The other half of the cache holds those of earlier runs."""
    return (config.datasets.disk_cache_mb / 2 or config.datasets.memory_cache_mb) / plan.maps_mb


class Stages:
    def __init__(self, session: Session, chain: str, origin: Origin) -> None:
        self.session, self.origin, self.core, self.preset = session, origin, session.config.core, session.preset
        optimizer = self.core.optimizer or self.preset.optimizer
        self._stage = partial(FineTuning, chain=chain, pretrained=origin.pretrained, optimizer=optimizer)
        plan = session.plan
        self.seen, self.backbone, self.head = plan.seen, plan.gflop, _HEAD_SLOWNESS * plan.head_gflop
        self.gflop, self.room = gflop_allowed(plan, session.config, self.preset), _room(plan, session.config)
        trainable = session.config.backbones.trainable
        self.trainable = trainable if trainable is not None else self.preset.trainable if origin.pretrained else 1

    def plan(self) -> tuple[FineTuning | None, FineTuning | None]:
        """The training of the head, and the fine-tuning."""
        core, origin, frozen_first = self.core, self.origin, self.preset.frozen_first
        head_alone = core.epoch_num == 0 or self.trainable == 0
        if head_alone and core.qat:
            raise LenscastError("core.qat trains the backbone, so core.epoch_num and backbones.trainable cannot be 0.")
        if core.epoch_num == 0 and origin.whole:
            return None, self._tuning(1)  # which takes no step
        if frozen_first and (head_alone or (origin.checkpoint and "__head_" in origin.checkpoint.name)):
            return self._frozen(1), None
        if core.epoch_num == 0:
            raise LenscastError("This task trains its head and backbone together. Set core.epoch_num to 1 or more.")
        if not (frozen_first and origin.pretrained):
            return None, self._tuning(1)
        if not self._should_tune():
            return self._frozen(1), None
        return (None, self._tuning(1)) if origin.whole else (self._frozen(_HEAD_SHARE), self._tuning(1 - _HEAD_SHARE))

    def _should_tune(self) -> bool:
        core, session = self.core, self.session
        if core.epoch_num or core.qat or core.checkpoint_suffix or core.trainer or session.config.backbones.trainable:
            return True
        pictures = self.gflop / self._tuning_cost
        too_many_to_keep = self.room < min(session.labelled, pictures / 2)
        return too_many_to_keep or pictures / len(session.train) >= session.network.backbone.worthwhile_epochs

    @property
    def _tuning_cost(self) -> float:
        return self.seen * (_TUNING_SLOWNESS * self.backbone * (1 + 2 * self.trainable) + 3 * self.head)

    def _frozen(self, share: float) -> FineTuning:
        session, core, gflop, rows = self.session, self.core, share * self.gflop, self.session.val.rows
        in_time = _FEATURES_SHARE * gflop / self.backbone
        pictures = max(min(in_time, self.room) - rows, min(session.labelled, _LEAST_PICTURES))
        samples = min(session.labelled, int(pictures))
        gflop -= self.backbone * (rows + min(pictures, samples * _MOST_VIEWS))
        steps, every = self._length(max(gflop, 0.3 * share * self.gflop), 3 * self.head, self.head, samples)
        if share < 1 and not core.epoch_num:
            steps = min(steps, math.ceil(share * self._most_steps(samples)))
        epochs = math.ceil(steps * session.step_size / samples)
        if samples < session.labelled and share == 1:
            limit = "More time" if in_time < self.room else "A larger datasets.disk_cache_mb"
            session.journal.notice(f"The run uses {samples:,} of the {session.labelled:,} images. {limit} would help.")
        rate = core.lr if share == 1 and core.lr else self._rate(_HEAD_RATE)
        return self._stage(
            steps=steps,
            validate_every=every,
            trainable=0,
            lr=rate,
            head_lr=rate,
            views=max(1, min(int(pictures / samples), _MOST_VIEWS, epochs // 3)),
            samples=samples,
            share=share,
        )

    def _tuning(self, share: float) -> FineTuning:
        session, origin = self.session, self.origin
        forward = self.backbone + self.head
        steps, every = self._length(share * self.gflop, self._tuning_cost, forward, len(session.train))
        rate = session.network.backbone.lr * self.preset.haste if origin.pretrained else _HEAD_RATE
        return self._stage(
            steps=steps,
            validate_every=every,
            trainable=self.trainable,
            lr=self.core.lr or self._rate(rate),
            head_lr=self.core.lr or self._rate(_HEAD_RATE if share == 1 and not origin.whole else _HEAD_RATE / 3),
        )

    def _length(self, gflop: float, sample_cost: float, forward_cost: float, samples: int) -> tuple[int, int]:
        """Steps, and the steps between validations."""
        session, core = self.session, self.core
        per_epoch = math.ceil(samples / session.step_size)
        if core.epoch_num:
            return core.epoch_num * per_epoch, per_epoch
        steps = max(1, int((1 - _VALIDATION_SHARE) * gflop / (sample_cost * session.step_size)))
        if not core.minutes:
            steps = min(steps, self._most_steps(samples))
        affordable = _VALIDATION_SHARE * steps * session.step_size * sample_cost / (session.val.rows * forward_cost)
        return steps, math.ceil(steps / min(max(int(affordable), _VALIDATIONS[0]), _VALIDATIONS[1]))

    def _most_steps(self, samples: int) -> int:
        return max(self.preset.epochs * math.ceil(samples / self.seen / self.session.step_size), self.preset.min_steps)

    def _rate(self, for_adam: float) -> float:
        return for_adam * (10 if self.core.optimizer == "sgd" else 1)
