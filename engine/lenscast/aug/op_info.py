"""What the editor needs to know about a step, as plain data that can cross between processes."""

import inspect
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from lenscast.aug.composers import Composer, DiceComposer
from lenscast.aug.deepvac_ops import AugBase
from lenscast.aug.language.syntax import Step
from lenscast.aug.op import Op
from lenscast.aug.plan import Planner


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
    doc = vars(kind).get("__doc__") if isinstance(kind, type) else None  # a base class's says nothing of this one
    return " ".join(inspect.cleandoc(doc or "").partition("\n\n")[0].split())


def describe(step: Step, made: Planner) -> Description:
    if isinstance(made, Op) and not hasattr(made, "transform"):
        parameters = [_field(made, name) for name in type(made).model_fields]
    elif isinstance(made, Composer) and not isinstance(made, DiceComposer):
        parameters = [
            Parameter(name, float(p), f"The chance of {chain}", 0, 1)
            for name, (chain, p) in made.chains.items()
            if name.isidentifier()
        ]
    else:
        values = made.config if isinstance(made, AugBase) else step.params
        parameters = [Parameter(name, value) for name, value in values.items()]
    plain = [parameter for parameter in parameters if _is_plain(parameter.value)]
    return Description(summary_of(type(made)) if not hasattr(made, "steps") else f"Stands for {made}", tuple(plain))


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
