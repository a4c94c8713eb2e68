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
class Finding:
    severity: str
    title: str
    advice: str
    ids: Ids  # in the order in which to show them, with copies side by side
    remedy: Remedy | None = None


Check = Callable[[Project], Finding | None]


def excluding(ids: Ids, title: str = "") -> Remedy:
    return Remedy(title or f"Exclude {len(ids):,}", partial(_exclude, ids))


def splitting_anew(ids: Ids, title: str) -> Remedy:
    return Remedy(title, partial(_split_anew, ids))


def _exclude(ids: Ids, change: Change) -> None:
    change.update(ids, "excluded = 1")


def _split_anew(ids: Ids, change: Change) -> None:
    change.update(ids, "split = NULL, split_by = 'auto'")
    change.deal()
    change.update(ids, "split_by = iif(given_split IS NULL, 'auto', 'user')")  # so that the next import leaves them
