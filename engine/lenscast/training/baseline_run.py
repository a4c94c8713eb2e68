"""Measures the gain of distillation against a baseline: the same student, trained as long without a teacher."""

import math

from lenscast.config import Config, merge
from lenscast.config.layers import layer_of, split_live
from lenscast.labels.task_spec import TASKS
from lenscast.models.load import resolve_model_path
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.metrics.review import metric_noun, metric_text

_FOLDER = "without-teacher"


def baseline_run(run: Run, config: Config) -> Run | None:
    """Returns the baseline, which lies in the student's folder. A time budget or a small copy has none."""
    plan, project = run.record.plan, run.project
    if config.core.minutes or config.core.student or not (config.core.teacher_control and plan and plan.fine_tuning):
        return None
    task = TASKS[run.task].task(config, run.classes)
    labelled = max(1, sum(task.is_labelled(project, record) for record in project.index.records("train")))
    batch_size = plan.batch_size * plan.processes
    per_epoch = math.ceil(labelled / batch_size / config.core.nominal_batch_factor)
    same = {
        "core": {"teacher": "", "hooks": [], "world_size": 1},
        "core.epoch_num": max(1, round(plan.fine_tuning.steps / per_epoch)),
        "core.train_batch_size": batch_size,
        "backbones.trainable": plan.fine_tuning.trainable,
        "aug.chain": plan.fine_tuning.chain,
        "cast": {name: False for name, value in config.cast if value is True},
    }
    settings = merge(layer_of(config), same)
    if existing := next((run.folder / _FOLDER).glob("*/run.json"), None):
        baseline = Run(existing.parent)
        baseline.live = split_live(settings)[1]
        baseline.withdraw_stop()
        return baseline
    return create_run(project, settings, base=run.record.settings, parent=run.folder / _FOLDER)


def report_gain(run: Run, config: Config, baseline: Run | None) -> str:
    """Stores the scores in the run, and returns a message that states them."""
    signature = run.record.signature
    assert signature
    evaluator, teacher = evaluator_for(signature), Run(resolve_model_path(config.core.teacher or "", run.project))
    metric = evaluator.main_metric(run.metrics)
    student_score, teacher_score = run.metrics[metric], teacher.metrics.get(metric)
    message = f"The student's {metric_noun(metric)} is {metric_text(metric, student_score)}"
    if teacher_score is None:  # it had no samples to measure that on
        return f"{message}."
    findings = {"metric": metric, "teacher": teacher_score, "student": student_score}
    message += f", and its teacher's {metric_text(metric, teacher_score)}."
    if baseline:
        gain = (student_score - baseline.metrics[metric]) * (1 if evaluator.higher_is_better else -1)
        findings |= {"without_teacher": baseline.metrics[metric], "gain": gain}
        message += f" Without the teacher it reaches {metric_text(metric, baseline.metrics[metric])}."
    run.update(findings={**run.record.findings, "distillation": findings})
    return message
