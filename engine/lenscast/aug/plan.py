"""Runs one draw of a chain: a flat list of ops is sampled first, and then the ops are applied in order."""

import random
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from lenscast.aug import image_types
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.core.errors import LenscastError
from lenscast.labels.sample import Sample

if TYPE_CHECKING:
    from lenscast.aug.op import Op

Rng = np.random.Generator

SampleSource = Callable[[Rng], LazySample]
"""Draws another sample for a mixing op."""

DirectCall = Callable[[Any, Rng], Any]
"""A step that takes and returns an image in a type of its own choice."""


class Augmentation:
    """The base class of ops, chains and composers. Each can be called, and can be a step of a chain."""

    bgr: ClassVar[bool] = False  # whether the arrays that it is called on are in OpenCV's order

    @property
    def zoom(self) -> float:
        """The largest magnification of a draw. It decides at what resolution the loader caches images."""
        return 1.0

    def plan(self, rng: Rng) -> Sequence["Op"]:
        """Sample the ops for one draw."""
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
        source = partial(_random_other, others, self.bgr) if len(others) else None
        ops = self.plan(rng)
        if isinstance(value, Sample):
            return run_ops(ops, LazySample(value), rng, source).finish()
        for fusing, group in groupby(ops, lambda op: op.direct(self.bgr) is None):
            if fusing:
                value = _run_on_value(list(group), value, rng, source, self.bgr)
                continue
            for op in group:
                if step := op.direct(self.bgr):
                    value = step(value, rng)
        return value


def run_ops(
    ops: Sequence["Op"], lazy: LazySample, rng: Rng, source: SampleSource | None = None, stop: int | None = None
) -> LazySample:
    """Apply the ops, or only those before index `stop`."""
    for position in range(len(ops) if stop is None else stop):
        run_op(ops, position, lazy, rng, source)
    return lazy


def run_op(ops: Sequence["Op"], position: int, lazy: LazySample, rng: Rng, source: SampleSource | None) -> None:
    lazy.remaining_ops = ops[position:]
    lazy.draw_partner = source and partial(_draw_partner, ops, position, rng, source)
    try:
        ops[position].run(lazy, rng)
    except (LenscastError, MemoryError):
        raise
    except Exception as error:  # user code, or parameters that do not suit the image
        raise LenscastError(f"The step {ops[position].title} failed{describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """Return the end of a sentence about an error: the last line of user code in its traceback, and its message."""
    package = Path(__file__).parents[1]
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(package) and "site-packages" not in frame.filename
        if Path(frame.filename).is_absolute() and not Path(frame.filename).is_relative_to(Path(random.__file__).parent)
    ]
    place = f" at line {frames[-1].lineno} of {frames[-1].filename}" if frames else ""
    return f"{place}: {error}" if isinstance(error, LenscastError) else f"{place}: {type(error).__name__}: {error}"


def _run_on_value(ops: Sequence["Op"], value: Any, rng: Rng, source: SampleSource | None, bgr: bool) -> Any:
    sample = image_types.to_sample(value, bgr)
    if image_types.has_unknown_labels(value, sample) and (moving_op := next((op for op in ops if op.moves), None)):
        raise LenscastError(
            f"{moving_op.title} moves pixels, and cannot tell how the labels in this list should follow. "
            "Give it a Sample, [image, mask] or [image, [boxes, landmarks, labels]]."
        )
    return image_types.from_sample(value, run_ops(ops, LazySample(sample), rng, source).finish(), bgr)


def _random_other(others: Sequence[Any], bgr: bool, rng: Rng) -> LazySample:
    return LazySample(image_types.to_sample(others[int(rng.integers(len(others)))], bgr))


def _draw_partner(ops: Sequence["Op"], position: int, rng: Rng, source: SampleSource) -> LazySample:
    return run_ops(ops, source(rng), rng, source, position)
