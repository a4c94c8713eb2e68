"""A model keeps the class names that it was trained with, while a project's classes can be renamed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from lenscast.labels.records import Record
from lenscast.project import Project


def old_names(project: Project, known: Sequence[str]) -> dict[str, str]:
    """From today's name to the `known` one, for each class that has been renamed but not merged."""
    renames = dict(project.index.db.execute("SELECT old, new FROM renames"))
    today = [name if name in project.classes else renames.get(name) for name in known]
    return {new: old for old, new in zip(known, today, strict=True) if new and new != old and today.count(new) == 1}


def under_old_names(project: Project, known: Sequence[str], records: Iterable[Record]) -> Iterator[Record]:
    names = old_names(project, known)
    return (renamed(record, names) for record in records)


def renamed(record: Record, names: Mapping[str, str]) -> Record:
    """With other names for the classes of its label, its objects and its mask."""
    if not names:
        return record

    def new(name: str | None) -> str | None:
        return name and names.get(name, name)

    shapes = record.shapes and [replace(shape, label=names.get(shape.label, shape.label)) for shape in record.shapes]
    if mask := record.mask:
        legend = mask.legend and {key: new(name) for key, name in mask.legend.items()}
        areas = mask.areas and {names.get(name, name): area for name, area in mask.areas.items()}
        mask = replace(mask, label=new(mask.label), legend=legend, areas=areas)
    return replace(record, label=new(record.label), shapes=shapes, mask=mask)
