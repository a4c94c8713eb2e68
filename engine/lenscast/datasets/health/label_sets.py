"""Checks on sets of labels: a label that hardly any image lacks, and two labels that always come together."""

from collections import defaultdict

import numpy as np

from lenscast.core.wording import counted, listed
from lenscast.datasets.health.findings import HealthFinding
from lenscast.datasets.queries import Ids, Query, count, select
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project

_MIN_IMAGES = 20  # labelled ones; with fewer, either would happen by chance
_MIN_WITHOUT, _MIN_SHARE_WITHOUT = 5, 0.02
_MIN_TOGETHER = 5  # images


def always_present(project: Project) -> HealthFinding | None:
    if project.spec.label != LabelKind.LABELS:
        return None
    counts = count(project)
    labelled = counts.states["in use"] - counts.states["unlabelled"]
    without = {name: labelled - splits.total() for name, splits in counts.classes.items()}
    names = [name for name, number in without.items() if number < max(_MIN_WITHOUT, _MIN_SHARE_WITHOUT * labelled)]
    if not names or labelled < _MIN_IMAGES:
        return None
    name = min(names, key=without.__getitem__)
    others = np.concatenate([select(project, Query(label=name)), select(project, Query(state="unlabelled"))])
    advice = (
        f"{name} is missing from {counted(without[name], 'image')} of {labelled:,}, so a model will name it whatever "
        "it sees, and still score well. Add images without it."
    )
    title = f"Nearly every image has {listed(names[:3])}"
    return HealthFinding("warning", title, advice, np.setdiff1d(select(project), others))


def inseparable(project: Project) -> HealthFinding | None:
    if project.spec.label != LabelKind.LABELS:
        return None
    by_size: defaultdict[int, list[str]] = defaultdict(list)
    for name, splits in count(project).classes.items():
        by_size[splits.total()].append(name)
    for size, names in sorted(by_size.items(), reverse=True):
        first: dict[bytes, str] = {}
        for name in names if size >= _MIN_TOGETHER and len(names) > 1 else ():
            ids: Ids = select(project, Query(label=name))
            if (other := first.setdefault(ids.tobytes(), name)) != name:
                advice = "A model cannot tell which is which. Add images with one and not the other, or merge them."
                return HealthFinding("warning", f"{other} and {name} are always on the same images", advice, ids)
    return None
