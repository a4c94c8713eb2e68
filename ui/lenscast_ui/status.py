"""The status line of each step in the rail. Computing it reads the disk, so call it on a thread."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from lenscast.cast.result import Exported, exports_of
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import counted, lower_initial
from lenscast.project import Project
from lenscast.runs.compare import headline_metric
from lenscast.runs.cross_validation import no_skill_of
from lenscast.runs.holdout import data_has_changed, has_leaked_metrics
from lenscast.runs.run import FILE as RUN_FILE
from lenscast.runs.run import Run
from lenscast.runtime.bundle import FILE, Bundle
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.dataset.label_editing import sample_noun

_SHORT_TITLES = {"e2e_hmean": "End to end"}  # to fit the rail
_MAX_COMPARED = 5000  # samples; reading more after each edit would slow the window


class StepStatus(NamedTuple):
    text: str
    done: bool = False


def step_statuses(folder: Path) -> dict[str, StepStatus]:
    """Return the status of each step, by the key of its page."""
    project = Project(folder)
    samples, labelled = project.index.count(), project.index.labels.any()
    runs, exports = Run.all(project), exports_of(project)
    newest = next(filter(score_text, reversed(runs)), None)
    outdated = newest is not None and samples <= _MAX_COMPARED and _data_has_changed(project, newest)
    project.index.close()
    remark = counted(len(project.warnings), "warning") if project.warnings else ""
    data = counted(samples, sample_noun(project)), "no labels" if samples and not labelled else remark
    learnt = newest is not None and _has_skill(newest.folder, (newest.folder / RUN_FILE).stat().st_mtime_ns)
    chain = project.config.aug.chain
    steps = {
        "data": StepStatus(", ".join(filter(None, data)), samples > 0 and labelled),
        "augment": StepStatus("Default chain" if chain is None else "Your own chain" if chain.strip() else "Off"),
        "train": StepStatus(counted(len(runs), "run") if runs else "Not started", learnt),
        "evaluate": StepStatus("No model yet"),
        "export": StepStatus("Nothing exported"),
        "serve": StepStatus("Ready" if any(each.runs for each in exports) else "Nothing to serve"),
    }
    if not project.spec.reads("aug.chain"):
        steps["augment"] = StepStatus("Not for this task")
    if outdated:
        steps["train"] = StepStatus("The data has changed")
    if newest:
        score, measured = score_text(newest), evaluator_class(newest.task).metric in newest.metrics
        steps["evaluate"] = StepStatus(score, learnt and measured)
        if project.spec.good_only and "sensitivity" not in newest.metrics:  # 'Good passed 100%' would flatter
            steps["evaluate"] = StepStatus("Escapes not measured")
        if has_leaked_metrics(newest):
            steps["evaluate"] = StepStatus(f"Train {lower_initial(score)}")
    if exports:
        text, verified = _export_status(exports, newest)
        steps["export"] = StepStatus(text, verified and learnt)
    if pipelines := list(folder.glob("pipelines/[!.]*.toml")):
        steps["serve"] = StepStatus(counted(len(pipelines), "pipeline"))
    return steps


def _data_has_changed(project: Project, run: Run) -> bool:
    """Whether a new run would get other samples, labels or splits. It is False where the run's record cannot tell."""
    record = run.record
    if not (record.data_digest and record.signature) or record.val_left_out or run.config.core.teacher:
        return False
    return data_has_changed(run, project)


@lru_cache(1)
def _has_skill(run: Path, modified: int) -> bool:
    """It reads every outcome of the run, and the rail asks after each edit."""
    return not no_skill_of(Run(run))


def _export_status(exports: list[Exported], newest: Run | None) -> StepStatus:
    """Only a verified export of the newest model, as that model is now, counts as done."""
    own = [each for each in exports if newest and each.run == newest.name]
    if not (own and newest):
        return StepStatus("Of an older run")
    if not (current := [each for each in own if _is_current(each, newest)]):
        return StepStatus("Out of date")
    shown = next((each for each in reversed(current) if each.status == "verified"), current[-1])
    title = TARGETS[shown.target].title if shown.target in TARGETS else shown.target
    return StepStatus(f"{title}, {shown.status}", shown.status == "verified")


def _is_current(export: Exported, run: Run) -> bool:
    """Whether neither the run's weights nor its threshold and rules have changed since the export."""
    bundle, signature = Bundle(export.path), run.record.signature
    alike = all(getattr(bundle.manifest, name) == value for name, value in signature or ())
    return alike and run.model_path.stat().st_mtime <= (bundle.folder / FILE).stat().st_mtime


def score_text(run: Run) -> str:
    """Return text such as 'Accuracy 96.4%', or '' for a run that has no model."""
    if not run.has_model:
        return ""
    metrics = run.metrics
    metric = headline_metric(run.task, metrics)
    title = _SHORT_TITLES.get(metric, metric_title(metric))
    return f"{title} {metric_text(metric, metrics[metric])}" if metric in metrics else ""
