"""Engine functions for a `Worker` to call. Each imports its module only when it runs, in the worker's process.

This keeps torch and the converters out of the window. A function whose module the window may import anyway is passed
to `Worker.call` directly. Nothing here loads Qt.
"""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from lenscast.core.progress import Progress

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from lenscast.cast.candidates import Shrunk
    from lenscast.cast.result import Exported
    from lenscast.config import Settings
    from lenscast.datasets.proposals import Batch
    from lenscast.datasets.queries import Ids
    from lenscast.doctor import Device
    from lenscast.project import Project
    from lenscast.runs.anomalies import Match
    from lenscast.runtime.metrics.evaluation import Evaluation
    from lenscast.self_test import SelfTest

_PART = 500  # samples whose proposals are stored at a time
_NEW_IMAGES = 2000  # at most, whose features are computed for one order to label in


class PackedBatch(NamedTuple):
    """A batch of proposals, in pickled parts. Unpickling a large one at once would freeze the window."""

    parts: list[bytes]
    quick: bool  # whether it is the quick model's
    remaining: int


def project_for(source: Path) -> Path:
    from lenscast.datasets.importing.importer import project_for

    return project_for(source)


def alternatives(source: str, progress: Progress) -> list[tuple[str, str]]:
    from lenscast.datasets.importing.importer import candidate_formats

    return candidate_formats(source, progress)


def draw_example(folder: Path, progress: Progress) -> Path:
    from lenscast.datasets.synthetic.example import draw_example

    return draw_example(folder, progress=progress)


def propose(project: "Project", limit: int, progress: Progress) -> PackedBatch:
    from lenscast.labelling.suggest import propose

    return _packed(propose(project, limit=limit, progress=progress))


def refit(project: "Project", limit: int, progress: Progress) -> PackedBatch:
    """Where the quick model takes minutes to fit, this proposes nothing."""
    from lenscast.labelling.suggest import propose, refits_quickly

    if not refits_quickly(project):
        return PackedBatch([], False, 0)
    return _packed(propose(project, quick=True, limit=limit, progress=progress))


def check_labels(project: "Project", progress: Progress) -> PackedBatch:
    from lenscast.labelling.suggest import check_labels

    return _packed(check_labels(project, progress=progress))


def label_next(project: "Project", progress: Progress) -> PackedBatch:
    from lenscast.labelling.similar import label_next

    return _packed(label_next(project, limit=_NEW_IMAGES, progress=progress))


def store_proposals(project: "Project", part: bytes, keep: "Ids") -> None:
    from lenscast.datasets.proposals import store

    store(project, pickle.loads(part), keep.tolist())


def group_look_alikes(project: "Project", progress: Progress) -> list["Ids"]:
    from lenscast.labelling.similar import groups

    return groups(project, progress=progress)


def find_similar(
    project: "Project", sample: int, box: list[float] | None, progress: Progress
) -> tuple["Ids", "NDArray[np.float32] | None"]:
    from lenscast.labelling.similar import similar_images, similar_objects

    if box:
        return similar_objects(project, sample, box, progress=progress)
    return similar_images(project, sample, progress=progress), None


def _packed(batch: "Batch") -> PackedBatch:
    from lenscast.datasets.proposals import QUICK_MODEL

    samples, parts = list(batch.proposals), []
    for start in range(0, max(len(samples), 1), _PART):
        ids = samples[start : start + _PART]
        labels = {sample: batch.labels[sample] for sample in ids if sample in batch.labels}
        found = {sample: batch.proposals[sample] for sample in ids}
        parts.append(pickle.dumps(replace(batch, proposals=found, labels=labels, order=None if start else batch.order)))
    return PackedBatch(parts, batch.model == QUICK_MODEL, batch.remaining)


def self_test(progress: Progress) -> "SelfTest":
    from lenscast.self_test import self_test

    return self_test(progress=progress)


def devices() -> list["Device"]:
    from lenscast.doctor import devices

    return devices()


def measure_latencies(progress: Progress) -> dict[str, float]:
    from lenscast.backbones.build import measure_latencies

    return measure_latencies(progress)


def evaluate(run: Path, split: str, progress: Progress) -> "Evaluation":
    from lenscast import evaluate

    return evaluate(run, split=split, progress=progress)


def predict(run: Path, file: Path, masks: Path) -> list[dict[str, Any]]:
    from lenscast import predict

    return predict(run, [file], masks=masks)


def heat_map(run: Path, file: str, label: str | None = None) -> "NDArray[np.float32]":
    from lenscast import heat_map

    return heat_map(run, file, label)


def similar_good(run: Path, file: str, threshold: float) -> list["Match"]:
    from lenscast.training.anomalies import similar_good

    return similar_good(run, file, threshold)


def teach(run: Path, pictures: list[int | str], progress: Progress) -> Path:
    from lenscast.training.anomalies import teach

    return teach(run, pictures, progress=progress).folder


def export(
    run: Path, targets: list[str], out: Path | None, settings: "Settings", progress: Progress
) -> list["Exported"]:
    from lenscast import export

    return export(run, targets, out=out, settings=settings, progress=progress)


def shrink(run: Path, place: str, options: dict[str, Any], progress: Progress) -> "Shrunk":
    from lenscast import shrink

    return shrink(run, place, **options, progress=progress)


def choose_candidate(shrunk: "Shrunk", index: int, progress: Progress) -> "Shrunk":
    from lenscast import choose_candidate

    return choose_candidate(shrunk, index, progress)
