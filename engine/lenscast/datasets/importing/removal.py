"""Removes a source from a project, and undoes an import. Source files are never touched.

Samples are parked and not deleted, so the user's labels and splits return when their images are imported again.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lenscast.core.errors import LenscastError, Skipped, explain_io_errors
from lenscast.core.progress import Progress, silent
from lenscast.core.wording import counted
from lenscast.datasets.importing.identity import file_digest
from lenscast.datasets.importing.importer import import_lock
from lenscast.datasets.importing.label_kinds import adopt_task, edits_suit
from lenscast.datasets.importing.relocation import SourceMissing, follow_moves
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.renames import relabeller
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project, ProjectOrPath
from lenscast.project.index.imports import ImportEntry
from lenscast.project.index.sources import NO_SOURCE, SourceRow

_UNPACKED = re.compile(r".*-[0-9a-f]{8,16}")  # a folder that Lenscast made in `media`


class Removal(BaseModel):
    project: str
    sources: list[str]  # that were removed, or whose import was undone
    removed: int  # samples
    kept_edits: int  # those of them that the user had labelled
    samples: int  # that remain
    classes: list[str]

    def summary(self) -> str:
        text = f"{counted(self.removed, 'sample')} left the project, which now has {self.samples:,}."
        kept = f" Your labels on {self.kept_edits:,} of them return when you import them again."
        return text + kept * bool(self.kept_edits)


def remove_source(project: ProjectOrPath, source: str | PathLike[str], *, progress: Progress = silent) -> Removal:
    """Take a source's samples and labels out of a project. Give its path, or its name if no other source has that."""

    def remove(project: Project) -> list[Path]:
        found = _find_source(project, source)
        _remove(project, found.id)
        return [found.origin]

    return _apply(Project.of(project), remove, progress)


def undo_import(project: ProjectOrPath, *, progress: Progress = silent) -> Removal:
    """Undo the last import that changed anything. The user's edits stay, also those that were made after it."""
    return _apply(Project.of(project), _undo, progress)


def last_import(project: Project) -> list[Path]:
    """The sources of the import that would be undone next."""
    ids = {int(source) for entry in project.index.imports.all()[-1:] for source in entry.state["sources"]}
    return [source.origin for source in project.index.sources.all() if source.id in ids]


def _apply(project: Project, change: Callable[[Project], list[Path]], progress: Progress) -> Removal:
    index = project.index
    with explain_io_errors(), import_lock(project.folder):
        progress("Removing samples", 0, 0)
        follow_moves(project, [])
        with project.transaction():
            sources, parked, media = index.sources.all(), set(index.parked.edited_labels()), _unpacked_folders(project)
            ids, used = {sample for sample, _ in index.samples.paths()}, _classes_in_use(project)
            validated = "val" in index.split_counts()
            origins = change(project)
            index.labels.reset_all(relabeller(project))
            _drop_classes(project, used.union(*(source.classes for source in sources)))
            index.splits.clear_unlabelled()
            if validated and "val" not in index.split_counts():
                index.splits.clear_automatic()
            index.sources.set_checked(False)
            ids.difference_update(sample for sample, _ in index.samples.paths())
            edited = set(index.parked.edited_labels()) - parked
            project.update(warnings=[])
        # What the user has labelled, and what cannot be unpacked again, may have no other copy.
        gone = {source.id for source in sources if not source.origin.exists()}
        for folder in media.keys() - _unpacked_folders(project).keys():
            needed = any(sample in edited or source in gone for sample, source in media[folder])
            if not needed and not any(source.origin.is_relative_to(folder) for source in sources):
                shutil.rmtree(folder, ignore_errors=True)
        with suppress(SourceMissing):  # another source's; the check is finished when that is found
            verify_samples(project, progress)
    return Removal(
        project=str(project.folder),
        sources=list(map(str, origins)),
        removed=len(ids),
        kept_edits=len(edited),
        samples=index.count(),
        classes=project.classes,
    )


def _find_source(project: Project, given: str | PathLike[str]) -> SourceRow:
    sources, path = project.index.sources.all(), Path(given).expanduser().resolve()
    found = [source for source in sources if source.origin == path]
    if len(found := found or [source for source in sources if source.origin.name == str(Path(given))]) == 1:
        return found[0]
    listed = ", ".join(str(source.origin) for source in (found or sources)[:20]) or "none"
    problem = "several sources called" if found else "no source"
    raise LenscastError(f"{project.name} has {problem} {given}. Its sources are: {listed}.")


