"""Proposes labels for a project's unlabelled images, with a trained model or with a quick one."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lenscast import inference
from lenscast.backbones.download import DownloadError
from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.images import ImageError
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress, silent
from lenscast.datasets import proposals
from lenscast.datasets.answer_proposals import answer_to_propose, as_stored, check_can_propose, proposals_from
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.line_project import transcribed_lines
from lenscast.datasets.proposals import QUICK_MODEL, Batch
from lenscast.labelling.published_reader import PublishedReader
from lenscast.labelling.selection import labelling_order
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project, ProjectOrPath
from lenscast.runs.events import Event, Working
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from lenscast.runtime.answer_files import AnswerDict, MaskWriter
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.tiles import Prepared
from lenscast.runtime.model import Model, run_prepared
from lenscast.runtime.reading import ReadingModel

if TYPE_CHECKING:
    from lenscast.labelling.quick_model import QuickModel

ModelOrPath = Model | str | PathLike[str]
_T = TypeVar("_T")
_OnAnswer = Callable[[Record, AnswerDict], object]

_TRAINING_MINUTES = 2  # at most, for a task whose quick model is a short run
_MIN_TO_TRAIN = 2  # labelled images
_MAX_ORDERED = 50_000  # images whose embeddings are held for the order


def _ignore(record: Record, answer: AnswerDict) -> None:
    pass


def suggest(
    project: ProjectOrPath, model: ModelOrPath | None = None, *, quick: bool = False, progress: Progress = silent
) -> list[dict[str, Any]]:
    """Stores proposals for the unlabelled images, and gives them as `predict` gives its answers.

    `model` is a run or a bundle, by default the newest finished run. With none, text is found and read by the
    published PP-OCR pair. For other labels, or with `quick`, a quick model is fitted to the labelled images, and it
    also stores which of their labels are probably wrong.
    """
    project = Project.of(project)
    verify_samples(project, progress)
    answers, masks = list[tuple[Record, AnswerDict]](), MaskWriter(None, project.index.count())

    def keep(record: Record, answer: AnswerDict) -> None:
        answers.append((record, masks.save({"file": record.path, **answer})))

    stored = proposals.store(project, propose(project, model, quick=quick, progress=progress, on_answer=keep))
    pending = proposals.pending(project, stored)
    return [as_stored(record, answer, pending[record.id]) for record, answer in answers if record.id in pending]


def propose(
    project: Project,
    model: ModelOrPath | None = None,
    *,
    quick: bool = False,
    limit: int | None = None,
    progress: Progress = silent,
    on_answer: _OnAnswer = _ignore,
) -> Batch:
    """Does the work of `suggest`, but leaves it to `proposals.store` to write to the index.

    With `limit`, only so many unlabelled images go through a backbone. Once the batch is stored, another call takes
    the next ones, until none is `remaining`.
    """
    project.reload()
    check_can_propose(project)
    if quick and model is not None:
        raise LenscastError("Name a model or ask for a quick one, but not both.")
    records = checked_images(project)
    if model is None and not quick:
        model = newest_run(project)
    if model is not None:
        loaded = _load(project, model)
        batch = Batch(loaded.source.name if loaded.source else "model", _known_classes(project, loaded))
        return _propose_with(project, loaded, batch, records, limit, progress, on_answer)
    if not quick and (reader := _published_reader(project, records, progress)):
        batch = Batch(reader.name, list(project.classes))
        unlabelled = _unlabelled(project, batch, records, limit)
        return _fill(project, batch, _readable(reader.answer, unlabelled, progress, 1), on_answer)
    batch = Batch(QUICK_MODEL, list(project.classes))
    if refits_quickly(project):
        return _propose_quickly(project, batch, records, limit, progress, on_answer)
    with storage.Scratch() as scratch:
        loaded = _short_run(project, records, scratch, progress)
        return _propose_with(project, loaded, batch, records, None, progress, on_answer)


def check_labels(project: Project, *, progress: Progress = silent) -> Batch:
    """Fits the quick model only to find the labels that are probably wrong. It looks at no unlabelled image."""
    project.reload()
    check_can_propose(project)
    if not refits_quickly(project):
        raise LenscastError(f"Labels for {project.spec.title.lower()} cannot be checked by a quick model.")
    labelled = [record for record in checked_images(project) if record.has_labels]
    return _propose_quickly(project, Batch(QUICK_MODEL, list(project.classes)), labelled, None, progress, _ignore)


def checked_images(project: Project) -> list[Record]:
    """The images in use that an import has decoded."""
    return [record for record in project.index.records() if record.digest and record.width]


def newest_run(project: Project) -> Run | None:
    """The run that proposes by default. A shrunk one is passed over while there is another, which knows more."""
    finished = (run for run in reversed(Run.all(project)) if run.status == "finished" and run.has_model)
    runs = (run for run in finished if run.record.task == project.task)
    return min(runs, key=lambda run: run.config.core.student, default=None)


def refits_quickly(project: Project) -> bool:
    """Whether the quick model is a head on cached features. For the other tasks it is a short run."""
    on_features = LabelKind.CLASS, LabelKind.LABELS, LabelKind.MASK, LabelKind.TEXT_LINES
    return (project.spec.label in on_features or project.spec.label.has_objects) and not project.spec.good_only


def _load(project: Project, model: ModelOrPath) -> Model:
    if isinstance(model, Model):
        return model
    is_name = isinstance(model, str) and Path(model).name == model and not Path(model).expanduser().exists()
    return inference.load_model(Run.find(project, str(model)) if is_name else model)


def _known_classes(project: Project, model: Model) -> list[str]:
    """A class that the project's own run knows, and the project does not, has been renamed or removed."""
    is_own = model.source is not None and model.source.is_relative_to(project.folder)
    return [*project.classes, *(model.classes if is_own else ())]


