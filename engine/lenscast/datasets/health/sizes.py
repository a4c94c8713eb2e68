"""Checks on single samples: damaged files, odd sizes and faulty objects."""

from functools import partial

import numpy as np

from lenscast.core.wording import counted
from lenscast.datasets.health.findings import Finding, Remedy, excluding
from lenscast.datasets.health.histograms import OBJECTS, edge, image_sizes
from lenscast.datasets.journal import Change
from lenscast.datasets.queries import Ids, numbers, samples
from lenscast.labels.records import Record
from lenscast.project import Project

_UNUSUAL = 4  # times smaller, or more stretched, than the median image
_TINY = 3  # pixels


def damaged(project: Project) -> Finding | None:
    if not (number := project.index.db.execute("SELECT count(*) FROM skipped").fetchone()[0]):
        return None
    title = f"{counted(number, 'file was', 'files were')} damaged or unusable"
    return Finding("warning", title, "They are left out. Repair them and import again.", np.zeros(0, np.int64))


def small_images(project: Project) -> Finding | None:
    ids, widths, heights = image_sizes(project)
    if not len(ids) or project.task == "text-recognize":  # words are as large as they were written
        return None
    sides = np.sqrt(widths * heights)
    usual = np.median(sides)
    if not len(ids := ids[sides * _UNUSUAL < usual]):
        return None
    title = f"{samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} much smaller than the rest"
    advice = f"Under {usual / _UNUSUAL:.0f} pixels a side, where {usual:.0f} is usual: perhaps icons or thumbnails."
    return Finding("info", title, advice, ids, excluding(ids))


def odd_shapes(project: Project) -> Finding | None:
    ids, widths, heights = image_sizes(project)
    if not len(ids) or project.task == "text-recognize":
        return None
    aspects = np.log(widths / heights)
    if not len(ids := ids[np.abs(aspects - np.median(aspects)) > np.log(_UNUSUAL)]):
        return None
    title = f"{samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} much wider or taller than the rest"
    return Finding("info", title, "Resizing to the model's input will distort or crop them.", ids, excluding(ids))


def tiny_objects(project: Project) -> Finding | None:
    query = f"SELECT samples.id AS n FROM {OBJECTS} AND min({edge(2)} - {edge(0)}, {edge(3)} - {edge(1)}) < {_TINY}"
    if not len(found := numbers(project.index, query)):
        return None
    title = f"{counted(len(found), 'object is', 'objects are')} under {_TINY} pixels wide or high"
    ids, advice = np.unique(found), "No model can find them; most are slips of the mouse."
    return Finding("warning", title, advice, ids, Remedy(f"Remove {len(found):,}", partial(_drop_tiny, ids)))


def repeated_objects(project: Project) -> Finding | None:
    query = f"SELECT samples.id AS n FROM {OBJECTS} GROUP BY samples.id, value HAVING count(*) > 1"
    if not len(found := numbers(project.index, query)):
        return None
    title = f"{counted(len(found), 'object is', 'objects are')} labelled more than once"
    ids, advice = np.unique(found), "A model finds each object once, so the repeat always counts as a miss."
    return Finding("warning", title, advice, ids, Remedy("Remove repeats", partial(_drop_repeats, ids)))


def _drop_tiny(ids: Ids, change: Change) -> None:
    def drop(record: Record) -> None:
        shapes = record.shapes or []
        record.shapes = [s for s in shapes if s.ignore or min(s.box[2] - s.box[0], s.box[3] - s.box[1]) >= _TINY]

    change.annotate(ids, drop)


def _drop_repeats(ids: Ids, change: Change) -> None:
    def drop(record: Record) -> None:
        shapes = record.shapes or []
        record.shapes = [shape for place, shape in enumerate(shapes) if shape not in shapes[:place]]

    change.annotate(ids, drop)
