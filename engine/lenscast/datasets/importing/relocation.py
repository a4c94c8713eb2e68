"""Finds a project's images again after they, or the project, have moved."""

import itertools
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from lenscast.core.errors import LenscastError
from lenscast.project import Project

_PROBES = 20  # files that are looked for, to tell whether a folder is the source


class SourceMissing(LenscastError):
    """The files of a source are not where they were; `relocate` takes their new place."""


def missing_sources(project: Project) -> list[Path]:
    """The folders in which the project's files should be, and are not."""
    return [root for _, root, _ in _lost(project)]


def require_sources(project: Project) -> None:
    if lost := missing_sources(project):
        raise SourceMissing(
            f"The files of {project.name} are no longer in {lost[0]}. Connect its drive, or say where they went: "
            f'lenscast relocate "{project.folder}" FOLDER'
        )


def relocate(project: Project, folder: str | PathLike[str]) -> None:
    """Point each missing source at `folder`, or at the folder just above or below it that holds its files."""
    folder, lost = Path(folder).expanduser().resolve(), list(_lost(project))
    if lost and not _find_again(project, lost, folder):
        _, root, probes = lost[0]
        raise LenscastError(f"{folder} does not hold the files that were in {root}, such as {probes[0]}.")


def follow_moves(project: Project, origins: list[Path]) -> None:
    """Note the sources that moved with the project, and those that turn up again among new `origins`."""
    for source, root in project.index.roots().items():
        stored = project.index.db.execute("SELECT root FROM sources WHERE id = ?", (source,)).fetchone()[0]
        if Path(root) != project.folder / stored:
            _move_source(project, source, Path(root))
    for origin in origins:
        if lost := list(_lost(project)):
            _find_again(project, lost, origin if origin.is_dir() else origin.parent)


def places_of(project: Project, root: Path) -> tuple[str, str | None]:
    """A source's `root` and `beside`, as the index stores them."""
    if root.is_relative_to(project.folder / "media"):
        return root.relative_to(project.folder).as_posix(), None
    if root.drive != project.folder.drive:
        return str(root), None
    return str(root), Path(os.path.relpath(root, project.folder)).as_posix()


def _find_again(project: Project, lost: list[tuple[int, Path, list[str]]], folder: Path) -> bool:
    below = (path for pattern in ("*/", "*/*/") for path in itertools.islice(folder.glob(pattern), 1000))
    nearby, moved = [folder, *folder.parents[:2], *below], False
    for source, root, probes in lost:
        best = max(nearby, key=lambda place: (_present(place, probes), place.name == root.name))
        if _present(best, probes) * 2 > len(probes):
            _move_source(project, source, best)
            moved = True
    return moved


def _move_source(project: Project, source: int, root: Path) -> None:
    with project.index.transaction() as db:
        old, origin = db.execute("SELECT root, origin FROM sources WHERE id = ?", (source,)).fetchone()
        if Path(origin).is_relative_to(old):
            origin = str(root / Path(origin).relative_to(old))
        db.execute("UPDATE OR IGNORE sources SET origin = ? WHERE id = ?", (origin, source))
        db.execute("UPDATE sources SET root = ?, beside = ? WHERE id = ?", (*places_of(project, root), source))


def _lost(project: Project) -> Iterator[tuple[int, Path, list[str]]]:
    db = project.index.db
    for source, root in project.index.roots().items():
        query = "SELECT path FROM samples WHERE source = ? AND path NOT GLOB '<*' ORDER BY path {} LIMIT ?"
        probes = [
            row[0] for order in ("ASC", "DESC") for row in db.execute(query.format(order), (source, _PROBES // 2))
        ]
        if probes and not _present(Path(root), probes):
            yield source, Path(root), probes


def _present(root: Path, paths: list[str]) -> int:
    return sum(os.path.isfile(os.path.normpath(root / path)) for path in paths)  # noqa: PTH113 - never raises
