"""What set-up has settled for a run. Parts that change during training, such as the validator, own their state."""

from dataclasses import dataclass

import torch

from lenscast.aug import Chain
from lenscast.config import Config
from lenscast.core.errors import Cancelled
from lenscast.models.network import Network
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.training.data.sources import SplitData
from lenscast.training.distributed import DistributedGroup
from lenscast.training.run_log import RunLog, TimeBudget


@dataclass(frozen=True)
class RunContext:
    run: Run
    project: Project
    config: Config
    plan: Plan
    task: Task
    evaluator: Evaluator
    network: Network
    chain: Chain  # as configured; a stage may use only a part of the default chain
    train: SplitData
    labelled_count: int  # the training records begin with the labelled ones; any others are there for a teacher
    val: SplitData
    device: torch.device
    group: DistributedGroup
    log: RunLog

    @property
    def budget(self) -> TimeBudget:
        return TimeBudget(self.config.core.minutes, self.log)

    @property
    def val_batch_size(self) -> int:
        return self.config.core.val_batch_size or self.task.batch_size

    @property
    def global_batch_size(self) -> int:
        """The number of samples in one step, over all processes and accumulated batches."""
        return self.plan.batch_size * self.config.core.nominal_batch_factor * self.plan.processes

    def check_stop(self) -> None:
        if self.run.stop_requested:
            raise Cancelled

    def seed_step(self, step: int, stream: int = 0) -> None:
        """Seeds torch from the step, so that a checkpoint needs no random state for dropout and the like."""
        seed = hash((self.config.core.seed, step, self.group.rank, stream)) % 2**32
        (torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed)(seed)
