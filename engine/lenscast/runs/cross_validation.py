"""A small run's scores from cross-validation, and the choice between them and those of the validation split."""

from lenscast.core import storage
from lenscast.runs.run import Run
from lenscast.runtime.metrics.baseline import no_skill
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for

_FILE = "cross_validation.json"


def save_cross_validation(run: Run, evaluation: Evaluation | None) -> None:
    """None removes the scores of an earlier attempt at this run."""
    if evaluation:
        storage.write_text(run.folder / _FILE, evaluation.model_dump_json(exclude_defaults=True))
    else:
        (run.folder / _FILE).unlink(missing_ok=True)


def cross_validation_of(run: Run) -> Evaluation | None:
    """Return the scores of the training and validation samples together, with a note on what they describe.

    Return None unless they describe the model that the run kept. Fine-tuning, for one, makes another model.
    """
    path, validation = run.folder / _FILE, run.evaluation()
    if not (validation and path.is_file()):
        return None
    evaluation, signature = run.read_evaluation(path), run.record.signature
    if evaluation.stage != validation.stage:
        return None
    if signature and "score" in signature.thresholds:  # it was stored before the thresholds were chosen
        evaluation = evaluator_for(signature).at_threshold(evaluation, signature.thresholds["score"])
    unfamiliar = {outcome.id for outcome in validation.outcomes if outcome.unfamiliar}
    for outcome in evaluation.outcomes:
        outcome.unfamiliar = outcome.id in unfamiliar
    evaluation.notes.insert(
        0,
        f"These are the {validation.samples:,} validation samples and, by {evaluation.folds}-fold cross-validation, "
        f"{evaluation.samples - validation.samples:,} training samples, each scored by a head fitted without it.",
    )
    return evaluation


def no_skill_of(run: Run) -> str | None:
    """Say why the run's model is no better than a fixed answer, or return None. Cross-validation counts first."""
    evaluation = cross_validation_of(run) or run.evaluation()
    return no_skill(evaluation) if evaluation else None
