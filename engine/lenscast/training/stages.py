"""Shares out a run's arithmetic when its head has to be trained in steps: on frozen features, then with the backbone.

Costs are counted, not timed, so that one preset gives one result on any computer. A time budget is turned into
arithmetic at the speed measured as the run begins, and `Pace` corrects the rest.
"""

import math
from functools import partial

from lenscast.config import Config
from lenscast.errors import LenscastError
from lenscast.runs.plan import FineTuning, Plan
from lenscast.runs.presets import Preset
from lenscast.training.planning import gflop_allowed
from lenscast.training.session import Session

_HEAD_SLOWNESS, _TUNING_SLOWNESS = 1.6, 1.2  # thin and backward layers run further below the processor's peak
_FEATURES_SHARE, _HEAD_SHARE, _VALIDATION_SHARE = 0.55, 0.15, 0.07
_MOST_VIEWS, _LEAST_VALIDATED, _VALIDATIONS = 24, 24, (3, 15)
_MOST_OUTPUTS = 1 << 27  # numbers held for one validation
_HEAD_RATE = 3e-3


def validated(plan: Plan, config: Config, preset: Preset, rows: float, outputs: int) -> int:
    """How many validation samples there is time and memory for, if each gives so many rows of so many outputs."""
    share = _VALIDATION_SHARE * (1.5 if preset.frozen_first else 1 / _VALIDATIONS[0])
    affordable = share * gflop_allowed(plan, config, preset) / (plan.gflop + plan.head_gflop)
    return min(plan.val_samples, max(int(min(affordable, _MOST_OUTPUTS / outputs) / rows), _LEAST_VALIDATED))


class Stages:
    def __init__(self, session: Session, chain: str, pretrained: bool, whole: bool) -> None:
        self.session, self.pretrained, self.whole = session, pretrained, whole
        optimizer = session.config.core.optimizer or session.preset.optimizer
        self._stage = partial(FineTuning, chain=chain, pretrained=pretrained, optimizer=optimizer)
        plan, (_, height, width) = session.plan, session.decoder.signature.input.shape
        self.seen = math.prod(plan.crop) / (width * height) if plan.crop else 1  # of an input, by a step
        self.backbone, self.head = plan.gflop, _HEAD_SLOWNESS * plan.head_gflop
        self.gflop = gflop_allowed(plan, session.config, session.preset)
        trainable = session.config.backbones.trainable
        self.trainable = trainable if trainable is not None else session.preset.trainable if pretrained else 1

    def plan(self) -> tuple[FineTuning | None, FineTuning | None]:
        """The training of the head, and the fine-tuning."""
        config, preset = self.session.config, self.session.preset
        if preset.frozen_first and (config.core.epoch_num == 0 or self.trainable == 0):
            return (None, self._tuning(1)) if self.whole and self.trainable else (self._frozen(1), None)
        if config.core.epoch_num == 0 and not self.whole:
            raise LenscastError("This task trains its head and backbone together. Set core.epoch_num to 1 or more.")
        if not (preset.frozen_first and self.pretrained):
            return None, self._tuning(1)
        core, epochs = config.core, self.gflop / (len(self.session.train) * self._tuning_cost)
        asked = core.epoch_num or core.qat or core.checkpoint_suffix or config.backbones.trainable
        if not asked and epochs < self.session.network.backbone.worthwhile_epochs:
            return self._frozen(1), None
        return (None, self._tuning(1)) if self.whole else (self._frozen(_HEAD_SHARE), self._tuning(1 - _HEAD_SHARE))

    @property
    def _tuning_cost(self) -> float:
        return self.seen * (_TUNING_SLOWNESS * self.backbone * (1 + 2 * self.trainable) + 3 * self.head)

    def _frozen(self, share: float) -> FineTuning:
        session, gflop = self.session, share * self.gflop
        rows, core = session.val.rows, session.config.core
        room = session.config.datasets.disk_cache_mb / 2 or session.config.datasets.memory_cache_mb
        pictures = min(_FEATURES_SHARE * gflop / self.backbone, room / session.plan.maps_mb) - rows
        pictures = max(pictures / self.seen, min(session.labelled, 64))
        samples = min(session.labelled, int(pictures))
        gflop -= self.backbone * (rows + self.seen * min(pictures, samples * _MOST_VIEWS))
        steps, every = self._length(max(gflop, 0.3 * share * self.gflop), 3 * self.head * self.seen, self.head, samples)
        if share < 1 and not core.epoch_num:
            steps = min(steps, math.ceil(share * self._most_steps(samples)))
        epochs = math.ceil(steps * session.step_size / samples)
        views = max(1, min(int(pictures / samples), _MOST_VIEWS, epochs // 3))
        if samples < session.labelled and share == 1:
            session.journal.notice(
                f"There is time for {samples:,} of the {session.labelled:,} images. More would help."
            )
        rate = core.lr if share == 1 and core.lr else self._rate(_HEAD_RATE)
        return self._stage(
            trainable=0,
            lr=rate,
            head_lr=rate,
            views=views,
            samples=samples,
            share=share,
            steps=steps,
            validate_every=every,
        )

    def _tuning(self, share: float) -> FineTuning:
        session, core = self.session, self.session.config.core
        steps, every = self._length(
            share * self.gflop, self._tuning_cost, self.backbone + self.head, len(session.train)
        )
        own = session.network.backbone.lr
        return self._stage(
            steps=steps,
            trainable=self.trainable,
            lr=core.lr or self._rate(own * session.preset.haste if self.pretrained else _HEAD_RATE),
            head_lr=core.lr or self._rate(_HEAD_RATE if share == 1 and not self.whole else _HEAD_RATE / 3),
            validate_every=every,
        )

    def _length(self, gflop: float, sample_cost: float, forward_cost: float, samples: int) -> tuple[int, int]:
        """Steps, and the steps between validations."""
        session, core = self.session, self.session.config.core
        per_epoch = math.ceil(samples / session.step_size)
        if core.epoch_num:
            return core.epoch_num * per_epoch, per_epoch
        steps = max(1, int((1 - _VALIDATION_SHARE) * gflop / (sample_cost * session.step_size)))
        if not core.minutes:
            steps = min(steps, self._most_steps(samples))
        affordable = _VALIDATION_SHARE * steps * session.step_size * sample_cost / (session.val.rows * forward_cost)
        return steps, math.ceil(steps / min(max(int(affordable), _VALIDATIONS[0]), _VALIDATIONS[1]))

    def _most_steps(self, samples: int) -> int:
        preset = self.session.preset
        return max(preset.epochs * math.ceil(samples / self.seen / self.session.step_size), preset.min_steps)

    def _rate(self, for_adam: float) -> float:
        return for_adam * (10 if self.session.config.core.optimizer == "sgd" else 1)
