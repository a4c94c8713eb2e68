"""The names of a project's keypoints, and the bones that are drawn between them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lenscast.core.errors import LenscastError
from lenscast.datasets.parsing.keypoints import flip_indices
from lenscast.project import Project

MAX_KEYPOINTS = 500
_DEFAULT_SIGMA = 0.05
_CHUNK = 2000  # samples that are read at a time


class Skeleton(NamedTuple):
    names: list[str]
    bones: list[list[int]]  # pairs, counted from 0
    used: int = 0  # objects hold so many of the first keypoints by position, so those can only be renamed
    pose: Sequence[Sequence[float]] = ()  # the keypoints of the most completely labelled object: x, y and visibility


def skeleton_of(project: Project) -> Skeleton:
    """Keypoints that the labels have and the project does not name are numbered."""
    used, pose, most = 0, list[list[float]](), 0
    ids = [sample for sample, _ in project.index.samples.paths()]  # excluded ones too
    for start in range(0, len(ids), _CHUNK):
        for record in project.index.get(ids[start : start + _CHUNK]):
            for points in (shape.points for shape in record.shapes or () if shape.points):
                labelled = [number for number, point in enumerate(points) if point[2]]
                used = max(used, len(points))
                if len(labelled) > most:
                    pose, most = points, len(labelled)
    names = list(project.details.get("keypoints", ()))
    names += [f"point {number + 1}" for number in range(len(names), used)]
    return Skeleton(names, [list(bone) for bone in project.details.get("skeleton", ())], used, pose)


def set_skeleton(project: Project, names: Sequence[str], bones: Iterable[Sequence[int]]) -> None:
    """Name the keypoints, in the order in which objects hold them. Later imports keep these names and bones."""
    names = [" ".join(name.split()) for name in names]
    if problem := problem_with(names):
        raise LenscastError(problem)
    pairs = {tuple(sorted(bone)) for bone in bones}
    if any(len(pair) != 2 or not 0 <= pair[0] < pair[1] < len(names) for pair in pairs):
        raise LenscastError(f"A bone joins two different keypoints, counted from 0 to {len(names) - 1}.")
    with project.transaction():
        details, mirror = dict(project.details), flip_indices(names)
        given = details.get("mirror", [])
        by_source = given != flip_indices(details.get("keypoints", [])) and max(given, default=0) < len(names)
        if mirror == sorted(mirror) and by_source:  # pairs that the names never told
            mirror[: len(given)] = given
        if "sigmas" in details:
            details["sigmas"] = [*details["sigmas"], *[_DEFAULT_SIGMA] * len(names)][: len(names)]
        details |= {"keypoints": names, "skeleton": sorted(map(list, pairs)), "mirror": mirror}
        project.update(details=details | {"keypoints_edited": True})


def problem_with(names: Sequence[str]) -> str:
    """Why these cannot be the names of a project's keypoints, or '' if they can."""
    if not 0 < len(names) <= MAX_KEYPOINTS:
        return f"Name between 1 and {MAX_KEYPOINTS} keypoints."
    if "" in names:
        return f"Keypoint {names.index('') + 1} needs a name."
    twice = next((name for number, name in enumerate(names) if name in names[:number]), None)
    return f"Two keypoints are named “{twice}”." if twice else ""
