"""Looks up the name of a chain's step, and builds its op from the parameters and the config."""

import importlib.util
import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import ValidationError

from lenscast.aug.deepvac_names import ALIASES, UNSUPPORTED, translate_params
from lenscast.aug.language.syntax import ChainError, Step, format_value, parse
from lenscast.aug.op import Op
from lenscast.aug.ops import BUILT_IN
from lenscast.aug.plan import Augmentation, describe_error
from lenscast.config import Config
from lenscast.core.errors import LenscastError, suggestion

StepClass = TypeVar("StepClass", bound=type)

REGISTERED: dict[str, Any] = {op.__name__: op for op in BUILT_IN}
"""The op and composer classes, by name."""

_SPELLINGS = {"Gray": "Grey", "ColourJitter": "ColorJitter", "HorizontalFlip": "Flip"}
_TORCHVISION = "torchvision."
_current_catalog: ContextVar["Catalog | None"] = ContextVar("building", default=None)


def register(op_class: StepClass) -> StepClass:
    """Class decorator that makes an op or a composer available to every chain in this process."""
    if not is_step_class(op_class):
        raise LenscastError(f"{getattr(op_class, '__name__', op_class)} should be a subclass of Op or Composer.")
    REGISTERED[op_class.__name__] = op_class
    return op_class


def is_step_class(value: object) -> bool:
    return isinstance(value, type) and (issubclass(value, Op) or hasattr(value, "as_step"))


@cache
def torchvision_names() -> frozenset[str]:
    """Read the transforms' names from torchvision's source, because importing torch would take seconds."""
    spec = importlib.util.find_spec("torchvision")
    source = Path(spec.origin).parent / "transforms" / "v2" / "__init__.py" if spec and spec.origin else None
    text = source.read_text(encoding="utf-8") if source and source.is_file() else ""
    return frozenset(re.findall(r"\b[A-Z]\w+", re.sub("#.*", "", text)))


