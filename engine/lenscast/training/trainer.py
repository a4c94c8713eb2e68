"""The trainer: the head first, then as much fine-tuning as the run is allowed."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

import torch

from lenscast.aug import Chain
from lenscast.core.errors import Cancelled, LenscastError
from lenscast.loss.choice import Criterion
from lenscast.models.device import describe
from lenscast.models.state_file import load_state
from lenscast.runs.events import Started
from lenscast.runs.plan import FineTuning
from lenscast.training import budget, preflight
from lenscast.training.data.batches import Batches
from lenscast.training.data.feature_augment import HeadAlone
from lenscast.training.hooks.checkpoints import Checkpoints, saved_best
from lenscast.training.hooks.distillation import Distillation, on_labelled
from lenscast.training.hooks.ema import Averaging
from lenscast.training.hooks.qat import Rounding
from lenscast.training.hooks.schedule import Pace, Reporter, Resting
from lenscast.training.hooks.validation import Validation
from lenscast.training.loop import Batch, Diverged, Hook, Loop
from lenscast.training.optim.optimizer import freeze, make_optimiser
from lenscast.training.planning import is_familiar
from lenscast.training.recipes.aug_check import checked_chain
from lenscast.training.recipes.frozen_maps import FrozenMaps
from lenscast.training.recipes.linear_probe import fit_frozen
from lenscast.training.recipes.stages import Stages
from lenscast.training.setup import Opening


class Trainer:
    """Subclass it, override `criterion`, `optimizer`, `hooks` or `prepare`, and name the class in `core.trainer`.

    Those methods may use `config`, `network` and `device`.
    """

    _stage: FineTuning  # the one under way

    def __init__(self, opening: Opening) -> None:
        self._session, self._opening, self._chain = opening.session(), opening, opening.chain
        self.config, self.network, self.device = self._session.config, self._session.network, self._session.device
        self._learning = {parameter for parameter in self.network.parameters() if parameter.requires_grad}

    def criterion(self) -> Criterion:
        """The loss, as a function of a batch's outputs and targets."""
        return self._session.task.criterion()

    def optimizer(self) -> torch.optim.Optimizer:
        """For each stage that is taken in steps. The schedule scales each group's rate."""
        return make_optimiser(self._session, self._stage)

    def hooks(self) -> list[Hook]:
        """Those that the config switches on."""
        core = self.config.core
        own = core.hooks or []
        if not isinstance(own, list | tuple) or not all(isinstance(hook, Hook) for hook in own):
            raise LenscastError("core.hooks should be a list of lenscast.Hook objects, as in [MyHook()].")
        hooks: list[Hook] = [Distillation(self._session)] if core.teacher else []
        if core.qat and self._stage.trainable:
            hooks.append(Rounding(self.network.backbone))
        if core.ema:
            hooks.append(Averaging(self.network, core.ema_decay))
        return [*hooks, *own]

    def prepare(self, batch: Batch) -> Batch:
        """Sees each batch of fine-tuning just before its step."""
        return batch

    def train(self) -> None:
        session = self._session
        saved, criterion = self._opening.saved, self.criterion()
        session.criterion = criterion.to(self.device) if isinstance(criterion, torch.nn.Module) else criterion
        self._announce(saved["step"] if saved else 0)
        try:
            if not saved:
                session.plan.head_training, session.plan.fine_tuning = session.team.by_chief(self._begin)
            stages = list(session.plan.stages.items())
            first = list(session.plan.stages).index(saved.get("stage", "fine-tune")) if saved else 0
            for number, (name, self._stage) in enumerate(stages[first:], first):
                self._learn(name, saved if number == first else None, opens=number == 0 and not saved)
            if not session.team.from_chief(session.run.has_model):
                raise Diverged("The validation loss was never a number. Check the loss function, or lower core.lr.")
            if session.team.is_chief:
                session.settle_thresholds()
        finally:
            if session.team.is_chief and session.images_per_s:
                session.run.update(images_per_s=session.images_per_s)

    def _announce(self, step: int) -> None:
        session, plan = self._session, self._session.plan
        team = f"{session.team.size} × " if session.team.size > 1 else ""
        started = Started(
            step=step,
            device=team + describe(self.device),
            precision=plan.precision,
            backbone=plan.backbone,
            image_size=plan.image_size,
            metric=session.decoder.metric,
            higher_is_better=session.decoder.higher_is_better,
            train_samples=len(session.train),
            val_samples=len(session.val),
        )
        session.journal.write(started)

    def _begin(self) -> tuple[FineTuning | None, FineTuning | None]:
        """The chief's work before the stages that are taken in steps, and its plans for those."""
        session, core, origin = self._session, self.config.core, self._opening.origin
        if core.teacher:
            Distillation(session)  # refuses an unfit teacher now
        if budget.is_asked_for(self.config) or not session.plan.fitted:
            preflight.try_step(session, self._chain)
        preflight.try_conversions(session)
        if session.preset.in_steps:
            for warning in session.train.warnings():
                session.journal.notice(warning)
            head, plan = Stages(session, str(checked_chain(session, self._chain)), origin).plan()
        else:
            head, plan = None, self._fit()
        earlier = origin.run and origin.run.record.plan
        if plan and origin.checkpoint and earlier and earlier.fine_tuning:
            plan.trainable = earlier.fine_tuning.trainable  # the optimiser's state is that of those layers
        session.plan.head_training, session.plan.fine_tuning = head, plan
        session.run.update(plan=session.plan)
        return head, plan

    def _fit(self) -> FineTuning | None:
        """Fits a head at once where that can be done, and plans the fine-tuning, if there is to be any."""
        session, core, origin = self._session, self.config.core, self._opening.origin
        chain = fit_frozen(session, self._chain) if session.plan.fitted else checked_chain(session, self._chain)
        if core.epoch_num == 0 and not (session.plan.fitted or origin.whole):
            raise LenscastError("This network has no head that can be fitted alone. Set core.epoch_num to 1 or more.")
        return None if chain is None else budget.plan_fine_tuning(session, str(chain), origin.pretrained)

    def _learn(self, name: str, saved: dict[str, Any] | None, opens: bool) -> None:
        """One stage, from its checkpoint if there is one. That which `opens` a run takes over from its origin."""
        session, core, plan = self._session, self.config.core, self._stage
        origin = self._opening.origin if opens else None
        continued = load_state(origin.checkpoint) if origin and origin.checkpoint else None
        if state := saved or continued:
            self._fitting(lambda: self.network.load_state_dict(state["network"]))
        elif session.team.size > 1 and opens:
            weights = {name: value.cpu() for name, value in self.network.state_dict().items()}
            weights, session.best, core.acc = session.team.from_chief((weights, session.best, core.acc))
            self.network.load_state_dict(weights)
        if origin and origin.whole:
            session.validate("start", session.val_outputs())
        if core.epoch_num == 0 and name != "head":
            return
        freeze(session, plan.trainable, self._learning)

        batches = Batches(session, plan, Chain(plan.chain, catalog=self._chain.catalog))
        maps = FrozenMaps(session, plan.views * len(batches.chosen) + session.val.rows) if plan.views else None
        spare = None if core.minutes is None else 0 if maps else session.val.rows * session.time_forward()
        pace = Pace(session, plan.steps, core.schedule, core.warmup, spare, fill=core.epoch_num in (None, 0))
        pace.share = plan.share
        if maps:
            pace.aside = lambda: (maps.seconds, maps.seconds_due)
        message = "Training the head" if maps else "Fine-tuning" if plan.pretrained else "Training"
        reporter = Reporter(session, pace, name, message, core.log_every)
        validation = Validation(session, pace, name, plan.validate_every)
        checkpoints = Checkpoints(session, name, batches.order.steps_per_epoch, plan.validate_every)
        self.network.train()
        loop = Loop(
            session.team.wrap(
                HeadAlone(self.network) if maps else self.network, self.device, not is_familiar(session.plan)
            ),
            self.optimizer(),
            on_labelled(session.criterion) if session.labelled < len(session.train) else session.criterion,
            self.device,
            precision=session.plan.precision,
            hooks=[pace, reporter, *self.hooks(), validation, checkpoints, Resting(reporter)],
            clip=core.clip_grad,
            chunk=session.plan.batch_size,
            notify=session.journal.notice,
        )
        if state:
            self._fitting(lambda: loop.load_state_dict(state["loop"]))
        if saved:
            loop.done, session.step, core.acc = (saved[key] for key in ("done", "step", "acc"))
            session.best = saved_best(saved, session.run)
        elif core.qat and plan.trainable:
            session.best = None  # only a model that was trained for INT8 will do
        if state:
            state.clear()  # as large as the network and the optimiser together
        if not saved and session.plan.fitted:
            checkpoints.save(loop)

        before = session.best
        with maps.standing_in() if maps else nullcontext():
            with closing(batches.starting_at(loop.step)) as coming:
                loop.run(coming if maps else map(self.prepare, coming))
            if checkpoints.stopped and not session.team.from_chief(session.run.has_model):
                validation.validate(loop)  # after the checkpoint, so that it has no bearing on a resumed run
        session.images_per_s = reporter.images_per_s or session.images_per_s
        if checkpoints.stopped:
            raise Cancelled
        if before and session.best is before and not saved:
            session.journal.notice("Validation did not prefer the fine-tuned weights, so the earlier ones are kept.")

    def _fitting(self, load: Callable[[], object]) -> None:
        try:
            load()
        except (RuntimeError, ValueError, KeyError) as error:
            raise LenscastError(
                "The checkpoint does not fit this network and optimiser. To take only its weights, set core.model_path "
                f"to its run. ({str(error).splitlines()[-1].strip()})"
            ) from error
