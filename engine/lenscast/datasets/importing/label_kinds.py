"""What a project keeps when its task changes."""

from collections.abc import Iterator

from lenscast.datasets.importing.keypoints import keypoint_details
from lenscast.datasets.parsing.coordinates import task_classes
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, LabelKind, first_task_with
from lenscast.project import Project

_CHUNK = 2000  # records in memory at a time
_WITHOUT_CLASSES = LabelKind.TEXT_LINES, LabelKind.TEXT, LabelKind.VALUE  # that the user names


def own_records(project: Project) -> Iterator[Record]:
    """The samples whose labels no source can give again, mostly because the user made them."""
    ids = project.index.labels.overridden_ids()
    for start in range(0, len(ids), _CHUNK):
        yield from project.index.get(ids[start : start + _CHUNK])


def edits_suit(project: Project, task: str) -> bool:
    kind = TASKS[task].label
    return kind == project.spec.label or all(record.suits(kind) for record in own_records(project))


def adopt_task(project: Project, task: str) -> None:
    """Set the task, in the caller's transaction, and drop what was made for the old one. The labels stay."""
    index, old, new = project.index, project.spec, TASKS[task]
    for source in index.sources.all():
        index.sources.set_choices(source.id, source.choices | {"task": task})
    if new.good_only != old.good_only:  # only one of them keeps bad pictures out of training
        index.splits.clear_automatic()
    if task != project.task:
        index.proposals.clear()
    if new.label == old.label:
        project.update(task=task)
        return
    if (old.label, new.label) == (LabelKind.CLASS, LabelKind.LABELS):
        project.convert_to_label_sets(task)
        return
    imported = {project.background_class}.union(*(source.classes for source in index.sources.all()))
    named = old.label not in _WITHOUT_CLASSES and new.label not in _WITHOUT_CLASSES
    used = set().union(*(record.classes for record in own_records(project)))
    kept = [name for name in project.classes if name in used or (named and name not in imported)]
    if new.label == LabelKind.TEXT_LINES:
        kept = kept or ["text"]
    details = keypoint_details(project.details) if new.label.has_objects or new.label == LabelKind.MASK else {}
    project.update(task=task, classes=task_classes(first_task_with(new.label), kept), details=details)
    index.journal.prune(0)  # undoing an edit would bring back labels of the old kind
    index.claims.forget_labels()
