"""Class renames. Unless the user has edited them, a sample's labels are its source's, with the renames applied.

A model keeps the class names that it was trained with, so its samples are given their old names back.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.project.index.labels import Relabel, StoredLabels

Renames = Mapping[str, str | None]  # None removes a class


def names_at_training(project: Project, known: Sequence[str]) -> dict[str, str]:
    """Maps the current name to the `known` one, for each class that has been renamed but not merged."""
    renames = project.index.labels.renames()
    current = [name if name in project.classes else renames.get(name) for name in known]
    pairs = zip(known, current, strict=True)
    return {new: old for old, new in pairs if new and new != old and current.count(new) == 1}


def with_training_names(project: Project, known: Sequence[str], records: Iterable[Record]) -> Iterator[Record]:
    names = names_at_training(project, known)
    return (with_renamed_classes(record, names) for record in records)


def with_renamed_classes(record: Record, renames: Renames, background: str | None = None) -> Record:
    """The record with other names for the classes of its labels, its objects and its mask."""
    if not renames:
        return record

    def new(name: str | None) -> str | None:
        return name and renames.get(name, name)

    record = replace(record, label=new(record.label))
    if record.labels:
        record.labels = sorted({label for name in record.labels if (label := new(name))})
    if record.shapes:
        record.shapes = [replace(shape, label=label) for shape in record.shapes if (label := new(shape.label))]
    if mask := record.mask:
        legend = mask.legend and {stored: new(name) for stored, name in mask.legend.items()}
        areas: Counter[str] = Counter()
        for name, pixels in (mask.areas or {}).items():
            if (kept := new(name)) and kept != background:
                areas[kept] += pixels
        record.mask = replace(mask, label=new(mask.label), legend=legend, areas=mask.areas and dict(areas))
    return record


def relabeller(project: Project, renames: Renames | None = None) -> Relabel:
    """A function that applies renames, by default the project's, to labels as the index stores them."""
    names, background = project.index.labels.renames() if renames is None else renames, project.background_class

    def relabel(labels: StoredLabels) -> StoredLabels:
        if not names:
            return labels
        record = with_renamed_classes(Record.labelled(*labels), names, background)
        return record.label, record.annotation()

    return relabel
