"""Keeps what a run has learnt from, itself or through other runs' weights, out of what it is judged by."""

import filecmp
import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runs.folders import run_places
from lenscast.runs.old_runs import samples_of_old_run
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.trained_on import TrainedOn, sample_keys


def trained_on(run: Run) -> TrainedOn | None:
    """None if it has not begun, or if an earlier release trained it and its project is gone."""
    return _trained_on(run, ())


def _trained_on(run: Run, heirs: tuple[Path, ...]) -> TrainedOn | None:
    if stored := TrainedOn.load(run.folder):
        return stored
    if not (run.record.signature and Project.exists(run.project_folder)) or run.folder in heirs:
        return None
    project = run.project
    train, val, exact = samples_of_old_run(run, project)
    found = TrainedOn.of(train, project.details.get("target", "")) | _inherited(run, project, run.config, heirs)
    found = replace(found, estimated=not exact or found.estimated, val=sample_keys(val))
    found = replace(found, train=sample_keys(train)) if exact else found
    with suppress(OSError):  # each change to the project from now on would make it less certain
        found.save(run.folder)
    return found


def in_own_splits(run: Run, records: Iterable[Record]) -> Iterator[Record]:
    """A resumed run keeps each sample on the side on which it began, however the project has been split since."""
    stored = trained_on(run) if run.record.plan else None
    splits = dict.fromkeys(stored.val.tolist(), "val") | dict.fromkeys(stored.train.tolist(), "train") if stored else {}
    for record in records:
        record.split = splits.get(sample_keys([record]).item(), record.split) if splits else record.split
        yield record


def hold_out(run: Run, config: Config, train: list[Record], val: list[Record], store: bool) -> tuple[list[Record], str]:
    """The samples to validate on, and a notice if they are not all of `val`. With `store`, the run remembers them."""
    project = run.project
    before = trained_on(run) if run.record.plan else None
    known = TrainedOn.of(train, project.details.get("target", "")) | (before or _inherited(run, project, config, ()))
    unseen = known.unseen(val)
    left_out = len(val) - len(unseen) if unseen else 0
    if store:
        replace(known, train=sample_keys(train), val=sample_keys(val)).save(run.folder)
        run.update(val_left_out=left_out, val_trained_on=not unseen)
    if unseen:
        return unseen, left_out_note(left_out) if left_out else ""
    cause = "The model has learnt from every validation sample" if val else "There are no validation samples"
    return val, f"{cause}, so the scores are those of training samples and flatter the model."


def left_out_note(count: int) -> str:
    return f"Samples that the model has learnt from, or copies of them, are not scored: {count:,}."


def seen_in_validation(run: Run, evaluation: Evaluation) -> set[int]:
    """The ids of those outcomes of the run's own evaluation that say nothing about new samples."""
    ids, all_seen = [outcome.id for outcome in evaluation.outcomes], run.record.val_trained_on
    if all_seen is not None:
        return set(ids) if all_seen else set()
    known = trained_on(run) if Project.exists(run.project_folder) else None
    records = run.project.index.get(ids) if known else []
    return {record.id for record in records} - {record.id for record in known.unseen(records)} if known else set()


def validation_of(run: Run) -> Evaluation | None:
    """The run's own evaluation, which also tells of the samples that the model has learnt from."""
    if evaluation := run.evaluation():
        evaluation.left_out, evaluation.trained_on = run.record.val_left_out, len(seen_in_validation(run, evaluation))
        if evaluation.left_out:
            evaluation.notes.insert(0, left_out_note(evaluation.left_out))
        if evaluation.trained_on:
            evaluation.notes.insert(0, trained_on_note(evaluation))
    return evaluation


def trained_on_note(evaluation: Evaluation) -> str:
    count = "all" if evaluation.trained_on >= evaluation.samples else f"{evaluation.trained_on:,}"
    return f"The model has learnt from {count} of these samples, so the scores do not tell how it does on new ones."


def unseen_validation(run: Run) -> Evaluation | None:
    """The run's own evaluation with only the outcomes that a threshold or a comparison may rest on."""
    if evaluation := run.evaluation():
        seen = seen_in_validation(run, evaluation)
        evaluation.outcomes = [outcome for outcome in evaluation.outcomes if outcome.id not in seen]
    return evaluation


def is_flattered(run: Run) -> bool:
    """Whether its `metrics` count samples that it has learnt from. An old run is examined only if it had forebears."""
    if (known := run.record.val_trained_on) is not None:
        return known
    config = run.config
    evaluation = run.evaluation() if any(_weights_named(config)) or config.core.checkpoint_suffix else None
    return bool(evaluation and seen_in_validation(run, evaluation))


def _inherited(run: Run, project: Project, config: Config, heirs: tuple[Path, ...]) -> TrainedOn:
    found = TrainedOn()
    for source in _sources(run, project, config):
        if theirs := _trained_on(source, (*heirs, run.folder)):
            found |= theirs if source.project_folder == project.folder else theirs.elsewhere()
    return found


def _weights_named(config: Config) -> Sequence[str]:
    return [name for name in (config.core.model_path, config.core.teacher, config.backbones.weights) if name]


def _sources(run: Run, project: Project, config: Config) -> Iterator[Run]:
    """The runs whose weights or answers it starts from, and the student to which it is the control."""
    paths = [(project.folder / name).resolve() for name in _weights_named(config)]
    if suffix := config.core.checkpoint_suffix:
        pattern = f"*/checkpoints/checkpoint__{glob.escape(Path(suffix).name.removesuffix('.safetensors'))}.safetensors"
        paths += [path for place in run_places(project) for path in place.glob(pattern)]
    for path in [*paths, *filter(Run.exists, run.folder.parents[1:2])]:
        if folder := next(filter(Run.exists, (path, *path.parents[:2])), None):
            with suppress(LenscastError):
                yield Run(folder)
        elif path.is_file():  # a model that was copied out of its run
            runs = Run.all(project)
            yield from (each for each in runs if each.has_model and filecmp.cmp(each.model_path, path, shallow=False))
