"""Checkpoints of a stage: everything that the next step depends on."""

import math
import time
from pathlib import Path
from typing import Any

from lenscast.models.state_file import Damaged, load_state, save_state
from lenscast.runs.run import Run
from lenscast.training.distributed import Team
from lenscast.training.journal import Journal
from lenscast.training.loop import Hook, Loop
from lenscast.training.session import Best, Session

_KEPT = 2


def newest_checkpoint(run: Run, team: Team, journal: Journal) -> dict[str, Any] | None:
    """A damaged one is removed, and the one before it is taken."""
    for path in reversed(_stored(run)):
        try:
            return load_state(path)
        except Damaged:
            journal.notice(f"{path.name} is damaged; going on from before it.")
            if team.is_chief:
                path.unlink(missing_ok=True)
    return None


class Checkpoints(Hook):
    """Saves after each validation, by the clock, and when asked to stop. It comes after every hook that has state."""

    def __init__(self, session: Session, stage: str, steps_per_epoch: int, validate_every: int) -> None:
        self.session, self.stage, self.stopped = session, stage, False
        self._per_epoch, self._every = steps_per_epoch, validate_every
        self._last = time.monotonic()

    def after_step(self, loop: Loop) -> None:
        session = self.session
        late = time.monotonic() - self._last >= session.config.core.save_seconds
        late, stop = session.team.from_chief((late, session.run.stop_requested))
        if late or stop or loop.done or loop.step % self._every == 0 or self._is_kept(loop.step):
            self.save(loop)
        self.stopped = stop and not loop.done
        loop.done = loop.done or stop

    def save(self, loop: Loop) -> None:
        session, run = self.session, self.session.run
        if not session.team.is_chief:
            return
        run.checkpoints.mkdir(exist_ok=True)
        for draft in run.checkpoints.glob(".*.part"):  # left by a kill
            draft.unlink()
        state = {
            "network": session.network.state_dict(),
            "loop": loop.state_dict(),
            "stage": self.stage,
            "done": loop.done,
            "step": session.step,
            **_best_entries(session),
            "acc": session.config.core.acc,
        }
        kind = "head" if self.stage == "head" else "step"
        save_state(run.checkpoints / f"checkpoint__{run.name}__{kind}_{loop.step}.safetensors", state)
        run.update(seconds=session.journal.seconds)
        for path in _stored(run)[: -1 if loop.done else -_KEPT]:
            tuning, step = _place_of(path)
            if not (tuning and self._is_kept(step)):
                path.unlink()
        self._last = time.monotonic()

    def _is_kept(self, step: int) -> bool:
        """Whether the step is one of the `save_num` that divide an epoch evenly."""
        count = self.session.config.core.save_num or 0
        return step > 0 and step * count // self._per_epoch > (step - 1) * count // self._per_epoch


def saved_best(state: dict[str, Any], run: Run) -> Best | None:
    """Checkpoints of earlier releases hold one metric alone; the run has the others of its kept model."""
    loss = -state["best"][1]
    return Best(state.get("best_metrics", run.metrics), loss) if math.isfinite(loss) else None


def _best_entries(session: Session) -> dict[str, Any]:
    """`best` is the score and the loss, each signed so that more is better."""
    if not session.best:
        return {"best": [-math.inf, -math.inf]}
    (metrics, loss), decoder = session.best, session.decoder
    return {"best": [metrics[decoder.metric] * (1 if decoder.higher_is_better else -1), -loss], "best_metrics": metrics}


def _stored(run: Run) -> list[Path]:
    return sorted(run.checkpoints.glob("checkpoint__*__*_*[0-9].safetensors"), key=_place_of)


def _place_of(path: Path) -> tuple[bool, int]:
    """Whether it is of fine-tuning, which comes after the head, and its step."""
    _, kind, step = path.stem.rsplit("_", 2)
    return kind == "step", int(step)
