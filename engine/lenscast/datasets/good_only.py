"""What is particular to the data of a task that learns from good pictures alone."""

import json
from collections.abc import Mapping
from contextlib import suppress

from lenscast.core import storage
from lenscast.datasets.queries import Query, select
from lenscast.labels.class_names import good_classes
from lenscast.project import Project

_SUSPECTS = "suspects.json"


def bad_samples(project: Project, classes: list[str], split: str | None = None) -> list[int]:
    """The bad pictures, or none for another task. They only measure a model, so those in train go to validation."""
    if not (project.spec.good_only and (good := good_classes(classes))):
        return []
    bad = (name for name in classes if name not in good)
    return [sample for name in bad for sample in select(project, Query(label=name, split=split)).tolist()]


def confirmed_good(project: Project, ids: list[int]) -> set[int]:
    """Those of these good samples that the user has vouched for, by moving them to the training split."""
    return {sample for sample, split, by in project.index.splits.of(ids) if (split, by) == ("train", "user")}


def save_suspects(project: Project, scores: Mapping[int, float]) -> None:
    """Record for the Health tab which good pictures looked bad to the latest training."""
    with suppress(OSError):
        project.cache.mkdir(exist_ok=True)
        storage.write_text(project.cache / _SUSPECTS, json.dumps(sorted(scores, key=lambda sample: -scores[sample])))


def open_suspects(project: Project) -> list[int]:
    """The suspects that have since been neither confirmed, relabelled nor excluded, the worst first."""
    with suppress(OSError, ValueError, TypeError):
        ids = [int(sample) for sample in json.loads((project.cache / _SUSPECTS).read_bytes())]
        good, confirmed = good_classes(project.classes), confirmed_good(project, ids)
        still_good = {each.id for each in project.index.get(ids) if each.label in good and not each.excluded}
        return [sample for sample in ids if sample in still_good - confirmed]
    return []
