"""Shows what the findings of an anomaly model should have looked like, and teaches it more good pictures."""

from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
import torch

from lenscast.core.errors import Cancelled, LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.importer import import_data
from lenscast.datasets.journal import editing
from lenscast.datasets.queries import counted_samples
from lenscast.labels.class_names import good_classes
from lenscast.labels.task_spec import TASKS
from lenscast.models.load import load_network
from lenscast.models.network import Network
from lenscast.models.patch_memory import MemoryHead, patch_boxes, squared_distances
from lenscast.project import Project
from lenscast.runs.anomalies import TAUGHT, TAUGHT_FROM_VAL, Match, MemoryRecord
from lenscast.runs.events import Event, Working
from lenscast.runs.lifecycle import create_run_like, discard_run
from lenscast.runs.run import Run
from lenscast.runtime.decoders.anomaly import AnomalyDecoder
from lenscast.runtime.decoders.answers import Instance
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.runtime.signature import ImageInput, decoder_for
from lenscast.training.process import train_run

PathName = str | PathLike[str]
_MAX_MATCHES = 20
_STUDENT_SETTINGS = "core.teacher", "core.student", "core.student_blocks"  # a student is taught without its teacher


def similar_good(run: Run | PathName, file: PathName, threshold: float | None = None) -> list[Match]:
    """Find, for each region of a picture, the good patch that is most like its hottest place. The worst comes first.

    A picture that has no region gets one match, for its hottest patch.
    """
    run, memory = _with_memory(run)
    network, signature = _network(run.folder, run.model_path.stat().st_mtime_ns), run.record.signature
    assert signature and isinstance(signature.input, ImageInput)
    head, (inputs, size, *_) = cast(MemoryHead, network.head), signature.input.prepare(file)
    with torch.inference_mode():
        rows = [head.standardise(network.backbone(row).maps[-1]) for row in torch.from_numpy(inputs).split(1)]
        distances = torch.cat(list(map(head.distances, rows))).numpy()
    (answer,) = cast(AnomalyDecoder, decoder_for(signature)).decode({OUTPUT: distances}, [size], threshold)
    vectors = torch.cat(rows).permute(0, 2, 3, 1).flatten(0, 2)
    boxes = patch_boxes(signature.input.windows(size), *distances.shape[2:])
    regions = sorted(answer.regions, key=lambda region: -(region.score or 0))[:_MAX_MATCHES]
    matches = []
    for region in regions or [Instance(score=answer.score, box=boxes[distances.argmax()].tolist())]:
        box = np.array(region.box)
        touching = ((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(1)
        hottest = int(np.where(touching, distances.ravel(), -np.inf).argmax())
        nearest = squared_distances(vectors[hottest][None], head.patches)[0].argsort().tolist()
        if found := _first_source(run.project, memory, nearest):
            at, path = found  # the box lies around the good patch as the region does around its hottest one
            scale = np.tile(
                (memory.boxes[at, 2:] - memory.boxes[at, :2]) / (boxes[hottest, 2:] - boxes[hottest, :2]), 2
            )
            good_box = (box - np.tile(boxes[hottest, :2], 2)) * scale + np.tile(memory.boxes[at, :2], 2)
            sample = int(memory.sources[at])
            good_box = good_box.clip(0, np.tile(run.project.index.samples.size(sample) or size, 2)).round(1)
            matches.append(Match(box.tolist(), region.score or 0, path, sample, good_box.tolist()))
    return matches


def teach(run: Run | PathName, samples: Sequence[int | PathName], progress: Progress = silent) -> Run:
    """Tell a model that these pictures are good, and return a new run that passes them. They are ids or files.

    They are labelled good and moved to the training split, which can be undone. A file that is not in the project is
    imported. The new run keeps the threshold and the rules; `run` and its exports stay as they are.
    """
    run, _ = _with_memory(run)
    project, record = run.project, run.record
    if not samples:
        raise LenscastError("Name at least one picture that is good.")
    if not (good := good_classes(project.classes)):
        raise LenscastError(f"{project.name} no longer has a class of good pictures. Call one of them 'good'.")
    taught = create_run_like(run, dict.fromkeys(_STUDENT_SETTINGS), keep_weights=True)
    try:
        ids = _sample_ids(project, samples, progress)
        validated = {outcome.id for outcome in evaluation.outcomes} if (evaluation := run.evaluation()) else set()
        with editing(project, f"Teach {counted_samples(project, len(ids))} as good") as change:
            change.samples.set_label([each.id for each in project.index.get(ids) if each.label not in good], good[0])
            change.samples.set_excluded(ids, False)
            change.samples.pin_to_split(ids, "train")
        findings = {
            TAUGHT: ids,
            TAUGHT_FROM_VAL: record.findings.get(TAUGHT_FROM_VAL, 0) + len(validated.intersection(ids)),
        }
        taught.update(signature=record.signature, trained_thresholds=record.trained_thresholds, findings=findings)

        def report(event: Event) -> None:
            if isinstance(event, Working):
                progress(event.message, round(100 * (event.fraction or 0)), 100 if event.fraction is not None else 0)

        train_run(taught, report)
        if taught.status != "finished":
            raise Cancelled
    except BaseException:
        discard_run(taught)
        raise
    return taught


def _with_memory(run: Run | PathName) -> tuple[Run, MemoryRecord]:
    run = run if isinstance(run, Run) else Run(run)
    if not TASKS[run.task].good_only:
        raise LenscastError(f"{run.name} is a {run.task} model. Only an anomaly model has a memory of good pictures.")
    if not (run.has_model and (memory := MemoryRecord.of(run))):
        raise LenscastError(f"{run.name} has no model yet. Train it, or resume it with --resume.")
    return run, memory


@lru_cache(1)
def _network(folder: Path, mtime: int) -> Network:
    return load_network(Run(folder))[0]


def _first_source(project: Project, memory: MemoryRecord, order: Sequence[int]) -> tuple[int, str] | None:
    """The first of these patches whose picture is still there, and its file."""
    paths = {record.id: record.path for record in project.index.get(np.unique(memory.sources).tolist())}
    there = (at for at in order if (path := paths.get(memory.sources[at])) and Path(path).is_file())
    return next(((at, paths[memory.sources[at]]) for at in there), None)


def _sample_ids(project: Project, samples: Sequence[int | PathName], progress: Progress) -> list[int]:
    ids = [int(each) for each in samples if not isinstance(each, str | PathLike)]
    if missing := set(ids) - {record.id for record in project.index.get(ids)}:
        raise LenscastError(f"{project.name} has no sample with the id {min(missing)}.")
    files = {Path(each).expanduser().resolve() for each in samples if isinstance(each, str | PathLike)}
    if no_files := [file for file in files if not file.is_file()]:
        raise LenscastError(f"{min(no_files)} is not a file.")

    def known() -> dict[Path, int]:
        return {path: each.id for each in project.index.records() if (path := Path(each.path)) in files}

    found = known() if files else {}
    if new := sorted(files - found.keys()):
        import_data(new, project.folder, task=project.task, format="images", progress=progress).index.close()
        project.reload()
        found = known()
    if unread := files - found.keys():
        raise LenscastError(f"{min(unread)} is excluded from {project.name}, or is no picture that can be read.")
    return list(dict.fromkeys([*ids, *found.values()]))