def _propose_with(
    project: Project,
    model: Model,
    batch: Batch,
    records: list[Record],
    limit: int | None,
    progress: Progress,
    on_answer: _OnAnswer,
) -> Batch:
    check_can_propose(project, model.signature.task)

    def answer(record: Record, prepared: Prepared) -> AnswerDict:
        return read(record, answer_to_propose(partial(_decode, model, run_prepared(model.run, [prepared]), prepared)))

    read = _keep_answer if isinstance(model, ReadingModel) else _line_reading(project, records, progress)
    unlabelled = _unlabelled(project, batch, records, limit)
    inputs = _readable(lambda record: model.prepared(record.path), unlabelled, progress, cores())
    with closing(inputs):
        return _fill(project, batch, ((record, answer(record, each)) for record, each in inputs), on_answer)


def _fill(project: Project, batch: Batch, answers: Iterable[tuple[Record, AnswerDict]], on_answer: _OnAnswer) -> Batch:
    for record, answer in answers:
        batch.proposals[record.id] = proposals_from(project, record, answer)
        on_answer(record, answer)
    return batch


def _published_reader(project: Project, records: list[Record], progress: Progress) -> PublishedReader | None:
    """None for labels other than text. So too if it cannot be downloaded, and a quick model has labels to learn."""
    label = project.spec.label
    if label not in (LabelKind.TEXT, LabelKind.TEXT_LINES) or not project.config.backbones.pretrained:
        return None
    try:
        return PublishedReader(project, label == LabelKind.TEXT_LINES, progress)
    except DownloadError:
        if not any(record.has_labels for record in records):
            raise
        return None


def _line_reading(
    project: Project, records: list[Record], progress: Progress
) -> Callable[[Record, AnswerDict], AnswerDict]:
    """Reads the lines of a model that only finds them, if the project's own lines have texts."""
    config = project.config
    if (
        project.spec.label == LabelKind.TEXT_LINES
        and config.backbones.pretrained
        and any(map(transcribed_lines, records))
    ):
        with suppress(DownloadError):
            return PublishedReader(project, False, progress).with_texts
    return _keep_answer


def _keep_answer(record: Record, answer: AnswerDict) -> AnswerDict:
    return answer


def _unlabelled(project: Project, batch: Batch, records: list[Record], limit: int | None) -> list[Record]:
    unlabelled = [record for record in records if not record.has_labels]
    return unlabelled if limit is None else _next_turn(project, batch, unlabelled, limit)


