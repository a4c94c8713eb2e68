"""Where a project stands, a few words for each step. It reads the disk, so call it on a thread."""

from pathlib import Path
from typing import NamedTuple

from lenscast.cast.history import exports_of
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import counted
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runs.holdout import is_flattered
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.dataset.label_editing import sample_noun


class Standing(NamedTuple):
    text: str
    done: bool = False


def standing(folder: Path) -> dict[str, Standing]:
    """By the key of each page."""
    project = Project(folder)
    samples, runs, exports = project.index.count(), Run.all(project), exports_of(project)
    project.index.close()
    data = counted(samples, sample_noun(project))
    chain = project.config.aug.chain
    steps = {
        "data": Standing(
            f"{data}, {counted(len(project.warnings), 'warning')}" if project.warnings else data, samples > 0
        ),
        "augment": Standing("Default chain" if chain is None else "Your own chain" if chain.strip() else "Off"),
        "train": Standing(counted(len(runs), "run") if runs else "Not started", any(run.has_model for run in runs)),
        "evaluate": Standing("No model yet"),
        "export": Standing("Nothing exported"),
        "serve": Standing("Ready" if any(each.runs for each in exports) else "Nothing to serve"),
    }
    if not TASKS[project.task].reads("aug.chain"):
        steps["augment"] = Standing("Not for tables")
    if scored := next(filter(score_of, reversed(runs)), None):
        score = score_of(scored)
        # The warning comes first, since the rail cuts a long line short.
        steps["evaluate"] = Standing(f"Training data: {score}") if is_flattered(scored) else Standing(score, True)
    if exports:
        last = exports[-1]
        title = TARGETS[last.target].title if last.target in TARGETS else last.target
        steps["export"] = Standing(f"{title}, {last.status}", last.status == "verified")
    if pipelines := list(folder.glob("pipelines/[!.]*.toml")):
        steps["serve"] = Standing(counted(len(pipelines), "pipeline"))
    return steps


def score_of(run: Run) -> str:
    """As in 'Accuracy 96.4%', or '' for a run that has no model."""
    if not run.has_model:
        return ""
    metric, metrics = evaluator_class(run.task).metric, run.metrics
    return f"{metric_title(metric)} {metric_text(metric, metrics[metric])}" if metric in metrics else ""
