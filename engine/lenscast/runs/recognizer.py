"""The recogniser of a text detector's run. It is a run of its own, in a project of lines inside that run's folder."""

import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from lenscast.config import Config
from lenscast.core import storage
from lenscast.core.progress import Progress
from lenscast.datasets.line_project import create_line_project, transcribed_lines
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind, first_task_with
from lenscast.runs.holdout import trained_on, with_original_splits
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from lenscast.runtime.reading import RECOGNIZER

_MAX_LINES = {"train": 50_000, "val": 2_000}
_SHARED_SETTINGS = (
    *("core.preset", "core.seed", "core.device", "core.precision", "core.epoch_num", "core.num_workers"),
    *("core.qat", "core.cast2cpu", "core.disable_git", "core.save_seconds", "backbones.pretrained"),
    *("datasets.memory_cache_mb", "datasets.disk_cache_mb"),
)


def transcribed_images(run: Run) -> list[Record]:
    """Return the images that have lines with texts, each in the split that the run's detector has it in."""
    records = [each for each in with_original_splits(run, run.project.index.records()) if transcribed_lines(each)]
    train = [replace(each, split="train") for each in records if each.split not in ("val", "test")]
    val, known = [each for each in records if each.split == "val"], trained_on(run)
    return _at_most(train, _MAX_LINES["train"]) + _at_most(
        known.unseen(val) if known and val else val, _MAX_LINES["val"]
    )


def create_recognizer(
    run: Run, config: Config, images: Sequence[Record], changes: dict[str, Any], progress: Progress
) -> Run:
    """It takes those of the run's settings that mean the same for both models, and those for reading."""
    folder = run.folder / RECOGNIZER
    shutil.rmtree(folder, ignore_errors=True)  # left by an attempt that was cut off
    project = create_line_project(folder, images, config.datasets.intensity, progress)
    keys = *_SHARED_SETTINGS, *TASKS[first_task_with(LabelKind.TEXT)].settings
    sections = ((key, *key.split(".")) for key in keys)
    settings = {
        key: getattr(getattr(config, section), name)
        for key, section, name in sections
        if name in getattr(config, section).model_fields_set
    }
    if config.datasets.fonts:
        settings["datasets.fonts"] = [str(run.project_folder / font) for font in config.datasets.fonts]
    with closing(project.index):
        return create_run(project, settings | changes)


def copy_recognizer(source: Run, run: Run) -> Run | None:
    """Give a run the recogniser of another, if that has one."""
    if not source.recognizer:
        return None
    with storage.atomic_folder(run.folder / RECOGNIZER) as draft:
        unneeded = shutil.ignore_patterns("checkpoints", "cache", "lock")
        shutil.copytree(source.folder / RECOGNIZER, draft, ignore=unneeded, dirs_exist_ok=True)
    if copy := run.recognizer:
        copy.update(seconds=0)  # of this run's time
    return copy


def _at_most(images: Sequence[Record], lines: int) -> list[Record]:
    """Return a fixed selection of the images, with about this many lines."""
    chosen = []
    for at in fixed_permutation(len(images)):
        if lines > 0:
            chosen.append(images[at])
            lines -= len(transcribed_lines(images[at]))
    return sorted(chosen, key=lambda image: image.id)
