"""Chooses and stores a run's decision threshold. Bundles that are exported afterwards carry it."""

from os import PathLike

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.runs.holdout import unseen_validation
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import InspectionCounts, InspectionCurve, good_class, has_alarms
from lenscast.runtime.signature import Signature


def choose_threshold(
    run: Run | str | PathLike[str],
    threshold: float | None = None,
    good: str | None = None,
    *,
    max_escapes: float | None = None,
    max_false_rejects: float | None = None,
) -> InspectionCounts | None:
    """Store a threshold with the run: the one given, or the best one within a limit on escapes or false rejects.

    A classifier passes the images of the class `good`. The result gives the errors at that threshold on the validation
    images, or is None if the model does not pass or reject images.
    """
    given = [value for value in (threshold, max_escapes, max_false_rejects) if value is not None]
    if len(given) != 1:
        raise LenscastError("Give one of a threshold, a share of escapes and a share of false rejects.")
    if not 0 <= given[0] <= 1:
        raise LenscastError(f"A threshold or a share should lie between 0 and 1, not at {given[0]}.")
    run = run if isinstance(run, Run) else Run(run)
    with run.claim():
        signature, evaluation = _signature_and_evaluation(run)
        good = _good_class(signature, evaluation, good)
        tradeoff = _tradeoff(run, good, needed=threshold is None) if good or has_alarms(evaluation) else None
        if not tradeoff and ("score" not in signature.thresholds or threshold is None):
            raise _cannot_inspect_error(run)
        if tradeoff and threshold is None:
            threshold = (tradeoff.for_false_rejects if max_escapes is None else tradeoff.for_escapes)(given[0])
        assert threshold is not None
        trained = run.record.trained_thresholds
        details = signature.details.with_inspection(good)
        chosen = signature.model_copy(
            update={"thresholds": signature.thresholds | {"score": threshold}, "details": details}
        )
        _store(run, chosen, evaluation, signature.thresholds if trained is None else trained)
    return tradeoff.at(threshold) if tradeoff and (tradeoff.good or tradeoff.bad) else None


def reset_threshold(run: Run | str | PathLike[str]) -> None:
    """Restore the threshold that training chose. Answers then no longer say whether an image passes."""
    run = run if isinstance(run, Run) else Run(run)
    with run.claim():
        signature, evaluation = _signature_and_evaluation(run)
        if (trained := run.record.trained_thresholds) is not None:
            details = signature.details.without_inspection()
            _store(run, signature.model_copy(update={"thresholds": trained, "details": details}), evaluation, None)


def tradeoff_of(run: Run, good: str | None = None) -> InspectionCurve:
    """Return the trade-off between escapes and false rejects on the run's validation images."""
    signature, evaluation = _signature_and_evaluation(run)
    good = _good_class(signature, evaluation, good)
    if not (good or has_alarms(evaluation)):
        raise _cannot_inspect_error(run)
    return _tradeoff(run, good, needed=True)


def _tradeoff(run: Run, good: str | None, needed: bool) -> InspectionCurve:
    unseen = unseen_validation(run)
    assert unseen
    if needed and not unseen.outcomes:
        raise LenscastError(
            f"{run.name} has learnt from every picture that it was validated on, so they cannot tell its escapes and "
            "false rejects. Add pictures to the validation split, and train again."
        )
    return InspectionCurve(unseen, good)


def _signature_and_evaluation(run: Run) -> tuple[Signature, Evaluation]:
    signature, evaluation = run.record.signature, run.evaluation()
    if not (signature and evaluation):
        raise LenscastError(f"{run.name} has no model yet. Train it, or resume it with --resume.")
    return signature, evaluation


def _good_class(signature: Signature, evaluation: Evaluation, named: str | None) -> str | None:
    if signature.details.multi_label or not any(outcome.scores for outcome in evaluation.outcomes):
        if named is not None:
            raise LenscastError("Only a classifier that gives each picture one class has a good class.")
        return None
    if good := named or signature.details.good or good_class(signature.classes):
        return good
    raise LenscastError(f"Name the class of good pictures with --good: one of {', '.join(signature.classes)}.")


def _cannot_inspect_error(run: Run) -> LenscastError:
    return LenscastError(
        f"{run.name} does not pass or reject pictures. That takes a detector, a segmenter with a background, "
        "or a classifier with a class of good pictures."
    )


def _store(run: Run, signature: Signature, evaluation: Evaluation, trained: dict[str, float] | None) -> None:
    if "score" in signature.thresholds:
        evaluation = evaluator_for(signature).at_threshold(evaluation, signature.thresholds["score"])
    run.update(signature=signature, trained_thresholds=trained, metrics=run.metrics | evaluation.metrics)
    storage.write_text(run.evaluation_path, evaluation.model_dump_json(exclude_defaults=True))
