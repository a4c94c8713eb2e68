"""One draw of a chain, run as training runs it, with a note of what each step cost and lost."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import takewhile

from lenscast.aug.chain import Chain
from lenscast.aug.draft import Draft
from lenscast.aug.matrices import Size
from lenscast.aug.op import ColourOp, GeometricOp, Op, PixelOp, Rng
from lenscast.aug.plan import Source, run_one
from lenscast.aug.syntax import Path
from lenscast.sample import Sample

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
