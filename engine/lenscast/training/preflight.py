"""Tries, in the first seconds, what would otherwise fail after hours."""

import copy
from contextlib import closing

from lenscast.aug import Chain
from lenscast.cast.choices import choose
from lenscast.cast.preflight import trial_fault
from lenscast.cast.targets import switched_on
from lenscast.core.errors import LenscastError
from lenscast.models.device import is_out_of_memory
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
    if not chosen and is_familiar(session.plan):
        return
    signature = session.decoder.signature
    for target, _ in choose(chosen or "onnx", None, signature, session.config):
        session.journal.working(f"Trying a conversion to {target.title}")
        with closing(session.train.plain([[0, session.labelled - 1, 0]])) as batches:
            fault = trial_fault(target, session.network, signature, next(batches).cpu(), session.config.cast)
        if fault and chosen:
            raise LenscastError(f"This network cannot be exported to {target.title}, so it was not trained. {fault}")
        if fault:
            session.journal.notice(f"This network will not export to {target.title}. {fault}")
