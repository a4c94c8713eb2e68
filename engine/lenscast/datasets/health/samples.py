"""Checks on single samples: damaged files, unusual sizes, faulty objects and the cells of a table."""

from functools import partial

import numpy as np

from lenscast.core.wording import counted
from lenscast.datasets.health.findings import HealthFinding, Remedy, excluding
from lenscast.datasets.journal import Change
from lenscast.datasets.queries import Ids, counted_samples
from lenscast.labels.records import Record
from lenscast.labels.task_spec import InputKind, LabelKind
from lenscast.project import Project

_OUTLIER_RATIO = 4  # times smaller, or more stretched, than the median image
_MIN_OBJECT_SIDE = 3  # pixels
_CAP_RATIO = 3  # times as many rows at the highest value as at any other in the upper half
_CAP_MIN_ROWS = 20  # rows at it, and distinct values; a scale from 1 to 5 has no cap


def damaged(project: Project) -> HealthFinding | None:
    if not (number := project.index.sources.skipped_count()):
        return None
    title = f"{counted(number, 'file was', 'files were')} not imported"
    advice = "The Import tab gives the reason for each. If any is damaged, repair it and import again."
    return HealthFinding("warning", title, advice, np.zeros(0, np.int64))


def small_images(project: Project) -> HealthFinding | None:
    ids, widths, heights = project.index.statistics.image_sizes()
    if not len(ids) or project.spec.input == InputKind.TEXT_LINE:  # words are as large as they were written
        return None
    sides = np.sqrt(widths * heights)
    usual = np.median(sides)
    if not len(ids := ids[sides * _OUTLIER_RATIO < usual]):
        return None
    title = f"{counted_samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} much smaller than the rest"
    advice = (
        f"Under {usual / _OUTLIER_RATIO:.0f} pixels a side, where {usual:.0f} is usual: perhaps icons or thumbnails."
    )
    return HealthFinding("info", title, advice, ids, excluding(ids))


def unusual_aspect_ratios(project: Project) -> HealthFinding | None:
    ids, widths, heights = project.index.statistics.image_sizes()
    if not len(ids) or project.spec.input == InputKind.TEXT_LINE:
        return None
    aspects = np.log(widths / heights)
    if not len(ids := ids[np.abs(aspects - np.median(aspects)) > np.log(_OUTLIER_RATIO)]):
        return None
    title = (
        f"{counted_samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} much wider or taller than the rest"
    )
    return HealthFinding("info", title, "Resizing to the model's input will distort or crop them.", ids, excluding(ids))


def tiny_objects(project: Project) -> HealthFinding | None:
    if not len(found := project.index.statistics.objects_smaller_than(_MIN_OBJECT_SIDE)):
        return None
    title = f"{counted(len(found), 'object is', 'objects are')} under {_MIN_OBJECT_SIDE} pixels wide or high"
    ids, advice = np.unique(found), "No model can find them; most are slips of the mouse."
    return HealthFinding("warning", title, advice, ids, Remedy(f"Remove {len(found):,}", partial(_drop_tiny, ids)))


def repeated_objects(project: Project) -> HealthFinding | None:
    if not len(found := project.index.statistics.repeated_objects()):
        return None
    title = f"{counted(len(found), 'object is', 'objects are')} labelled more than once"
    ids, advice = np.unique(found), "A model finds each object once, so the repeat always counts as a miss."
    return HealthFinding("warning", title, advice, ids, Remedy("Remove repeats", partial(_drop_repeats, ids)))


def blank_cells(project: Project) -> HealthFinding | None:
    if project.spec.input != InputKind.TABLE or not len(ids := project.index.statistics.rows_with_blanks()):
        return None
    worst = project.index.statistics.most_blank_column()
    title = f"{counted_samples(project, len(ids))} {'has' if len(ids) == 1 else 'have'} blank cells"
    return HealthFinding(
        "info", title, f"Most are in {worst}. Leave them out if a blank is a fault.", ids, excluding(ids)
    )


def capped_target(project: Project) -> HealthFinding | None:
    if project.spec.label != LabelKind.VALUE:
        return None
    ids, values = project.index.statistics.column_values(project.details.get("target", ""))
    distinct, rows = np.unique(values, return_counts=True)
    if len(distinct) < _CAP_MIN_ROWS or rows[-1] < max(_CAP_MIN_ROWS, _CAP_RATIO * rows[len(rows) // 2 : -1].max()):
        return None
    ids = ids[values == distinct[-1]]
    title = f"{counted_samples(project, len(ids))} share the highest target value, {distinct[-1]:,.10g}"
    advice = "Higher values were probably cut to it, so the model will predict too little at the top."
    return HealthFinding("info", title, advice, ids, excluding(ids))


def _drop_tiny(ids: Ids, change: Change) -> None:
    def drop(record: Record) -> None:
        shapes = record.shapes or []
        record.shapes = [
            s for s in shapes if s.ignore or min(s.box[2] - s.box[0], s.box[3] - s.box[1]) >= _MIN_OBJECT_SIDE
        ]

    change.annotate(ids, drop)


def _drop_repeats(ids: Ids, change: Change) -> None:
    def drop(record: Record) -> None:
        shapes = record.shapes or []
        record.shapes = [shape for position, shape in enumerate(shapes) if shape not in shapes[:position]]

    change.annotate(ids, drop)