class Catalog:
    """Resolves step names. It searches `own`, the config, the registered ops, DeepVAC's names and torchvision.

    A value in `own` is a class, a step that is already built, or the error to raise if a chain names it.
    """

    def __init__(self, config: Config | None = None, own: Mapping[str, Any] | None = None) -> None:
        outer = _current_catalog.get()  # a composer's chains know the ops of the chain that names the composer
        self.config = config or Config()
        self.own: dict[str, Any] = {**(outer.own if outer else {}), **(own or {})}

    @property
    def options(self) -> dict[str, Any]:
        return self.config.aug.model_extra or {}

    def find(self, name: str) -> tuple[str, Any] | None:
        """Return the canonical name and its class, built step or alias text. Return None for an unknown name."""
        given = {key: value for key, value in self.options.items() if callable(value)}
        own = {**self.options.get("AugFactory", {}), **given, **self.own}
        bare = name.removesuffix("Aug")
        lookups = [(own, name), (own, bare), (own, f"{name}Aug"), (REGISTERED, name), (ALIASES, name)]
        lookups += [
            (REGISTERED, bare),
            (REGISTERED, f"{name}Aug"),
            (ALIASES, bare),
            (REGISTERED, _SPELLINGS.get(bare, "")),
        ]
        for names, key in lookups:
            if key in names:
                return key, names[key]
        transform = name.removeprefix(_TORCHVISION)
        return (transform, _TORCHVISION) if transform in torchvision_names() else None

    def names(self) -> list[str]:
        given = [key for key, value in self.options.items() if callable(value)]
        return [*torchvision_names(), *ALIASES, *REGISTERED, *given, *self.own]

    def check_options(self, also: set[str]) -> None:
        """Refuse `aug.<Name>` settings whose name is neither a step nor in `also`."""
        for name, value in self.options.items():
            if value and name not in also | {"AugFactory"} and not self.find(name):
                raise LenscastError(f"The setting aug.{name} names no op.{suggestion(name, self.names())}")

    def build(self, step: Step, text: str) -> Augmentation:
        found = self.find(step.name)
        if found is None:
            raise ChainError(self._unknown_name_message(step.name), text, step.offset)
        name, entry = found
        if isinstance(entry, LenscastError):
            raise entry
        token = _current_catalog.set(self)
        try:
            return self._make(name, entry, step, text)
        except Exception as error:  # user code and torchvision can raise anything
            if isinstance(error, ChainError) and error.text is text:
                raise
            raise ChainError(f"{step.name} could not be set up{describe_error(error)}", text, step.offset) from error
        finally:
            _current_catalog.reset(token)

    def _make(self, name: str, entry: Any, step: Step, text: str) -> Augmentation:
        settings = self._settings(name)
        if entry is _TORCHVISION:
            shared = {} if name in REGISTERED else settings  # ours has other parameters
            return resolve_name("lenscast.aug.torchvision_ops:build_transform")(name, shared | step.params)
        if isinstance(entry, str):
            first, *more = parse(entry)
            if isinstance(first, Step) and not more:
                return _build_op(REGISTERED[first.name], [first.params, settings, step.params], step, text)
            entry = resolve_name("lenscast.aug.chain:Chain")(entry)
        if isinstance(entry, type) and issubclass(entry, Op):
            return _build_op(entry, [settings, step.params], step, text)
        if is_step_class(entry):
            return entry.as_step(self.config, step.params)
        if step.params:
            raise ChainError(f"{step.name} takes no parameters.", text, min(step.param_offsets.values(), default=0))
        return as_augmentation(name, entry)

    def _settings(self, name: str) -> dict[str, Any]:
        bare = name.removesuffix("Aug")
        keys = [name] if bare == "Mosaic" else [bare, f"{bare}Aug"]
        keys += [other for other, proper in _SPELLINGS.items() if proper == name]
        layers = [self.options[key] for key in keys if key in self.options and not callable(self.options[key])]
        if not all(isinstance(layer, Mapping) for layer in layers):
            raise LenscastError(f"aug.{name} should hold parameters by name, as aug.Rotate.degrees does.")
        return {key: value for layer in layers for key, value in layer.items() if value is not None}

    def _unknown_name_message(self, name: str) -> str:
        bare = name.removeprefix(_TORCHVISION).removesuffix("Aug")
        if bare in UNSUPPORTED:
            return f"DeepVAC's {bare}Aug has no counterpart here. {UNSUPPORTED[bare]}"
        ours = [known for known in self.names() if known not in torchvision_names() or known in REGISTERED]
        return f"there is no op named '{name}'.{suggestion(bare, ours) or suggestion(bare, torchvision_names())}"


def as_augmentation(name: str, step: Callable[..., Any]) -> Augmentation:
    """Wrap any callable so that it can be a step of a chain."""
    if isinstance(step, Augmentation):
        return step
    return resolve_name("lenscast.aug.torchvision_ops:TransformAdapter")(name=name, transform=step)


def _build_op(op_class: type[Op], layers: list[dict[str, Any]], step: Step, text: str) -> Op:
    name = op_class.__name__ if op_class in BUILT_IN else ""
    try:
        return op_class(**{key: value for layer in layers for key, value in translate_params(name, layer).items()})
    except ValidationError as error:
        detail = error.errors()[0]
        key, known = str(next(iter(detail["loc"]), "")), list(op_class.model_fields)
        reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if detail["type"] == "extra_forbidden":
            hint = suggestion(key, known) or (f" It has {', '.join(known)}." if known else "")
            reason = f"{step.name} has no parameter '{key}'.{hint}"
        elif detail["type"] == "missing":
            reason = f"{step.name} needs a value for '{key}'."
        else:
            reason = f"{step.name}.{key} cannot be {format_value(detail['input'])}: {reason}." if key else f"{reason}."
        if key not in step.params and key in layers[-2]:
            reason += f" It is set in aug.{step.name}."
        raise ChainError(reason, text, step.param_offsets.get(key, step.offset)) from None
