"""Carries the threshold that a user chose for a teacher over to its student, whose scores are spread differently."""

import numpy as np

from lenscast.core import storage
from lenscast.runs.holdout import unseen_validation
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import InspectionCurve, counts_for, lowest_threshold


def carry_threshold(run: Run, teacher: Run) -> str | None:
    """Stores the threshold, and returns a message that tells its effect. The caller holds the student's lock.

    The student lets no more bad validation pictures escape than its teacher. Within that, it rejects no more good
    ones if it can, and otherwise as few as possible. Of such thresholds, it takes the nearest to the teacher's.
    """
    signature, theirs, trained = run.record.signature, teacher.record.signature, teacher.record.trained_thresholds
    evaluation, unseen, their_unseen = run.evaluation(), unseen_validation(run), unseen_validation(teacher)
    if not (signature and theirs and evaluation and unseen and their_unseen) or trained is None:
        return None
    evaluator, threshold, message = evaluator_for(signature), theirs.thresholds["score"], None
    own = evaluator_for(signature.model_copy(update={"thresholds": trained})).best_thresholds(evaluation)
    if theirs.thresholds == trained:  # only rules were chosen
        threshold = own["score"]
    elif their_unseen.outcomes and unseen.outcomes and (before := counts_for(theirs, their_unseen)):
        rules = signature.details.rules
        curve = InspectionCurve(unseen, signature.details.good, rules)
        grid = np.append(threshold, np.arange(1, 1000) / 1000)
        grid = grid[(grid >= lowest_threshold(unseen, rules)) & (grid > (rules.review_from or 0)) | (grid == threshold)]
        limits = before.escape_rate or 0, before.false_reject_rate or 0
        escapes, rejects = (
            np.nan_to_num(rates - limit).clip(min=0).round(9)
            for rates, limit in zip(curve.curves(grid), limits, strict=True)
        )
        threshold = float(grid[np.lexsort((np.abs(grid - threshold), rejects, escapes))[0]])
        message = f"The student keeps the rules of {teacher.name}. {curve.at(threshold).text}"
    signature = signature.model_copy(update={"thresholds": signature.thresholds | {"score": threshold}})
    evaluation = evaluator.at_threshold(evaluation, threshold)
    run.update(signature=signature, trained_thresholds=own, metrics=run.metrics | evaluation.metrics)
    storage.write_text(run.evaluation_path, evaluation.model_dump_json(exclude_defaults=True))
    return message
