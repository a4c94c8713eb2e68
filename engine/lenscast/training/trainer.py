"""The trainer runs the stages that a run's recipe plans, and resumes them from checkpoints."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import torch

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.loss import Criterion
from lenscast.models.device import device_name
from lenscast.models.state_file import load_state, tensor_checksum
from lenscast.runs.events import Started
from lenscast.runs.plan import StageName, StagePlan
from lenscast.runs.student_threshold import carry_threshold
from lenscast.training import preflight
from lenscast.training.hooks.checkpoints import Checkpointer
from lenscast.training.hooks.distillation import Teacher
from lenscast.training.hooks.ema import ModelEma
from lenscast.training.hooks.qat import FakeQuantization
from lenscast.training.hooks.schedule import DataWaitTimer, ProgressReporter, Scheduler
from lenscast.training.loop import Batch, Diverged, Hook, Loop
from lenscast.training.recipes.base import Stage
from lenscast.training.recipes.student import inherit_weights
from lenscast.training.setup import RunSetup
from lenscast.training.unfamiliar import budget_share, fit_unfamiliar, set_familiar
from lenscast.training.validation import ValidationHook, Validator


class Trainer:
    """Subclass it, override `criterion`, `optimizer`, `hooks` or `prepare`, and name the class in `core.trainer`.

    Those methods may use `config`, `network` and `device`.
    """

    _stage: Stage  # the current one
    _validator: Validator
    _frozen_checksum: int | None = None  # of the backbone that the recipe's `summaries` came from

    def __init__(self, setup: RunSetup) -> None:
        self._setup, self._context = setup, setup.build_context()
        self.config, self.network, self.device = self._context.config, self._context.network, self._context.device
        self._unfrozen = {parameter for parameter in self.network.parameters() if parameter.requires_grad}

    def criterion(self) -> Criterion:
        """Returns the loss, as a function of a batch's outputs and targets."""
        return self._context.task.criterion()

    def optimizer(self) -> torch.optim.Optimizer:
        """Returns a new optimiser for the current stage. The schedule scales each group's learning rate."""
        return self._stage.optimizer()

    def hooks(self) -> list[Hook]:
        """Returns the hooks that the config switches on."""
        core = self.config.core
        custom = core.hooks or []
        if not isinstance(custom, list | tuple) or not all(isinstance(hook, Hook) for hook in custom):
            raise LenscastError("core.hooks should be a list of lenscast.Hook objects, as in [MyHook()].")
        hooks = self._stage.hooks()
        if core.qat and self._stage.plan.trainable:
            hooks.append(FakeQuantization(self.network.backbone))
        if core.ema:
            hooks.append(ModelEma(self.network, core.ema_decay))
        return [*hooks, *custom]

    def prepare(self, batch: Batch) -> Batch:
        """Receives each batch of fine-tuning just before its step."""
        return batch

    def train(self) -> None:
        context, checkpoint, criterion = self._context, self._setup.checkpoint, self.criterion()
        if isinstance(criterion, torch.nn.Module):
            criterion = criterion.to(self.device)
        self._validator = Validator(context, criterion, self._publish_score)
        self._log_start(checkpoint["step"] if checkpoint else 0)
        if context.group.is_main:
            set_familiar(context.run, None)
        try:
            if not checkpoint:
                context.plan.set_stages(context.group.run_on_main(self._start_recipe))
            stages = list(context.plan.stages.items())
            first = list(context.plan.stages).index(checkpoint.get("stage", "fine-tune")) if checkpoint else 0
            for number, (name, plan) in enumerate(stages[first:], first):
                if checkpoint and number == first:
                    self._run_stage(name, plan, checkpoint, resumed=True)
                else:
                    self._run_stage(name, plan, self._take_initial_weights() if number == 0 else None)
            if not context.group.broadcast(context.run.has_model):
                raise Diverged("The validation loss was never a number. Check the loss function, or lower core.lr.")
            if context.group.is_main:
                self._validator.tune_thresholds()
            self._fit_unfamiliar()
            teacher = self._setup.student_of
            if teacher and context.group.is_main and (message := carry_threshold(context.run, teacher)):
                context.log.notice(message)
        except (Cancelled, Diverged):  # the model that is kept can be used like any other
            self._fit_unfamiliar()
            raise
        finally:
            if context.group.is_main and context.log.images_per_s:
                context.run.update(images_per_s=context.log.images_per_s)

    def _fit_unfamiliar(self) -> None:
        context, backbone = self._context, self.network.backbone
        if not (context.group.is_main and context.run.has_model):
            return
        if stage := getattr(self, "_stage", None):
            self.network.load_state_dict(load_state(context.run.model_path))
            if context.train.summaries and tensor_checksum(backbone.state_dict()) != self._frozen_checksum:
                context.train.summaries.clear()
                context.val.summaries.clear()
        with stage.running() if stage else nullcontext():  # which may have cached features
            fit_unfamiliar(context, self._validator.inference)

    def _publish_score(self, score: float) -> None:
        """Users' hooks read the latest score from `core.acc`. Training itself never does."""
        self.config.core.acc = score

    def _log_start(self, step: int) -> None:
        context, plan = self._context, self._context.plan
        processes = f"{context.group.size} × " if context.group.size > 1 else ""
        started = Started(
            step=step,
            device=processes + device_name(self.device),
            precision=plan.precision,
            backbone=plan.backbone,
            image_size=plan.image_size,
            metric=context.evaluator.metric,
            higher_is_better=context.evaluator.higher_is_better,
            train_samples=len(context.train),
            val_samples=len(context.val),
        )
        context.log.write(started)

    def _start_recipe(self) -> dict[StageName, StagePlan]:
        """Runs the checks and all fitting that needs no loop, and saves the plans of the stages that follow."""
        context, recipe, initial = self._context, self._setup.recipe, self._setup.initial_weights
        if self.config.core.student and not initial.includes_head:
            inherit_weights(context)
        elif self.config.core.teacher:
            Teacher(context)  # refuses an unsuitable teacher before any work
        if recipe.needs_gradients(context.plan):
            preflight.try_step(context, self._validator.criterion)
        preflight.try_conversions(context)
        for warning in context.train.warnings():
            context.log.notice(warning)
        context.plan.set_stages(recipe.fit(context, self._validator, initial))
        if context.plan.stages and context.train.summaries:
            self._frozen_checksum = tensor_checksum(self.network.backbone.state_dict())
        tuning, earlier = context.plan.fine_tuning, initial.run and initial.run.record.plan
        if tuning and initial.checkpoint and earlier and earlier.fine_tuning:
            tuning.trainable = earlier.fine_tuning.trainable  # the optimiser's state belongs to those layers
        context.run.update(plan=context.plan)
        return context.plan.stages

    def _take_initial_weights(self) -> dict[str, Any] | None:
        """Gives every process the weights that the first stage starts from, and returns their checkpoint, if any."""
        group, initial = self._context.group, self._setup.initial_weights
        state = load_state(initial.checkpoint) if initial.checkpoint else None
        if state:
            with _explaining_mismatch():
                self.network.load_state_dict(state["network"])
        elif group.size > 1:
            weights = {name: value.cpu() for name, value in self.network.state_dict().items()}
            weights, scores = group.broadcast((weights, self._validator.state_dict()))
            self.network.load_state_dict(weights)
            self._validator.load_state_dict(scores)
        if initial.includes_head:
            self._validator.validate("start")
        return state

    def _run_stage(self, name: StageName, plan: StagePlan, state: dict[str, Any] | None, resumed: bool = False) -> None:
        """`state` is a checkpoint: this run's own if it is `resumed`, or else that of the run which it continues."""
        context, validator, core = self._context, self._validator, self.config.core
        if state and resumed:
            with _explaining_mismatch():
                self.network.load_state_dict(state["network"])
        self._stage = stage = self._setup.recipe.stages[name](context, plan)
        if stage.is_skipped:
            return
        stage.freeze(self._unfrozen)

        reserve = None if core.minutes is None else stage.validation_seconds(validator.inference)
        scheduler = Scheduler(
            context,
            plan.steps,
            core.schedule,
            core.warmup,
            reserve=reserve,
            fill=stage.fills_time_budget and not core.epoch_num,
            share=plan.share * (1 - budget_share(context, reserve or 0)),
            overhead=stage.overhead,
        )
        reporter = ProgressReporter(scheduler, name, stage.title, core.log_every)
        validation = ValidationHook(validator, scheduler, name, plan.validate_every)
        checkpointer = Checkpointer(validator, name, stage.batches.order.steps_per_epoch, plan.validate_every)
        self.network.train()
        loop = Loop(
            stage.model(),
            self.optimizer(),
            stage.criterion(validator.criterion),
            self.device,
            precision=context.plan.precision,
            hooks=[scheduler, reporter, *self.hooks(), validation, checkpointer, DataWaitTimer(reporter)],
            clip=core.clip_grad,
            micro_batch_size=context.plan.batch_size,
            notify=context.log.notice,
            group=context.group,
        )
        if state:
            with _explaining_mismatch():
                loop.load_state_dict(state["loop"])
            if resumed:
                loop.done, context.log.step = state["done"], state["step"]
                validator.load_state_dict(state)
            state.clear()  # it is as large as the network and the optimiser together
        if not resumed:
            if core.qat and plan.trainable:
                validator.best = None  # only a model that was trained for INT8 may be kept
            if stage.starts_with_checkpoint:
                checkpointer.save(loop)

        earlier_best = validator.best
        with stage.running():
            with closing(stage.batches.starting_at(loop.step)) as batches:
                loop.run(map(self.prepare, batches) if stage.feeds_network else batches)
            if checkpointer.stopped and not context.group.broadcast(context.run.has_model):
                validation.validate(loop)  # after the checkpoint, so that it does not affect a resumed run
        context.log.images_per_s = reporter.images_per_s or context.log.images_per_s
        if checkpointer.stopped:
            raise Cancelled
        if earlier_best and validator.best is earlier_best and not resumed:
            context.log.notice("Validation did not prefer the fine-tuned weights, so the earlier ones are kept.")


@contextmanager
def _explaining_mismatch() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, KeyError) as error:
        raise LenscastError(
            "The checkpoint does not fit this network and optimiser. To take only its weights, set core.model_path "
            f"to its run. ({str(error).splitlines()[-1].strip()})"
        ) from error