def _remove(project: Project, source: int) -> None:
    index, paths = project.index, project.index.sources.resolver()
    index.imports.drop_proposals(source, index.sources.get(source).origin.name)
    claims = index.claims.on_samples_of(source)
    valid = (each for each in claims if paths.absolute(each.source, each.path) == paths.absolute(source, each.own_path))
    index.claims.grant({claim.sample: claim for claim in valid}.values())
    index.claims.drop_of(source)
    index.parked.park(index.samples.ids_by_path(source).values())
    index.sources.remove(source)
    index.imports.forget_source(source)
    for entry in index.imports.all():
        entry.state["sources"].pop(str(source), None)
        index.imports.save(entry) if entry.state["sources"] else index.imports.drop(entry)


def _undo(project: Project) -> list[Path]:
    index, origins = project.index, last_import(project)
    if not origins:
        raise LenscastError(f"{project.name} has no import to undo. A source can still be removed.")
    entry = index.imports.all()[-1]
    sources = {int(source): state for source, state in entry.state["sources"].items()}
    _restore_task(project, entry)
    for source, state in sources.items():
        if state:
            index.parked.park(index.imports.added(entry, entry.state.get("last sample", 2**62), source))
            _restore_source(project, source, state)
    paths = index.sources.resolver()
    dropped = index.imports.dropped(entry)
    index.parked.unpark(row[0] for row in dropped if file_digest(paths.absolute(*row[1:3])) == row[3])
    index.imports.restore_changed(entry)
    index.imports.drop(entry)
    for source, state in sources.items():
        if not state:
            _remove(project, source)
    index.labels.reset_all(relabeller(project))
    _restore_classes(project, entry.state["before"]["classes"])
    return origins


def _restore_task(project: Project, entry: ImportEntry) -> None:
    """Restore the task and the details that the import set, unless the user has changed them since."""
    before = entry.state["before"]
    after = entry.state.get("after") or {"task": project.task, "details": project.details}
    if TASKS[after["task"]].label != project.spec.label:
        return
    details = {name: value for name, value in project.details.items() if value != after["details"].get(name)}
    if before["task"] != after["task"]:
        if not edits_suit(project, before["task"]):
            raise LenscastError(
                f"The import changed the task from {before['task']}, which the labels that you have made since do "
                "not suit. Remove them first."
            )
        adopt_task(project, before["task"])
    if project.index.labels.overridden_ids():  # the user's labels may rest on them, as keypoints do on their names
        details = project.details | before["details"] | details
    project.update(details=before["details"] | details)


def _restore_source(project: Project, source: int, state: dict[str, Any]) -> None:
    sources = project.index.sources
    chosen = {"task": project.task} if sources.get(source).choices.get("task") == project.task else {}
    sources.set_choices(source, state["choices"] | chosen, state["format"])
    sources.finish_import(source, state["classes"], state["warnings"], [Skipped(*row) for row in state["skipped"]])


def _restore_classes(project: Project, before: list[str]) -> None:
    """Bring back, in their places, the classes that a source or a sample has again."""
    wanted = _source_classes(project).union(project.classes)
    names = [name for name in _renamed(project, before) if name in wanted or project.index.labels.class_in_use(name)]
    classes = [*filter(None, [project.background_class]), *names, *project.classes]
    project.update(classes=list(dict.fromkeys(classes)))


def _drop_classes(project: Project, names: set[str]) -> None:
    """Remove those of `names` that no source and no sample has any longer."""
    names = set(_renamed(project, names)) - _source_classes(project) - _classes_in_use(project)
    names &= set(project.classes) - {project.background_class}
    for name in names:
        project.index.proposals.rename_class(name, None)
    project.update(classes=[name for name in project.classes if name not in names])


def _renamed(project: Project, names: Iterable[str]) -> list[str]:
    renames = project.index.labels.renames()
    return [new for name in names if (new := renames.get(name, name))]


def _source_classes(project: Project) -> set[str]:
    return set(_renamed(project, (name for source in project.index.sources.all() for name in source.classes)))


def _classes_in_use(project: Project) -> set[str]:
    return set(filter(project.index.labels.class_in_use, project.classes))


def _unpacked_folders(project: Project) -> dict[Path, list[tuple[int, int]]]:
    """The folders in `media` that are in use, each with the ids and the sources of its samples."""
    media, paths = project.folder / "media", project.index.sources.resolver()
    prefix = f"{media}{os.sep}"
    found: dict[str, list[tuple[int, int]]] = {}
    for root in project.index.sources.roots().values():
        if root.startswith(prefix):
            found[Path(root).relative_to(media).parts[0]] = []
    for sample, source, path, _ in project.index.samples.in_other_sources(NO_SOURCE) if media.is_dir() else ():
        if (file := paths.absolute(source, path)).startswith(prefix):
            found.setdefault(file[len(prefix) :].partition(os.sep)[0], []).append((sample, source))
    return {media / name: samples for name, samples in found.items() if _UNPACKED.fullmatch(name)}
