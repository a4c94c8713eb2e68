"""The end-to-end recipe trains the backbone and the head together, for as many steps as a compute budget allows.

Costs are counted rather than timed, so that a preset gives the same result on any computer. A time budget is converted
to GFLOP at the speed measured when the run begins, and the `Scheduler` corrects the remaining error.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import ClassVar

import torch

from lenscast.aug import Chain
from lenscast.backbones.base import Features
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.models.network import Network, named_outputs, profile_module
from lenscast.models.ppocr_heads import PublishedHead
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.context import RunContext
from lenscast.training.hooks.schedule import Overhead
from lenscast.training.inference import Inference
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.loop import Hook
from lenscast.training.recipes.aug_check import checked_chain
from lenscast.training.recipes.base import Recipe, Stage, StageCost
from lenscast.training.recipes.weight_blend import WeightBlend
from lenscast.training.validation import Validator

HEAD_LR = 3e-3
HEAD_SLOWDOWN, _BACKWARD_SLOWDOWN = 1.6, 1.2  # thin layers and backward passes run further below peak speed
VALIDATION_SHARE = 0.07  # of the compute budget
_MIN_VALIDATIONS, _MAX_VALIDATIONS = 3, 15
_MIN_VAL_ROWS, _MAX_VAL_OUTPUTS = 24, 1 << 27  # the second is the number of values held for one validation
_STARTUP_SECONDS = 15


class JointStage(Stage):
    """Trains the backbone together with a head whose own cost is not negligible."""

    _blend_seconds = 0.0  # for the extra validation

    @classmethod
    def cost(cls, plan: Plan, trainable: float) -> StageCost:
        head = HEAD_SLOWDOWN * plan.head_gflop
        backbone = _BACKWARD_SLOWDOWN * super().cost(plan, trainable).training
        return StageCost(plan.seen * (backbone + 3 * head), plan.gflop + head)

    @property
    def _blends(self) -> bool:
        """A mean of weights would lose what quantisation-aware training has gained."""
        context = self.context
        return isinstance(context.network.head, PublishedHead) and self.plan.pretrained and not context.config.core.qat

    def hooks(self) -> list[Hook]:
        return super().hooks() + ([WeightBlend(self.context.network)] if self._blends else [])

    def validation_seconds(self, inference: Inference) -> float:
        seconds = super().validation_seconds(inference)
        self._blend_seconds = seconds if self._blends else 0
        return seconds

    def overhead(self) -> Overhead:
        return Overhead(remaining=self._blend_seconds)


class EndToEndRecipe(Recipe):
    stages: ClassVar[Mapping[StageName, type[Stage]]] = {"fine-tune": JointStage}
    augments_features: ClassVar[bool] = False

    def complete_plan(
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        """Measures the head, and limits validation to the samples that there is time and memory for."""
        spec = signature.input
        if not isinstance(spec, ImageInput):
            raise LenscastError("This task's recipe needs images. A task of tables should use the linear probe recipe.")
        outputs, plan.head_gflop = profile_module(network.head, features, torch.zeros(1, *spec.shape))
        plan.maps_mb = sum(each.numel() for each in features.maps) / 2**19
        rows_per_sample = statistics.mean(len(spec.windows((record.width, record.height))) for record in val[:100])
        values_per_row = sum(each.numel() for each in named_outputs(outputs).values())
        rows = max(min(self._affordable_val_rows(plan), _MAX_VAL_OUTPUTS / values_per_row), _MIN_VAL_ROWS)
        plan.val_samples = min(plan.val_samples, max(int(rows / rows_per_sample), 2))

    def fit(self, context: RunContext, validator: Validator, initial: InitialWeights) -> dict[StageName, StagePlan]:
        core, chain = self.config.core, checked_chain(context, augments_features=self.augments_features)
        if core.qat and self._trains_head_only(initial):
            raise LenscastError("core.qat trains the backbone, so core.epoch_num and backbones.trainable cannot be 0.")
        if core.epoch_num == 0 and initial.includes_head:  # the weights are only validated, and the stage is skipped
            return {"fine-tune": self._plan_fine_tuning(context, chain, initial)}
        return self._plan_stages(context, chain, initial)

    def _plan_stages(self, context: RunContext, chain: Chain, initial: InitialWeights) -> dict[StageName, StagePlan]:
        if self.config.core.epoch_num == 0:
            raise LenscastError("This task trains its head and backbone together. Set core.epoch_num to 1 or more.")
        return {"fine-tune": self._plan_fine_tuning(context, chain, initial)}

    def _plan_fine_tuning(
        self, context: RunContext, chain: Chain, initial: InitialWeights, share: float = 1
    ) -> StagePlan:
        """`share` is the stage's part of the compute budget. It is less than 1 if the head was trained first."""
        core, trainable = self.config.core, self._trainable(initial)
        gflop, cost = share * self._budget_gflop(context.plan), JointStage.cost(context.plan, trainable)
        steps, validate_every = self._stage_length(context, gflop, cost, len(context.train))
        lr = context.network.backbone.lr * self.preset.lr_multiplier if initial.pretrained else HEAD_LR
        head_lr = HEAD_LR if share == 1 and not initial.includes_head else HEAD_LR / 3
        return self.stage_plan(
            chain,
            initial,
            steps=steps,
            validate_every=validate_every,
            trainable=trainable,
            lr=core.lr or self.default_lr(lr),
            head_lr=core.lr or self.default_lr(head_lr),
        )

    def _budget_gflop(self, plan: Plan) -> float:
        if (minutes := self.config.core.minutes) is None:
            return 1000 * self.preset.tflop
        return plan.speed * max(60 * minutes - _STARTUP_SECONDS, 30 * minutes)

    def _affordable_val_rows(self, plan: Plan) -> float:
        return VALIDATION_SHARE / _MIN_VALIDATIONS * self._budget_gflop(plan) / (plan.gflop + plan.head_gflop)

    def _trainable(self, initial: InitialWeights) -> float:
        trainable = self.config.backbones.trainable
        return trainable if trainable is not None else self.preset.trainable if initial.pretrained else 1

    def _trains_head_only(self, initial: InitialWeights) -> bool:
        return self.config.core.epoch_num == 0 or self._trainable(initial) == 0

    def _stage_length(self, context: RunContext, gflop: float, cost: StageCost, samples: int) -> tuple[int, int]:
        """Returns the number of steps that `gflop` pays for, and the number of steps between validations."""
        core, batch_size = self.config.core, context.global_batch_size
        steps_per_epoch = math.ceil(samples / batch_size)
        if core.epoch_num:
            return core.epoch_num * steps_per_epoch, steps_per_epoch
        steps = max(1, int((1 - VALIDATION_SHARE) * gflop / (cost.training * batch_size)))
        if not core.minutes:
            steps = min(steps, self._max_steps(context, samples))
        validations = VALIDATION_SHARE * steps * batch_size * cost.training / (context.val.rows * cost.validation)
        return steps, math.ceil(steps / min(max(int(validations), _MIN_VALIDATIONS), _MAX_VALIDATIONS))

    def _max_steps(self, context: RunContext, samples: int) -> int:
        steps_per_epoch = math.ceil(samples / context.plan.seen / context.global_batch_size)
        return max(self.preset.epochs * steps_per_epoch, self.preset.min_steps)
