"""The data behind the Evaluate page, which is prepared on a thread: an evaluation, and later changes to the data."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from lenscast.core.intensity_range import Intensity
from lenscast.core.wording import counted
from lenscast.datasets.proposals import accepted_note
from lenscast.labels.class_names import says_good
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.project import Project
from lenscast.runs.anomalies import training_scores
from lenscast.runs.cross_validation import cross_validation_of
from lenscast.runs.holdout import validation_of
from lenscast.runs.run import Run
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.decoders.tiles import Region
from lenscast.runtime.metrics import review
from lenscast.runtime.metrics.baseline import no_skill
from lenscast.runtime.metrics.evaluation import ClassMetrics, Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.inspection import has_alarms
from lenscast.runtime.signature import Signature
from lenscast_ui.outcomes.inspection import Inspection
from lenscast_ui.outcomes.marks import drop_below_threshold

LabelHashes = dict[int, int]
"""Maps a sample's id to a hash of its shapes and mask from when the page first showed it."""


@dataclass(frozen=True)
class RunEvaluation:
    run: Run
    signature: Signature
    whole: Evaluation
    evaluation: Evaluation  # without the marks whose scores are below the threshold
    errors: list[Outcome]
    likely_wrong: list[Outcome]
    kind: AnswerKind
    is_validation: bool  # these are the results that the run stored, and not those of another split or of an export
    cross_validated: Evaluation | None
    training_scores: list[float]  # of an anomaly model's good pictures, each scored without itself
    threshold_was_chosen: bool  # by the user
    warnings: list[str]  # why the figures may flatter

    @classmethod
    def of(
        cls, run: Run, whole: Evaluation | None = None, signature: Signature | None = None
    ) -> "RunEvaluation | None":
        """By default, use the run's own validation results and signature. Return None if there are none."""
        own, record, kind = whole is None, run.record, TASKS[run.task].answer
        whole, signature = whole or validation_of(run), signature or record.signature
        if whole is None or signature is None:
            return None
        if whole.threshold is not None and whole.threshold != signature.thresholds.get("score", whole.threshold):
            whole = evaluator_for(signature).at_threshold(whole, signature.thresholds["score"])
        evaluation = drop_below_threshold(whole)
        errors, likely_wrong = review.worst_errors(evaluation), review.likely_wrong_labels(evaluation)
        has_heat, cross_validated = kind == AnswerKind.ANOMALY, cross_validation_of(run) if own else None
        accepted = accepted_note(run.project, [outcome.id for outcome in whole.outcomes])
        warnings = dict.fromkeys(filter(None, [no_skill(cross_validated or whole), accepted, *whole.notes]))
        return cls(
            run,
            signature,
            whole,
            evaluation,
            errors,
            [] if has_heat else likely_wrong,
            kind,
            own,
            cross_validated,
            list(training_scores(run).values()) if own and has_heat else [],
            record.trained_thresholds is not None,
            list(warnings),
        )

    @property
    def held_out(self) -> Evaluation:
        """The scores that a threshold is chosen from."""
        return self.cross_validated or self.whole

    @property
    def has_heat(self) -> bool:
        return self.kind == AnswerKind.ANOMALY

    @property
    def has_marks(self) -> bool:
        """Whether the answers are places in the image: objects, regions or lines of text."""
        return self.kind.has_objects or self.kind in (AnswerKind.MASK, AnswerKind.LINES)

    @property
    def threshold(self) -> float:
        return self.signature.thresholds.get("score", 0.5)

    @cached_property
    def inspection(self) -> Inspection | None:
        """The verdicts that the model gives now, if it gives any."""
        details = self.signature.details
        if not (details.inspects and (details.good or has_alarms(self.whole))):
            return None
        return Inspection.of(self.whole, details.good, details.rules, self.threshold)

    def samples_behind(self, inspection: Inspection, side: str) -> tuple[str, list[Outcome]]:
        """Return a heading and the pictures of a count, with the predictions that take part in their verdicts."""
        heading, outcomes = inspection.samples(side)
        if self.has_marks and outcomes and self.whole.threshold is not None:
            picked = self.whole.model_copy(update={"outcomes": outcomes})
            at_limit = evaluator_for(self.signature).at_threshold(picked, inspection.lowest_limit)
            outcomes = drop_below_threshold(at_limit).outcomes
        return heading, outcomes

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
        left = {outcome.id for outcome in outcomes if outcome.id not in present}
        shown = result.held_out.outcomes  # with cross-validation, also the training samples
        records = present | {each.id: each for each in project.index.get(o.id for o in shown if o.id not in present)}
        relabelled, missing = {}, set()
        for outcome in shown:
            record = records.get(outcome.id)
            if record is None or PurePath(record.path).name != PurePath(outcome.file).name:
                missing.add(outcome.id)
            elif change := _label_change(result, record, outcome, labels):
                relabelled[outcome.id] = change
        gone = sum(outcome.id in missing or outcome.id in left for outcome in outcomes)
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


def _label_change(result: RunEvaluation, record: Record, outcome: Outcome, labels: LabelHashes) -> str | None:
    truth = str(outcome.truth)
    match result.kind:
        case AnswerKind.CLASS if record.labels is None and record.label != truth:
            return f"Now {record.label or 'unlabelled'}"
        case AnswerKind.LABELS if record.label is None and record.labels != sorted(outcome.labels or ()):
            return f"Now {'unlabelled' if record.labels is None else ', '.join(record.labels) or 'none'}"
        case AnswerKind.ANOMALY if record.label != truth and not (says_good(truth) and says_good(record.label or "")):
            return f"Now {record.label or 'unlabelled'}"
        case AnswerKind.TEXT if normalize_text(record.text or "") != truth:
            return f"Now {record.text or 'unlabelled'}"
        case _ if result.has_marks and labels.setdefault(record.id, now := hash(record.annotation())) != now:
            return "Labels changed"  # marks are cut to a region or traced from a mask, so they cannot be compared
    return None


def class_rank(figures: ClassMetrics) -> tuple[bool, float]:
    """Sort classes by the task's own metric, or else by F1. A class without samples comes last."""
    return not figures.samples, next(iter(figures.metrics.values()), figures.f1)
