"""The interfaces of a recipe and of its stages. The trainer and set-up know a recipe only through these."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple

import torch
from torch import nn

from lenscast.aug import Chain
from lenscast.backbones.base import Features
from lenscast.config import Config
from lenscast.labels.records import Record
from lenscast.loss import Criterion
from lenscast.models.network import Network
from lenscast.runs.plan import Plan, StageName, StagePlan
from lenscast.runs.presets import Preset
from lenscast.runtime.signature import Signature
from lenscast.training.context import RunContext
from lenscast.training.data.batches import StageBatches
from lenscast.training.hooks.distillation import Distillation, ignoring_unlabelled
from lenscast.training.hooks.schedule import Overhead
from lenscast.training.inference import Inference
from lenscast.training.initial_weights import InitialWeights
from lenscast.training.loop import Hook
from lenscast.training.optim.optimizer import build_optimizer, freeze_backbone
from lenscast.training.validation import Validator

_SGD_LR_MULTIPLIER = 10  # default learning rates are stated for AdamW


class StageCost(NamedTuple):
    """The cost of one sample, in GFLOP."""

    training: float
    validation: float


class Stage:
    """A part of a recipe that the trainer runs in its loop, with hooks and checkpoints. This one fine-tunes."""

    batches_class: ClassVar[type[StageBatches]] = StageBatches
    feeds_network: ClassVar[bool] = True  # its batches are the network's own inputs, so `Trainer.prepare` gets them
    fills_time_budget: ClassVar[bool] = True  # it takes more than its planned steps if there is time

    def __init__(self, context: RunContext, plan: StagePlan) -> None:
        self.context, self.plan = context, plan
        self.batches = self.batches_class(context, plan)

    @classmethod
    def cost(cls, plan: Plan, trainable: float) -> StageCost:
        """`trainable` is the fraction of the backbone that learns. A backward pass costs two forward passes."""
        return StageCost(plan.gflop * (1 + 2 * trainable), plan.gflop)

    @property
    def title(self) -> str:
        return "Fine-tuning" if self.plan.pretrained else "Training"

    @property
    def is_skipped(self) -> bool:
        return self.context.config.core.epoch_num == 0

    @property
    def starts_with_checkpoint(self) -> bool:
        """Whether it follows work that saves no checkpoint, and that a resumed run should not repeat."""
        return False

    def model(self) -> nn.Module:
        """Returns the module that takes this stage's batches."""
        return self.context.network

    def freeze(self, unfrozen: Set[nn.Parameter]) -> None:
        """Freezes the backbone's parameters that this stage does not train. It never trains one outside `unfrozen`."""
        freeze_backbone(self.context.network.backbone, self.plan.trainable, unfrozen)

    def optimizer(self) -> torch.optim.Optimizer:
        return build_optimizer(self.context, self.plan, self.plan.head_lr or self.plan.lr)

    def criterion(self, criterion: Criterion) -> Criterion:
        """Returns the training loss, given the run's loss for labelled samples."""
        return ignoring_unlabelled(criterion) if self.context.labelled_count < len(self.context.train) else criterion

    def hooks(self) -> list[Hook]:
        """Returns the hooks that add to the loss."""
        return [Distillation(self.context)] if self.context.config.core.teacher else []

    def running(self) -> AbstractContextManager[object]:
        """The steps and their validations run inside this context."""
        return nullcontext()

    def overhead(self) -> Overhead:
        return Overhead()

    def validation_seconds(self, inference: Inference) -> float:
        """Estimates the time of a validation, which a time budget has to reserve."""
        return self.context.val.rows * inference.measure_speed()


class Recipe(ABC):
    """A way to fit a model. Set-up calls the planning methods in their order here, and then the trainer calls `fit`."""

    stages: ClassVar[Mapping[StageName, type[Stage]]] = {}  # all that `fit` may plan

    def __init__(self, config: Config, preset: Preset) -> None:
        self.config, self.preset = config, preset

    def affordable_size(self, plan: Plan, samples: int) -> int:
        """Returns the side of the largest square input that the run can pay for."""
        return self.preset.size(plan.backbone, samples)

    def adapt_to_time(self, plan: Plan, train: Sequence[Record], seconds: float) -> None:  # noqa: B027
        """May change the backbone and the input size to suit a time budget, before the network is built."""

    def complete_plan(  # noqa: B027
        self,
        plan: Plan,
        network: Network,
        features: Features,
        signature: Signature,
        val: Sequence[Record],
        initial: InitialWeights,
    ) -> None:
        """Adds to a new run's plan what depends on the network. `features` are the backbone's for one sample."""

    def needs_gradients(self, plan: Plan) -> bool:
        """Whether the run is sure to take steps, in which case one is tried before any other work."""
        return bool(self.stages)

    @abstractmethod
    def fit(self, context: RunContext, validator: Validator, initial: InitialWeights) -> dict[StageName, StagePlan]:
        """Fits whatever needs no training loop, and returns the plans of the stages that the trainer is to run.

        Only the main process calls it. A model that is fitted here is kept by calling `validator.validate`.
        """

    @property
    def optimizer_name(self) -> str:
        return self.config.core.optimizer or self.preset.optimizer

    def default_lr(self, for_adamw: float) -> float:
        return for_adamw * (_SGD_LR_MULTIPLIER if self.optimizer_name == "sgd" else 1)

    def stage_plan(self, chain: Chain, initial: InitialWeights, **fields: Any) -> StagePlan:
        return StagePlan(chain=str(chain), pretrained=initial.pretrained, optimizer=self.optimizer_name, **fields)
