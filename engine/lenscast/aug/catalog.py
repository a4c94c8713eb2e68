"""From a step's name and parameters to the op that runs."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from lenscast.aug.op import Op
from lenscast.aug.ops import BUILT_IN
from lenscast.aug.plan import Planner
from lenscast.aug.syntax import ChainError, Step
from lenscast.config import Config
from lenscast.errors import suggestion

OPS: dict[str, type[Op]] = {op.__name__: op for op in BUILT_IN}


class Catalog:
    def __init__(self, config: Config | None = None) -> None:
        self.options: Mapping[str, Any] = (config.aug.model_extra if config else None) or {}

    def build(self, step: Step, text: str) -> Planner:
        name = step.name.removesuffix("Aug")
        if name not in OPS:
            raise ChainError(f"there is no op named '{step.name}'.{suggestion(name, OPS)}", text, step.offset)
        try:
            return OPS[name](**{**self.options.get(name, {}), **step.params})
        except ValidationError as error:
            fault = error.errors()[0]
            raise ChainError(f"{name}.{fault['loc'][0]}: {fault['msg']}.", text, step.offset) from None
