"""What a student gains from its teacher, against a control: the same student, trained as long without one."""

import math

from lenscast.config import Config, merge
from lenscast.config.layers import layer_of, split_live
from lenscast.models.load import locate
from lenscast.runs.run import Run
from lenscast.runs.start import create_run
from lenscast.runtime.decoders import decoder_for

_FOLDER = "without-teacher"


def control_run(run: Run, config: Config) -> Run | None:
    """It lies in the student's folder. A time budget has no room for it."""
    plan, project = run.record.plan, run.project
    if config.core.minutes or not config.core.teacher_control or not (plan and plan.fine_tuning):
        return None
    labelled = sum(record.label is not None or record.values is not None for record in project.index.records("train"))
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
    if begun := next((run.folder / _FOLDER).glob("*/run.json"), None):
        control = Run(begun.parent)
        control.live = split_live(settings)[1]
        control.withdraw_stop()
        return control
    return create_run(project, settings, base=run.record.settings, parent=run.folder / _FOLDER)


def report_gain(run: Run, config: Config, control: Run | None) -> str:
    """Stores the scores in the run, and gives them in words."""
    signature = run.record.signature
    assert signature
    decoder, teacher = decoder_for(signature), Run(locate(config.core.teacher or "", run.project))
    metric = decoder.metric
    ours, theirs = run.metrics[metric], teacher.metrics[metric]
    found = {"metric": metric, "teacher": theirs, "student": ours}
    words = f"The student's {metric} is {ours:.4g}, and its teacher's {theirs:.4g}."
    if control:
        gain = (ours - control.metrics[metric]) * (1 if decoder.higher_is_better else -1)
        found |= {"without_teacher": control.metrics[metric], "gain": gain}
        words += f" Without the teacher it reaches {control.metrics[metric]:.4g}: a gain of {gain:+.4g}."
    run.update(findings={**run.record.findings, "distillation": found})
    return words
