"""What the user should know about a project after an import."""

import json
from collections.abc import Iterator

from lenscast.core.wording import counted
from lenscast.datasets.importing.intensity import intensity_warnings
from lenscast.datasets.splits import whole_class_clips
from lenscast.project import Project


def project_warnings(project: Project) -> list[str]:
    rows = project.index.db.execute("SELECT warnings FROM sources ORDER BY id")
    of_sources = [warning for row in rows for warning in json.loads(row[0])]
    found = (warning for look in (_labels, _changed_files, _copies, _settings) for warning in look(project))
    return list(dict.fromkeys([*partial_imports(project), *of_sources, *found]))


def partial_imports(project: Project) -> list[str]:
    return [
        f"The import of {origin} has not finished, so samples may be missing. Import it again."
        for (origin,) in project.index.db.execute("SELECT origin FROM sources WHERE partial")
    ]


def _labels(project: Project) -> Iterator[str]:
    db = project.index.db
    if not db.execute("SELECT 1 FROM samples WHERE label IS NOT NULL OR annotation IS NOT NULL").fetchone():
        yield "No image has a label yet. Label them on the Data page, or import a file of labels."
    elif project.task == "classify":
        used = {row[0] for row in db.execute("SELECT DISTINCT label FROM samples WHERE excluded = 0")} - {None}
        if len(used) == 1:
            yield f"There is only one class, '{next(iter(used))}'. Training needs at least two; add another."
        if empty := [name for name in project.classes if name not in used]:
            yield f"Classes with no images: {len(empty):,} (first: {empty[0]})."


def _changed_files(project: Project) -> Iterator[str]:
    checks = {
        "Files that now hold another picture than the one that you labelled; those labels return with it": (
            "parked.edited AND NOT samples.edited",
            "parked JOIN samples USING (source, path, part)",
        ),
        "Images resized or turned without their file of labels, whose objects were moved with them": (
            "outdated NOT NULL AND NOT edited",
            "samples",
        ),
    }
    for what, (condition, table) in checks.items():
        count, first = project.index.db.execute(f"SELECT count(*), min(path) FROM {table} WHERE {condition}").fetchone()
        if count:
            yield f"{what}: {count:,} (first: {first})."


def _copies(project: Project) -> Iterator[str]:
    checks = (
        ("label", "in more than one class"),
        ("iif(split_by = 'auto', NULL, coalesce(given_split, split))", "in more than one split"),
    )
    for column, where in checks:
        groups = project.index.db.execute(
            f"""SELECT json_group_array(path) FROM samples WHERE digest IS NOT NULL AND NOT excluded
                GROUP BY digest HAVING count(DISTINCT {column}) > 1"""
        ).fetchall()
        if groups:
            example = " and ".join(sorted(json.loads(groups[0][0]))[:3])
            verb = "is" if len(groups) == 1 else "are"
            yield f"{counted(len(groups), 'picture')} {verb} {where} as identical copies, such as {example}."


def _settings(project: Project) -> Iterator[str]:
    db = project.index.db
    yield from intensity_warnings(project)
    if (whole := whole_class_clips(db)) and db.execute("SELECT 1 FROM samples WHERE split_by = 'auto'").fetchone():
        yield (
            f"Nearly all images{f' of {min(whole)!r}' * bool(min(whole))} come from one clip or picture, so other "
            "stretches of it are used for validation. Add another recording for a score that holds on new ones."
        )
    if db.execute("SELECT 1 FROM samples WHERE given_split != 'train' AND split_by = 'auto'").fetchone():
        yield "The data names no training split, so all of it was split automatically."
