"""What the user should know about a project after an import."""

import re
from collections.abc import Callable, Iterable, Iterator

from lenscast.core.wording import counted
from lenscast.datasets.importing.intensity import intensity_warnings
from lenscast.datasets.splits import dominant_clips
from lenscast.labels.class_names import good_classes
from lenscast.labels.task_spec import TASKS, InputKind, LabelKind
from lenscast.project import Project

_ABOUT_UNLABELLED = re.compile(r"Images .*(imported as not labelled|without a label)|Pages after the one")


def update_warnings(project: Project) -> None:
    """Run every check, and store the warnings."""
    _store(project, {name: list(check(project)) for name, check in _CHECKS.items()})


def refresh_warnings(project: Project) -> None:
    """Take back the warnings whose cause is gone. Only the checks that found something are run again."""
    if project.warnings and project.index.writable and project.index.sources.all_checked():
        with project.transaction():
            found = project.index.sources.warnings_by_check() or _CHECKS
            _store(project, {name: list(check(project)) for name, check in _CHECKS.items() if found.get(name)})


def _store(project: Project, found: dict[str, list[str]]) -> None:
    with project.transaction():
        project.index.sources.set_warnings_by_check(found)
        project.update(warnings=list(dict.fromkeys(warning for warnings in found.values() for warning in warnings)))


def partial_imports(project: Project) -> list[str]:
    return [
        f"The import of {source.origin} has not finished, so samples may be missing. Import it again."
        for source in project.index.sources.all()
        if source.partial
    ]


def _sources(project: Project) -> Iterator[str]:
    sources = project.index.sources
    for source in sources.all():
        for warning in source.warnings:
            if not _ABOUT_UNLABELLED.match(warning) or sources.any_unlabelled(source.id):
                yield warning


def _labels(project: Project) -> Iterator[str]:
    if not project.index.samples.last_id():
        return
    if not project.index.labels.any():
        yield "No image has a label yet. Label them on the Data page, or import a file of labels."
        if not any(source.choices.get("task") for source in project.index.sources.all()):
            tasks = ", ".join(task for task in TASKS if task != project.task and TASKS[task].input != InputKind.TABLE)
            yield (
                f"Without labels to go by, the task was set to {project.task}. "
                f"Change it with 'lenscast change-task PROJECT TASK', to one of: {tasks}."
            )
    elif project.spec.good_only:
        if not good_classes(project.classes):
            yield "No class is named as good pictures are. Rename theirs to 'good', or import some."
    elif project.spec.label == LabelKind.CLASS:
        used = project.index.labels.distinct()
        if len(used) == 1:
            yield f"There is only one class, '{next(iter(used))}'. Training needs at least two; add another."
        if empty := [name for name in project.classes if name not in used]:
            yield f"Classes with no images: {len(empty):,} (first: {empty[0]})."


def _changed_files(project: Project) -> Iterator[str]:
    parked = project.index.parked
    found = {
        "Files that now hold another picture than the one that you labelled; those labels return with it": (
            parked.replaced_edits()
        ),
        "Images resized or turned without their file of labels, whose objects were moved with them": (
            parked.outdated_labels(renamed=False)
        ),
        "Images renamed or renumbered without their label file, which keep the labels they had until it changes": (
            parked.outdated_labels(renamed=True)
        ),
        "Images cropped or replaced without their label file, which are not labelled until it changes": (
            parked.withheld_labels()
        ),
        "Images that were altered but look much the same, which keep their objects; check them": parked.retouched(),
    }
    yield from (f"{what}: {count:,} (first: {first})." for what, (count, first) in found.items() if count)


def _duplicates(project: Project) -> Iterator[str]:
    for kind in ("class", "split"):
        if groups := project.index.duplicates.identical_files_in_several(kind):
            example, subject = " and ".join(sorted(groups[0])[:3]), counted(len(groups), "picture is", "pictures are")
            yield f"{subject} in more than one {kind} as identical copies, such as {example}."


def _splits(project: Project) -> Iterator[str]:
    if (dominant := dominant_clips(project.index)) and project.index.splits.any_automatic():
        yield (
            f"Nearly all images{f' of {min(dominant)!r}' * bool(min(dominant))} come from one clip or picture, so "
            "other stretches of it are used for validation. Add another recording for a score that holds on new ones."
        )
    if project.index.splits.source_splits_ignored():
        yield "The data names no training split, so all of it was split automatically."


_CHECKS: dict[str, Callable[[Project], Iterable[str]]] = {
    "partial": partial_imports,
    "sources": _sources,
    "labels": _labels,
    "changed files": _changed_files,
    "duplicates": _duplicates,
    "intensity": intensity_warnings,
    "splits": _splits,
}
