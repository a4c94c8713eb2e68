"""Profiles a chain: the time that each step takes and the objects that it removes."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from lenscast.aug.chain import Chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.aug.language.syntax import OR, Group, Node, Path, Step
from lenscast.aug.op import ColourOp, GeometricOp, Op, PixelOp, Rng
from lenscast.aug.plan import SampleSource, run_op
from lenscast.labels.geometry import Size
from lenscast.labels.sample import Sample

# Thread time is not affected by a running training, but on Windows its resolution is only 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclass
class ProfiledDraw:
    """One profiled draw of a chain."""

    before: Sample
    after: Sample
    ops: list[tuple[Path, Op]]
    seconds: dict[Path, float] = field(default_factory=dict)  # under (), the implied resize
    lost: Counter[Path] = field(default_factory=Counter)  # objects


class _TimedSample(LazySample):
    on_materialized: Callable[[float], None]

    def materialize(self, size: Size | None = None) -> Sample:
        start = _clock()
        sample = super().materialize(size)
        self.on_materialized(_clock() - start)
        return sample


def profile_draw(
    chain: Chain, initial: LazySample, rng: Rng, source: SampleSource, stop: Path | None = None
) -> ProfiledDraw:
    """Run and profile one draw, up to the step `stop` if it is given. Fused steps share the time of their warp."""
    trace = list(takewhile(lambda pick: stop is None or pick[0][: len(stop)] <= stop, chain.trace(rng)))
    draw, ops = ProfiledDraw(initial.sample, initial.sample, trace), [op for _, op in trace]
    lazy = _TimedSample(initial.sample, (round(initial.width), round(initial.height)), initial.target)
    pending: list[Path] = []
    excluded = 0.0  # seconds that do not belong to the running step

    def add_time(path: Path, seconds: float) -> None:
        draw.seconds[path] = draw.seconds.get(path, 0) + seconds

    def materialized(seconds: float) -> None:
        nonlocal excluded
        excluded += seconds
        for path in pending or [()]:
            add_time(path, seconds / max(len(pending), 1))
        pending.clear()

    def other(rng: Rng) -> LazySample:
        nonlocal excluded
        start, result = _clock(), source(rng)
        excluded += _clock() - start  # training has it decoded already
        return result

    lazy.on_materialized, objects = materialized, len(lazy.boxes())
    for position, (path, op) in enumerate(trace):
        excluded, start = 0.0, _clock()
        run_op(ops, position, lazy, rng, other)
        add_time(path, max(_clock() - start - excluded, 0))
        if not isinstance(op, ColourOp | PixelOp):
            before, objects = objects, len(lazy.boxes())
            draw.lost[path] += max(before - objects, 0)
        pending += [path] if isinstance(op, GeometricOp | ColourOp) else []
    draw.after = lazy.finish()
    return draw


@dataclass
class StepTimes:
    """The times of a chain's steps, in milliseconds."""

    each: dict[Path, float] = field(default_factory=dict)  # of every step and group that is on, when it runs
    mean: dict[Path, float] = field(default_factory=dict)  # of every op, over all draws; under (), the implied resize

    @property
    def total(self) -> float:
        return sum(self.mean.values())


def step_times(
    steps: tuple[Node, ...], draws: Sequence[ProfiledDraw], time_alone: Callable[[Step], float]
) -> StepTimes:
    """Average the draws. `time_alone` returns the seconds of a step that none of them ran."""
    costs = StepTimes(mean={(): 1000 * sum(draw.seconds.get((), 0) for draw in draws) / len(draws)})

    def visit(node: Node, path: Path, probability: float) -> float:
        if isinstance(node, Step):
            seen = [draw.seconds[path] for draw in draws if path in draw.seconds]
            ms = 1000 * (statistics.median(seen) if seen else time_alone(replace(node, p=1)))
            costs.mean[path] = probability * ms
            return ms
        ms, enabled = 0.0, [((*path, position), step) for position, step in enumerate(node.steps) if not step.off]
        for step_path, step in enabled:
            share = step.p / (len(enabled) if node.kind == OR else 1)
            costs.each[step_path] = visit(step, step_path, probability * share)
            ms += share * costs.each[step_path]
        return ms

    visit(Group(steps=steps), (), 1)
    return costs
