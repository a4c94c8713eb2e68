"""Builds a run's samples, plan and network from its config, and refuses whatever cannot work before training starts."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import torch

from lenscast.backbones.base import Features
from lenscast.backbones.download import DownloadError
from lenscast.backbones.shortcuts import keep_blocks
from lenscast.config import Config, resolve
from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.importing.warnings import partial_imports
from lenscast.datasets.loading.project_chain import project_chain
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.datasets.renames import names_at_training, with_training_names
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind, TaskSpec
from lenscast.models.device import avoid_cpu_crash, configure_device, pick_device, pick_precision, why_gpu_is_unused
from lenscast.models.load import load_run, resolve_model_path
from lenscast.models.network import Network, profile_backbone
from lenscast.models.student import new_student, teacher_model
from lenscast.runs.folders import output_dir_warnings
from lenscast.runs.holdout import hold_out, unrelated, with_original_splits
from lenscast.runs.plan import Plan
from lenscast.runs.presets import load_preset
from lenscast.runs.run import Run, data_digest, git_state
from lenscast.runs.run_config import stored_form
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.signature import Signature
from lenscast.training.context import RunContext
from lenscast.training.data.sources import DenseData, ImageData, SplitData, TableData
from lenscast.training.data.text_lines import TextLineData
from lenscast.training.distributed import DistributedGroup
from lenscast.training.hooks.checkpoints import newest_checkpoint
from lenscast.training.hooks.distillation import match_teacher_framing
from lenscast.training.initial_weights import InitialWeights, pin_paths
from lenscast.training.planning import DINOV2_BASE, DINOV2_SMALL, choose_backbone, measure_gflop_per_second
from lenscast.training.recipes import RECIPES
from lenscast.training.recipes.student import StudentRecipe
from lenscast.training.run_log import RunLog

_MAX_VAL_IMAGES = 5000  # they give accuracy to within a point, and their features fit in memory
_ENOUGH_GOOD, _CLEARLY_GOOD = 100, 0.8  # pictures; and a score, as a fraction of the threshold
_SPLIT_SETTINGS = "val_fraction", "test_fraction", "split_seed", "group"


class _RunRecords(NamedTuple):
    train: list[Record]
    val: list[Record]
    unlabelled: list[Record]


class RunSetup:
    def __init__(self, run: Run, config: Config, group: DistributedGroup, log: RunLog) -> None:
        self.run, self.config, self.group, self.log = run, config, group, log
        self.project, self.spec = run.project, TASKS[run.task]
        if config.core.student and not config.core.teacher:
            raise LenscastError("core.student makes a copy of core.teacher, which is not set. Use 'lenscast shrink'.")
        if config.core.student_blocks and not config.core.student:
            raise LenscastError("core.student_blocks applies only with core.student. Use 'lenscast shrink'.")
        if not run.record.plan:
            _check_split_settings(run, config)
            pin_paths(self.project, config)
            run.classes = (self.student_of or self.project).classes  # they may have changed while the run was queued
        self.device = pick_device(config.core.device, group.local_rank if group.size > 1 else None)
        self.task = self.spec.task(config, run.classes)
        self.task.criterion()  # refuses an unsuitable loss before any work
        self.preset = load_preset(config.core.preset, run.task, self.device.type != "cpu")
        recipe = RECIPES[self.spec.recipe]
        self.recipe = (StudentRecipe if config.core.student and recipe.stages else recipe)(config, self.preset)
        self.chain = project_chain(self.project, config)
        self.checkpoint: dict[str, Any] | None = None  # to resume from

    @cached_property
    def student_of(self) -> Run | None:
        """The run that this one is a small copy of."""
        core = self.config.core
        return Run(resolve_model_path(core.teacher, self.project)) if core.student and core.teacher else None

    @cached_property
    def initial_weights(self) -> InitialWeights:
        """Do not use this when resuming from a checkpoint, because its files may be gone by then."""
        return InitialWeights(self.project, self.config)

    def build_context(self) -> RunContext:
        """The main process goes first, and saves the plan that the others follow."""
        configure_device(self.device)
        if not self.group.is_main:
            self.group.barrier()
        records, stored = self._select_records(), self.run.record
        digest = data_digest(*records)
        backbone = stored.plan.backbone if stored.plan else self._choose_backbone()
        self.preset = self.recipe.preset = load_preset(
            self.config.core.preset, self.run.task, self.device.type != "cpu", backbone
        )
        plan = stored.plan or self._new_plan(records, backbone)
        self.checkpoint = newest_checkpoint(self.run, self.group, self.log) if plan.stages else None
        try:
            network, features, signature = self._build_network(plan, records.train, stored.signature)
        except DownloadError:
            if stored.plan or self.config.backbones.name or plan.backbone != DINOV2_BASE:
                raise
            plan.backbone = DINOV2_SMALL
            network, features, signature = self._build_network(plan, records.train, None)
            self.log.notice(f"The weights of {DINOV2_BASE} could not be downloaded; using {DINOV2_SMALL}.")
        train, warnings = self.task.filter_trainable(signature, records.train, records.val)
        if not stored.plan:
            self.recipe.complete_plan(plan, network, features, signature, records.val, self.initial_weights)
            if plan.val_samples < len(records.val):
                warnings.append(f"Training validates on {plan.val_samples:,} of the {len(records.val):,} pictures.")
            warnings += partial_imports(self.project) + output_dir_warnings(self.project, self.run.folder, self.config)
            if self.config.core.device == "auto" and self.device.type == "cpu" and (reason := why_gpu_is_unused()):
                warnings.append(str(reason))
            for warning in warnings:
                self.log.notice(warning)
            git = None if self.config.core.disable_git else git_state(self.project.folder)
            settled = {"plan": plan, "signature": signature, "classes": self.run.classes, **stored_form(self.config)}
            self.run.update(data_digest=digest, git=git, **settled)
        elif digest != stored.data_digest:
            self.log.notice("The project's samples, labels or splits have changed since this run began.")
        if self.group.is_main:
            self.group.barrier()

        val = [records.val[at] for at in sorted(fixed_permutation(len(records.val))[: plan.val_samples])]
        data, shared = _data_class(self.spec), (self.project, self.config, self.task, signature)
        return RunContext(
            run=self.run,
            project=self.project,
            config=self.config,
            plan=plan,
            task=self.task,
            evaluator=evaluator_for(signature),
            network=network.place(self.device),
            chain=self.chain,
            train=data(*shared, train + records.unlabelled, self.device, plan.crop),
            labelled_count=len(train),
            val=data(*shared, val, self.device),
            device=self.device,
            group=self.group,
            log=self.log,
        )

    def _select_records(self) -> _RunRecords:
        if self.group.is_main:
            verify_samples(
                self.project, self.log.progress
            )  # finishes an interrupted import, and excludes damaged files
        (train, val, unlabelled), classes = _RunRecords([], [], []), self.run.classes
        held_out = []
        if gone := set(classes) - set(self.project.classes) - set(names_at_training(self.project, classes).values()):
            raise LenscastError(
                f"The class '{min(gone)}' has been merged or removed since {self.run.name} began. Undo that to resume "
                "it, or train a new run."
            )
        for record in with_training_names(
            self.project, classes, with_original_splits(self.run, self.project.index.records())
        ):
            if record.split in ("val", "test"):
                held_out.append(record)
            if self.task.is_labelled(self.project, record):
                if record.split != "test":
                    (train if record.split != "val" and self.task.may_learn_from(record) else val).append(record)
            elif self.config.core.teacher and record.split not in ("val", "test"):
                unlabelled.append(record)
        if not (train or (val and self.spec.good_only)):  # that task says itself what it lacks
            raise LenscastError("The project has no labelled samples to train on. Label some, or import labelled data.")
        for warning in self.task.check_data(train):
            self.log.notice(warning)
        count, unlabelled = len(unlabelled), unrelated(self.project, self.config, unlabelled, held_out + val)
        if related := count - len(unlabelled):
            self.log.notice(f"Unlabelled samples that are too like a validation or test one are left out: {related:,}.")
        if self.spec.good_only and self.student_of:
            unlabelled = self._passed_by(self.student_of, unlabelled, _ENOUGH_GOOD - len(train))
        val, notice = hold_out(self.run, self.config, train + unlabelled, val, store=self.group.is_main)
        if notice:
            self.log.notice(notice)
        return _RunRecords(train, val or train, unlabelled)

    def _passed_by(self, teacher: Run, unlabelled: list[Record], wanted: int) -> list[Record]:
        """Returns unlabelled pictures that the teacher passes with room to spare, to add to too few good ones."""
        if wanted <= 0 or not unlabelled:
            return []
        model, passed = load_run(teacher, self.config.core.device), []
        tried = [unlabelled[at] for at in fixed_permutation(len(unlabelled))[:wanted]]
        for done, record in enumerate(tried):
            self.log.progress("Asking the teacher", done, len(tried))
            answer = model.predict(record.path)
            if answer["passes"] and answer["score"] < _CLEARLY_GOOD * model.signature.thresholds["score"]:
                passed.append(record)
        return passed

    def _choose_backbone(self) -> str:
        initial = self.initial_weights
        name = choose_backbone(self.config, self.preset, initial.run.record.plan if initial.run else None)
        return initial.usable_backbone(name, self.preset.backbone, self.log)

    def _new_plan(self, records: _RunRecords, backbone: str) -> Plan:
        core, earlier_run = self.config.core, self.initial_weights.run
        earlier = earlier_run.record.plan if earlier_run else None
        plan = Plan(
            backbone=backbone,
            blocks=core.student_blocks or (earlier.blocks if earlier else None),
            precision=pick_precision(self.device, core.precision),
            batch_size=core.train_batch_size or self.preset.batch_size or self.task.batch_size,
            processes=self.group.size,
            val_samples=len(records.val),
        )
        if core.minutes:
            plan.speed = measure_gflop_per_second(self.device, plan.precision)
        if self.student_of:  # it validates on the teacher's samples, so that their scores compare
            theirs, _ = teacher_model(self.student_of)
            plan.image_size = core.image_size or theirs.image_size
            plan.val_samples = min(plan.val_samples, theirs.val_samples or _MAX_VAL_IMAGES)
        elif self.spec.input != InputKind.TABLE:
            labelled = records.train + records.val
            inputs = math.ceil(len(labelled) * self.task.seen_share(labelled))
            affordable = self.recipe.affordable_size(plan, inputs)
            plan.image_size = core.image_size or self.task.choose_size(labelled, affordable, earlier)
            plan.val_samples = min(plan.val_samples, _MAX_VAL_IMAGES)
        elif core.precision == "auto":
            plan.precision = "fp32"  # a table's network is too small to get faster, and its inputs need their digits
        if core.minutes:
            self.recipe.adapt_to_time(plan, records.train, 60 * core.minutes - self.log.seconds)
        return plan

    def _build_network(
        self, plan: Plan, train: list[Record], signature: Signature | None
    ) -> tuple[Network, Features, Signature]:
        torch.manual_seed(self.config.core.seed)
        if signature := signature or self.initial_weights.table_signature():
            backbone = keep_blocks(self.task.backbone(plan, signature), plan.blocks)
        elif self.student_of:
            backbone, signature = new_student(self.task, plan, self.student_of)
        else:
            backbone, signature = self.task.new_model(self.project, plan, train)
            keep_blocks(backbone, plan.blocks)
            if teacher := self.config.core.teacher:
                match_teacher_framing(signature, Run(resolve_model_path(teacher, self.project)))
        plan.image_size = backbone.size
        try:
            features, plan.gflop = profile_backbone(backbone, signature.input.shape)
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            shape = "×".join(map(str, signature.input.shape))
            raise LenscastError(f"The backbone ({plan.backbone}) cannot take an input of {shape}: {error}") from error
        network = Network(backbone, self.task.build_head(features, signature))
        avoid_cpu_crash(network)
        if not self.checkpoint:
            self.initial_weights.load(network, plan.backbone, signature, self.log)
        return network, features, signature


def _data_class(spec: TaskSpec) -> type[SplitData]:
    if spec.input == InputKind.IMAGE:
        dense = spec.label.has_objects or spec.label in (LabelKind.MASK, LabelKind.TEXT_LINES)
        return DenseData if dense else ImageData
    return TableData if spec.input == InputKind.TABLE else TextLineData


def _check_split_settings(run: Run, config: Config) -> None:
    of_project = resolve(run.record.settings).datasets
    for key in _SPLIT_SETTINGS:
        if getattr(config.datasets, key) != getattr(of_project, key):
            raise LenscastError(
                f"Splits belong to the project, so a run cannot set datasets.{key}. Use 'lenscast split', or Split "
                "again on the Data page."
            )
