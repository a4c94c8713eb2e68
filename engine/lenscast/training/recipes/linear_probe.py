"""All that is learnt with the backbone frozen, in order, and within its share of a time budget."""

from lenscast.aug import Chain
from lenscast.training import budget
from lenscast.training.recipes.aug_check import checked_chain, forwards_needed
from lenscast.training.recipes.detail_stage import WEAK, fit_detail
from lenscast.training.recipes.head_stage import HeadStage
from lenscast.training.session import Session

_REFINING_SECONDS, _CHECKING_SECONDS, _LEAST_DETAIL_SECONDS = 0.7, 2, 3
_OWN_CHAIN_GRACE = 0.01  # clean validation pictures cannot show what the user's augmentation is for


def fit_frozen(session: Session, chain: Chain) -> Chain | None:
    """Gives the chain to fine-tune with, or None if the run ends here."""
    stage, own_chain = HeadStage(session), session.config.aug.chain is not None
    stage.fit()
    detail = stage.head.detail if stage.score < WEAK else None
    goes_on = budget.is_due(session, stage.score, 0.5 if detail else 1)

    left = session.seconds_left()
    if not goes_on and chain.steps and (own_chain or left is not None):
        until = None if left is None else max(_REFINING_SECONDS, 0.9 * left if detail else 0)
        spare = left - until if left and until else 0
        if own_chain or spare > _CHECKING_SECONDS:
            asks_head = spare > 3 * forwards_needed(chain) * session.seconds_per_forward
            stage.add_views(checked_chain(session, chain, stage.positions if asks_head else None), until)
    stage.refine(_OWN_CHAIN_GRACE if own_chain and not goes_on else 0)

    left = session.seconds_left()
    if detail and (left is None or left > _LEAST_DETAIL_SECONDS):
        fit_detail(session, stage, detail, None if left is None else left / 2 if goes_on else 0.5, not goes_on)
    if not goes_on or not (left is not None or budget.is_due(session, stage.score)):
        if left is None and not own_chain and session.config.core.epoch_num is None:
            session.journal.notice(_why_not(session, stage.score))
        return None
    return checked_chain(session, chain, stage.positions)


def _why_not(session: Session, score: float) -> str:
    preset = session.config.core.preset
    reason = (
        "does well enough without it" if score >= session.preset.good_enough else f"is all that '{preset}' has time for"
    )
    return (
        f"No fine-tuning, and so no augmentation: the head {reason}. "
        "To use them, give the run a time budget or a number of epochs."
    )
