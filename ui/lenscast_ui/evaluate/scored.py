"""An evaluation with what the page derives from it, made on a thread."""

from dataclasses import dataclass
from pathlib import PurePath

from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast.runtime import review
from lenscast.runtime.decoders.classify import parts_of
from lenscast.runtime.evaluation import Evaluation, Outcome
from lenscast.runtime.signature import Signature
from lenscast_ui.wording import counted


@dataclass(frozen=True, slots=True)
class Scored:
    run: Run
    signature: Signature
    evaluation: Evaluation
    errors: list[Outcome]
    suspects: list[Outcome]

    @classmethod
    def of(cls, run: Run, evaluation: Evaluation | None = None) -> "Scored | None":
        """Without an evaluation, the one that the run made of its validation samples, if there is one."""
        evaluation, signature = evaluation or run.evaluation(), run.record.signature
        if evaluation is None or signature is None:
            return None
        return cls(run, signature, evaluation, review.worst_errors(evaluation), review.likely_wrong_labels(evaluation))

    @property
    def pictures(self) -> bool:
        return self.signature.input.kind == "image"

    @property
    def noun(self) -> str:
        return "image" if self.pictures else "row"


@dataclass(frozen=True, slots=True)
class Drift:
    """How the project's data has moved on since an evaluation."""

    relabelled: dict[int, str | None]  # by id
    strangers: set[int]  # ids that are gone, or that now belong to another file
    words: str

    @classmethod
    def of(cls, project: Project, split: str, evaluation: Evaluation) -> "Drift":
        present = {record.id: record for record in project.index.records(split)}
        left = [outcome.id for outcome in evaluation.outcomes if outcome.id not in present]
        records = present | {record.id: record for record in project.index.get(left)}
        relabelled, strangers = {}, set()
        for outcome in evaluation.outcomes:
            record = records.get(outcome.id)
            if record is None or PurePath(record.path).name != PurePath(outcome.file).name:
                strangers.add(outcome.id)
            elif isinstance(outcome.truth, str) and set(parts_of(record.label or "")) != set(parts_of(outcome.truth)):
                relabelled[outcome.id] = record.label
        gone = len(strangers.union(left))
        unscored = len(present) - (len(evaluation.outcomes) - gone) if evaluation.outcomes else 0
        changes = {
            "changed": (len(relabelled), "label"),
            "removed": (gone, "sample"),
            "not scored": (unscored, "sample"),
        }
        words = ", ".join(f"{counted(*count)} {what}" for what, count in changes.items() if count[0] > 0)
        return cls(relabelled, strangers, words)
