"""Changes a project's task, for as long as its labels allow it."""

from dataclasses import replace
from pathlib import Path

from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.core.file_tree import FileTree
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.detect_format import detect_format
from lenscast.datasets.importing.importer import import_data, import_lock
from lenscast.datasets.importing.label_kinds import adopt_task, edits_suit
from lenscast.datasets.importing.relocation import follow_moves, require_sources
from lenscast.datasets.importing.verification import verify_samples
from lenscast.datasets.parsing.reading import ReadOptions
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind
from lenscast.project import Project, ProjectOrPath
from lenscast.project.index.sources import SourceRow


def change_task(project: ProjectOrPath, task: str, *, progress: Progress = silent) -> Project:
    """Give a project another task. No label is lost: those from files are read again for it, and edits must suit it."""
    project = Project.of(project)
    TASKS.check(task)
    with explain_io_errors():
        with import_lock(project.folder):
            project.reload()
            follow_moves(project, [])
            if obstacle := task_obstacles(project, progress).get(task):
                raise LenscastError(f"{project.name} cannot change from {project.task} to {task}. {obstacle}")
            same_kind = TASKS[task].label == project.spec.label
            to_read = _labelled_sources(project)
            if TASKS[task].good_only:  # it takes plain pictures to be good, unless they were asked to stay unlabelled
                to_read = [each for each in project.index.sources.all() if each.choices.get("format") != "images"]
            origins = [source.origin for source in to_read if source.origin.exists()]
            if task == project.task or not origins:
                if project.spec.input != InputKind.TABLE:
                    require_sources(project)
                with project.transaction():
                    adopt_task(project, task)
                    if not same_kind:
                        project.index.imports.forget_labels()
                    project.index.sources.set_checked(False)
                verify_samples(project, progress)
                return project
        import_data(origins, project.folder, task=task, progress=progress)
    project.reload()
    return project


def task_obstacles(project: Project, progress: Progress = silent) -> dict[str, str]:
    """Why the project cannot change to a task, for each such task."""
    others = {name: TASKS[name] for name in TASKS if TASKS[name].label != project.spec.label}
    is_table, obstacles = project.spec.input == InputKind.TABLE, {}
    readable = {source.origin: _readable_tasks(project, source, progress) for source in _labelled_sources(project)}
    for task, spec in others.items():
        if (spec.input == InputKind.TABLE) != is_table:
            obstacles[task] = f"That task needs {'images' if is_table else 'a table'}."
        elif not edits_suit(project, task):
            obstacles[task] = "The labels that you made do not suit that task. Remove them, or start a new project."
        elif origin := next((origin for origin, tasks in readable.items() if task not in tasks), None):
            cause = "has no labels for that task" if origin.exists() else "is not there to be read for that task"
            obstacles[task] = (
                f"{origin.name} {cause}. To drop its labels, import it with --format images --task {task}."
            )
    return obstacles


def _labelled_sources(project: Project) -> list[SourceRow]:
    return [source for source in project.index.sources.all() if project.index.sources.gives_labels(source.id)]


def _readable_tasks(project: Project, source: SourceRow, progress: Progress) -> set[str]:
    """The tasks that a source has labels for. An archive is looked at where it was unpacked."""
    if not source.origin.exists():
        return set()
    roots = {number: Path(root) for number, root in project.index.sources.roots().items()}
    others = list(roots.values())
    if source.origin.is_dir():
        tree = FileTree(source.origin, None, progress, others)
    elif roots[source.id].is_relative_to(project.folder / "media") and roots[source.id] != project.folder / "media":
        tree = FileTree(roots[source.id], None, progress, others)
    else:
        tree = FileTree(source.origin.parent, source.origin.name, progress, others)
    found = detect_format(source.origin, tree, replace(ReadOptions(**source.choices), task=None, format=None))
    tasks = [*found.suitable_tasks(), *(reading.task for reading in found.readings if reading.converted)]
    kinds = {TASKS[task].label for task in tasks}
    if LabelKind.CLASS in kinds:  # a class is a set of one label
        kinds.add(LabelKind.LABELS)
    return {task for task in TASKS if TASKS[task].label in kinds}
