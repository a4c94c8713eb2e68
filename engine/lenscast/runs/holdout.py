"""Prevents data leakage: samples that a run trained on, directly or through inherited weights, are not scored."""

import filecmp
import glob
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lenscast.config import Config, resolve
from lenscast.core.errors import LenscastError
from lenscast.datasets.renames import with_training_names
from lenscast.datasets.splits import linked_samples
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runs.anomalies import TAUGHT_FROM_VAL
from lenscast.runs.events import EventReader, Notice, Started
from lenscast.runs.folders import output_dirs
from lenscast.runs.run import Run, data_digest
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast.runtime.trained_on import TrainedOn, sample_keys

_SPLIT_SETTINGS = {"val_fraction", "test_fraction", "split_seed", "group"}


def _reconstruct_splits(run: Run, project: Project) -> tuple[list[Record], list[Record], bool]:
    """Return the training and validation samples of a run from release 0.1.0, and whether they are exact.

    That release stored only a digest and the validation results. If the result is not exact, the training samples
    include every sample that the run may have seen.
    """
    record, evaluation, events = run.record, run.evaluation(), EventReader(run.events_path).read()
    assert record.signature
    is_labelled, has_teacher = evaluator_for(record.signature).is_labelled, bool(run.config.core.teacher)
    starts = [event for event in events if isinstance(event, Started)]
    notices = " ".join(event.message for event in events if isinstance(event, Notice))
    held_out = evaluation and "There are no validation samples" not in notices
    validated = {outcome.id for outcome in evaluation.outcomes} if evaluation and held_out else set()
    records = [
        each
        for each in with_training_names(project, run.classes, project.index.records())
        if has_teacher or is_labelled(each)
    ]
    val = [each for each in records if each.id in validated]

    # The digest confirms a guess: that the splits are still the same, or that all but the newest samples were used.
    count = starts[0].train_samples if starts else 0
    oldest = set(sorted(each.id for each in records if each.id not in validated)[:count])
    current_train = [each for each in records if each.split not in ("val", "test")]
    guesses = (
        (current_train, [each for each in records if each.split == "val" and is_labelled(each)]),
        ([each for each in records if each.id in oldest], val),
    )
    changed = "have changed since this run began" in notices  # it was resumed on other samples
    for train, guessed_val in () if changed else guesses:
        labelled, unlabelled = list(filter(is_labelled, train)), [each for each in train if not is_labelled(each)]
        if data_digest(labelled, guessed_val or labelled, unlabelled) == record.data_digest:
            return train, guessed_val, True

    old_settings, new_settings = (
        config.datasets.model_dump(include=_SPLIT_SETTINGS) for config in (resolve(record.settings), project.config)
    )
    same_split = old_settings == new_settings and bool(val) and all(each.split == "val" for each in val) and not changed
    ids = [sample for sample in project.index.splits.possibly_trained_on(same_split) if sample not in validated]
    return [each for each in project.index.get(ids) if has_teacher or is_labelled(each) or each.excluded], val, False


def trained_on(run: Run) -> TrainedOn | None:
    """Return a run's training samples. Return None if it has not started, or if it is old and its project is gone."""
    return _trained_on(run, ())


def _trained_on(run: Run, descendants: tuple[Path, ...]) -> TrainedOn | None:
    if stored := TrainedOn.load(run.folder):
        return stored
    if not (run.record.signature and Project.exists(run.project_folder)) or run.folder in descendants:
        return None
    project = run.project
    train, val, exact = _reconstruct_splits(run, project)
    found = TrainedOn.of(train, project.details.get("target", "")) | _inherited(run, project, run.config, descendants)
    found = replace(found, estimated=not exact or found.estimated, val=sample_keys(val))
    found = replace(found, train=sample_keys(train)) if exact else found
    with suppress(OSError):  # each change to the project from now on would make it less certain
        found.save(run.folder)
    return found


