"""Tries, in the first seconds, what would otherwise fail after hours."""

import copy
from contextlib import closing

from lenscast.cast.export import select_targets
from lenscast.cast.exporter import try_conversion
from lenscast.cast.targets import enabled_targets
from lenscast.core.errors import LenscastError
from lenscast.loss import Criterion
from lenscast.models.device import is_out_of_memory
from lenscast.training.context import RunContext
from lenscast.training.planning import is_builtin_backbone


def try_step(context: RunContext, criterion: Criterion) -> None:
    context.log.working("Trying a step")
    network = copy.deepcopy(context.network).train()
    try:
        with closing(context.train.augmented([(0, [0, context.labelled_count - 1])], context.chain)) as batches:
            inputs, targets = next(batches)
        criterion(network(inputs), targets).backward()
    except Exception as error:  # the user's network, op or loss may raise anything
        if isinstance(error, LenscastError | OSError):
            raise
        if not is_out_of_memory(error):  # the loop deals with that
            raise LenscastError(f"A trial step failed. {type(error).__name__}: {error}") from error


def try_conversions(context: RunContext) -> None:
    """A target that the config names must work. A custom network is also tried with ONNX, for a warning only."""
    chosen = enabled_targets(context.config)
    if not chosen and is_builtin_backbone(context.plan):
        return
    signature = context.evaluator.signature
    for target, _ in select_targets(chosen or "onnx", None, signature, context.config):
        context.log.working(f"Trying a conversion to {target.title}")
        with closing(context.train.inputs([[0, context.labelled_count - 1, 0]])) as batches:
            fault = try_conversion(target, context.network, signature, next(batches).cpu(), context.config.cast)
        if fault and chosen:
            raise LenscastError(f"This network cannot be exported to {target.title}, so it was not trained. {fault}")
        if fault:
            context.log.notice(f"This network will not export to {target.title}. {fault}")
