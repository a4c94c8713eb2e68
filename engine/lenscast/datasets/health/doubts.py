"""Labels that the quick model disagrees with. It stores them when it is fitted, so these checks run no model."""

from lenscast.core.wording import counted
from lenscast.datasets import proposals
from lenscast.datasets.health.findings import HealthFinding
from lenscast.datasets.queries import Query, counted_samples, select
from lenscast.project import Project


def mislabelled(project: Project) -> HealthFinding | None:
    if not len(ids := select(project, Query(state="mislabelled", sort="score"))):
        return None
    title = f"{counted_samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} probably mislabelled"
    advice = "A model that learnt from the other images gives another class. Check each; the likeliest come first."
    return HealthFinding("warning", title, advice, ids)


def missed(project: Project) -> HealthFinding | None:
    if not len(ids := select(project, Query(state="missed", sort="score"))):
        return None
    number = sum(proposals.class_counts(project, kind=proposals.Kind.MISSED).values())
    title = f"{counted(number, 'object was', 'objects were')} probably missed"
    advice = "A model that learnt from the other images finds them. Without a label, they are learnt as background."
    return HealthFinding("warning", title, advice, ids)


def partly_reviewed(project: Project) -> HealthFinding | None:
    if not len(ids := project.index.proposals.partly_reviewed()):
        return None
    title = f"{counted_samples(project, len(ids))} {'is' if len(ids) == 1 else 'are'} only partly reviewed"
    advice = "They are left out of training and validation until their other proposals are accepted or rejected."
    return HealthFinding("warning", title, advice, ids)
