"""The bundles and the sample that the Serve page offers. It reads the disk, so call `load_inventory` on a thread."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lenscast.cast.result import Exported, exports_of
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.metrics.review import metric_text, metric_title
from lenscast_ui.preferences import preferences
from lenscast_ui.rail import task_title
from lenscast_ui.serve.worker_jobs import Example


class ServeInventory(NamedTuple):
    bundles: dict[Path, str]  # the project's usable bundles with their captions, newest first
    other_projects: dict[str, dict[Path, str]]  # the same for each recent project that has any
    example: Example | None  # one of the project's samples


def load_inventory(folder: Path) -> ServeInventory:
    project, other_projects = Project(folder), {}
    for recent in preferences().recent:
        with suppress(LenscastError, OSError):
            if recent != folder and (bundles := _bundles(other := Project(recent))):
                title = f"{other.name} ({task_title(other.task).lower()})"
                other_projects[str(recent) if title in other_projects else title] = bundles
    record = next(project.index.records("val"), None) or next(project.index.records(), None)
    project.index.close()
    return ServeInventory(_bundles(project), other_projects, _example(project, record) if record else None)


def _bundles(project: Project) -> dict[Path, str]:
    return {Path(each.path): _caption(each) for each in reversed(exports_of(project)) if each.runs}


def _caption(export: Exported) -> str:
    name, metric = Path(export.path).name, export.metric
    if metric not in export.metrics:
        return name
    return f"{name} · {metric_title(metric)} {metric_text(metric, export.metrics[metric])}"


def _example(project: Project, record: Record) -> Example:
    if record.values is None:
        return Path(record.path)
    return {name: value for name, value in record.values.items() if name != project.details.get("target")}
