"""One draw of a chain: first chance picks a flat list of ops, then they run."""

import random
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lenscast.aug import image_types
from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.core.errors import LenscastError
from lenscast.labels.sample import Sample

if TYPE_CHECKING:
    from lenscast.aug.op import Op

Rng = np.random.Generator

Source = Callable[[Rng], Draft]
"""Draws a fresh sample for a mixing op."""

Direct = Callable[[Any, Rng], Any]
"""A step that takes and gives a picture in a form of its own choosing."""


class Planner:
    """What can be a step, and can be called: an op, a chain or a composer."""

    bgr: ClassVar[bool] = False  # whether the arrays that it is called on are in OpenCV's order

    @property
    def zoom(self) -> float:
        """The most that a draw magnifies the picture, which decides how much resolution is kept for it."""
        return 1.0

    def plan(self, rng: Rng) -> Sequence["Op"]:
        """The ops that chance picks for one draw."""
        raise NotImplementedError

    def __call__(self, *inputs: Any, rng: Rng | None = None, others: Sequence[Any] = ()) -> Any:
        """Augment a `Sample`, an array, a PIL image or a tensor, and give it back in the same form.

        A generator may also come as the last argument. Without one, `random.seed` decides the draw.
        A mixing op draws from `others`.
        """
        if inputs and isinstance(inputs[-1], Rng):
            inputs, rng = inputs[:-1], inputs[-1]
        rng = rng or np.random.default_rng(random.getrandbits(64))
        value = inputs[0] if len(inputs) == 1 else list(inputs)
        source = partial(_one_of, others, self.bgr) if len(others) else None
        ops = self.plan(rng)
        if isinstance(value, Sample):
            return run(ops, Draft(value), rng, source).finish()
        for fusing, group in groupby(ops, lambda op: op.direct(self.bgr) is None):
            if fusing:
                value = _through(list(group), value, rng, source, self.bgr)
                continue
            for op in group:
                if step := op.direct(self.bgr):
                    value = step(value, rng)
        return value


def run(ops: Sequence["Op"], draft: Draft, rng: Rng, source: Source | None = None, stop: int | None = None) -> Draft:
    """Put a draft through the ops, or through those before position `stop`."""
    for position in range(len(ops) if stop is None else stop):
        run_one(ops, position, draft, rng, source)
    return draft


def run_one(ops: Sequence["Op"], position: int, draft: Draft, rng: Rng, source: Source | None) -> None:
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
        if Path(frame.filename).is_absolute() and not Path(frame.filename).is_relative_to(Path(random.__file__).parent)
    ]
    place = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
    return f"{place}: {error}" if isinstance(error, LenscastError) else f"{place}: {type(error).__name__}: {error}"


def _through(ops: Sequence["Op"], value: Any, rng: Rng, source: Source | None, bgr: bool) -> Any:
    sample = image_types.to_sample(value, bgr)
    if image_types.strangers(value, sample) and (mover := next((op for op in ops if op.moves), None)):
        raise LenscastError(
            f"{mover.title} moves pixels, and cannot tell how the labels in this list should follow. "
            "Give it a Sample, [image, mask] or [image, [boxes, landmarks, labels]]."
        )
    return image_types.like(value, run(ops, Draft(sample), rng, source).finish(), bgr)


def _one_of(others: Sequence[Any], bgr: bool, rng: Rng) -> Draft:
    return Draft(image_types.to_sample(others[int(rng.integers(len(others)))], bgr))


def _partner(ops: Sequence["Op"], position: int, rng: Rng, source: Source) -> Draft:
    return run(ops, source(rng), rng, source, position)
