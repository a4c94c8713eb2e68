"""Finds images and objects that look alike, and the images that are most worth labelling. It loads torch."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.datasets import proposals
from lenscast.datasets.proposals import Batch
from lenscast.labelling import selection
from lenscast.labelling.features import MapFeatures, PooledFeatures, View
from lenscast.labelling.suggest import checked_images
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.project.index.database import Ids
from lenscast.runtime.decoders.tiles import roi_window

_MAX_IMAGES = 20_000  # that are grouped or ordered at a time
_SCALES = 2**-0.5, 1, 2**0.5  # at which an object is looked for
_MESSAGE = "Looking at the images"


def label_next(project: Project, *, limit: int | None = None, progress: Progress = silent) -> Batch:
    """A batch that holds only the order in which to label. The doubt comes from the stored proposals, if any."""
    features, records = PooledFeatures(project, progress), checked_images(project)
    labelled = _spread([record for record in records if record.has_labels], limit or _MAX_IMAGES)
    unlabelled = _spread([record for record in records if not record.has_labels], limit or _MAX_IMAGES)
    ids, embeddings = _embeddings(features, unlabelled)
    pending = proposals.pending(project, ids)
    doubt = np.array([proposals.doubt(pending.get(sample, [])) for sample in ids.tolist()])
    order = selection.labelling_order(embeddings, _embeddings(features, labelled)[1], doubt)
    return Batch("", list(project.classes), order=ids[order].tolist())


def groups(project: Project, *, progress: Progress = silent) -> list[Ids]:
    """The unlabelled images in groups of look-alikes, the largest first. A group starts with its most typical."""
    records = _spread([record for record in checked_images(project) if not record.has_labels], _MAX_IMAGES)
    ids, embeddings = _embeddings(PooledFeatures(project, progress), records)
    return [ids[rows] for rows in selection.clusters(embeddings)]


def similar_images(project: Project, sample: int, *, progress: Progress = silent) -> Ids:
    """The images in use, from the most like this one to the least."""
    features = PooledFeatures(project, progress)
    query = selection.unit(features.embedding(_features_of(project, features, sample)[1]))
    found = features.of([View(record) for record in checked_images(project)], _MESSAGE)
    scores = {view.record.id: float(selection.unit(features.embedding(row)) @ query) for view, row in found}
    return np.array(sorted(scores, key=lambda each: (each != sample, -scores[each])), np.int64)


def similar_objects(
    project: Project, sample: int, box: Sequence[float], *, progress: Progress = silent
) -> tuple[Ids, NDArray[np.float32]]:
    """The images in use and the box in each that is most like this one, the best first."""
    features = MapFeatures(project, progress)
    record, maps = _features_of(project, features, sample)
    centre = features.deepest(maps).mean((0, 1))

    def directions(maps: torch.Tensor) -> torch.Tensor:
        return functional.normalize(features.deepest(maps) - centre / 2, dim=2).permute(2, 0, 1)[None]

    query, cells = directions(maps), np.array(maps.shape[1::-1])
    corner, cell = _grid(features, record, cells)
    low = np.round((np.array(box[:2]) - corner) / cell).clip(0, cells - 1).astype(int)
    high = np.round((np.array(box[2:]) - corner) / cell).clip(low + 1, cells).astype(int)
    template = query[..., low[1] : high[1], low[0] : high[0]]
    sizes = {tuple(np.round((high - low) * scale).clip(1, cells).astype(int)[::-1].tolist()) for scale in _SCALES}
    templates = [functional.normalize(functional.adaptive_avg_pool2d(template, size), dim=1) for size in sorted(sizes)]
    found = []
    for (other, _), maps in features.of([View(each) for each in checked_images(project)], _MESSAGE):
        image = directions(maps)
        score, place = max(_best_match(image, each) for each in templates)
        corner, cell = _grid(features, other, cells)
        found.append((-score, other.id, (np.reshape(place, (2, 2)) * cell + corner).ravel().tolist()))
    found.sort()
    return np.array([row[1] for row in found], np.int64), np.array([row[2] for row in found], np.float32).reshape(-1, 4)


def _best_match(image: torch.Tensor, template: torch.Tensor) -> tuple[float, list[int]]:
    """The highest mean cosine similarity, and its box in cells."""
    (height, width), scores = template.shape[2:], functional.conv2d(image, template)[0, 0]
    top, left = divmod(int(scores.argmax()), scores.shape[1])
    return float(scores.max()) / (height * width), [left, top, left + width, top + height]


def _grid(features: MapFeatures, record: Record, cells: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
    """Where the maps' first cell starts in the image, and the width and height of a cell."""
    window = roi_window(features.input.region, record.width, record.height)
    return np.array(window[:2]), np.array([window.width, window.height]) / cells


def _features_of(project: Project, features: PooledFeatures | MapFeatures, sample: int) -> tuple[Record, torch.Tensor]:
    records = [record for record in project.index.get([sample]) if record.digest]
    for view, found in features.of([View(record) for record in records], _MESSAGE):
        return view.record, found
    raise LenscastError("That image cannot be read. Check that its file is still there, and import again.")


def _spread(records: list[Record], count: int) -> list[Record]:
    """At most `count` of them, chosen by content, so that later calls mostly choose the same."""
    return records if len(records) <= count else sorted(records, key=lambda record: record.digest or b"")[:count]


def _embeddings(features: PooledFeatures, records: list[Record]) -> tuple[Ids, NDArray[np.float16]]:
    found = {view.record.id: features.embedding(row) for view, row in features.of([View(r) for r in records], _MESSAGE)}
    width = features.example.summary.shape[1]
    return np.array(list(found), np.int64), np.array(list(found.values()), np.float16).reshape(-1, width)