def _next_turn(project: Project, batch: Batch, records: list[Record], limit: int) -> list[Record]:
    """The first unlabelled images that the batch's model has proposed nothing for. It notes how many remain."""
    done = set(project.index.proposals.samples_of_model(batch.model).tolist())
    waiting = [record for record in records if not record.has_labels and record.id not in done]
    batch.remaining = len(waiting[limit:])
    return waiting[:limit]


def _readable(
    work: Callable[[Record], _T], records: Sequence[Record], progress: Progress, threads: int
) -> Generator[tuple[Record, _T], None, None]:
    """Each record with the result of `work`. An image that cannot be read is skipped, unless none can."""

    def attempt(record: Record) -> _T | ImageError:
        try:
            return work(record)
        except ImageError as error:
            return error

    errors = []
    with closing(ordered_map(attempt, records, threads)) as results:
        for done, (record, each) in enumerate(zip(records, results, strict=True)):
            progress("Proposing labels", done, len(records))
            if isinstance(each, ImageError):
                errors.append(each)
            else:
                yield record, each
    if errors and len(errors) == len(records):
        raise errors[0]


def _decode(model: Model, outputs: Outputs, prepared: Prepared, threshold: float | None) -> AnswerDict:
    return model.decode(outputs, [prepared], threshold)[0]


def _propose_quickly(
    project: Project, batch: Batch, records: list[Record], limit: int | None, progress: Progress, on_answer: _OnAnswer
) -> Batch:
    incomplete = set(project.index.proposals.partly_reviewed().tolist())
    records = [record for record in records if record.id not in incomplete]
    model = _fit_quick_model(project, [record for record in records if record.has_labels], progress)
    if limit is not None:
        unseen = [record for record in records if not model.features.is_cached(record)]
        later = {record.id for record in unseen} - {record.id for record in _next_turn(project, batch, unseen, limit)}
        records = [record for record in records if record.id not in later]
    read = _line_reading(project, records, progress) if not all(each.has_labels for each in records) else _keep_answer
    labelled: list[NDArray[np.float16]] = []
    unlabelled: dict[int, NDArray[np.float16]] = {}
    for record, answer, embedding in model.predict(records):
        if record.has_labels:
            batch.proposals[record.id], batch.labels[record.id] = model.disagreements(record, answer), record
            if len(labelled) < _MAX_ORDERED:
                labelled.append(embedding)
        else:
            answer = read(record, answer)
            batch.proposals[record.id] = proposals_from(project, record, answer)
            if len(unlabelled) < _MAX_ORDERED:
                unlabelled[record.id] = embedding
            on_answer(record, answer)
    if unlabelled and labelled:
        doubt = np.array([proposals.doubt(batch.proposals[sample]) for sample in unlabelled])
        order = labelling_order(np.stack(list(unlabelled.values())), np.stack(labelled), doubt)
        batch.order = np.array(list(unlabelled))[order].tolist()
    return batch


def _fit_quick_model(project: Project, labelled: list[Record], progress: Progress) -> "QuickModel":
    from lenscast.labelling.quick_classifier import QuickClassifier, QuickMultiLabel  # these load torch
    from lenscast.labelling.quick_dense import QuickDenseModel

    whole_image = {LabelKind.CLASS: QuickClassifier, LabelKind.LABELS: QuickMultiLabel}
    return whole_image.get(project.spec.label, QuickDenseModel)(project, labelled, progress)


def _short_run(project: Project, records: list[Record], folder: Path, progress: Progress) -> Model:
    """It is not among the project's runs, so the next call learns from the newer labels."""
    from lenscast.training.api import carry_out

    def report(event: Event) -> None:
        if isinstance(event, Working):
            progress("Fitting the quick model", round(100 * (event.fraction or 0)), 100)

    if sum(record.has_labels for record in records) < _MIN_TO_TRAIN:
        raise LenscastError("Label a few images first, so that a model can learn from them.")
    exports = {f"cast.{name}": False for name, value in project.config.cast if value is True}
    budget = {} if project.spec.good_only or project.config.core.epoch_num else {"core.minutes": _TRAINING_MINUTES}
    run = create_run(project, {"core.preset": "fast", **budget, **exports}, parent=folder)
    carry_out(run, report, time.perf_counter())
    return inference.load_model(run)
