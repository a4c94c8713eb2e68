"""Changes to labels, classes and splits. Each is saved at once, can be undone, and touches no source file."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.datasets.duplicates import find_clips
from lenscast.datasets.importing.identity import save_painted
from lenscast.datasets.journal import Change, editing, toggle, valid_class_name
from lenscast.datasets.proposals import keep_other_objects
from lenscast.datasets.queries import counted_samples
from lenscast.datasets.renames import with_renamed_classes
from lenscast.datasets.splits import sample_groups
from lenscast.labels.records import SPLITS, Mask, Record, Shape
from lenscast.labels.sample import IGNORE
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project, ProjectOrPath

__all__ = ["exclude", "include", "move_to_split", "redo", "rename_class", "set_label", "set_labels", "set_text", "undo"]

Ids = Collection[int] | NDArray[np.int64]


def set_label(project: ProjectOrPath, ids: Ids, label: str | None) -> None:
    """Give samples a class, which is added if it is new; None makes them unlabelled."""
    project = Project.of(project)
    if project.spec.label == LabelKind.LABELS:
        set_labels(project, ids, None if label is None else [label])
        return
    what = counted_samples(project, len(ids))
    with editing(project, f"Remove the class of {what}" if label is None else f"Label {what} as {label}") as change:
        name = None if label is None else change.ensure_class(label)
        change.samples.set_label(ids, name)
        change.update_splits(ids)


def set_labels(project: ProjectOrPath, ids: Ids, labels: Collection[str] | None) -> None:
    """Replace images' labels in a multi-label project. An empty list is a label too; None makes them unlabelled."""
    project = Project.of(project)
    if project.spec.label != LabelKind.LABELS:
        raise LenscastError(f"{project.name} is for {project.task}, so its samples cannot have a set of labels.")
    labels, what = [labels] if isinstance(labels, str) else labels, counted_samples(project, len(ids))
    title = (
        f"Remove the labels of {what}" if labels is None else f"Label {what} as {', '.join(labels) or 'none of them'}"
    )
    with editing(project, title) as change:
        names = None if labels is None else sorted({change.ensure_class(name): None for name in labels})
        change.annotate(ids, lambda record: setattr(record, "labels", names))
        change.update_splits(ids)


def toggle_label(project: Project, ids: Ids, label: str, min_score: float | None = None) -> None:
    """Add a label to images, or take it away if they all have it.

    With `min_score`, an unlabelled image starts from its proposed labels, if those score as much, which corrects them.
    """
    pending = {} if min_score is None else project.index.proposals.of(ids)
    before: dict[int, Collection[str]] = {}
    for record in project.index.get(ids):
        shown = [each.classes for each in pending.get(record.id, ()) if each.score >= (min_score or 0)]
        before[record.id] = next(iter(shown), ()) if record.labels is None else record.labels
    remove, what = all(label in labels for labels in before.values()), counted_samples(project, len(ids))
    with editing(project, f"Remove {label} from {what}" if remove else f"Add {label} to {what}") as change:
        name = change.ensure_class(label)

        def modify(start: Collection[str], record: Record) -> None:
            labels = set(map(change.ensure_class, start) if record.labels is None else record.labels)
            record.labels = sorted(labels - {name} if remove else labels | {name})

        for sample, start in before.items():
            change.annotate([sample], partial(modify, start))
        change.update_splits(ids)


def set_text(project: ProjectOrPath, ids: Ids, text: str) -> None:
    project = Project.of(project)
    with editing(project, f"Set the text of {counted_samples(project, len(ids))}") as change:
        change.annotate(ids, lambda record: setattr(record, "text", text or None))
        change.update_splits(ids)


def set_shapes(project: Project, ids: Ids, shapes: list[Shape], title: str = "Edit objects") -> None:
    """Replace the objects of samples. An empty list says that there is nothing in the picture.

    Proposed objects stay pending, unless one of `shapes` takes their place.
    """
    with editing(project, title) as change:
        named = [change.checked_shape(shape) for shape in shapes]
        change.annotate(ids, lambda record: setattr(record, "shapes", named))
        keep_other_objects(change, ids, named)
        change.update_splits(ids)


def relabel_objects(project: Project, ids: Ids, old: str | None, new: str) -> None:
    """In these samples alone, turn the objects and mask regions of one class, or with None of all, into another."""
    with editing(project, f"Change {old or 'all objects'} to {new} in {counted_samples(project, len(ids))}") as change:
        name, background_class = change.ensure_class(new), project.background_class
        old_classes = {old} if old else set(change.classes) - {background_class}
        change.annotate(ids, lambda record: _rename_within(record, old_classes, name, background_class))


def set_mask(project: Project, sample: int, mask: NDArray[np.uint8], classes: Sequence[str] | None = None) -> None:
    """Store a mask of class numbers, the size of the upright image, inside the project.

    The numbers are indices into `classes`, or into those that `project` last saw, which may be out of date.
    """
    known = list(classes or project.classes)
    with editing(project, "Paint a mask") as change:
        size = (project.index.samples.size(sample) or ())[::-1]
        if mask.shape != size or mask.dtype != np.uint8:
            raise LenscastError(f"A mask should be 8-bit and have its image's height and width {size}.")
        pixels = np.bincount(mask.ravel(), minlength=IGNORE + 1)[:IGNORE].tolist()
        if any(pixels[len(known) :]):
            raise LenscastError(f"The mask has class numbers above {len(known) - 1}, the project's last.")
        path = save_painted(project.folder, mask)
        legend: dict[str, str | None] = {}
        areas: Counter[str] = Counter()
        for number, old in enumerate(known[:IGNORE]):
            if pixels[number]:
                name = change.ensure_class(old if old in change.classes else change.renames.get(old) or old)
                legend[str(number)] = name
                if name != change.classes[0]:
                    areas[name] += pixels[number]
        painted = Mask(path, "indices", legend=legend | {str(IGNORE): None}, areas=dict(areas), painted=True)
        change.annotate([sample], partial(_replace_mask, painted))
        change.update_splits([sample])


