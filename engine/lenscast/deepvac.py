"""DeepVAC's augmentation API: `from deepvac.aug import X` becomes `from lenscast.deepvac import X`.

As in DeepVAC, arrays are BGR. Built-in ops can be imported by their DeepVAC names, such as `SpeckleAug`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

from lenscast import aug
from lenscast.aug.catalog import Catalog
from lenscast.aug.deepvac_ops import AugBase, ConfigMixin, CvAugBase, CvAugBase2, PilAugBase
from lenscast.aug.language.syntax import OR, Group, Step, unparse
from lenscast.config import AttrDict, Config, fork, new

__all__ = [
    "AttrDict",
    "AugBase",
    "AugChain",
    "AugFactory",
    "Composer",
    "CvAugBase",
    "CvAugBase2",
    "DiceComposer",
    "FaceAugComposer",
    "OcrAugComposer",
    "PickOneComposer",
    "PilAugBase",
    "RetinaAugComposer",
    "fork",
    "new",
]


class AugFactory(ConfigMixin, aug.Chain):
    """A chain that also knows what `initProducts` adds, and the transforms in `config.aug.<ClassName>`."""

    bgr: ClassVar[bool] = True

    def __init__(self, syntax: str, deepvac_config: Config | None = None) -> None:
        self._configure(deepvac_config)
        self.factory_dict: dict[str, Any] = {}
        self.initProducts()
        super().__init__(syntax, catalog=Catalog(self.deepvac_config, {**self.config, **self.factory_dict}))

    def initProducts(self) -> None:
        """Override this to call `addProduct`. The built-in ops are always available."""

    def addProduct(self, name: str, product: Any) -> None:
        """Register a class under a name. It is instantiated with the config."""
        self.factory_dict[name] = product(self.deepvac_config) if isinstance(product, partial) else product

    def addOp(self, op: Callable[..., Any], p: float = 1) -> None:
        """Append a step, or add a choice to a chain of choices."""
        step = Step(f"added{len(self.ops)}", p=p)
        self.catalog.own[step.name] = op
        steps = (*self.steps, step)
        if len(self.steps) == 1 and isinstance(only := self.steps[0], Group) and only == Group(OR, only.steps):
            steps = (Group(OR, (*only.steps, step)),)
        super().__init__(unparse(steps), catalog=self.catalog)


AugChain = AugFactory


class Composer(ConfigMixin, aug.Composer):
    bgr: ClassVar[bool] = True

    def __init__(self, deepvac_config: Config | None = None) -> None:
        super().__init__(deepvac_config)
        self._configure(deepvac_config)

    def addAugFactory(self, name: str, chain: Callable[..., Any], p: float = 1.0) -> None:
        self.add(name, chain, p)

    addAugChain = addAugFactory

    def addOp(self, name: str, op: Callable[..., Any], p: float = 1.0) -> None:
        chain = self._chain(name)
        if isinstance(chain, AugFactory):
            chain.addOp(op, p)
        else:
            self.add(name, aug.Composer().add(name, chain).add(f"after {name}", op, p), self.chains[name][1])


class DiceComposer(Composer, aug.DiceComposer):
    pass


class PickOneComposer(Composer, aug.PickOneComposer):
    pass


class RetinaAugComposer(PickOneComposer):
    default_chains = aug.RetinaAugComposer.default_chains


class OcrAugComposer(Composer):
    default_chains = aug.TextLineComposer.default_chains


class FaceAugComposer(Composer):
    default_chains: ClassVar[Mapping[str, tuple[str, float]]] = {
        "colour": ("ColorJitter(brightness=0.45, contrast=0.5, saturation=0.25)", 0.5),
        "resolution": ("Pixelate(size=2)", 0.5),
        "camera": ("Shadow(darkness=0.4)@0.5 => Motion(length=18)", 0.5),
    }


def __getattr__(name: str) -> Callable[..., AugFactory]:
    if not (name.endswith("Aug") or name in ("RGB2BGR", "BGR2RGB")) or not Catalog().find(name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(AugFactory, name)
