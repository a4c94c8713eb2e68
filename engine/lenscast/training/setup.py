"""From a run and its config to a session: the samples, the plan and the network. All that can be refused is, here."""

import statistics
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import torch

from lenscast.backbones.download import NotDownloaded
from lenscast.config import Config, resolve
from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.check import check
from lenscast.datasets.importing.warnings import partial_imports
from lenscast.datasets.loading.project_chain import project_chain
from lenscast.datasets.loading.sampler import mixed
from lenscast.datasets.old_names import old_names, under_old_names
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS
from lenscast.models.device import avoid_cpu_crash, pick_device, pick_precision, tune
from lenscast.models.network import Network, PooledHead, tried, try_backbone
from lenscast.runs.folders import misplaced
from lenscast.runs.holdout import hold_out, in_own_splits
from lenscast.runs.plan import Plan
from lenscast.runs.presets import load_preset
from lenscast.runs.provenance import data_digest, git_state
from lenscast.runs.run import Run
from lenscast.runs.run_config import stored_form
from lenscast.runtime.decoders import decoder_for
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training import planning
from lenscast.training.data.dense import DenseData
from lenscast.training.data.sources import Data, ImageData, TableData
from lenscast.training.data.text_lines import LineData
from lenscast.training.distributed import Team
from lenscast.training.hooks.checkpoints import newest_checkpoint
from lenscast.training.initial_weights import Origin, pin_paths
from lenscast.training.journal import Journal
from lenscast.training.recipes import stages
from lenscast.training.session import Session

DATA: dict[str, type[Data]] = {"image": ImageData, "table": TableData, "dense": DenseData, "line": LineData}

_MOST_VALIDATED = 5000  # they tell accuracy to within a point, and their features fit in memory
_SPLITTING = "val_fraction", "test_fraction", "split_seed", "group"


@dataclass
class _Samples:
    train: list[Record]
    val: list[Record]
    unlabelled: list[Record]


