"""Records each import, so that it can be undone."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import astuple
from typing import Any

from lenscast.labels.task_spec import InputKind
from lenscast.project import Project
from lenscast.project.index.imports import ImportEntry
from lenscast.project.index.sources import SourceRow

DEPTH = 20  # imports that can be undone


def project_state(project: Project) -> dict[str, Any]:
    return {"task": project.task, "classes": project.classes, "details": project.details}


def source_state(project: Project, source: SourceRow) -> dict[str, Any]:
    skipped = list(map(astuple, project.index.sources.skipped(source.id)))
    return {name: getattr(source, name) for name in ("format", "choices", "classes", "warnings")} | {"skipped": skipped}


@contextmanager
def recorded(project: Project, entry: ImportEntry) -> Iterator[None]:
    """Record what the block changes. An import that changes nothing is no step to undo.

    The entry's state has the project `before` and `after` the import, and by their ids its `sources` as they were
    before, or None for new ones. An import that was killed has no `after`.
    """
    imports = project.index.imports
    is_table = project.spec.input == InputKind.TABLE  # its rows are the file's, which cannot be changed back
    try:
        with nullcontext() if is_table else imports.saving_changes(entry):
            yield
    finally:
        with project.transaction():
            state = entry.state
            state["after"], state["last sample"] = project_state(project), 0 if is_table else imports.last_sample()
            changed = imports.changed_samples(entry) and not is_table
            if changed or state["before"] != state["after"] or None in state["sources"].values():
                imports.save(entry)
            else:
                imports.drop(entry)
            for old in imports.all()[:-DEPTH]:
                imports.drop(old)
