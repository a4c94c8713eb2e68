"""Writes a source's records to the index, and keeps the user's edits."""

import itertools
import json
from dataclasses import replace

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets import proposals
from lenscast.datasets.importing.keypoints import align_keypoints, merged_details
from lenscast.datasets.importing.parking import renamed_out_of_list, restore_table_rows, restore_to_pages
from lenscast.datasets.importing.sources import OpenSource, ordered_classes
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.renames import Renames, with_renamed_classes
from lenscast.labels.records import Record
from lenscast.labels.task_spec import InputKind
from lenscast.project import Project
from lenscast.project.index.samples import ImportedRow
from lenscast.project.index.sources import PathResolver

_FIRST_CHUNKS = (100, 400, 1500)  # rows per commit: few at first, so that a grid fills at once
_CHUNK = 5000


def store_source(project: Project, source: int, opened: OpenSource, progress: Progress) -> None:
    """Replace the source's samples by its records. Each chunk is committed, so another process sees it at once."""
    index, records, notes, done = project.index, opened.records, opened.notes, 0
    paths, total, is_table = index.sources.resolver(), len(opened.tree.images), project.spec.input == InputKind.TABLE
    provisional: set[str] = set()  # classes that this import added before it knew them all
    with index.transaction():
        index.claims.drop_of(source)
        if is_table:
            index.parked.park_user_changed(source)
    gone = index.samples.ids_by_path(source)
    # A file that two sources name is one sample, and belongs to the last that labelled it.
    others = index.samples.in_other_sources(source)
    elsewhere = {(paths.absolute(other, path), part): sample for sample, other, path, part in others}
    used: set[str] = set()
    for size in itertools.chain(_FIRST_CHUNKS, itertools.repeat(_CHUNK)):
        if not (chunk := list(itertools.islice(records, size))):
            break
        with project.transaction():
            rows, renames, known = [], index.labels.renames(), len(used)
            align_keypoints(project, notes, chunk)
            for record in chunk:
                used |= record.classes
                path = paths.stored(source, record.path)
                if other := elsewhere.get((record.path, record.part)):
                    if record.label is None and record.annotation() is None:
                        index.claims.add(other, source, path, record.split)
                        continue
                    index.claims.add_for_owner(other)
                    index.samples.move(other, source, path)
                gone.pop((path, record.part), None)
                rows.append(_row(project, paths, source, path, record, renames))
            index.samples.upsert(rows)
            if not done or len(used) > known:
                names = _source_classes(notes, used, renames)
                provisional |= set(names).difference(project.classes)
                _set_classes(project, names, provisional, notes)
        done += len(chunk)
        progress("Reading labels", done, total if done <= total else 0)
    with project.transaction():
        classes = _source_classes(notes, used, index.labels.renames())
        before = index.sources.get(source).classes
        for record in renamed_out_of_list(project, source, opened, gone):
            if not gone.pop(((path := paths.stored(source, record.path)), record.part), None):
                index.samples.upsert([_row(project, paths, source, path, record, {})])
        index.parked.park(gone.values())
        index.sources.finish_import(source, classes, notes.sentences(), notes.skipped)
        _set_classes(project, classes, provisional, notes)
        if is_table:
            restore_table_rows(project, source)
        else:
            restore_to_pages(project, source, gone)
        _drop_classes(project, set(before))
    proposals.add_by_path(project, notes.answers, opened.origin.name)


def store_labels_of_changed(project: Project, source: int, opened: OpenSource) -> None:
    """As `store_source`, but only for the samples that have yet to be verified. It adds and removes none."""
    paths = project.index.sources.resolver()
    changed = {
        (paths.absolute(source, path), part): Record(paths.absolute(source, path), part, split=split)
        for path, part, split in project.index.samples.unverified_in(source)
    }
    for record in opened.records:
        if unlabelled := changed.get((record.path, record.part)):
            changed[record.path, record.part] = replace(record, split=unlabelled.split)
    with project.transaction():
        align_keypoints(project, opened.notes, changed.values())
        renames, used = project.index.labels.renames(), set().union(*(record.classes for record in changed.values()))
        rows = [
            _row(project, paths, source, paths.stored(source, record.path), record, renames)
            for record in changed.values()
        ]
        project.index.samples.upsert(rows)
        _set_classes(project, _source_classes(opened.notes, used, renames), set(), opened.notes)


def _row(
    project: Project, paths: PathResolver, source: int, path: str, record: Record, renames: Renames
) -> ImportedRow:
    if record.mask:
        record = replace(record, mask=replace(record.mask, path=paths.stored(source, record.mask.path)))
    labels = given = record.label, record.annotation()
    if renames and not record.classes.isdisjoint(renames):
        record = with_renamed_classes(record, renames, project.background_class)
        labels = record.label, record.annotation()
    source_labels = None if labels == given else json.dumps(given)
    return source, path, record.part, *labels, record.split, record.width, record.height, source_labels


def _source_classes(notes: ReadNotes, used: set[str], renames: Renames) -> list[str]:
    names = ordered_classes(notes, used)
    if len(names) > limits.CLASSES:
        raise LenscastError(
            f"There are more than {limits.CLASSES:,} classes. If the labels are texts, give --task text-recognize."
        )
    return list(dict.fromkeys(new for name in names if (new := renames.get(name, name))))


def _set_classes(project: Project, names: list[str], provisional: set[str], notes: ReadNotes) -> None:
    """Add classes and details. The `provisional` classes were listed before all were known, and are sorted in."""
    moved = provisional.intersection(names)
    classes = list(dict.fromkeys([*(name for name in project.classes if name not in moved), *names]))
    if (details := merged_details(project, notes)) != project.details or classes != project.classes:
        project.update(classes=classes, details=details)


def _drop_classes(project: Project, names: set[str]) -> None:
    """Remove those of `names` that no source has any longer, and that no sample keeps."""
    if names := names.difference(*(source.classes for source in project.index.sources.all())):
        names = names.difference(
            *(record.classes for record in project.index.get(project.index.labels.overridden_ids()))
        )
        project.update(classes=[name for name in project.classes if name not in names])
