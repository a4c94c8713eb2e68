"""Parses the text of a chain and binds each step to its op."""

import math
from collections.abc import Iterable, Iterator

from lenscast.aug.catalog import Catalog
from lenscast.aug.language.syntax import OR, Group, Node, Path, Step, parse, unparse, walk
from lenscast.aug.op import Op, Rng
from lenscast.aug.plan import Augmentation
from lenscast.config import Config
from lenscast.labels.task_spec import TASKS


class Chain(Augmentation):
    """An augmentation pipeline, such as `Chain("Flip@0.5 => (Motion || Gaussian)@0.3")`.

    Parameters that the text leaves out come from `config.aug.<OpName>`.
    """

    def __init__(self, text: str = "", config: Config | None = None, *, catalog: Catalog | None = None) -> None:
        self.catalog = catalog or Catalog(config)
        self.steps: tuple[Node, ...] = parse(text)
        self.ops: dict[Path, Augmentation] = {
            path: self.catalog.build(node, text) for path, node in walk(self.steps) if isinstance(node, Step)
        }

    def only(self, steps: Iterable[Node]) -> "Chain":
        """Return a chain of the given steps that shares this chain's settings."""
        return Chain(unparse(tuple(steps)), catalog=self.catalog)

    @property
    def zoom(self) -> float:
        return self._zoom(Group(steps=self.steps), ())

    def plan(self, rng: Rng) -> list[Op]:
        return [op for _, op in self.trace(rng)]

    def trace(self, rng: Rng) -> list[tuple[Path, Op]]:
        """Sample the ops as `plan` does, and pair each with the path of its step."""
        return [pick for position, node in enumerate(self.steps) for pick in self._sample_ops(node, (position,), rng)]

    def _sample_ops(self, node: Node, path: Path, rng: Rng) -> Iterator[tuple[Path, Op]]:
        if rng.random() >= node.p or node.off:  # always draw, so that an edit does not shift later draws
            return
        if isinstance(node, Step):
            yield from ((path, op) for op in self.ops[path].plan(rng))
            return
        positions = list(range(len(node.steps)))
        if node.kind == OR:
            choices = [position for position in positions if not node.steps[position].off]
            positions = [choices[int(rng.random() * len(choices))]] if choices else []
        for position in positions:
            yield from self._sample_ops(node.steps[position], (*path, position), rng)

    def _zoom(self, node: Node, path: Path) -> float:
        if node.off or not node.p:
            return 1.0
        if isinstance(node, Step):
            return self.ops[path].zoom
        zooms = [self._zoom(step, (*path, position)) for position, step in enumerate(node.steps)]
        return max(zooms, default=1.0) if node.kind == OR else math.prod(zooms)

    def __str__(self) -> str:
        return unparse(self.steps)

    def __repr__(self) -> str:
        return f"Chain({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self.steps == other.steps

    def __hash__(self) -> int:
        return hash(tuple(node.name for _, node in walk(self.steps) if isinstance(node, Step)))


def default_chain(task: str) -> str:
    """Return the text of a task's default chain."""
    return TASKS[task].default_chain if task in TASKS else ""
