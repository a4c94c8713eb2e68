"""What a check reports, and the remedies that it can offer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lenscast.datasets.journal import Change
from lenscast.datasets.queries import Ids
from lenscast.project import Project

SEVERITIES = ("error", "warning", "info")  # scores will mislead; the model will suffer; worth a look


@dataclass(frozen=True, slots=True)
class Remedy:
    title: str
    apply: Callable[[Change], None]  # it pickles, so that a report can come from another process


@dataclass(frozen=True, slots=True, eq=False)
class HealthFinding:
    severity: str
    title: str
    advice: str
    ids: Ids  # in the order in which to show them, with copies side by side
    remedy: Remedy | None = None


Check = Callable[[Project], HealthFinding | None]


def excluding(ids: Ids, title: str = "") -> Remedy:
    return Remedy(title or f"Exclude {len(ids):,}", partial(_exclude, ids))


def resplitting(ids: Ids, title: str) -> Remedy:
    return Remedy(title, partial(_resplit, ids))


def _exclude(ids: Ids, change: Change) -> None:
    change.samples.set_excluded(ids, True)


def _resplit(ids: Ids, change: Change) -> None:
    change.samples.clear_splits(ids)
    change.assign_splits()
    change.samples.override_source_splits(ids)
