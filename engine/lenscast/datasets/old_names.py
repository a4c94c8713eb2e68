"""A model keeps the class names that it was trained with, while a project's classes can be renamed."""

from collections.abc import Iterable, Iterator, Sequence

from lenscast.datasets.renames import renamed
from lenscast.labels.records import Record
from lenscast.project import Project


def old_names(project: Project, known: Sequence[str]) -> dict[str, str]:
    """Maps the current name to the `known` one, for each class that has been renamed but not merged."""
    renames = project.index.labels.renames()
    current = [name if name in project.classes else renames.get(name) for name in known]
    pairs = zip(known, current, strict=True)
    return {new: old for old, new in pairs if new and new != old and current.count(new) == 1}


def under_old_names(project: Project, known: Sequence[str], records: Iterable[Record]) -> Iterator[Record]:
    names = old_names(project, known)
    return (renamed(record, names) for record in records)
