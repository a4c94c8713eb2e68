"""Unless the user has edited them, a sample's labels are its source's, under the names that its classes have now."""

import json
import sqlite3
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from lenscast.labels.records import Record
from lenscast.project import Project

Renames = Mapping[str, str | None]
Labels = tuple[str | None, str | None]  # a label and an annotation, as the index stores them

GIVEN = "coalesce(given, iif(edited, NULL, json_array(label, annotation)))"
"""The source's labels of a sample, as JSON."""


def renames_in(db: sqlite3.Connection) -> dict[str, str | None]:
    return dict(db.execute("SELECT old, new FROM renames"))


def background(project: Project) -> str | None:
    """The class of a mask's empty pixels, in a project of masks."""
    return project.classes[0] if project.task == "segment" and project.classes else None


def renamed(record: Record, renames: Renames, backdrop: str | None) -> Record:
    """With other names for the classes of its label, its objects and its mask. None removes a class."""

    def new(name: str | None) -> str | None:
        return name and renames.get(name, name)

    record = replace(record, label=new(record.label))
    if record.shapes:
        record.shapes = [replace(shape, label=label) for shape in record.shapes if (label := new(shape.label))]
    if mask := record.mask:
        legend = mask.legend and {stored: new(name) for stored, name in mask.legend.items()}
        areas: Counter[str] = Counter()
        for name, pixels in (mask.areas or {}).items():
            if (kept := new(name)) and kept != backdrop:
                areas[kept] += pixels
        record.mask = replace(mask, label=new(mask.label), legend=legend, areas=mask.areas and dict(areas))
    return record


def renamed_labels(labels: Labels, renames: Renames, backdrop: str | None) -> Labels:
    if not renames:
        return labels
    record = renamed(Record.labelled(*labels), renames, backdrop)
    return record.label, record.annotation()


def take_given_labels(project: Project, condition: str) -> None:
    """Work out anew the labels of the unedited samples that meet a condition. For use in a transaction."""
    db = project.index.db
    renames, backdrop = renames_in(db), background(project)
    which = f"given IS NOT NULL AND NOT edited AND {condition}"
    label, annotation = "json_extract(given, '$[0]')", "json_extract(given, '$[1]')"
    in_sql = f"{annotation} IS NULL" if renames else "1"  # many times faster
    name = f"iif({label} IN (SELECT old FROM renames), (SELECT new FROM renames WHERE old = {label}), {label})"
    db.execute(
        f"""UPDATE samples SET label = {name}, annotation = {annotation}, given = iif({name} IS {label}, NULL, given)
            WHERE {which} AND {in_sql}"""
    )
    for sample, given in db.execute(f"SELECT id, given FROM samples WHERE {which} AND NOT {in_sql}").fetchall():
        labels = renamed_labels(source := tuple(json.loads(given)), renames, backdrop)
        values = *labels, None if labels == source else given, sample
        db.execute("UPDATE samples SET label = ?, annotation = ?, given = ? WHERE id = ?", values)
