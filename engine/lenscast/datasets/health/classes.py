"""Checks on classes: their balance, their presence in validation, and samples that have none."""

from functools import partial

import numpy as np

from lenscast.core.wording import counted, listed
from lenscast.datasets.health.findings import HealthFinding, Remedy, excluding, resplitting
from lenscast.datasets.journal import Change
from lenscast.datasets.queries import Ids, Query, count, counted_samples, select
from lenscast.labels.class_names import good_classes
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project

_IMBALANCE_RATIO = 5  # a class is rare when the largest has this many times its samples


def imbalance(project: Project) -> HealthFinding | None:
    unit, classes = count(project).balance()
    sizes = {name: splits.total() for name, splits in classes.items()}
    largest = next(iter(sizes), "")
    rare = [name for name, size in reversed(sizes.items()) if size * _IMBALANCE_RATIO <= sizes[largest]]
    if not rare or project.config.datasets.balance or project.spec.good_only:
        return None
    title = f"{largest} far outnumbers {_short_list(rare)}"
    advice = f"It has {sizes[largest]:,} {unit}, and {rare[0]} has {sizes[rare[0]]:,}. Rare classes are learnt worse: "
    if project.spec.label not in (LabelKind.CLASS, LabelKind.LABELS):
        return HealthFinding("warning", title, advice + "add images that show them.", _samples_of(project, rare))
    advice += "add images, or have training show every class equally often."
    return HealthFinding("warning", title, advice, _samples_of(project, rare), Remedy("Balance training", _balance))


def unvalidated(project: Project) -> HealthFinding | None:
    counts = count(project)
    placed = {name: splits for name, splits in counts.classes.items() if splits.total() > splits[None]}
    if project.spec.good_only:  # bad pictures are never in train
        placed = {name: splits for name, splits in placed.items() if name in good_classes(project.classes)}
    missing = [name for name, splits in placed.items() if not (splits["train"] and splits["val"])]
    if not missing:
        return None
    title = (
        f"{counted(len(missing), 'class is', 'classes are')} missing from train or validation: {_short_list(missing)}"
    )
    advice = "A class needs samples in both to be learnt and scored, so at least two."
    # A test split is left as it is, unless the class has nothing else.
    enough = [name for name in missing if placed[name]["train"] + placed[name]["val"] > 1]
    movable = np.setdiff1d(_samples_of(project, enough), select(project, Query(split="test")))
    remedy = resplitting(movable, "Split them again") if len(movable) else None
    return HealthFinding("warning", title, advice, _samples_of(project, missing), remedy)


def empty(project: Project) -> HealthFinding | None:
    in_use = project.index.labels.class_in_use
    names = [name for name in project.classes if name != project.background_class and not in_use(name)]
    if not names or not project.index.split_counts():  # classes come before labels in a new project
        return None
    title = f"{counted(len(names), 'class has', 'classes have')} no samples: {_short_list(names)}"
    advice = "The model would have an output that it never learns."
    return HealthFinding(
        "info", title, advice, np.zeros(0, np.int64), Remedy("Remove from the classes", partial(_remove, names))
    )


def unlabelled(project: Project) -> HealthFinding | None:
    if not len(ids := select(project, Query(state="unlabelled"))):
        return None
    title = f"{counted_samples(project, len(ids))} {'has' if len(ids) == 1 else 'have'} no label"
    return HealthFinding(
        "info", title, "They are in no split. Open and label them, or leave them out.", ids, excluding(ids)
    )


def _samples_of(project: Project, names: list[str]) -> Ids:
    ids = np.concatenate([np.zeros(0, np.int64), *(select(project, Query(label=name)) for name in names)])
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


def _short_list(names: list[str]) -> str:
    return listed(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2:,} more"])


def _balance(change: Change) -> None:
    change.settings["balance"] = True


def _remove(names: list[str], change: Change) -> None:
    change.classes = [name for name in change.classes if name not in names]
    change.renames |= dict.fromkeys(names)
