"""Chooses and stores a run's threshold and the rules of its verdict. Later exports carry them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lenscast.core.errors import LenscastError, suggestion
from lenscast.labels.class_names import says_good
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.runs.cross_validation import cross_validation_of
from lenscast.runs.holdout import unseen_validation
from lenscast.runs.run import Run
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import (
    InspectionCounts,
    InspectionCurve,
    good_class,
    has_alarms,
    lowest_threshold,
)
from lenscast.runtime.signature import Signature, decoder_for

_DEFAULT_THRESHOLD = 0.5


def choose_threshold(
    run: Run | str | PathLike[str],
    threshold: float | None = None,
    good: str | Sequence[str] | None = None,
    *,
    max_escapes: float | None = None,
    max_false_rejects: float | None = None,
    rules: VerdictRules | Mapping[str, Any] | None = None,
) -> InspectionCounts | None:
    """Store a threshold with the run: the one given, or the best one within a limit on escapes or false rejects.

    A classifier passes the images of the class `good`. `rules` changes any of `min_area`, `review_from`,
    `class_thresholds` and `class_min_areas`; given alone, it keeps the threshold. The result gives the errors on images
    that were held out, or is None if the model does not pass or reject images.

    A multi-label model passes the images that have none but the labels `good`. Its `class_thresholds` alone change
    which labels it names, and start no verdicts.
    """
    given = [value for value in (threshold, max_escapes, max_false_rejects) if value is not None]
    if len(given) > 1 or (not given and rules is None):
        raise LenscastError("Give one of a threshold, a share of escapes and a share of false rejects.")
    if given and not 0 <= given[0] <= 1:
        raise LenscastError(f"A threshold or a share should lie between 0 and 1, not at {given[0]}.")
    run = run if isinstance(run, Run) else Run(run)
    with run.claim():
        signature, evaluation = _signature_and_evaluation(run)
        rules = _changed_rules(signature.details.rules, rules or {})
        only_limits = rules == VerdictRules(class_thresholds=rules.class_thresholds) and not (given or good)
        inspects = signature.details.inspects or not (only_limits and _has_label_sets(signature))
        good, rules = _good_and_rules(signature, evaluation, good, rules) if inspects else (None, rules)
        threshold = threshold if given else signature.thresholds.get("score", _DEFAULT_THRESHOLD)
        tradeoff = _tradeoff(run, good, rules, needed=threshold is None) if good or has_alarms(evaluation) else None
        if not tradeoff and ("score" not in signature.thresholds or threshold is None or rules != VerdictRules()):
            raise _cannot_inspect_error(run)
        _check_names(rules, signature, good)
        if tradeoff and threshold is None:
            threshold = (tradeoff.for_false_rejects if max_escapes is None else tradeoff.for_escapes)(given[0])
        assert threshold is not None
        _check_values(rules, threshold, lowest_threshold(evaluation, rules))
        trained = run.record.trained_thresholds
        details = signature.details.without_inspection()
        if inspects:
            details = details.with_inspection(good, None if rules == VerdictRules() else rules)
        else:
            details = details.model_copy(update={"rules": rules})
        chosen = signature.model_copy(
            update={"thresholds": signature.thresholds | {"score": threshold}, "details": details}
        )
        _store(run, chosen, evaluation, signature.thresholds if trained is None else trained)
    return tradeoff.at(threshold) if inspects and tradeoff and (tradeoff.good or tradeoff.bad) else None


def reset_threshold(run: Run | str | PathLike[str]) -> None:
    """Restore the threshold that training chose, and drop the rules. Only an anomaly model then gives verdicts."""
    run = run if isinstance(run, Run) else Run(run)
    with run.claim():
        signature, evaluation = _signature_and_evaluation(run)
        if (trained := run.record.trained_thresholds) is not None:
            reset = signature.model_copy(
                update={"thresholds": trained, "details": signature.details.without_inspection()}
            )
            if decoder_for(reset).inspects:  # as an anomaly model does from the start
                reset.details = reset.details.with_inspection(None)
            _store(run, reset, evaluation, None)


def tradeoff_of(run: Run, good: str | Sequence[str] | None = None) -> InspectionCurve:
    """Return the trade-off between escapes and false rejects on the run's held-out images, under its rules."""
    signature, evaluation = _signature_and_evaluation(run)
    good, rules = _good_and_rules(signature, evaluation, good, signature.details.rules)
    if not (good or has_alarms(evaluation)):
        raise _cannot_inspect_error(run)
    return _tradeoff(run, good, rules, needed=True)


def threshold_evaluation(run: Run) -> Evaluation | None:
    """Return the scores that thresholds come from. No image in it was scored by a model that learnt from it."""
    return cross_validation_of(run) or unseen_validation(run)


def _tradeoff(run: Run, good: str | None, rules: VerdictRules, needed: bool) -> InspectionCurve:
    unseen = threshold_evaluation(run)
    assert unseen
    if needed and not unseen.outcomes:
        raise LenscastError(
            f"{run.name} has learnt from every picture that it was validated on, so they cannot tell its escapes and "
            "false rejects. Add pictures to the validation split, and train again."
        )
    return InspectionCurve(unseen, good, rules)


