"""Fits a source's keypoints to the project's, which other sources or the user may have named and ordered."""

from collections.abc import Iterable
from typing import Any

from lenscast.datasets.parsing.keypoints import KEYPOINT_DETAILS, KeypointSchema
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.labels.records import Record
from lenscast.project import Project

_EDITED = "keypoints_edited"  # the user has set their names, bones and flip pairs


def merged_details(project: Project, notes: ReadNotes) -> dict[str, Any]:
    """The project's details with the source's."""
    others = {key: value for key, value in (project.details | notes.details).items() if key not in KEYPOINT_DETAILS}
    return others | _merge(project, notes.details)[0]


def keypoint_details(details: dict[str, Any]) -> dict[str, Any]:
    return {key: details[key] for key in (*KEYPOINT_DETAILS, _EDITED) if key in details}


def align_keypoints(project: Project, notes: ReadNotes, records: Iterable[Record]) -> None:
    """Move each object's points to their places in the list that `merged_details` gives."""
    details, places = _merge(project, notes.details)
    for shape in (shape for record in records for shape in record.shapes or ()) if places else ():
        if shape.points and len(shape.points) <= len(places):
            given = dict(zip(places, shape.points, strict=False))
            shape.points = [given.get(place, [0, 0, 0]) for place in range(len(details["keypoints"]))]


def _merge(project: Project, source: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    """Return the keypoints' details, and the place of each of the source's points unless they stay where they are."""
    known, given = keypoint_details(project.details), keypoint_details(source)
    names, own = known.get("keypoints", []), given.get("keypoints", [])
    edited, alone = known.get(_EDITED), len(project.index.sources.roots()) == 1
    if not own:
        return known, []
    if edited and len(own) <= len(names) and not set(own) <= set(names):  # the user has renamed them
        return known, []
    if not edited and own == names:
        return given if alone else known | {key: value for key, value in given.items() if value}, []
    if not names or (alone and sorted(own) != sorted(names) and not (edited and set(own) <= set(names))):
        return given, []
    if len(own) == len(names) and sorted(own) != sorted(names) and any(map(_are_numbers, (own, names))):
        return known if _are_numbers(own) else given, []
    schema = KeypointSchema()
    for details in known, given:
        places = schema.add(*(details.get(key, ()) for key in KEYPOINT_DETAILS))
    return known if schema.names == names and edited else known | schema.details(), places


def _are_numbers(names: list[str]) -> bool:
    """Points that their source does not name can only be matched by their order."""
    return names == [str(number + 1) for number in range(len(names))]
