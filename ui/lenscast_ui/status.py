"""The status line of each step in the rail. Computing it reads the disk, so call it on a thread."""

from pathlib import Path
from typing import NamedTuple

from lenscast.cast.result import exports_of
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import counted
from lenscast.project import Project
from lenscast.runs.holdout import has_leaked_metrics
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.dataset.label_editing import sample_noun
from lenscast_ui.formatting import lower_initial


class StepStatus(NamedTuple):
    text: str
    done: bool = False


def step_statuses(folder: Path) -> dict[str, StepStatus]:
    """Return the status of each step, by the key of its page."""
    project = Project(folder)
    samples, runs, exports = project.index.count(), Run.all(project), exports_of(project)
    project.index.close()
    data = counted(samples, sample_noun(project))
    chain = project.config.aug.chain
    steps = {
        "data": StepStatus(
            f"{data}, {counted(len(project.warnings), 'warning')}" if project.warnings else data, samples > 0
        ),
        "augment": StepStatus("Default chain" if chain is None else "Your own chain" if chain.strip() else "Off"),
        "train": StepStatus(counted(len(runs), "run") if runs else "Not started", any(run.has_model for run in runs)),
        "evaluate": StepStatus("No model yet"),
        "export": StepStatus("Nothing exported"),
        "serve": StepStatus("Ready" if any(each.runs for each in exports) else "Nothing to serve"),
    }
    if not project.spec.reads("aug.chain"):
        steps["augment"] = StepStatus("Not for tables")
    if scored := next(filter(score_text, reversed(runs)), None):
        score = score_text(scored)
        steps["evaluate"] = StepStatus(score, True)
        if has_leaked_metrics(scored):  # the mark comes first, since the rail cuts a long line short
            steps["evaluate"] = StepStatus(f"Train {lower_initial(score)}")
    if exports:
        last = exports[-1]
        title = TARGETS[last.target].title if last.target in TARGETS else last.target
        steps["export"] = StepStatus(f"{title}, {last.status}", last.status == "verified")
    if pipelines := list(folder.glob("pipelines/[!.]*.toml")):
        steps["serve"] = StepStatus(counted(len(pipelines), "pipeline"))
    return steps


def score_text(run: Run) -> str:
    """Return text such as 'Accuracy 96.4%', or '' for a run that has no model."""
    if not run.has_model:
        return ""
    metric, metrics = evaluator_class(run.task).metric, run.metrics
    return f"{metric_title(metric)} {metric_text(metric, metrics[metric])}" if metric in metrics else ""
