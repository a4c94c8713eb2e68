"""The linear-probe recipe fits the head on pooled frozen features, and then fine-tunes as far as the budget allows.

A network whose head cannot be fitted in closed form, or whose backbone is not pretrained, starts with fine-tuning.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import ClassVar

import torch

from lenscast.aug import Chain
from lenscast.backbones.base import Features
from lenscast.backbones.download import cached_weights
from lenscast.config.schema import FIELDS
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.models.network import Network, PooledHead
from lenscast.models.task import max_useful_size
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runtime.signature import Signature
from lenscast.training.context import RunContext
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.optim.optimizer import build_optimizer
from lenscast.training.planning import DINOV2_BASE, DINOV2_SMALL, dinov2_gflop
from lenscast.training.recipes.aug_check import checked_chain, model_check_forwards, without_steps_that_hurt
from lenscast.training.recipes.base import Recipe, Stage
from lenscast.training.recipes.cross_validation import CrossValidation
from lenscast.training.recipes.probe_stages import LinearProbe, fit_detail, fitted_head_lr
from lenscast.training.validation import Validator

_FINE_TUNING_SETTINGS = (
    *("core.ema", "core.qat", "core.teacher", "core.trainer", "core.hooks", "core.world_size", "core.save_num"),
    *("core.lr", "core.optimizer", "core.schedule", "core.warmup", "core.layer_decay", "core.weight_decay"),
    *("core.clip_grad", "core.nominal_batch_factor", "core.patience", "core.model_path", "core.checkpoint_suffix"),
    "backbones.trainable",
)
_MIN_EPOCHS, _MIN_REQUESTED_EPOCHS, _MIN_EPOCHS_FOR_ALL_LAYERS = 2, 3, 6
_LAST_LAYERS = 1 / 3  # the fraction of the backbone that a short fine-tuning trains
_MIN_STEPS_BETWEEN_VALIDATIONS = 12
_DETAIL_BELOW_SCORE = 0.9
_CUSTOM_CHAIN_TOLERANCE = 0.01  # clean validation images cannot show what the user's augmentation is for

# These apply to a time budget.
_BACKBONES_BY_COST = [
    *((DINOV2_SMALL, side) for side in (84, 112, 140, 168, 196, 224)),
    *((DINOV2_BASE, side) for side in (168, 196, 224)),
]
_FEATURES_SHARE, _VALIDATION_SHARE = 0.7, 0.15
_ENOUGH_SAMPLES = 2000  # beyond this, a higher resolution helps a head more than further samples do
_PREFERRED_SIDE = 168  # up to this side, resolution is worth leaving samples out for
_MIN_SAMPLES, _MIN_SAMPLES_PER_CLASS, _MIN_VAL_SAMPLES = 300, 30, 250
_REFINE_SECONDS, _AUG_CHECK_SECONDS, _MIN_DETAIL_SECONDS = 0.7, 2, 3


class ProbeFineTuning(Stage):
    @property
    def starts_with_checkpoint(self) -> bool:
        return self.context.plan.fitted

    def optimizer(self) -> torch.optim.Optimizer:
        """A fitted head is already near its optimum, and its weights have another scale than the backbone's."""
        if not self.context.plan.fitted:
            return super().optimizer()
        head_lr = self.plan.lr / 10 if self.plan.optimizer == "sgd" else fitted_head_lr(self.context.network.head) / 4
        return build_optimizer(self.context, self.plan, head_lr)


