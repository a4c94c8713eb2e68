"""Composers hold named chains, each with a weight."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

from lenscast.aug.catalog import as_planner
from lenscast.aug.chain import Chain
from lenscast.aug.op import Op, Rng
from lenscast.aug.plan import Planner
from lenscast.config import Config
from lenscast.core.errors import LenscastError, suggestion


class Composer(Planner):
    """Applies each chain in turn, with its own probability.

    A subclass may list its chains in `recipe`, as a name to (text, probability).
    """

    family: ClassVar[str] = "Your ops"  # its heading in the editor
    recipe: ClassVar[Mapping[str, tuple[str, float]]] = {}

    def __init__(self, config: Config | None = None) -> None:
        self._config = config
        self.chains: dict[str, tuple[Planner, float]] = {}
        for name, (text, p) in self.recipe.items():
            self.add(name, text, p)

    @classmethod
    def as_step(cls, config: Config, params: Mapping[str, Any]) -> Planner:
        """In a chain, `PhotoComposer(light=0.2)` sets the probability of its chain named 'light'."""
        composer = cls(config)
        settings = (config.aug.model_extra or {}).get(cls.__name__) or {}
        for name, p in ({name: p for name, p in settings.items() if cls.recipe} | dict(params)).items():
            composer.add(name, composer._chain(name), p)
        return composer

    def add(self, name: str, chain: str | Callable[..., Any], p: float = 1.0) -> Self:
        """Add text in the chain language, a chain, another composer or a transform. A known name keeps its place."""
        if not (isinstance(p, int | float) and 0 <= p <= 1):
            raise LenscastError(f"The probability of '{name}' should run from 0 to 1, so it cannot be {p!r}.")
        self.chains[name] = Chain(chain, self._config) if isinstance(chain, str) else as_planner(name, chain), p
        return self

    def remove(self, name: str) -> None:
        self.chains.pop(name, None)

    @property
    def zoom(self) -> float:
        return math.prod(chain.zoom for chain, _ in self.chains.values())

    def plan(self, rng: Rng) -> Sequence[Op]:
        return [op for chain in self._pick(rng) for op in chain.plan(rng)] if self.chains else []

    def _pick(self, rng: Rng) -> list[Planner]:
        return [chain for chain, p in self.chains.values() if rng.random() < p]

    def _chain(self, name: str) -> Planner:
        if name not in self.chains:
            hint = suggestion(name, self.chains) or f" It has {', '.join(self.chains)}."
            raise LenscastError(f"{type(self).__name__} has no chain named '{name}'.{hint}")
        return self.chains[name][0]


class _OneChain(Composer):
    @property
    def zoom(self) -> float:
        return max((chain.zoom for chain, _ in self.chains.values()), default=1.0)


class DiceComposer(_OneChain):
    """Applies exactly one chain. All are equally likely: their probabilities play no part."""

    def _pick(self, rng: Rng) -> list[Planner]:
        return [list(self.chains.values())[int(rng.random() * len(self.chains))][0]]


class PickOneComposer(_OneChain):
    """Tries each chain in turn, with its probability, and applies the first that comes up, or else the last."""

    def _pick(self, rng: Rng) -> list[Planner]:
        *earlier, (last, _) = self.chains.values()
        return [next((chain for chain, p in earlier if rng.random() < p), last)]
