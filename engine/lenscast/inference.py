"""Uses a trained model, be it a run or a bundle. A bundle for ONNX Runtime needs no torch."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.core.errors import LenscastError, suggestion
from lenscast.core.filenames import is_background
from lenscast.core.progress import Progress, silent
from lenscast.datasets.old_names import old_names, renamed
from lenscast.labels.records import SPLITS
from lenscast.project import Project
from lenscast.runs.holdout import left_out_note, trained_on, trained_on_note
from lenscast.runs.run import Run
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.inspection import Cut, Tradeoff, has_alarms
from lenscast.runtime.model import Model
from lenscast.runtime.occlusion import heat_of
from lenscast.runtime.predict_files import answers_for
from lenscast.runtime.tables.inputs import TableInput
from lenscast.runtime.tables.row_features import category_of
from lenscast.runtime.tables.rows import settle_dates
from lenscast.runtime.trained_on import TrainedOn
from lenscast.serve.definition import Definition
from lenscast.serve.files import pipeline_answers
from lenscast.serve.pipeline import Pipeline

PathName = str | PathLike[str]

_FOLDERS: WeakKeyDictionary[Model, Path] = WeakKeyDictionary()  # the run or bundle that each model was loaded from


def load(model: PathName) -> Model | Pipeline:
    """The model of a run's or a bundle's folder, or the pipeline of a TOML file or its folder, ready to `predict`."""
    return Pipeline(model) if _is_pipeline(model) else load_model(model)


def load_model(model: PathName) -> Model:
    loaded = _read_model(model)
    _FOLDERS[loaded] = Path(model).expanduser().resolve()
    return loaded


def _read_model(model: PathName) -> Model:
    folder = Path(model).expanduser().resolve()
    if _is_pipeline(folder):
        raise LenscastError(f"{folder} is a pipeline, and this needs one model. Name one of its bundles.")
    if Bundle.exists(folder):
        return Bundle(folder).load()
    if not Run.exists(folder):
        inside = f" Its runs are in {folder / 'runs'}." if Project.exists(folder) else ""
        raise LenscastError(f"{folder} is neither a run's folder nor a bundle's.{inside}")

    from lenscast.models.load import load_run  # loads torch

    return load_run(model if isinstance(model, Run) else Run(folder))


def predict(
    model: Model | Pipeline | PathName,
    files: PathName | Sequence[PathName],
    *,
    threshold: float | None = None,
    masks: PathName | None = None,
    progress: Progress = silent,
    skipped: Callable[[LenscastError], object] | None = None,
) -> list[dict[str, Any]]:
    """An answer, with its `file`, for each image or each row of a table.

    Folders, and zip, tar and 7z archives, are searched to any depth. Each page of a TIFF or frame of an animation gets
    an answer, with its `page`. Files that are no input are named, through `skipped` or else in the log.

    A damaged image is an error, unless it was found in a folder and `skipped` is there to be told of it.
    A segmenter's masks are written to the folder `masks`, or else to a temporary one that is removed in time.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise LenscastError(f"The threshold should lie between 0 and 1, not at {threshold}.")
    paths = [Path(file).expanduser().absolute() for file in ([files] if isinstance(files, str | PathLike) else files)]
    folder = Path(masks).expanduser() if masks else None
    if not isinstance(model, Model | Pipeline) and _is_pipeline(model):
        model = Pipeline(model)
    if isinstance(model, Pipeline):
        return pipeline_answers(model, paths, threshold, progress, skipped, folder)
    return answers_for(_model(model), paths, threshold, progress, skipped, folder)


