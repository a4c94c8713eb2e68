"""One draw of a chain: first chance picks a flat list of ops, then they run."""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

from lenscast.aug.draft import Draft
from lenscast.aug.op import Op, Rng
from lenscast.errors import LenscastError

Source = Callable[[Rng], Draft]
"""Draws a fresh sample for a mixing op."""


@runtime_checkable
class Planner(Protocol):
    """What can be a step: an op, a chain or a composer."""

    @property
    def zoom(self) -> float: ...

    def plan(self, rng: Rng) -> Sequence[Op]: ...


def run(ops: Sequence[Op], draft: Draft, rng: Rng, source: Source | None = None, stop: int | None = None) -> Draft:
    """Put a draft through the ops, or through those before position `stop`."""
    for position in range(len(ops) if stop is None else stop):
        run_one(ops, position, draft, rng, source)
    return draft


def run_one(ops: Sequence[Op], position: int, draft: Draft, rng: Rng, source: Source | None) -> None:
    draft.ahead = ops[position:]
    draft.partner = source and partial(_partner, ops, position, rng, source)
    try:
        ops[position].run(draft, rng)
    except (LenscastError, MemoryError):
        raise
    except Exception as error:  # ops may be the user's own, or be set beyond what a picture allows
        raise LenscastError(f"The step {ops[position].title} failed{whereabouts(error)}") from error


def whereabouts(error: BaseException) -> str:
    """The end of a sentence about an error: the line of the user's code that it came through, and its message."""
    own = Path(__file__).parents[1]
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(own) and "site-packages" not in frame.filename
        if not frame.filename.startswith("<")
    ]
    place = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
    return f"{place}: {type(error).__name__}: {error}"


def _partner(ops: Sequence[Op], position: int, rng: Rng, source: Source) -> Draft:
    return run(ops, source(rng), rng, source, position)