class LinearProbeRecipe(Recipe):
    stages: ClassVar[Mapping[StageName, type[Stage]]] = {"fine-tune": ProbeFineTuning}

    def adapt_to_time(self, plan: Plan, train: Sequence[Record], seconds: float) -> None:
        """Takes the strongest features that leave time to use them, and as many validation samples as fit."""
        core, backbones = self.config.core, self.config.backbones
        is_fixed = backbones.name or backbones.weights or core.model_path or core.checkpoint_suffix
        if not is_fixed and plan.backbone in (DINOV2_SMALL, DINOV2_BASE):
            # A download may take longer than the budget, so the larger backbone must be requested or already here.
            has_base, max_side = (
                plan.backbone == DINOV2_BASE or cached_weights(f"facebook/{DINOV2_BASE}"),
                max_useful_size(train),
            )
            candidates = [
                (name, core.image_size or min(side, max_side))
                for name, side in _BACKBONES_BY_COST
                if has_base or name == DINOV2_SMALL
            ]
            samples = min(len(train), _ENOUGH_SAMPLES) + min(plan.val_samples, 2 * _MIN_VAL_SAMPLES)
            fewest, gflop = samples * _min_sample_share(train), _FEATURES_SHARE * seconds * plan.speed
            affordable = [
                (name, side)
                for name, side in candidates
                if (fewest if name == DINOV2_SMALL and side <= _PREFERRED_SIDE else samples) * dinov2_gflop(name, side)
                <= gflop
            ]
            plan.backbone, plan.image_size = affordable[-1] if affordable else candidates[0]
        if plan.image_size:
            val_samples = int(_VALIDATION_SHARE * seconds * plan.speed / dinov2_gflop(plan.backbone, plan.image_size))
            plan.val_samples = min(plan.val_samples, max(val_samples, _MIN_VAL_SAMPLES))

    def complete_plan(
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        stays_frozen = self.config.core.epoch_num == 0 or self.config.backbones.trainable == 0
        can_probe = isinstance(network.head, PooledHead) and (initial.pretrained or stays_frozen)
        plan.fitted = can_probe and not initial.includes_head

    def needs_gradients(self, plan: Plan) -> bool:
        return self._fine_tuning_requested or not plan.fitted

    def fit(self, context: RunContext, validator: Validator, initial: InitialWeights) -> dict[StageName, StagePlan]:
        chain = self._probe(context, validator) if context.plan.fitted else checked_chain(context)
        if self.config.core.epoch_num == 0 and not (context.plan.fitted or initial.includes_head):
            raise LenscastError("This network has no head that can be fitted alone. Set core.epoch_num to 1 or more.")
        return {} if chain is None else {"fine-tune": self._plan_fine_tuning(validator, chain, initial)}

    def _probe(self, context: RunContext, validator: Validator) -> Chain | None:
        """Runs the stages that keep the backbone frozen. Returns the chain to fine-tune with, or None to end here."""
        int8 = context.labelled_count >= self.preset.int8_from and not (
            self.config.core.minutes or self._fine_tuning_requested
        )
        probe, custom_chain = LinearProbe(validator, int8), self.config.aug.chain is not None
        probe.fit()
        cross_validation = CrossValidation(probe)
        detail = probe.head.detail if probe.score < _DETAIL_BELOW_SCORE else None
        tunes = self._should_fine_tune(validator, probe.score, 0.5 if detail else 1)

        left = context.budget.seconds_left()
        if not tunes and context.chain.steps and (custom_chain or left is not None):
            reserve = (
                None if left is None else max(_REFINE_SECONDS + cross_validation.seconds, 0.9 * left if detail else 0)
            )
            spare = left - reserve if left and reserve else 0
            if custom_chain or spare > _AUG_CHECK_SECONDS:
                chain = checked_chain(context)
                if spare > 3 * model_check_forwards(context.chain) * validator.inference.seconds_per_sample:
                    chain = without_steps_that_hurt(context, validator.inference, chain, probe.positions)
                probe.add_augmented(chain, reserve)
        probe.refine(_CUSTOM_CHAIN_TOLERANCE if custom_chain and not tunes else 0)
        cross_validation.run()

        left = context.budget.seconds_left()
        if detail and (left is None or left > _MIN_DETAIL_SECONDS):
            fit_detail(probe, detail, reserve=None if left is None else left / 2 if tunes else 0.5, fill=not tunes)
        if tunes and (left is not None or self._should_fine_tune(validator, probe.score)):
            return without_steps_that_hurt(context, validator.inference, checked_chain(context), probe.positions)
        if left is None and not custom_chain and self.config.core.epoch_num is None:
            reason = f"is all that '{self.config.core.preset}' has time for"
            context.log.notice(
                "No fine-tuning, and so no augmentation: the head "
                f"{'does well enough without it' if probe.score >= self.preset.target_score else reason}. "
                "To use them, give the run a time budget or a number of epochs."
            )
        return None

    @property
    def _fine_tuning_requested(self) -> bool:
        if self.config.core.epoch_num is not None:
            return self.config.core.epoch_num > 0
        return any(attrgetter(key)(self.config) != FIELDS[key].default for key in _FINE_TUNING_SETTINGS)

    def _should_fine_tune(self, validator: Validator, probe_score: float, budget_share: float = 1) -> bool:
        if self._fine_tuning_requested or self.config.core.epoch_num == 0:
            return self._fine_tuning_requested
        if self.config.core.minutes is None and probe_score >= self.preset.target_score:
            return False
        return budget_share * self._affordable_epochs(validator, _LAST_LAYERS) >= _MIN_EPOCHS

    def _affordable_epochs(self, validator: Validator, trainable: float) -> float:
        context, seconds_per_sample = validator.context, validator.inference.seconds_per_sample
        train, val, cost = len(context.train), len(context.val), ProbeFineTuning.cost(context.plan, trainable)
        if (seconds := context.budget.seconds_left()) is not None:
            gflop = seconds * context.plan.gflop / (seconds_per_sample or math.inf)
        else:
            gflop = max(1000 * self.preset.min_tflop, self.preset.gflop_per_sample * (train + val))
        return gflop / (train * cost.training + val * cost.validation)

    def _plan_fine_tuning(self, validator: Validator, chain: Chain, initial: InitialWeights) -> StagePlan:
        context, core, preset = validator.context, self.config.core, self.preset
        per_epoch, trainable = (
            math.ceil(len(context.train) / context.global_batch_size),
            self.config.backbones.trainable,
        )
        if trainable is None:
            all_layers = not context.plan.fitted or core.epoch_num or core.qat or core.teacher
            all_layers = all_layers or self._affordable_epochs(validator, 1) >= _MIN_EPOCHS_FOR_ALL_LAYERS
            trainable = 1 if all_layers else _LAST_LAYERS
        if core.epoch_num:
            steps = core.epoch_num * per_epoch
        elif core.minutes and validator.inference.seconds_per_sample:
            steps = math.ceil(max(self._affordable_epochs(validator, trainable), 0.1) * per_epoch)
        elif context.plan.fitted:
            min_epochs = _MIN_REQUESTED_EPOCHS if self._fine_tuning_requested else _MIN_EPOCHS
            steps = int(min(max(self._affordable_epochs(validator, trainable), min_epochs), preset.epochs)) * per_epoch
        else:
            steps = max(preset.epochs, math.ceil(preset.min_steps / per_epoch)) * per_epoch
        every = per_epoch if core.epoch_num else math.ceil(_MIN_STEPS_BETWEEN_VALIDATIONS / per_epoch) * per_epoch
        lr = context.network.backbone.lr if initial.pretrained else max(context.network.backbone.lr, 1e-3)
        return self.stage_plan(
            chain, initial, steps=steps, validate_every=every, trainable=trainable, lr=core.lr or self.default_lr(lr)
        )


def _min_sample_share(train: Sequence[Record]) -> float:
    """Returns the fraction of the samples that gives a head enough of them, and enough of the rarest class."""
    rarest = min(Counter(name for record in train for name in record.image_classes or [""]).values())
    return min(1, max(_MIN_SAMPLES, len(train) * _MIN_SAMPLES_PER_CLASS / rarest) / min(len(train), _ENOUGH_SAMPLES))