def _changed_rules(stored: VerdictRules, changes: VerdictRules | Mapping[str, Any]) -> VerdictRules:
    known, changes = asdict(stored), asdict(changes) if isinstance(changes, VerdictRules) else dict(changes)
    if unknown := changes.keys() - known.keys():
        raise LenscastError(f"A verdict has no rule '{min(unknown)}'. Its rules are {', '.join(known)}.")
    try:
        return TypeAdapter(VerdictRules).validate_python(known | changes)
    except ValidationError as error:
        first = error.errors()[0]
        raise LenscastError(f"The rule {first['loc'][0]} cannot be {first['input']!r}. {first['msg']}.") from error


def _check_names(rules: VerdictRules, signature: Signature, good: str | None) -> None:
    if rules.good_labels and not _has_label_sets(signature):
        raise LenscastError("Only a multi-label model has good labels.")
    if rules.good_labels and set(signature.classes) <= set(rules.good_labels):
        raise LenscastError("Every label would be good, so no picture could fail. Leave out those that are defects.")
    if (good or _has_label_sets(signature)) and rules.has_areas:
        raise LenscastError("A classifier does not measure defects, so it cannot ignore those under an area.")
    background = signature.classes[0] if signature.details.background is not None else good
    defects = [name for name in signature.classes if name != background]
    for name in (*rules.class_thresholds, *rules.class_min_areas):
        if name not in defects:
            hint = suggestion(name, defects) or f" It has {', '.join(defects)}."
            raise LenscastError(f"The model has no class of defects named '{name}'.{hint}")


def _check_values(rules: VerdictRules, threshold: float, lowest: float) -> None:
    for area in (rules.min_area, *rules.class_min_areas.values()):
        if not 0 <= area < math.inf:
            raise LenscastError(f"An area is a number of pixels, from 0 up, and cannot be {area:g}.")
    limits = [threshold, *rules.class_thresholds.values()]
    for score in limits if rules.review_from is None else [*limits, rules.review_from]:
        if not lowest <= score <= 1:
            why = (
                " A segmenter knows neither the area nor the class of anything fainter." if 0 <= score < lowest else ""
            )
            raise LenscastError(f"A threshold should lie between {lowest:g} and 1, not at {score:g}.{why}")
    if rules.review_from is not None and rules.review_from >= max(limits):
        raise LenscastError(
            f"Review would start at {rules.review_from:g}, but pictures already fail from {max(limits):g}. "
            "Start it lower, or turn it off."
        )


def _signature_and_evaluation(run: Run) -> tuple[Signature, Evaluation]:
    signature, evaluation = run.record.signature, run.evaluation()
    if not (signature and evaluation):
        raise LenscastError(f"{run.name} has no model yet. Train it, or resume it with --resume.")
    return signature, evaluation


def _has_label_sets(signature: Signature) -> bool:
    return TASKS[signature.task].answer == AnswerKind.LABELS


def _good_and_rules(
    signature: Signature, evaluation: Evaluation, named: str | Sequence[str] | None, rules: VerdictRules
) -> tuple[str | None, VerdictRules]:
    """A classifier has one good class. A multi-label model has any number of good labels, among its rules."""
    names = [named] if isinstance(named, str) else list(dict.fromkeys(named or ()))
    if _has_label_sets(signature):
        by_name = [] if signature.details.inspects else list(filter(says_good, signature.classes))
        rules = replace(rules, good_labels=names or rules.good_labels or by_name)
        for name in set(rules.good_labels).difference(signature.classes):
            hint = suggestion(name, signature.classes) or f" It has {', '.join(signature.classes)}."
            raise LenscastError(f"The model has no label '{name}'.{hint}")
        return None, rules
    if not any(outcome.scores for outcome in evaluation.outcomes):
        if names:
            raise LenscastError("Only a classifier has a good class.")
        return None, rules
    if len(names) > 1:
        raise LenscastError("A classifier has one class of good pictures. Name one, or merge them and train again.")
    if good := next(iter(names), None) or signature.details.good or good_class(signature.classes):
        return good, rules
    raise LenscastError(f"Name the class of good pictures with --good: one of {', '.join(signature.classes)}.")


def _cannot_inspect_error(run: Run) -> LenscastError:
    return LenscastError(
        f"{run.name} does not pass or reject pictures. That takes a detector, a segmenter with a background, "
        "a multi-label model, or a classifier with a class of good pictures."
    )


def _store(run: Run, signature: Signature, evaluation: Evaluation, trained: dict[str, float] | None) -> None:
    if "score" in signature.thresholds:
        evaluation = evaluator_for(signature).at_threshold(evaluation, signature.thresholds["score"])
    run.update(signature=signature, trained_thresholds=trained, metrics=run.metrics | evaluation.metrics)
    run.save_evaluation(evaluation)
