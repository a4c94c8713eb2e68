"""Describes a step and its parameters for the editor, as plain data that can be sent between processes."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from lenscast.aug.composers import Composer, DiceComposer
from lenscast.aug.deepvac_ops import AugBase
from lenscast.aug.language.syntax import Step
from lenscast.aug.op import Op
from lenscast.aug.plan import Augmentation


@dataclass(frozen=True)
class Parameter:
    name: str
    value: Any  # its type decides the control
    doc: str = ""
    low: float | None = None
    high: float | None = None
    choices: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Description:
    summary: str
    parameters: tuple[Parameter, ...]


def summary_of(kind: object) -> str:
    doc = vars(kind).get("__doc__") if isinstance(kind, type) else None  # never an inherited docstring
    return " ".join(inspect.cleandoc(doc or "").partition("\n\n")[0].split())


def describe(step: Step, built: Augmentation) -> Description:
    if isinstance(built, Op) and not hasattr(built, "transform"):
        parameters = [_field(built, name) for name in type(built).model_fields]
    elif isinstance(built, Composer) and not isinstance(built, DiceComposer):
        parameters = [
            Parameter(name, float(p), f"The probability of {chain}", 0, 1)
            for name, (chain, p) in built.chains.items()
            if name.isidentifier()
        ]
    else:
        values = built.config if isinstance(built, AugBase) else step.params
        parameters = [Parameter(name, value) for name, value in values.items()]
    plain = [parameter for parameter in parameters if _is_plain(parameter.value)]
    return Description(summary_of(type(built)) if not hasattr(built, "steps") else f"Stands for {built}", tuple(plain))


def _field(op: Op, name: str) -> Parameter:
    field, value = type(op).model_fields[name], getattr(op, name)
    low, high = (
        next((getattr(limit, key) for limit in field.metadata for key in keys if hasattr(limit, key)), None)
        for keys in (("ge", "gt"), ("le", "lt"))
    )
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    value = float(value) if field.annotation is float else value
    return Parameter(name, value, field.description or "", low, high, choices)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
