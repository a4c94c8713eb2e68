"""A model keeps the class names that it was trained with, while a project's classes can be renamed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lenscast.datasets.records import Record
from lenscast.project import Project


def old_names(project: Project, known: Sequence[str]) -> dict[str, str]:
    """From today's name to the `known` one, for each class that has been renamed but not merged."""
    renames = dict(project.index.db.execute("SELECT old, new FROM renames"))
    today = [name if name in project.classes else renames.get(name) for name in known]
    return {new: old for old, new in zip(known, today, strict=True) if new and new != old and today.count(new) == 1}


def under_old_names(project: Project, known: Sequence[str], records: Iterable[Record]) -> Iterator[Record]:
    names = old_names(project, known)
    return (replace(record, label=names[record.label]) if record.label in names else record for record in records)
