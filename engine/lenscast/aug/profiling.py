"""What each step of a chain costs, in milliseconds."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from lenscast.aug.chain import Chain
from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.aug.language.syntax import OR, Group, Node, Path, Step
from lenscast.aug.op import ColourOp, GeometricOp, Op, PixelOp, Rng
from lenscast.aug.plan import Source, run_one
from lenscast.labels.geometry import Size
from lenscast.labels.sample import Sample

# A thread's own time leaves out what a running training takes, but Windows counts it in steps of 16 ms.
_clock = time.perf_counter if sys.platform == "win32" else time.thread_time


@dataclass
class Draw:
    before: Sample
    after: Sample
    ops: list[tuple[Path, Op]]
    seconds: dict[Path, float] = field(default_factory=dict)  # under (), the implied resize
    lost: Counter[Path] = field(default_factory=Counter)  # objects


class _Timed(Draft):
    on_settled: Callable[[float], None]

    def settle(self, size: Size | None = None) -> Sample:
        start = _clock()
        sample = super().settle(size)
        self.on_settled(_clock() - start)
        return sample


def watch(chain: Chain, fresh: Draft, rng: Rng, source: Source, stop: Path | None = None) -> Draw:
    """With `stop`, the draw ends after that step. Steps that fuse share the time of their one warp."""
    trace = list(takewhile(lambda pick: stop is None or pick[0][: len(stop)] <= stop, chain.trace(rng)))
    draw, ops = Draw(fresh.sample, fresh.sample, trace), [op for _, op in trace]
    draft = _Timed(fresh.sample, (round(fresh.width), round(fresh.height)), fresh.target)
    owing: list[Path] = []
    aside = 0.0  # seconds that are not the running step's own

    def charge(path: Path, seconds: float) -> None:
        draw.seconds[path] = draw.seconds.get(path, 0) + seconds

    def settled(seconds: float) -> None:
        nonlocal aside
        aside += seconds
        for path in owing or [()]:
            charge(path, seconds / max(len(owing), 1))
        owing.clear()

    def other(rng: Rng) -> Draft:
        nonlocal aside
        start, result = _clock(), source(rng)
        aside += _clock() - start  # training has it decoded already
        return result

    draft.on_settled, objects = settled, len(draft.boxes())
    for position, (path, op) in enumerate(trace):
        aside, start = 0.0, _clock()
        run_one(ops, position, draft, rng, other)
        charge(path, max(_clock() - start - aside, 0))
        if not isinstance(op, ColourOp | PixelOp):
            before, objects = objects, len(draft.boxes())
            draw.lost[path] += max(before - objects, 0)
        owing += [path] if isinstance(op, GeometricOp | ColourOp) else []
    draw.after = draft.finish()
    return draw


@dataclass
class Costs:
    each: dict[Path, float] = field(default_factory=dict)  # of every step and group that is on, when it runs
    mean: dict[Path, float] = field(default_factory=dict)  # of every op, over all draws; under (), the implied resize

    @property
    def total(self) -> float:
        return sum(self.mean.values())


def costs_of(steps: tuple[Node, ...], draws: Sequence[Draw], alone: Callable[[Step], float]) -> Costs:
    """`alone` gives the seconds of a step that none of the draws ran."""
    costs = Costs(mean={(): 1000 * sum(draw.seconds.get((), 0) for draw in draws) / len(draws)})

    def visit(node: Node, path: Path, chance: float) -> float:
        if isinstance(node, Step):
            seen = [draw.seconds[path] for draw in draws if path in draw.seconds]
            ms = 1000 * (statistics.median(seen) if seen else alone(replace(node, p=1)))
            costs.mean[path] = chance * ms
            return ms
        ms, live = 0.0, [((*path, position), step) for position, step in enumerate(node.steps) if not step.off]
        for place, step in live:
            share = step.p / (len(live) if node.kind == OR else 1)
            costs.each[place] = visit(step, place, chance * share)
            ms += share * costs.each[place]
        return ms

    visit(Group(steps=steps), (), 1)
    return costs
