"""Saves and finds checkpoints, which hold everything that the next step depends on."""

import time
from pathlib import Path
from typing import Any

from lenscast.models.state_file import DamagedStateError, load_state, save_state
from lenscast.runs.run import Run
from lenscast.training.distributed import DistributedGroup
from lenscast.training.loop import Hook, Loop
from lenscast.training.run_log import RunLog
from lenscast.training.validation import Validator

_KEEP_LAST = 2


def newest_checkpoint(run: Run, group: DistributedGroup, log: RunLog) -> dict[str, Any] | None:
    """A damaged checkpoint is removed, and the one before it is loaded instead."""
    for path in reversed(_checkpoint_paths(run)):
        try:
            return load_state(path)
        except DamagedStateError:
            log.notice(f"{path.name} is damaged; going on from before it.")
            if group.is_main:
                path.unlink(missing_ok=True)
    return None


class Checkpointer(Hook):
    """Saves after each validation, at intervals, and when asked to stop. It follows every hook that has state."""

    _state_key = "Checkpoints"

    def __init__(self, validator: Validator, stage: str, steps_per_epoch: int, validate_every: int) -> None:
        self.context, self.validator, self.stage, self.stopped = validator.context, validator, stage, False
        self._steps_per_epoch, self._every = steps_per_epoch, validate_every
        self._last_saved = time.perf_counter()

    def after_step(self, loop: Loop) -> None:
        context = self.context
        overdue = time.perf_counter() - self._last_saved >= context.config.core.save_seconds
        overdue, stop = context.group.broadcast((overdue, context.run.stop_requested))
        if overdue or stop or loop.done or loop.step % self._every == 0 or self._is_permanent(loop.step):
            self.save(loop)
        self.stopped = stop and not loop.done
        loop.done = loop.done or stop

    def save(self, loop: Loop) -> None:
        context, run = self.context, self.context.run
        if not context.group.is_main:
            return
        run.checkpoints.mkdir(exist_ok=True)
        for partial_file in run.checkpoints.glob(".*.part"):  # left by a killed process
            partial_file.unlink()
        state = {
            "network": context.network.state_dict(),
            "loop": loop.state_dict(),
            "stage": self.stage,
            "done": loop.done,
            "step": context.log.step,
            **self.validator.state_dict(),
        }
        kind = "head" if self.stage == "head" else "step"
        save_state(run.checkpoints / f"checkpoint__{run.name}__{kind}_{loop.step}.safetensors", state)
        run.update(seconds=context.log.seconds)
        for path in _checkpoint_paths(run)[: -1 if loop.done else -_KEEP_LAST]:
            is_fine_tuning, step = _parse_name(path)
            if not (is_fine_tuning and self._is_permanent(step)):
                path.unlink()
        self._last_saved = time.perf_counter()

    def _is_permanent(self, step: int) -> bool:
        """Whether the step is one of the `core.save_num` that divide an epoch evenly."""
        count = self.context.config.core.save_num or 0
        return step > 0 and step * count // self._steps_per_epoch > (step - 1) * count // self._steps_per_epoch


def _checkpoint_paths(run: Run) -> list[Path]:
    return sorted(run.checkpoints.glob("checkpoint__*__*_*[0-9].safetensors"), key=_parse_name)


def _parse_name(path: Path) -> tuple[bool, int]:
    """Returns whether the checkpoint belongs to fine-tuning, which comes after the head, and its step."""
    _, kind, step = path.stem.rsplit("_", 2)
    return kind == "step", int(step)
