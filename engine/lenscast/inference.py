"""Loads, runs and evaluates a trained model, from a run or a bundle. A bundle for ONNX Runtime needs no torch."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.filenames import user_path
from lenscast.core.progress import Progress, silent
from lenscast.core.tables.row_features import category_of
from lenscast.datasets.proposals import accepted_note
from lenscast.datasets.renames import names_at_training, with_renamed_classes
from lenscast.labels.class_names import is_background
from lenscast.labels.records import SPLITS
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runs.holdout import left_out_note, trained_on, trained_on_note
from lenscast.runs.run import Run
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.model import Model
from lenscast.runtime.occlusion import occlusion_map
from lenscast.runtime.predict_files import predict_paths
from lenscast.runtime.reading import ReadingModel
from lenscast.runtime.tables.inputs import TableInput
from lenscast.runtime.tables.rows import normalize_dates
from lenscast.runtime.trained_on import TrainedOn
from lenscast.serve.definition import Definition
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.predict_files import pipeline_answers
from lenscast.serve.scoring import PipelineModel

PathName = str | PathLike[str]


def load(model: PathName) -> Model | Pipeline:
    """Loads the model of a run or a bundle, or the pipeline of a TOML file or its folder."""
    return Pipeline(model) if _is_pipeline(model) else load_model(model)


def load_to_score(model: PathName) -> Model:
    """As `load_model`, but it also takes a pipeline that finds lines of text."""
    return PipelineModel(Pipeline(model)) if _is_pipeline(model) else load_model(model)


def load_model(model: PathName) -> Model:
    folder = user_path(model)
    if _is_pipeline(folder):
        raise LenscastError(f"{folder} is a pipeline, and this needs one model. Name one of its bundles.")
    if Bundle.exists(folder):
        return Bundle(folder).load()
    if not Run.exists(folder):
        inside = f" Its runs are in {folder / 'runs'}." if Project.exists(folder) else ""
        raise LenscastError(f"{folder} is neither a run's folder nor a bundle's.{inside}")

    from lenscast.models.load import load_run  # loads torch

    run = model if isinstance(model, Run) else Run(folder)
    loaded = load_run(run)
    if recognizer := run.recognizer:
        return ReadingModel(loaded.signature, loaded.backend, load_run(recognizer), loaded.source)
    return loaded


def predict(
    model: Model | Pipeline | PathName,
    files: PathName | Sequence[PathName],
    *,
    threshold: float | None = None,
    masks: PathName | None = None,
    progress: Progress = silent,
    skipped: Callable[[LenscastError], object] | None = None,
) -> list[dict[str, Any]]:
    """Gives an answer, with its `file`, for each image or each row of a table.

    Folders, and zip, tar and 7z archives, are searched to any depth. Each page of a TIFF or frame of an animation gets
    an answer, with its `page`. Files that are no input are named, through `skipped` or else in the log.

    A damaged image is an error, unless it was found in a folder and `skipped` is there to be told of it.
    Masks and heat maps are written to the folder `masks`, or else to a temporary one that is removed in time.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise LenscastError(f"The threshold should lie between 0 and 1, not at {threshold}.")
    paths = [Path(file).expanduser().absolute() for file in ([files] if isinstance(files, str | PathLike) else files)]
    folder = user_path(masks) if masks else None
    if not isinstance(model, Model | Pipeline) and _is_pipeline(model):
        model = Pipeline(model)
    if isinstance(model, Pipeline):
        return pipeline_answers(model, paths, threshold, progress, skipped, folder)
    return predict_paths(_model(model), paths, threshold, progress, skipped, folder)


