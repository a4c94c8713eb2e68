"""What the stages of one run share."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from lenscast.config import Config
from lenscast.core import storage
from lenscast.core.errors import Cancelled, LenscastError
from lenscast.datasets.loading.sampler import in_batches
from lenscast.loss.choice import Criterion
from lenscast.models.device import autocast, is_out_of_memory
from lenscast.models.network import Network
from lenscast.models.state_file import save_state
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.events import Validated
from lenscast.runs.plan import Plan
from lenscast.runs.presets import Preset
from lenscast.runs.run import Run
from lenscast.runs.val_preview import write_glimpse
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.training.data.sources import Data
from lenscast.training.distributed import Team
from lenscast.training.journal import Journal

_CLOSING_SECONDS = 1.5  # kept back from a time budget for the report and for the process to end
_TIMED = 8  # samples
_NUMBERS_AT_ONCE = 1 << 22  # of outputs, in a loss


class Best(NamedTuple):
    """How the kept weights did on validation."""

    metrics: dict[str, float]
    loss: float


class Rows:
    """Batches joined in one block. Kept singly, each would pin a hole in the heap as large as its activations were."""

    def __init__(self, most: int) -> None:
        self._most, self._count, self._block = most, 0, torch.empty(0)

    def add(self, batch: Tensor) -> None:
        if not self._count:
            self._block = torch.empty(self._most, *batch.shape[1:])
        self._count += len(batch)
        self._block[self._count - len(batch) : self._count] = batch

    @property
    def joined(self) -> Tensor:
        return self._block[: self._count]


@dataclass
class Session:
    run: Run
    project: Project
    config: Config
    preset: Preset
    plan: Plan
    task: Task
    decoder: Decoder
    network: Network
    train: Data
    labelled: int  # the training records begin with these; any others are there for a teacher
    val: Data
    device: torch.device
    team: Team
    journal: Journal
    criterion: Criterion
    step: int = 0  # on the curves, through all stages
    best: Best | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # of the latest validation
    images_per_s: float = 0
    seconds_per_forward: float = 0  # of one sample, as last measured
    _chunk: int | None = None

    @property
    def val_batch_size(self) -> int:
        return self.config.core.val_batch_size or self.task.batch_size

    @property
    def step_size(self) -> int:
        """The samples of one step, over all processes."""
        return self.plan.batch_size * self.config.core.nominal_batch_factor * self.plan.processes

    def seconds_left(self, share: float = 1) -> float | None:
        """Of the time budget, or of this share of it, if there is one."""
        minutes = self.config.core.minutes
        return None if minutes is None else share * minutes * 60 - _CLOSING_SECONDS - self.journal.seconds

    def working(self, message: str, done: float, left: float | None, **figures: float | None) -> None:
        """`done` and `left` are those of the stage; a time budget knows those of the whole run."""
        if minutes := self.config.core.minutes:
            done, left = min(1, self.journal.seconds / 60 / minutes), max(0, minutes * 60 - self.journal.seconds)
        self.journal.working(message, fraction=done, seconds_left=left, **figures)

    def check_stop(self) -> None:
        if self.run.stop_requested:
            raise Cancelled

    def infer(self, function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        """`function` without learning, on the CPU as float32; in smaller pieces if memory runs out."""
        while True:
            size = min(self._chunk or len(inputs), len(inputs))
            try:
                with torch.no_grad(), autocast(self.device, self.plan.precision):
                    outputs = torch.cat([function(part).float() for part in inputs.split(size)])
                if self.plan.precision != "fp32" and not outputs.isfinite().all():
                    with torch.no_grad():
                        outputs = torch.cat([function(part) for part in inputs.split(size)])
                return outputs.cpu()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    raise LenscastError(
                        "Out of memory even with one sample at a time. Lower core.image_size."
                    ) from None
            self._chunk = size // 2
            self.journal.notice(
                f"Out of memory with {size} samples at a time; going on with a smaller batch of {size // 2}."
            )

    def time_forward(self) -> float:
        """`seconds_per_forward`, measured now if no stage has done so."""
        if not self.seconds_per_forward:
            was_training, count = self.network.training, max(1, _TIMED * len(self.val) // self.val.rows)
            for inputs in self.val.plain([range(min(len(self.val), count))] * 2):  # the first pass is slow
                began = time.monotonic()
                outputs = self.infer(self.network.eval(), inputs[:_TIMED])
                self.seconds_per_forward = (time.monotonic() - began) / len(outputs)
            self.network.train(was_training)
        return self.seconds_per_forward

    def loss_of(self, outputs: Tensor, targets: Tensor) -> float:
        rows = max(1, _NUMBERS_AT_ONCE // outputs[0].numel())
        with torch.no_grad():
            return sum(
                self.criterion(part.to(self.device), aims.to(self.device)).item() * (len(part) / len(outputs))
                for part, aims in zip(outputs.split(rows), targets.split(rows), strict=True)
            )

    def val_outputs(self) -> Tensor:
        """The network's outputs for the validation samples, each of which one process runs."""
        batches = in_batches(range(len(self.val)), max(1, self.val_batch_size * len(self.val) // self.val.rows))
        was_training, ours, sizes = self.network.training, Rows(self.val.rows), []
        self.network.eval()
        self.team.share(list(self.network.buffers()))
        for inputs in self.val.plain(batches[self.team.rank :: self.team.size]):
            sizes.append(len(inputs))
            for part in inputs.split(self.val_batch_size):
                ours.add(self.infer(self.network, part))
        self.network.train(was_training)
        if self.team.size == 1:
            return ours.joined
        parts = [outputs.split(counts) for outputs, counts in self.team.gather((ours.joined.clone(), sizes))]
        return torch.cat([parts[number % len(parts)][number // len(parts)] for number in range(len(batches))])

    def validate(
        self, stage: str, outputs: Tensor, *, positions: Sequence[int] | None = None, grace: float = 0
    ) -> bool:
        """Score the network by its validation outputs; keep it if it is the best so far, or within `grace` of that."""
        positions = range(len(self.val)) if positions is None else positions
        evaluation = self.decoder.evaluate([self.val.records[at] for at in positions], outputs.numpy())
        loss = self.loss_of(outputs, self.val.targets(positions))
        self.metrics = evaluation.metrics
        self.config.core.acc = evaluation.metrics[self.decoder.metric]
        keep = math.isfinite(loss)
        if keep and self.best:
            ours, theirs = self.decoder.fitness(evaluation.metrics, self.best.metrics)
            keep = bool((ours + grace, -loss) > (theirs, -self.best.loss))
        if keep:
            self.best = Best(dict(evaluation.metrics), loss)
        if keep and self.team.is_chief:
            save_state(self.run.model_path, self.network.state_dict())
            self._keep(evaluation)
        if self.team.is_chief:
            write_glimpse(self.run, evaluation)
        self.journal.write(Validated(stage=stage, step=self.step, loss=loss, metrics=evaluation.metrics, best=keep))
        return keep

    def settle_thresholds(self) -> None:
        """Only at the end, since they bear on the scores that a resumed run compares."""
        signature, evaluation = self.decoder.signature, self.run.evaluation()
        if evaluation and (thresholds := self.decoder.best_thresholds(evaluation)) != signature.thresholds:
            settled = signature.model_copy(update={"thresholds": thresholds})
            self._keep(self.decoder.at_threshold(evaluation, thresholds["score"]), signature=settled)

    def _keep(self, evaluation: Evaluation, **changes: object) -> None:
        storage.write_text(self.run.evaluation_path, evaluation.model_dump_json(exclude_defaults=True))
        self.run.update(metrics=evaluation.metrics, **changes)
