"""From the `loss` section to a loss."""

from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name

from torch import Tensor

from lenscast.config.schema import Loss
from lenscast.core.errors import LenscastError

Criterion = Callable[[Tensor, Tensor], Tensor]


def choose_loss(settings: Loss, allowed: Sequence[str], default: Criterion | None = None) -> Criterion:
    """`allowed` names the losses that suit the task. Without a `default`, the first of them is the default."""
    if settings.criterion is not None:
        if not callable(settings.criterion):
            raise LenscastError("loss.criterion should be a function of outputs and targets.")
        return settings.criterion
    if default and not settings.name:
        return default
    name = settings.name or allowed[0]
    if name not in allowed:
        advice = f"Choose from: {', '.join(allowed)}." if allowed else "Unset loss.name."
        raise LenscastError(f"The loss '{name}' does not suit this task. {advice}")
    function = resolve_name(f"lenscast.loss:{name.replace('-', '_')}")
    return partial(function, **{key: value for key, value in settings if key in function.__annotations__})
