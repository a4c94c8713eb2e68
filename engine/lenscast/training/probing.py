"""Finds the steps of the default chain that change what a class means, such as a flip of digits."""

import torch

from lenscast.aug import Chain
from lenscast.training.order import in_batches
from lenscast.training.session import Session

_SAMPLES = 48
_HARMFUL = 0.15  # of the metric


def without_harm(session: Session, chain: Chain, positions: list[int]) -> Chain:
    """Shows the fitted model a few training pictures through each step alone."""
    positions = positions[:_SAMPLES]
    records = [session.train.records[at] for at in positions]

    def metrics(trial: Chain) -> dict[str, float]:
        session.check_stop()
        batches = session.train.augmented([(0, batch) for batch in in_batches(positions, 16)], trial)
        outputs = torch.cat([session.infer(session.network.eval(), inputs) for inputs, _ in batches])
        return session.decoder.evaluate(records, outputs.numpy()).metrics

    session.journal.working("Checking the augmentation")
    untouched, kept = metrics(chain.only([])), []
    for step in chain.steps:
        lost = session.decoder.points_lost(untouched, metrics(chain.only([step])))
        if lost < _HARMFUL:
            kept.append(step)
        else:
            session.journal.notice(
                f"Left {step} out of the default chain: it seems to change what the classes mean "
                f"({session.decoder.metric} falls by {100 * lost:.0f} points). Set a chain of your own to keep it."
            )
    return chain.only(kept)


def forwards_needed(chain: Chain) -> int:
    return _SAMPLES * (len(chain.steps) + 1)
