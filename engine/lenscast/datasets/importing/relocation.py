"""Finds a project's images again after they, or the project, have moved."""

import itertools
import os
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

from lenscast.core.errors import LenscastError
from lenscast.project import Project

_PROBES = 20  # files that are looked for, to tell whether a folder is the source


class SourceMissing(LenscastError):
    """The files of a source are not where they were; `relocate` takes their new location."""


def missing_sources(project: Project) -> list[Path]:
    """The folders in which the project's files should be, and are not."""
    return [root for _, root, _ in _missing(project)]


def require_sources(project: Project) -> None:
    if missing := missing_sources(project):
        raise SourceMissing(
            f"The files of {project.name} are no longer in {missing[0]}. Connect its drive, or say where they went: "
            f'lenscast relocate "{project.folder}" FOLDER'
        )


def relocate(project: Project, folder: str | PathLike[str]) -> None:
    """Point each missing source at `folder`, or at the folder just above or below it that holds its files."""
    folder, missing = Path(folder).expanduser().resolve(), list(_missing(project))
    if missing and not _search_near(project, missing, folder):
        _, root, probes = missing[0]
        raise LenscastError(f"{folder} does not hold the files that were in {root}, such as {probes[0]}.")


def follow_moves(project: Project, origins: list[Path]) -> None:
    """Update the sources that moved with the project, and those that turn up again among new `origins`."""
    roots = project.index.sources.roots()
    for source in project.index.sources.all():
        if (root := Path(roots[source.id])) != project.folder / source.root:
            _move_source(project, source.id, root)
    for origin in origins:
        if missing := list(_missing(project)):
            _search_near(project, missing, origin if origin.is_dir() else origin.parent)


def current_origins(project: Project, given: Sequence[str | PathLike[str]], skip_unpacked: bool) -> list[Path]:
    """The paths to import, where some may be the recorded origins of sources that are no longer there.

    A source that moved together with the project gets its new path. An archive may be deleted once it is unpacked:
    with `skip_unpacked` it is left out, and its samples stay as they are.
    """
    origins, sources = [Path(path).expanduser().resolve() for path in given], project.index.sources
    gone = {
        source.origin: source.id for source in sources.all() if source.origin in origins and not source.origin.exists()
    }
    if not gone:
        return origins
    follow_moves(project, [origin for origin in origins if origin.exists()])
    require_sources(project)
    moved = {origin: sources.get(source).origin for origin, source in gone.items()}
    roots, media = sources.roots(), project.folder / "media"
    unpacked = {
        origin for origin, source in gone.items() if skip_unpacked and Path(roots[source]).is_relative_to(media)
    }
    return [moved.get(origin, origin) for origin in origins if origin not in unpacked]


def _search_near(project: Project, missing: list[tuple[int, Path, list[str]]], folder: Path) -> bool:
    below = (path for pattern in ("*/", "*/*/") for path in itertools.islice(folder.glob(pattern), 1000))
    nearby, moved = [folder, *folder.parents[:2], *below], False
    for source, root, probes in missing:
        best = max(nearby, key=lambda candidate: (_count_existing(candidate, probes), candidate.name == root.name))
        if _count_existing(best, probes) * 2 > len(probes):
            _move_source(project, source, best)
            moved = True
    return moved


def _move_source(project: Project, source: int, root: Path) -> None:
    with project.index.transaction():
        project.index.sources.move(source, root)


def _missing(project: Project) -> Iterator[tuple[int, Path, list[str]]]:
    """The id, the root and a few paths of each source whose files are gone."""
    for source, root in project.index.sources.roots().items():
        probes = project.index.sources.first_and_last_paths(source, _PROBES // 2)
        if probes and not _count_existing(Path(root), probes):
            yield source, Path(root), probes


def _count_existing(root: Path, paths: list[str]) -> int:
    return sum(os.path.isfile(os.path.normpath(root / path)) for path in paths)  # noqa: PTH113 - never raises
