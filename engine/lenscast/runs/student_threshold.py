"""Carries the limits that a user chose for a teacher over to its student, whose scores are spread differently."""

import math
from dataclasses import replace

from lenscast.runs.holdout import unseen_validation
from lenscast.runs.run import Run
from lenscast.runtime.decoders.verdict import VerdictRules
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import InspectionCounts, InspectionCurve, counts_for, lowest_threshold
from lenscast.runtime.signature import Details

_SHIFTS = sorted((tenths / 10 for tenths in range(-80, 81)), key=abs)  # of the logarithm of a score's odds


def carry_threshold(run: Run, teacher: Run) -> str | None:
    """Stores the limits, and returns a message that tells their effect. The caller holds the student's lock."""
    signature, theirs, trained = run.record.signature, teacher.record.signature, teacher.record.trained_thresholds
    evaluation, unseen, their_unseen = run.evaluation(), unseen_validation(run), unseen_validation(teacher)
    if not (signature and theirs and evaluation and unseen and their_unseen) or trained is None:
        return None
    evaluator, details, message = evaluator_for(signature), signature.details, None
    own = evaluator_for(signature.model_copy(update={"thresholds": trained})).best_thresholds(evaluation)
    threshold = (own if theirs.thresholds == trained else theirs.thresholds)["score"]
    has_chosen_limits = theirs.thresholds != trained or bool(_limits(details.rules))
    if has_chosen_limits and their_unseen.outcomes and unseen.outcomes and (before := counts_for(theirs, their_unseen)):
        counts, rules = _matching(before, unseen, details, threshold)
        threshold = counts.threshold
        details = details.model_copy(update={"rules": rules}) if _limits(rules) else details
        message = " ".join([f"The student keeps the rules of {teacher.name}.", *rules.sentences(), counts.text])
    thresholds = signature.thresholds | {"score": threshold}
    signature = signature.model_copy(update={"thresholds": thresholds, "details": details})
    evaluation = evaluator.at_threshold(evaluation, threshold)
    run.update(signature=signature, trained_thresholds=own, metrics=run.metrics | evaluation.metrics)
    run.save_evaluation(evaluation)
    return message


def _matching(
    teacher: InspectionCounts, evaluation: Evaluation, details: Details, threshold: float
) -> tuple[InspectionCounts, VerdictRules]:
    """Moves the threshold, the review band and the classes' limits together, and as little as it can.

    The student lets no more bad pictures escape than its teacher. Within that, it rejects no more good ones if it can,
    and otherwise as few as possible.
    """
    lowest = lowest_threshold(evaluation, details.rules)
    tried: list[tuple[list[float], InspectionCounts, VerdictRules]] = []  # each with the excess of both rates
    for shift in _SHIFTS:
        limit, rules = _shifted(threshold, shift), _shifted_rules(details.rules, shift)
        if shift and (min([limit, *_limits(rules)]) < lowest or limit <= (rules.review_from or 0)):
            continue
        if not tried or _limits(rules):
            curve = InspectionCurve(evaluation, details.good, rules)
        counts = curve.at(limit)
        pairs = (counts.escape_rate, teacher.escape_rate), (counts.false_reject_rate, teacher.false_reject_rate)
        tried.append(([max(round((ours or 0) - (theirs or 0), 9), 0) for ours, theirs in pairs], counts, rules))
        if not any(tried[-1][0]):
            break
    return min(tried, key=lambda each: each[0])[1:]


def _limits(rules: VerdictRules) -> list[float]:
    return [*rules.class_thresholds.values(), *filter(None, [rules.review_from])]


def _shifted_rules(rules: VerdictRules, shift: float) -> VerdictRules:
    return replace(
        rules,
        review_from=rules.review_from and _shifted(rules.review_from, shift),
        class_thresholds={name: _shifted(limit, shift) for name, limit in rules.class_thresholds.items()},
    )


def _shifted(score: float, shift: float) -> float:
    """Has four decimals, as stored scores do."""
    odds = score * math.exp(shift)
    return max(round(odds / (odds + 1 - score), 4), 0.0001) if shift else score
