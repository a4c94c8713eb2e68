"""Checks on duplicates: the copies themselves, copies whose labels differ, and copies in different splits."""

from collections import defaultdict

import numpy as np

from lenscast.datasets.good_only import bad_samples
from lenscast.datasets.health.findings import HealthFinding, excluding, resplitting
from lenscast.datasets.queries import counted_samples
from lenscast.datasets.splits import linked_samples
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project


def conflicts(project: Project) -> HealthFinding | None:
    ids = project.index.duplicates.conflicting()
    if project.spec.good_only:  # a bad part is nearly a copy of a good one
        ids = ids[np.isin(ids, project.index.duplicates.exact()[0])]
    if not len(ids):
        return None
    title = f"{counted_samples(project, len(ids))} show the same picture under different labels"
    advice = "A model cannot learn both. Correct the wrong ones, or leave them all out."
    if project.spec.label in (LabelKind.BOXES, LabelKind.TEXT_LINES):
        advice = "Their objects differ in class or in number. Correct them, or leave them all out."
    return HealthFinding("error", title, advice, ids, excluding(ids))


def leaks(project: Project) -> HealthFinding | None:
    index, group = project.index, project.config.datasets.group
    group_of = linked_samples(index, group)
    members: defaultdict[int, dict[int, str]] = defaultdict(dict)
    bad = set(bad_samples(project, project.classes))  # never learnt from, and often much like a good picture
    for sample, split, _ in index.splits.of(group_of):
        if split and sample not in bad:
            members[group_of[sample]][sample] = split
    leaking = (splits for _, splits in sorted(members.items()) if len(set(splits.values())) > 1)
    ids = np.array([sample for splits in leaking for sample in sorted(splits)], np.int64)
    if not len(ids):
        return None
    what = "a duplicate or a member of their group" if group else "a duplicate"
    if not group and np.isin(ids, [sample for sample, _ in index.duplicates.clip_links()]).any():
        what = "a copy or a frame of their clip"
    title = f"{counted_samples(project, len(ids))} have {what} in another split"
    advice = "The model is scored on what it was trained on, so it will look better than it is."
    return HealthFinding("error", title, advice, ids, resplitting(ids, "Put in one split"))


def exact(project: Project) -> HealthFinding | None:
    ids, extra = project.index.duplicates.exact()
    if not len(ids):
        return None
    title = f"{counted_samples(project, len(ids))} are exact duplicates"
    advice = "Copies add nothing, and count twice in training and in scores. The fix keeps one of each set."
    return HealthFinding("warning", title, advice, ids, excluding(extra, f"Exclude {len(extra):,} extra"))


def near(project: Project) -> HealthFinding | None:
    ids, extra = project.index.duplicates.near()
    if not len(ids) or project.spec.good_only:  # the fix would exclude bad parts
        return None
    title = f"{counted_samples(project, len(ids))} look nearly the same as another"
    advice = "Automatic splits keep them on one side, so they may stay. The fix keeps only the largest of each set."
    return HealthFinding("info", title, advice, ids, excluding(extra, f"Exclude {len(extra):,} extra"))