def exclude(project: ProjectOrPath, ids: Ids) -> None:
    """Leave samples out of training, evaluation and written data sets."""
    project = Project.of(project)
    with editing(project, f"Exclude {counted_samples(project, len(ids))}") as change:
        change.samples.set_excluded(ids, True)


def include(project: ProjectOrPath, ids: Ids) -> None:
    project = Project.of(project)
    with editing(project, f"Include {counted_samples(project, len(ids))}") as change:
        change.samples.set_excluded(ids, False)
        change.update_splits(ids)


def move_to_split(project: ProjectOrPath, ids: Ids, split: str) -> None:
    """Put samples in a split, where no automatic split moves them again. Unlabelled ones stay out of the splits."""
    project = Project.of(project)
    if split not in SPLITS:
        raise LenscastError(f"There is no split named '{split}'; use {', '.join(SPLITS)}.{suggestion(split, SPLITS)}")
    with editing(project, f"Move {counted_samples(project, len(ids))} to {split}") as change:
        change.samples.pin_to_split(ids, split)


def split_again(project: Project, everything: bool = False, **settings: Any) -> None:
    """Split the automatically placed samples again; with `everything`, also those that a source or the user placed.

    `settings` change `val_fraction`, `test_fraction`, `split_seed` and `group`.
    """
    with editing(project, "Split again") as change:
        change.settings |= settings
        chosen = change.validated_settings()
        if chosen.val_fraction + chosen.test_fraction >= 1:
            raise LenscastError("Validation and test together would leave nothing to train on. Lower their shares.")
        if chosen.group and next(sample_groups(project, chosen.group), None) is None:
            raise LenscastError(f"The group '{chosen.group}' matches no file's path and is no column's name.")
        if not project.index.duplicates.clips_searched():
            project.index.duplicates.set_clips(find_clips(project.index))
        change.samples.clear_all_splits(including_fixed=everything)
        change.assign_splits()
        if everything:
            change.samples.override_source_splits()


def add_class(project: Project, name: str) -> None:
    with editing(project, f"Add the class {name}") as change:
        change.ensure_class(name)


def remove_class(project: Project, name: str) -> None:
    """Remove a class that no sample has."""
    with editing(project, f"Remove the class {name}") as change:
        _require_class(change, name)
        if name == project.background_class:
            raise LenscastError(f"'{name}' is the background of the masks, so it cannot be removed.")
        if project.index.labels.class_in_use(name):
            raise LenscastError(f"'{name}' still has samples, perhaps excluded ones. Merge it into another class.")
        change.classes.remove(name)
        _rename_proposals(change, name, None)


def rename_class(project: ProjectOrPath, old: str, new: str) -> None:
    """Rename a class everywhere, and in later imports too. With the name of another class, merge it into that."""
    project = Project.of(project)
    new = valid_class_name(new)
    merging = new in project.classes
    with editing(project, f"Merge {old} into {new}" if merging else f"Rename {old} to {new}") as change:
        _require_class(change, old)
        if old == new:
            return
        background_class = project.background_class
        if new not in change.classes:
            change.classes[change.classes.index(old)] = new
        elif old == background_class:
            raise LenscastError(f"'{old}' is the background of the masks. Merge '{new}' into it instead.")
        else:
            change.classes.remove(old)
        renames = {source: new if name == old else name for source, name in change.renames.items()}
        change.renames = {source: name for source, name in ({old: new} | renames).items() if source != name}
        change.samples.rename_label(old, new)
        ids = project.index.labels.ids_mentioning(old)
        change.annotate(ids, lambda record: _rename_within(record, {old}, new, background_class), edited=False)
        change.samples.keep_proposals()
        _rename_proposals(change, old, None if new == background_class else new)


def undo(project: ProjectOrPath) -> str | None:
    """Undo the last edit. Returns its title, or None if there is none."""
    project = Project.of(project)
    with project.transaction():
        return toggle(project, entry) if (entry := project.index.journal.next_undo()) else None


def redo(project: ProjectOrPath) -> str | None:
    """Redo the edit that was last undone. Returns its title, or None if there is none."""
    project = Project.of(project)
    with project.transaction():
        return toggle(project, entry) if (entry := project.index.journal.next_redo()) else None


def undo_redo_titles(project: Project) -> tuple[str | None, str | None]:
    """The titles of what `undo` and `redo` would do."""
    to_undo, to_redo = project.index.journal.next_undo(), project.index.journal.next_redo()
    return to_undo.title if to_undo else None, to_redo.title if to_redo else None


def _replace_mask(mask: Mask, record: Record) -> None:
    if record.mask is None:  # its objects stood for the mask, which now takes their place
        record.shapes = None
    record.mask = mask


def _rename_within(record: Record, old_classes: set[str], new: str, background_class: str | None) -> None:
    result = with_renamed_classes(record, dict.fromkeys(old_classes, new), background_class)
    record.labels, record.shapes, record.mask = result.labels, result.shapes, result.mask


def _rename_proposals(change: Change, old: str, new: str | None) -> None:
    change.samples.save_proposals(change.index.proposals.samples_with_class(old))
    change.index.proposals.rename_class(old, new)


def _require_class(change: Change, name: str) -> None:
    if name not in change.classes:
        raise LenscastError(f"There is no class named '{name}'.{suggestion(name, change.classes)}")
