"""Tries, in the first seconds, what would otherwise fail after hours."""

import copy
import tempfile
from contextlib import closing
from pathlib import Path

from lenscast.aug import Chain
from lenscast.cast.conversion import Conversion, mismatch_on_example
from lenscast.cast.targets import TARGETS, switched_on
from lenscast.errors import LenscastError
from lenscast.training.device import is_out_of_memory
from lenscast.training.planning import is_familiar
from lenscast.training.session import Session


def try_step(session: Session, chain: Chain) -> None:
    session.journal.working("Trying a step")
    network = copy.deepcopy(session.network).train()
    try:
        with closing(session.train.augmented([(0, [0, session.labelled - 1])], chain)) as batches:
            inputs, targets = next(batches)
        session.criterion(network(inputs), targets).backward()
    except Exception as error:  # the user's network, op or loss may raise anything
        if isinstance(error, LenscastError | OSError):
            raise
        if not is_out_of_memory(error):  # the loop deals with that
            raise LenscastError(f"A trial step failed. {type(error).__name__}: {error}") from error


def try_conversions(session: Session) -> None:
    """A target that the config names must work. An unfamiliar network is tried with ONNX, for a warning only."""
    chosen = switched_on(session.config)
    for name in chosen or ([] if is_familiar(session.plan) else ["onnx"]):
        target = TARGETS[name]
        session.journal.working(f"Trying a conversion to {target.title}")
        with closing(session.train.plain([[0, session.labelled - 1, 0]])) as batches:
            conversion = Conversion.of(session.network, next(batches).cpu(), session.config.cast.opset)
        with tempfile.TemporaryDirectory() as folder:
            fault = mismatch_on_example(target, conversion, Path(folder))
        if fault and chosen:
            raise LenscastError(f"This network cannot be exported to {target.title}, so it was not trained. {fault}")
        if fault:
            session.journal.notice(f"This network will not export to {target.title}. {fault}")
