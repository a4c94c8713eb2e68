"""Changes to labels, classes and splits. Each is saved at once, can be undone, and touches no source file."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError, suggestion
from lenscast.datasets.clips import ensure_clips
from lenscast.datasets.importing.identity import save_painted
from lenscast.datasets.journal import Change, editing, in_use, redo, undo
from lenscast.datasets.journal import next_steps as next_steps
from lenscast.datasets.queries import samples
from lenscast.datasets.renames import background as background
from lenscast.datasets.renames import renamed
from lenscast.datasets.splits import LABELLED, MOVABLE, WAITING, group_names
from lenscast.labels.records import SPLITS, Mask, Record, Shape
from lenscast.labels.sample import IGNORE
from lenscast.project import Project, ProjectOrPath

__all__ = ["exclude", "include", "move_to_split", "redo", "rename_class", "set_label", "set_text", "undo"]

Ids = Collection[int] | NDArray[np.int64]


def set_label(project: ProjectOrPath, ids: Ids, label: str | None) -> None:
    """Give samples a class, which is added if it is new; None makes them unlabelled."""
    project = Project.of(project)
    what = samples(project, len(ids))
    with editing(project, f"Remove the class of {what}" if label is None else f"Label {what} as {label}") as change:
        name = None if label is None else _add(change, label)
        change.update(ids, "edited = edited OR label IS NOT :label, label = :label", label=name)
        _place(change, ids)


def set_text(project: ProjectOrPath, ids: Ids, text: str) -> None:
    project = Project.of(project)
    with editing(project, f"Set the text of {samples(project, len(ids))}") as change:
        change.annotate(ids, lambda record: setattr(record, "text", text or None))
        _place(change, ids)


def set_shapes(project: Project, ids: Ids, shapes: list[Shape], title: str = "Edit objects") -> None:
    """Replace the objects of samples. An empty list says that there is nothing in the picture."""
    with editing(project, title) as change:
        named = []
        for shape in shapes:
            left, top, right, bottom = shape.box
            if not (np.isfinite(shape.box).all() and left < right and top < bottom):
                raise LenscastError(f"The box {shape.box} has no area. Give it as left, top, right, bottom.")
            named.append(replace(shape, label=_add(change, shape.label), box=[float(edge) for edge in shape.box]))
        change.annotate(ids, lambda record: setattr(record, "shapes", named))
        _place(change, ids)


def relabel_objects(project: Project, ids: Ids, old: str | None, new: str) -> None:
    """In these samples alone, turn the objects and mask regions of one class, or with None of all, into another."""
    with editing(project, f"Change {old or 'all objects'} to {new} in {samples(project, len(ids))}") as change:
        name, backdrop = _add(change, new), background(project)
        olds = {old} if old else set(change.classes) - {backdrop}
        change.annotate(ids, lambda record: _rename_within(record, olds, name, backdrop))


def set_mask(project: Project, sample: int, mask: NDArray[np.uint8], classes: Sequence[str] | None = None) -> None:
    """Store a mask of class numbers, the size of the upright image, inside the project.

    The numbers are places in `classes`, or in those that `project` last saw; another process may have changed them.
    """
    known = list(classes or project.classes)
    with editing(project, "Paint a mask") as change:
        size = change.db.execute("SELECT height, width FROM samples WHERE id = ?", (sample,)).fetchone()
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
                name = _add(change, old if old in change.classes else change.renames.get(old) or old)
                legend[str(number)] = name
                if name != change.classes[0]:
                    areas[name] += pixels[number]
        painted = Mask(path, "indices", legend=legend | {str(IGNORE): None}, areas=dict(areas), painted=True)
        change.annotate([sample], partial(_take_mask, painted))
        _place(change, [sample])


def exclude(project: ProjectOrPath, ids: Ids) -> None:
    """Leave samples out of training, evaluation and written data sets."""
    project = Project.of(project)
    with editing(project, f"Exclude {samples(project, len(ids))}") as change:
        change.update(ids, "excluded = 1")


def include(project: ProjectOrPath, ids: Ids) -> None:
    project = Project.of(project)
    with editing(project, f"Include {samples(project, len(ids))}") as change:
        change.update(ids, "excluded = 0")
        _place(change, ids)


def move_to_split(project: ProjectOrPath, ids: Ids, split: str) -> None:
    """Put samples in a split, where no automatic split moves them again. Unlabelled ones stay out of the splits."""
    project = Project.of(project)
    if split not in SPLITS:
        raise LenscastError(f"There is no split named '{split}'; use {', '.join(SPLITS)}.{suggestion(split, SPLITS)}")
    with editing(project, f"Move {samples(project, len(ids))} to {split}") as change:
        assignments = f"split = iif({LABELLED}, :split, split), split_by = iif({LABELLED}, 'user', split_by)"
        change.update(ids, assignments, split=split)


def split_again(project: Project, everything: bool = False, **settings: Any) -> None:
    """Deal the automatically placed samples anew; with `everything`, also those that a source or the user placed.

    `settings` change `val_fraction`, `test_fraction`, `split_seed` and `group`.
    """
    with editing(project, "Split again") as change:
        change.settings |= settings
        chosen = change.checked_settings()
        if chosen.val_fraction + chosen.test_fraction >= 1:
            raise LenscastError("Validation and test together would leave nothing to train on. Lower their shares.")
        if chosen.group and next(group_names(change.db, chosen.group), None) is None:
            raise LenscastError(f"The group '{chosen.group}' matches no file's path and is no column's name.")
        ensure_clips(change.db)
        change.update_where("1" if everything else MOVABLE, "split = NULL" + everything * ", split_by = 'auto'")
        change.deal()
        if everything:  # or importing again would bring the source's splits back
            change.update_where("given_split IS NOT NULL AND split IS NOT NULL", "split_by = 'user'")


def add_class(project: Project, name: str) -> None:
    with editing(project, f"Add the class {name}") as change:
        _add(change, name)


def remove_class(project: Project, name: str) -> None:
    """Remove a class that no sample has."""
    with editing(project, f"Remove the class {name}") as change:
        _check_class(change, name)
        if name == background(project):
            raise LenscastError(f"'{name}' is the background of the masks, so it cannot be removed.")
        if in_use(change.db, name):
            raise LenscastError(f"'{name}' still has samples, perhaps excluded ones. Merge it into another class.")
        change.classes.remove(name)


def rename_class(project: ProjectOrPath, old: str, new: str) -> None:
    """Rename a class everywhere, and in later imports too. With the name of another class, merge it into that."""
    project = Project.of(project)
    new = _checked_name(new)
    merging = new in project.classes
    with editing(project, f"Merge {old} into {new}" if merging else f"Rename {old} to {new}") as change:
        _check_class(change, old)
        if old == new:
            return
        backdrop = background(project)
        if new not in change.classes:
            change.classes[change.classes.index(old)] = new
        elif old == backdrop:
            raise LenscastError(f"'{old}' is the background of the masks. Merge '{new}' into it instead.")
        else:
            change.classes.remove(old)
        renames = {source: new if name == old else name for source, name in change.renames.items()}
        change.renames = {source: name for source, name in ({old: new} | renames).items() if source != name}
        change.update_where("excluded IN (0, 1) AND label = :old", "label = :new", old=old, new=new)
        query = "SELECT id FROM samples WHERE instr(annotation, ?) OR instr(annotation, ?)"
        ids = [row[0] for row in change.db.execute(query, (json.dumps(old), json.dumps(old, ensure_ascii=False)))]
        change.annotate(ids, lambda record: _rename_within(record, {old}, new, backdrop), edited=False)


def _take_mask(mask: Mask, record: Record) -> None:
    if record.mask is None:  # its objects stood for the mask, which now takes their place
        record.shapes = None
    record.mask = mask


def _rename_within(record: Record, olds: set[str], new: str, backdrop: str | None) -> None:
    result = renamed(record, dict.fromkeys(olds, new), backdrop)
    record.shapes, record.mask = result.shapes, result.mask


def _place(change: Change, ids: Ids) -> None:
    """Samples that gained their first label get a split, and those that lost their last one leave theirs."""
    split = f"iif({LABELLED}, iif(split_by = 'source', given_split, split), NULL)"
    change.update(ids, f"split = {split}, split_by = iif({LABELLED} OR split_by != 'user', split_by, 'auto')")
    # An import that has yet to finish its checks will split them, once it knows the duplicates.
    importing = change.db.execute("SELECT 1 FROM sources WHERE NOT checked").fetchone()
    if not importing and change.db.execute(f"SELECT 1 FROM samples WHERE {WAITING}").fetchone():
        change.deal()


def _add(change: Change, name: str) -> str:
    if name not in change.classes and (name := _checked_name(name)) not in change.classes:
        change.classes.append(name)
    return name


def _checked_name(name: str) -> str:
    if not name.strip() or len(name) > 200 or any(letter < " " for letter in name.strip()):
        raise LenscastError("A class needs a name of 1 to 200 characters, on one line.")
    return name.strip()


def _check_class(change: Change, name: str) -> None:
    if name not in change.classes:
        raise LenscastError(f"There is no class named '{name}'.{suggestion(name, change.classes)}")
