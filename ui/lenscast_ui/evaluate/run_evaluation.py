"""The data behind the Evaluate page, which is prepared on a thread: an evaluation, and later changes to the data."""

from dataclasses import dataclass
from pathlib import PurePath

from lenscast.core.intensity_range import Intensity
from lenscast.core.wording import counted
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.project import Project
from lenscast.runs.holdout import validation_of
from lenscast.runs.run import Run
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.decoders.classify import split_label
from lenscast.runtime.decoders.tiles import Region
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.signature import Signature
from lenscast_ui.outcomes.marks import drop_below_threshold

_LOCATED = AnswerKind.OBJECTS, AnswerKind.MASK, AnswerKind.LINES
LabelHashes = dict[int, int]
"""Maps a sample's id to a hash of its shapes and mask from when the page first showed it."""


@dataclass(frozen=True, slots=True)
class RunEvaluation:
    run: Run
    signature: Signature
    whole: Evaluation
    evaluation: Evaluation  # without the marks whose scores are below the threshold
    errors: list[Outcome]
    likely_wrong: list[Outcome]
    kind: AnswerKind

    @classmethod
    def of(cls, run: Run, whole: Evaluation | None = None) -> "RunEvaluation | None":
        """Without `whole`, use the run's own validation results. Return None if there are none."""
        whole, signature = whole or validation_of(run), run.record.signature
        if whole is None or signature is None:
            return None
        if whole.threshold is not None and whole.threshold != signature.thresholds.get("score", whole.threshold):
            whole = evaluator_for(signature).at_threshold(whole, signature.thresholds["score"])
        evaluation = drop_below_threshold(whole)
        errors, likely_wrong = review.worst_errors(evaluation), review.likely_wrong_labels(evaluation)
        return cls(run, signature, whole, evaluation, errors, likely_wrong, TASKS[run.task].answer)

    @property
    def has_marks(self) -> bool:
        """Whether the answers are places in the image: objects, regions or lines of text."""
        return self.kind in _LOCATED

    @property
    def pictures(self) -> bool:
        return self.signature.input.kind == "image"

    @property
    def noun(self) -> str:
        return "image" if self.pictures else "row"

    @property
    def intensity(self) -> Intensity | None:
        return getattr(self.signature.input, "intensity", None)

    @property
    def region(self) -> Region | None:
        return getattr(self.signature.input, "region", None)

    @property
    def match_case(self) -> bool:
        return self.signature.details.match_case


@dataclass(frozen=True, slots=True)
class DataChanges:
    """How the project's data has changed since an evaluation."""

    relabelled: dict[int, str]  # by id, a few words on the change
    missing: set[int]  # ids that are gone, or that now belong to another file
    message: str

    @classmethod
    def of(cls, project: Project, split: str, result: RunEvaluation, labels: LabelHashes) -> "DataChanges":
        """Compare the evaluation with the project. Samples that `labels` lacks are added to it."""
        outcomes = result.evaluation.outcomes
        present = {record.id: record for record in project.index.records(split)}
        left = [outcome.id for outcome in outcomes if outcome.id not in present]
        records = present | {record.id: record for record in project.index.get(left)}
        relabelled, missing = {}, set()
        for outcome in outcomes:
            record = records.get(outcome.id)
            if record is None or PurePath(record.path).name != PurePath(outcome.file).name:
                missing.add(outcome.id)
            elif change := _label_change(result, record, str(outcome.truth), labels):
                relabelled[outcome.id] = change
        gone = len(missing.union(left))
        unscored = len(present) - (len(outcomes) - gone) - result.evaluation.left_out if outcomes else 0
        used = result.evaluation.threshold
        kept = result.signature.thresholds.get("score", used)
        changes = {
            "changed": (len(relabelled), "label"),
            "removed": (gone, "sample"),
            "not scored": (unscored, "sample"),
        }
        message = ", ".join(f"{counted(*count)} {what}" for what, count in changes.items() if count[0] > 0)
        return cls(relabelled, missing, message or ("" if used in (None, kept) else "The threshold has changed"))


def _label_change(result: RunEvaluation, record: Record, truth: str, labels: LabelHashes) -> str | None:
    match result.kind:
        case AnswerKind.CLASS if set(split_label(record.label or "")) != set(split_label(truth)):
            return f"Now {record.label or 'unlabelled'}"
        case AnswerKind.TEXT if normalize_text(record.text or "") != truth:
            return f"Now {record.text or 'unlabelled'}"
        case _ if result.has_marks and labels.setdefault(record.id, now := hash(record.annotation())) != now:
            return "Labels changed"  # marks are cut to a region or traced from a mask, so they cannot be compared
    return None


def class_rank(figures: ClassMetrics) -> tuple[bool, float]:
    """Sort classes by the task's own metric, or else by F1. A class without samples comes last."""
    return not figures.samples, next(iter(figures.metrics.values()), figures.f1)