class Opening:
    def __init__(self, run: Run, config: Config, team: Team, journal: Journal) -> None:
        self.run, self.config, self.team, self.journal = run, config, team, journal
        self.project = run.project
        if not run.record.plan:
            _check_splits(run, config)
            pin_paths(self.project, config)
            run.classes = self.project.classes  # they may have changed while it was queued
        self.device = pick_device(config.core.device, team.local_rank)
        self.task = TASKS[run.task].task(config, run.classes)
        self.preset = load_preset(config.core.preset, run.task, self.device.type != "cpu")
        self.criterion = self.task.criterion()
        self.chain = project_chain(self.project, config)
        self._outputs = 0  # numbers that the network gives for one input
        self.saved: dict[str, Any] | None = None  # the checkpoint to go on from

    @cached_property
    def origin(self) -> Origin:
        """Not to be asked for when there is a checkpoint, since those files may be gone by then."""
        return Origin(self.project, self.config)

    def session(self) -> Session:
        """The chief goes first, and settles the plan that the others follow."""
        tune(self.device)
        if not self.team.is_chief:
            self.team.from_chief(None)
        samples, record = self._samples(), self.run.record
        digest = data_digest(samples.train, samples.val, samples.unlabelled)
        plan = record.plan or self._plan(samples)
        self.saved = newest_checkpoint(self.run, self.team, self.journal) if plan.stages else None
        try:
            network, signature = self._network(plan, samples.train, record.signature)
        except NotDownloaded:
            if record.plan or self.config.backbones.name or plan.backbone != planning.BASE:
                raise
            plan.backbone = planning.SMALL
            network, signature = self._network(plan, samples.train, None)
            self.journal.notice(f"The weights of {planning.BASE} could not be downloaded; using {planning.SMALL}.")
        samples.train, warnings = self.task.vet(signature, samples.train, samples.val)
        if not record.plan:
            if self.preset.in_steps:
                self._weigh(plan, signature, samples.val)
            if plan.val_samples < len(samples.val):
                warnings.append(f"Training validates on {plan.val_samples:,} of the {len(samples.val):,} pictures.")
            warnings += partial_imports(self.project) + misplaced(self.project, self.run.folder, self.config)
            for warning in warnings:
                self.journal.notice(warning)
            git = None if self.config.core.disable_git else git_state(self.project.folder)
            settled = {"plan": plan, "signature": signature, "classes": self.run.classes, **stored_form(self.config)}
            self.run.update(data_digest=digest, git=git, **settled)
        elif digest != record.data_digest:
            self.journal.notice("The project's samples, labels or splits have changed since this run began.")
        if self.team.is_chief:
            self.team.from_chief(None)

        val = [samples.val[at] for at in sorted(mixed(len(samples.val))[: plan.val_samples])]
        data = DATA[self.task.data]
        common = self.project, self.config, self.task, signature
        return Session(
            run=self.run,
            project=self.project,
            config=self.config,
            preset=self.preset,
            plan=plan,
            task=self.task,
            decoder=decoder_for(signature),
            network=network.place(self.device),
            train=data(*common, samples.train + samples.unlabelled, self.device, plan.crop),
            labelled=len(samples.train),
            val=data(*common, val, self.device),
            device=self.device,
            team=self.team,
            journal=self.journal,
            criterion=self.criterion,
        )

    def _samples(self) -> _Samples:
        if self.team.is_chief:
            check(self.project, self.journal.progress)  # finishes an import that was cut off; leaves out damaged files
        samples = _Samples([], [], [])
        classes = self.run.classes
        if gone := set(classes) - set(self.project.classes) - set(old_names(self.project, classes).values()):
            raise LenscastError(
                f"The class '{min(gone)}' has been merged or removed since {self.run.name} began. Undo that to resume "
                "it, or train a new run."
            )
        for record in under_old_names(self.project, classes, in_own_splits(self.run, self.project.index.records())):
            if self.task.is_labelled(self.project, record):
                if record.split != "test":
                    (samples.val if record.split == "val" else samples.train).append(record)
            elif self.config.core.teacher and record.split not in ("val", "test"):
                samples.unlabelled.append(record)
        if not samples.train:
            raise LenscastError("The project has no labelled samples to train on. Label some, or import labelled data.")
        for warning in self.task.check(samples.train):
            self.journal.notice(warning)
        learnt = samples.train + samples.unlabelled
        val, notice = hold_out(self.run, self.config, learnt, samples.val, store=self.team.is_chief)
        samples.val = val or samples.train
        if notice:
            self.journal.notice(notice)
        return samples

    def _plan(self, samples: _Samples) -> Plan:
        core, earlier = self.config.core, self.origin.run.record.plan if self.origin.run else None
        backbone = planning.choose_backbone(self.config, self.preset, earlier)
        plan = Plan(
            backbone=backbone,
            precision=pick_precision(self.device, core.precision),
            batch_size=core.train_batch_size or self.task.batch_size,
            processes=self.team.size,
            val_samples=len(samples.val),
        )
        if core.minutes:
            plan.speed = planning.gflop_per_second(self.device, plan.precision)
        if self.preset.sizes:
            records = samples.train + samples.val
            affordable = planning.affordable_size(plan, self.config, self.preset, len(records))
            plan.image_size = core.image_size or self.task.choose_size(records, affordable, earlier)
        if plan.image_size and plan.val_samples > _MOST_VALIDATED:
            plan.val_samples = _MOST_VALIDATED
        if not plan.image_size and core.precision == "auto":
            plan.precision = "fp32"  # a table's network is too small to gain, and its numbers need their digits
        if core.minutes and not self.preset.in_steps:
            planning.fit_to_budget(plan, self.config, samples.train, 60 * core.minutes - self.journal.seconds)
        return plan

    def _network(self, plan: Plan, train: list[Record], signature: Signature | None) -> tuple[Network, Signature]:
        torch.manual_seed(self.config.core.seed)
        earlier = None if signature else self.origin.run and self.origin.run.record.signature
        if isinstance(earlier, Signature) and earlier.input.kind == "table":
            signature = earlier  # its weights only make sense with its own standardisation
        if signature:
            backbone = self.task.backbone(plan, signature)
        else:
            backbone, signature = self.task.start(self.project, plan, train)
        plan.image_size = backbone.size
        try:
            features, plan.gflop = try_backbone(backbone, signature.input.shape)
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            shape = "×".join(map(str, signature.input.shape))
            raise LenscastError(f"The backbone ({plan.backbone}) cannot take an input of {shape}: {error}") from error
        network = Network(backbone, self.task.head(features, signature))
        if self.preset.in_steps:
            outputs, plan.head_gflop = tried(network.head, features, torch.zeros(1, *signature.input.shape))
            plan.maps_mb, self._outputs = sum(each.numel() for each in features.maps) / 2**19, outputs.numel()
        avoid_cpu_crash(network)
        if self.saved:
            return network, signature
        self.origin.load(network, plan.backbone, signature, self.journal)
        frozen_only = self.config.core.epoch_num == 0 or self.config.backbones.trainable == 0
        learnt = self.origin.pretrained or frozen_only
        plan.fitted = isinstance(network.head, PooledHead) and learnt and not self.origin.whole
        return network, signature

    def _weigh(self, plan: Plan, signature: Signature, val: list[Record]) -> None:
        spec = cast(ImageInput, signature.input)
        rows = statistics.mean(len(spec.windows((record.width, record.height))) for record in val[:100])
        plan.val_samples = stages.validated(plan, self.config, self.preset, rows, self._outputs)


def _check_splits(run: Run, config: Config) -> None:
    settled = resolve(run.record.settings).datasets
    for key in _SPLITTING:
        if getattr(config.datasets, key) != getattr(settled, key):
            raise LenscastError(
                f"Splits belong to the project, so a run cannot set datasets.{key}. Use 'lenscast split', or Split "
                "again on the Data page."
            )
