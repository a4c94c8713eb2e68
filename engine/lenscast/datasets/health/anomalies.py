"""The check of a project that learns from good pictures alone."""

import numpy as np

from lenscast.core.wording import counted
from lenscast.datasets.good_only import open_suspects
from lenscast.datasets.health.findings import HealthFinding, excluding
from lenscast.project import Project


def suspects(project: Project) -> HealthFinding | None:
    """Only a model can tell, so this reports what the latest training found."""
    if not (project.spec.good_only and len(ids := np.array(open_suspects(project), np.int64))):
        return None
    advice = (
        "The latest training found them unlike the other good pictures, and left them out. Give the bad ones a class "
        "such as 'bad', or exclude them. Move those that are good to the train split, and the next run learns them."
    )
    title = f"{counted(len(ids), 'good picture looks', 'good pictures look')} bad"
    return HealthFinding("warning", title, advice, ids, excluding(ids))