def evaluate(
    model: Model | PathName,
    source: PathName | Project | None = None,
    split: str | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score on a split of a project, by default the validation split of the model's own; or on all of a data set.

    Samples that the model has learnt from are left out, unless the split is 'train'.
    """
    if split is not None and split not in SPLITS:
        raise LenscastError(
            f"There is no split named '{split}'.{suggestion(split, SPLITS) or ' Choose train, val or test.'}"
        )
    from lenscast.datasets.importing.importer import check, import_data

    loaded = _model(model)
    folder = _FOLDERS.get(loaded)
    if source is None:
        source = _project_of(folder)
    if isinstance(source, Project) or Project.exists(Path(source).expanduser()):
        project = source if isinstance(source, Project) else Project(source)
        check(project, progress)
        return _score(loaded, _learnt(folder, project), project, split or "val", progress)
    with storage.Scratch() as scratch:
        signature = loaded.signature
        project = import_data(
            source, scratch, task=signature.task, target=signature.details.get("target"), progress=progress
        )
        with closing(project.index):
            return _score(loaded, _learnt(folder, project), project, split, progress)


def inspected(model: PathName, evaluation: Evaluation) -> Cut | None:
    """Its escapes and false rejects, if a threshold has been chosen by which the model passes pictures."""
    loaded = _model(model)
    good = loaded.signature.details.get("good")
    if not (loaded.decoder.inspects and (good or has_alarms(evaluation))):
        return None
    return Tradeoff(evaluation, good).at(loaded.signature.thresholds["score"])


def heat_map(model: Model | PathName, file: PathName, label: str | None = None) -> NDArray[np.float32]:
    """A coarse grid over the picture, from 0 to 1: how much each part speaks for the label, or for the answer."""
    return heat_of(_model(model), file, label)


def _learnt(folder: Path | None, project: Project) -> TrainedOn | None:
    """What the run or the bundle has learnt from. A bundle's run, if it is at hand, also knows copies."""
    if folder is None:
        return None
    carried = None
    if Bundle.exists(folder):
        bundle = Bundle(folder)
        carried, folder = TrainedOn.load(bundle.folder), bundle.source / bundle.manifest.run
        if not Run.exists(folder):
            return carried
    run = Run(folder)
    known = trained_on(run)
    if carried and not (known and np.array_equal(known.contents, carried.contents)):
        return carried
    return known and (known if run.project_folder == project.folder else known.elsewhere())


def _score(
    model: Model, learnt: TrainedOn | None, project: Project, split: str | None, progress: Progress
) -> Evaluation:
    if project.task != model.signature.task:
        raise LenscastError(f"The model's task is {model.signature.task}, but the data is for {project.task}.")
    if split and split not in project.index.split_counts():
        raise LenscastError(f"The data has no samples in the split '{split}'.")
    names = _respelt(project.classes, model.classes) | old_names(project, model.classes)
    records = [renamed(record, names) for record in project.index.records(split)]
    labelled = list(filter(model.decoder.is_labelled, records))
    unseen = learnt.unseen(labelled) if learnt else labelled
    if labelled and not unseen and split != "train":
        raise LenscastError(
            f"The model has learnt from all {len(labelled):,} of these samples, so a score would say nothing about "
            "new ones. Give other samples, or train again on today's splits. To see how it does on its own training "
            "samples, score its project with --split train."
        )
    scored = labelled if split == "train" else unseen
    if isinstance(spec := model.signature.input, TableInput):
        settle_dates([record.values or {} for record in records], spec, "the data")
    evaluation = model.evaluate(scored, progress)
    things = [figures.samples for figures in evaluation.classes if not is_background(figures.name)]
    if evaluation.notes and things and not any(things):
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
        evaluation.notes.insert(0, left_out_note(seen) + guessed * bool(learnt and learnt.estimated))
    elif not learnt and model in _FOLDERS:
        evaluation.notes.append("This model has no record of its training samples, so none could be left out.")
    if unlabelled := len(records) - len(labelled):
        evaluation.notes.append(f"Samples without a label are not scored: {unlabelled:,}.")
    return evaluation


def _respelt(theirs: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The model's name for each class that differs from it only in letter case, or is the background too."""

    def key(name: str) -> str | None:
        return None if is_background(name) else category_of(name)

    matches = {name: [own for own in known if key(own) == key(name)] for name in theirs if name not in known}
    return {name: own[0] for name, own in matches.items() if len(own) == 1 and own[0] not in theirs}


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
    return Definition.exists(Path(model).expanduser())


def _model(model: Model | PathName) -> Model:
    """The last one loaded is kept, for as long as its file stays the same."""
    if isinstance(model, Model):
        return model
    if isinstance(model, Run) and model.live:
        return load_model(model)
    folder = Path(model).expanduser().resolve()
    files = [folder] if folder.is_file() else [p for p in folder.glob("*.*") if p.stem in ("model", "bundle", "run")]
    return _kept(folder, tuple((path.name, path.stat().st_mtime_ns) for path in sorted(files)))


@lru_cache(1)
def _kept(folder: Path, stamps: object) -> Model:
    return load_model(folder)
