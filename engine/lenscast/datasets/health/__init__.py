"""What is wrong with a project's data, with the samples concerned and a remedy that can be undone."""

from dataclasses import dataclass

from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.datasets.health import anomalies, classes, doubts, duplicates, label_sets, objects, samples
from lenscast.datasets.health.findings import SEVERITIES, Check, HealthFinding
from lenscast.datasets.health.histograms import Histogram, histograms
from lenscast.datasets.journal import editing
from lenscast.datasets.queries import Counts, count
from lenscast.project import Project, ProjectOrPath

__all__ = ["examine", "fix"]

CHECKS: dict[str, Check] = {
    "conflicts": duplicates.conflicts,
    "leaks": duplicates.leaks,
    "damaged": samples.damaged,
    "suspects": anomalies.suspects,
    "mislabelled": doubts.mislabelled,
    "missed objects": doubts.missed,
    "partly reviewed": doubts.partly_reviewed,
    "exact copies": duplicates.exact,
    "near copies": duplicates.near,
    "unvalidated classes": classes.unvalidated,
    "imbalance": classes.imbalance,
    "always present": label_sets.always_present,
    "inseparable labels": label_sets.inseparable,
    "empty classes": classes.empty,
    "unlabelled": classes.unlabelled,
    "small images": samples.small_images,
    "odd shapes": samples.unusual_aspect_ratios,
    "tiny objects": samples.tiny_objects,
    "repeated objects": samples.repeated_objects,
    "no outline": objects.without_outline,
    "all upright": objects.all_upright,
    "stray keypoints": objects.stray_keypoints,
    "unused keypoints": objects.unused_keypoints,
    "no keypoints": objects.without_keypoints,
    "blanks": samples.blank_cells,
    "capped target": samples.capped_target,
}


@dataclass(frozen=True, slots=True)
class Report:
    findings: dict[str, HealthFinding]  # by the name of their check, the most severe first
    counts: Counts
    histograms: list[Histogram]


def examine(project: ProjectOrPath, progress: Progress = silent) -> Report:
    """Run every check. They read only the index, and open no image."""
    project = Project.of(project)
    project.reload()
    found = {}
    for done, (name, check) in enumerate(CHECKS.items()):
        progress("Examining the data", done, len(CHECKS) + 1)
        if finding := check(project):
            found[name] = finding
    by_severity = sorted(found.items(), key=lambda item: SEVERITIES.index(item[1].severity))
    return Report(dict(by_severity), count(project), histograms(project))


def fix(project: ProjectOrPath, name: str) -> None:
    """Apply the remedy of the check with this name, to the data as it is now."""
    project = Project.of(project)
    if name not in CHECKS:
        raise LenscastError(f"There is no check named '{name}'. Choose from: {', '.join(CHECKS)}.")
    project.reload()
    if finding := CHECKS[name](project):
        if finding.remedy is None:
            raise LenscastError(f"{finding.title}. {finding.advice}")
        with editing(project, finding.remedy.title) as change:
            finding.remedy.apply(change)