def evaluate(
    model: Model | PathName,
    source: PathName | Project | None = None,
    split: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Scores on a split of a project, by default the validation split of the model's own; or on all of a data set.

    Samples that the model has learnt from are left out, unless the split is 'train'.
    """
    if split is not None and split not in SPLITS:
        raise LenscastError(
            f"There is no split named '{split}'.{suggestion(split, SPLITS) or ' Choose train, val or test.'}"
        )
    from lenscast.datasets.importing.importer import import_data
    from lenscast.datasets.importing.verification import verify_samples

    loaded = _model(model) if isinstance(model, Model) or not _is_pipeline(model) else load_to_score(model)
    if source is None:
        source = _project_of(loaded.source)
    if isinstance(source, Project) or Project.exists(user_path(source)):
        project = source if isinstance(source, Project) else Project(source)
        verify_samples(project, progress)
        return _score(loaded, project, split or "val", progress)
    with storage.Scratch() as scratch:
        signature = loaded.signature
        project = import_data(
            source, scratch, task=signature.task, target=signature.details.target or None, progress=progress
        )
        with closing(project.index):
            return _score(loaded, project, split, progress)


def heat_map(model: Model | PathName, file: PathName, label: str | None = None) -> NDArray[np.float32]:
    """Gives a coarse grid over the image, from 0 to 1, of how much each part supports the label or the answer."""
    return occlusion_map(_model(model), file, label)


def training_samples(folder: Path | None, project: Project) -> TrainedOn | None:
    """Gives the training samples of a run or a bundle. A bundle's run, if available, also recognises copies."""
    if folder is None:
        return None
    bundled = None
    if Bundle.exists(folder):
        bundle = Bundle(folder)
        bundled, folder = TrainedOn.load(bundle.folder), bundle.source / bundle.manifest.run
    if not Run.exists(folder):
        return bundled
    run = Run(folder)
    known = trained_on(run)
    if bundled and not (known and np.array_equal(known.contents, bundled.contents)):
        return bundled
    return known and (known if run.project_folder == project.folder else known.elsewhere())


def _score(model: Model, project: Project, split: str | None, progress: Progress) -> Evaluation:
    kind = TASKS[model.signature.task].label  # a project's task may have changed since the model was trained
    if kind != project.spec.label and not all(record.suits(kind) for record in project.index.records(split)):
        raise LenscastError(f"The model's task is {model.signature.task}, but the data is for {project.task}.")
    if split and split not in project.index.split_counts():
        raise LenscastError(f"The data has no samples in the split '{split}'.")
    names = class_mapping(project, model)
    records = [with_renamed_classes(record, names) for record in project.index.records(split)]
    labelled = list(filter(model.evaluator.is_labelled, records))
    trained = training_samples(model.source, project)
    unseen = trained.unseen(labelled) if trained else labelled
    if labelled and not unseen and split != "train":
        raise LenscastError(
            f"The model has learnt from all {len(labelled):,} of these samples, so a score would say nothing about "
            "new ones. Give other samples, or train again on today's splits. To see how it does on its own training "
            "samples, score its project with --split train."
        )
    scored = labelled if split == "train" else unseen
    if isinstance(spec := model.signature.input, TableInput):
        normalize_dates([record.values or {} for record in records], spec, "the data")
    evaluation = model.evaluate(scored, progress)
    supports = [figures.samples for figures in evaluation.classes if not is_background(figures.name)]
    if evaluation.notes and supports and not any(supports):
        raise LenscastError(
            f"The data has none of the model's classes, which are matched by name. The model knows "
            f"{', '.join(model.classes)}; the data has {', '.join(project.classes)}."
        )
    if (seen := len(labelled) - len(unseen)) and split == "train":
        evaluation.trained_on = seen
        evaluation.notes.insert(0, trained_on_note(evaluation))
    elif seen:
        evaluation.left_out = seen
        guessed = " An earlier release trained it, so these are all that it may have seen."
        evaluation.notes.insert(0, left_out_note(seen) + guessed * bool(trained and trained.estimated))
    elif not trained and model.source:
        evaluation.notes.append("This model has no record of its training samples, so none could be left out.")
    if accepted := accepted_note(project, [record.id for record in scored]):
        evaluation.notes.append(accepted)
    if unlabelled := len(records) - len(labelled):
        evaluation.notes.append(f"Samples without a label are not scored: {unlabelled:,}.")
    return evaluation


def class_mapping(project: Project, model: Model) -> dict[str, str]:
    """Maps each class of the data to the model's: its earlier name, another letter case, or also the background."""
    data_classes, known = project.classes, model.classes

    def key(name: str) -> str | None:
        return None if is_background(name) else category_of(name)

    matches = {name: [own for own in known if key(own) == key(name)] for name in data_classes if name not in known}
    alike = {name: own[0] for name, own in matches.items() if len(own) == 1 and own[0] not in data_classes}
    return alike | names_at_training(project, known)


def _project_of(folder: Path | None) -> Project:
    if folder is None:
        raise LenscastError("This model comes from no run or bundle. Name the data to score it on.")
    if Bundle.exists(folder):
        made = Bundle(folder)
        folder = made.source / made.manifest.run
        if not Run.exists(folder):
            raise LenscastError(
                f"The project that {made.source} came from is not at hand. Name the data to score it on."
            )
    return Run(folder).project


def _is_pipeline(model: PathName) -> bool:
    return Definition.exists(user_path(model))


def _model(model: Model | PathName) -> Model:
    """The last model is cached for as long as its files stay the same."""
    if isinstance(model, Model):
        return model
    if isinstance(model, Run) and model.live:
        return load_model(model)
    folder = user_path(model)
    files = [folder] if folder.is_file() else [p for p in folder.glob("*.*") if p.stem in ("model", "bundle", "run")]
    return _cached_model(folder, tuple((path.name, path.stat().st_mtime_ns) for path in sorted(files)))


@lru_cache(1)
def _cached_model(folder: Path, mtimes: object) -> Model:
    return load_model(folder)
