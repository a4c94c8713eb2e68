"""Records edits for undo and redo. The journal is in the index, so it is saved together with each edit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from lenscast.config import resolve
from lenscast.config.schema import Datasets
from lenscast.core.errors import LenscastError
from lenscast.datasets.good_only import bad_samples
from lenscast.datasets.importing.warnings import refresh_warnings
from lenscast.datasets.renames import relabeller
from lenscast.datasets.splits import split_assignments
from lenscast.labels.records import Record, Shape
from lenscast.project import Project
from lenscast.project.index.journal import JournalEntry, SampleEditor

DEPTH = 200  # edits that can be undone

_SETTINGS = ("val_fraction", "test_fraction", "split_seed", "group", "balance")  # of the section `datasets`

_ProjectState = dict[str, Any]  # by the journal's keys: 'classes', 'renames' and 'settings'


class Change:
    """An edit in progress. Changes made through `samples`, `classes`, `renames` and `settings` can be undone."""

    def __init__(self, project: Project, samples: SampleEditor) -> None:
        self.index, self.spec, self.samples = project.index, project.spec, samples
        state = _project_state(project)
        self.classes: list[str] = state["classes"]
        self.renames: dict[str, str | None] = state["renames"]
        self.settings: dict[str, Any] = state["settings"]

    def validated_settings(self) -> Datasets:
        given = {name: value for name, value in self.settings.items() if value is not None}
        return resolve({"datasets": given}).datasets

    def assign_splits(self) -> None:
        """Give a split to the samples that need one."""
        by_split = defaultdict(list)
        for split, sample in split_assignments(self.index, self.validated_settings()):
            by_split[split].append(sample)
        for split, ids in by_split.items():
            self.samples.set_split(ids, split)

    def update_splits(self, ids: Iterable[int]) -> None:
        """Samples that gained their first label get a split, and those that lost their last one leave theirs."""
        self.samples.match_splits_to_labels(ids)
        # An import that has yet to finish its checks will split them, once it knows the duplicates.
        if self.index.sources.all_checked() and self.index.splits.any_unassigned():
            self.assign_splits()

    def ensure_class(self, name: str) -> str:
        """Add the class if it is new, and return its name as it is stored."""
        if name not in self.classes and (name := valid_class_name(name)) not in self.classes:
            self.classes.append(name)
        return name

    def checked_shape(self, shape: Shape) -> Shape:
        """The shape as it is stored. Its class is added if it is new."""
        left, top, right, bottom = shape.box
        if not (np.isfinite(shape.box).all() and left < right and top < bottom):
            raise LenscastError(f"The box {shape.box} has no area. Give it as left, top, right, bottom.")
        return replace(shape, label=self.ensure_class(shape.label), box=[float(edge) for edge in shape.box])

    def annotate(self, ids: Iterable[int], modify: Callable[[Record], None], edited: bool = True) -> None:
        """Let `modify` change each sample's objects, mask or text."""
        labels = self.index.labels
        for sample in map(int, ids):
            for stored in labels.annotation(sample):
                record = Record.labelled(None, stored)  # the mask's path stays as it is stored
                before = record.annotation()
                modify(record)
                if (after := record.annotation()) != before:
                    self.samples.set_annotation(sample, after, edited)


def valid_class_name(name: str) -> str:
    if not name.strip() or len(name) > 200 or any(letter < " " for letter in name.strip()):
        raise LenscastError("A class needs a name of 1 to 200 characters, on one line.")
    return name.strip()


@contextmanager
def editing(project: Project, title: str) -> Iterator[Change]:
    """Save what the block changes atomically, as one step to undo. A block that changes nothing adds no step."""
    with project.transaction():
        before, change = _project_state(project), Change(project, project.index.journal.begin(title))
        yield change
        if misplaced := bad_samples(project, change.classes, "train"):
            change.samples.set_split(misplaced, "val")
        after: _ProjectState = {"classes": change.classes, "renames": change.renames, "settings": change.settings}
        changed = {key: value for key, value in after.items() if value != before[key]}
        if not change.samples.finish() and not changed:
            project.index.rollback()
            return
        project.index.journal.prune(DEPTH)
        if "settings" in changed:
            changed["settings"] = {k: value for k, value in change.settings.items() if value != before["settings"][k]}
        _record_state(project, change.samples.edit, before, changed)
        _apply_state(project, changed)
        refresh_warnings(project)


def toggle(project: Project, entry: JournalEntry) -> str:
    """Undo or redo an edit, in the caller's transaction, and return its title. What it did not change stays."""
    wanted, current = dict(entry.project_state), _project_state(project)
    left = wanted.pop("classes left", current["classes"])  # as the edit left them; imports may have changed them since
    project.index.journal.toggle(entry.id)
    _apply_state(project, wanted)
    _sync_with_sources(project, entry.id, "renames" in wanted)
    if "classes" in wanted:
        then, now, in_use = wanted["classes"], current["classes"], project.index.labels.class_in_use
        kept = [name for name in then if name in now or name not in left or in_use(name)]
        wanted["classes"] = kept + [name for name in now if name not in then and (name not in left or in_use(name))]
        project.update(classes=wanted["classes"])
        _rename_proposals(project, now, current["renames"])
    _record_state(project, entry.id, current, wanted)
    refresh_warnings(project)
    return entry.title


def _rename_proposals(project: Project, classes_before: list[str], renames_before: dict[str, str | None]) -> None:
    """Proposals that were made after an edit follow the classes that undoing or redoing it renames or removes."""
    renames, returned = project.index.labels.renames(), set(project.classes) - set(classes_before)
    for name in set(classes_before) - set(project.classes):
        new = renames.get(name) or next((old for old in returned if renames_before.get(old) == name), None)
        project.index.proposals.rename_class(name, new)


def _project_state(project: Project) -> _ProjectState:
    settings = {name: project.settings.get("datasets", {}).get(name) for name in _SETTINGS}
    return {"classes": list(project.classes), "renames": project.index.labels.renames(), "settings": settings}


def _record_state(project: Project, edit: int, before: _ProjectState, changed: _ProjectState) -> None:
    state = {key: before[key] for key in changed}
    if "settings" in changed:
        state["settings"] = {name: before["settings"][name] for name in changed["settings"]}
    if "classes" in changed:
        state["classes left"] = changed["classes"]
    project.index.journal.set_project_state(edit, state)


def _apply_state(project: Project, state: _ProjectState) -> None:
    if "renames" in state:
        project.index.labels.set_renames(state["renames"])
    if "classes" in state:
        project.update(classes=state["classes"])
    if "settings" in state:
        project.configure({f"datasets.{name}": value for name, value in state["settings"].items()})


def _sync_with_sources(project: Project, edit: int, renames_changed: bool) -> None:
    """Where the user's label or split was undone, use the source's, as it was last imported."""
    index = project.index
    if renames_changed:  # they also apply to the samples that were imported after the edit
        index.labels.reset_all(relabeller(project))
    else:
        index.labels.reset_changed_by(edit, relabeller(project))
    index.proposals.drop_superseded(edit)
    index.splits.apply_source_splits(edit)
    index.splits.clear_unlabelled(edit)
    if (unassigned := index.splits.unassigned_ids(edit)) and index.sources.all_checked():
        index.splits.assign(pair for pair in split_assignments(index, project.config.datasets) if pair[1] in unassigned)