def with_original_splits(run: Run, records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records with the splits that they had when the run began, so that a resume keeps them."""
    stored = trained_on(run) if run.record.plan else None
    splits = dict.fromkeys(stored.val.tolist(), "val") | dict.fromkeys(stored.train.tolist(), "train") if stored else {}
    for record in records:
        record.split = splits.get(sample_keys([record]).item(), record.split) if splits else record.split
        yield record


def hold_out(run: Run, config: Config, train: list[Record], val: list[Record], store: bool) -> tuple[list[Record], str]:
    """Return the unseen validation samples, and a notice if any were dropped. With `store`, the run records them."""
    project = run.project
    before = trained_on(run) if run.record.plan else None
    known = TrainedOn.of(train, project.details.get("target", "")) | (before or _inherited(run, project, config, ()))
    if project.spec.good_only:  # a bad part looks like a copy of a good one, but for its defect
        known = replace(known, looks=TrainedOn().looks)
    unseen = known.unseen(val)
    left_out = len(val) - len(unseen) if unseen else 0
    if store:
        replace(known, train=sample_keys(train), val=sample_keys(val)).save(run.folder)
        run.update(val_left_out=left_out, val_trained_on=not unseen)
    if unseen:
        return unseen, left_out_note(left_out) if left_out else ""
    cause = "The model has learnt from every validation sample" if val else "There are no validation samples"
    return val, f"{cause}, so the scores are those of training samples and flatter the model."


def unrelated(project: Project, config: Config, records: list[Record], held_out: list[Record]) -> list[Record]:
    """Return the records that are no copy or near duplicate of a held-out sample, and share no group with one."""
    if not (records and held_out):
        return records
    ids = {record.id for record in held_out}
    for groups in linked_samples(project.index, config.datasets.group), dict(project.index.duplicates.links()):
        barred = {group for sample, group in groups.items() if sample in ids}
        records = [record for record in records if groups.get(record.id) not in barred]
    return TrainedOn.of(held_out, project.details.get("target", "")).unseen(records) if records else []


def data_has_changed(run: Run, project: Project) -> bool:
    """Return whether the labelled samples or their splits may differ from those that a run without a teacher had."""
    record = run.record
    if not record.signature:
        return True
    records = with_training_names(project, run.classes, project.index.records())
    labelled = list(filter(evaluator_for(record.signature).is_labelled, records))
    train = [each for each in labelled if each.split not in ("val", "test")]
    return data_digest(train, [each for each in labelled if each.split == "val"] or train, []) != record.data_digest


def left_out_note(count: int) -> str:
    return f"Samples that the model has learnt from, or copies of them, are not scored: {count:,}."


def seen_in_validation(run: Run, evaluation: Evaluation) -> set[int]:
    """Return the ids of the evaluation's samples that the model was trained on."""
    ids, all_seen = [outcome.id for outcome in evaluation.outcomes], run.record.val_trained_on
    if all_seen is not None:
        return set(ids) if all_seen else set()
    known = trained_on(run) if Project.exists(run.project_folder) else None
    records = run.project.index.get(ids) if known else []
    return {record.id for record in records} - {record.id for record in known.unseen(records)} if known else set()


def validation_of(run: Run) -> Evaluation | None:
    """Return the run's own evaluation, with notes on any samples that the model was trained on."""
    if evaluation := run.evaluation():
        evaluation.left_out, evaluation.trained_on = run.record.val_left_out, len(seen_in_validation(run, evaluation))
        if taught := run.record.findings.get(TAUGHT_FROM_VAL):
            evaluation.notes.append(
                f"Pictures taught as good are no longer scored ({taught:,}). They were the hard ones, so expect more "
                "false rejects."
            )
        if evaluation.left_out:
            evaluation.notes.insert(0, left_out_note(evaluation.left_out))
        if evaluation.trained_on:
            evaluation.notes.insert(0, trained_on_note(evaluation))
    return evaluation


def trained_on_note(evaluation: Evaluation) -> str:
    count = "all" if evaluation.trained_on >= evaluation.samples else f"{evaluation.trained_on:,}"
    return f"The model has learnt from {count} of these samples, so the scores do not tell how it does on new ones."


def unseen_validation(run: Run) -> Evaluation | None:
    """Return the run's own evaluation with only the outcomes of samples that it was not trained on."""
    if evaluation := run.evaluation():
        seen = seen_in_validation(run, evaluation)
        evaluation.outcomes = [outcome for outcome in evaluation.outcomes if outcome.id not in seen]
    return evaluation


def has_leaked_metrics(run: Run) -> bool:
    """Return whether the run's metrics include training samples. Old runs are checked only if they inherit."""
    if (known := run.record.val_trained_on) is not None:
        return known
    config = run.config
    evaluation = run.evaluation() if any(_weights_named(config)) or config.core.checkpoint_suffix else None
    return bool(evaluation and seen_in_validation(run, evaluation))


def _inherited(run: Run, project: Project, config: Config, descendants: tuple[Path, ...]) -> TrainedOn:
    found = TrainedOn()
    for source in _source_runs(run, project, config):
        if inherited := _trained_on(source, (*descendants, run.folder)):
            found |= inherited if source.project_folder == project.folder else inherited.elsewhere()
    return found


def _weights_named(config: Config) -> Sequence[str]:
    return [name for name in (config.core.model_path, config.core.teacher, config.backbones.weights) if name]


def _source_runs(run: Run, project: Project, config: Config) -> Iterator[Run]:
    """Yield the runs behind this one's initial weights and teacher, and the run whose baseline it is."""
    paths = [(project.folder / name).resolve() for name in _weights_named(config)]
    if suffix := config.core.checkpoint_suffix:
        pattern = f"*/checkpoints/checkpoint__{glob.escape(Path(suffix).name.removesuffix('.safetensors'))}.safetensors"
        paths += [path for place in output_dirs(project) for path in place.glob(pattern)]
    for path in [*paths, *filter(Run.exists, run.folder.parents[1:2])]:
        if folder := next(filter(Run.exists, (path, *path.parents[:2])), None):
            with suppress(LenscastError):
                yield Run(folder)
        elif path.is_file():  # a model that was copied out of its run
            runs = Run.all(project)
            yield from (each for each in runs if each.has_model and filecmp.cmp(each.model_path, path, shallow=False))
