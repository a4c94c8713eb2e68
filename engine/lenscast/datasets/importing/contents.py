"""Reads all records of a source, a list or a project at once, for the datasets of the Python API."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lenscast.core import limits
from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.file_tree import FileTree
from lenscast.core.images import is_image
from lenscast.core.intensity_range import Intensity
from lenscast.core.progress import silent
from lenscast.core.storage import Scratch
from lenscast.datasets.importing.intensity import estimated_range
from lenscast.datasets.importing.relocation import require_sources
from lenscast.datasets.importing.sources import PathName, open_source, ordered_classes, probe_source, resolve_origins
from lenscast.datasets.loading.samples import read_sample
from lenscast.datasets.parsing.list_files import ListEntry, read_list
from lenscast.datasets.parsing.mask_legends import mask_records
from lenscast.datasets.parsing.reading import ReadNotes, ReadOptions
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind, first_task_with
from lenscast.project import Project

_MIN_LINES = 20  # needed to tell texts from classes by how seldom they repeat


@dataclass
class Contents:
    """All that a source holds. Its images have not been checked, and have a split only if the source gives one."""

    task: str
    format: str
    classes: list[str]
    details: dict[str, Any]
    records: list[Record]
    skipped: list[Skipped]
    warnings: list[str]
    intensity: Intensity | None = None

    @cached_property
    def _class_indices(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.classes)}

    @cached_property
    def _estimated_intensity(self) -> Intensity | None:
        return estimated_range([record.path for record in self.records if record.values is None])

    def sample(self, record: Record) -> Sample:
        return read_sample(
            record, self.task, self._class_indices, self.details, self.intensity or self._estimated_intensity
        )


def read_source(
    source: PathName,
    *,
    task: str | None = None,
    format: str | None = None,
    target: str | None = None,
    masks: str | None = None,
) -> Contents:
    """Read without a project. What has to be unpacked is kept in a temporary folder while the result lives."""
    choices = ReadOptions(task, format, target, masks)
    (origin,) = resolve_origins(source, choices)
    scratch = Scratch()
    try:
        opened = open_source(probe_source(origin, scratch.path, choices, (), silent), task, scratch.path)
        return _contents(opened.reading.task, opened.reading.format, list(opened.records), opened.notes, scratch)
    except BaseException:
        scratch.close()
        raise


def _contents(task: str, format: str, records: list[Record], notes: ReadNotes, scratch: Scratch) -> Contents:
    classes = ordered_classes(notes, set().union(*(record.classes for record in records)))
    contents = Contents(task, format, classes, notes.details, records, notes.skipped, notes.sentences())
    weakref.finalize(contents, scratch.__exit__)
    return contents


def read_project(project: Project) -> Contents:
    project.reload()
    if project.spec.input != InputKind.TABLE:
        require_sources(project)
    records, intensity = list(project.index.records()), project.config.datasets.intensity
    return Contents(project.task, "project", project.classes, project.details, records, [], [], intensity)


def read_file_lines(
    path: PathName, root: PathName | None, delimiter: str | None, task: str | None, classes: Sequence[str] | None
) -> Contents:
    """A record for each line of one list. Unlike an import, it keeps repeats and stops at a line that is wrong."""
    (file,) = resolve_origins(path, ReadOptions(task))
    if not (entries := read_list(file, root, delimiter)):
        raise LenscastError(f"{file} lists no images.")
    for entry in entries:
        if not entry.found:
            raise LenscastError(f"{file}, line {entry.line}: {entry.path} does not exist. Check sample_path_prefix.")
        if not entry.value:
            raise LenscastError(f"{file}, line {entry.line} has no label.")
    scratch = Scratch()
    task, notes = (
        task or first_task_with(_infer_label_kind([entry.value for entry in entries], classes)),
        ReadNotes(scratch.path),
    )
    label = TASKS[task].label
    if label == LabelKind.CLASS:
        records = _class_records(entries, classes, notes)
    elif label == LabelKind.TEXT:
        records = [Record(entry.path, text=entry.value) for entry in entries]
    elif label == LabelKind.MASK:
        tree = FileTree(file.parent, file.name)
        pairs = [(tree.relative(entry.path), tree.relative(entry.value), None) for entry in entries]
        records = list(mask_records(tree, pairs, None, notes))
    else:
        raise LenscastError(f"A list of lines is for classify, segment or text-recognize, not for {task}.")
    return _contents(task, "list", records, notes, scratch)


def _infer_label_kind(values: list[str], classes: Sequence[str] | None) -> LabelKind:
    if all(map(is_image, values)):
        return LabelKind.MASK
    distinct = len(values) >= _MIN_LINES and 2 * len(set(values)) > len(values)
    return LabelKind.TEXT if distinct and classes is None and not all(map(_is_number, values)) else LabelKind.CLASS


def _is_number(label: str) -> bool:
    return label.isdecimal() and len(label) < 9 and int(label) < limits.CLASSES


def _class_records(entries: list[ListEntry], classes: Sequence[str] | None, notes: ReadNotes) -> list[Record]:
    """A number is a class index, so a list that lacks one class still numbers the others in the same way."""
    labels = [entry.value for entry in entries]
    if all(map(_is_number, labels)):
        numbers = list(map(int, labels))
        given = list(classes or ())
        notes.classes = given + list(map(str, range(len(given), max(numbers) + 1)))
        labels = [notes.classes[number] for number in numbers]
    return [Record(entry.path, label=label) for entry, label in zip(entries, labels, strict=True)]
