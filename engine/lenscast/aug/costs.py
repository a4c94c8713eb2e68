"""What each step of a chain costs, in milliseconds."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from lenscast.aug.syntax import OR, Group, Node, Path, Step
from lenscast.aug.watching import Draw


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
