"""Small projects whose records a test gives directly, with pictures drawn to fit."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lenscast.datasets.importing.verification import verify_samples
from lenscast.labels.records import Record, Shape
from lenscast.project import Project


def scene(seed, width=80, height=60):
    """A picture of soft patches that looks like no other seed's, at any size."""
    patches = np.random.default_rng(seed).integers(30, 226, (6, 8, 3), np.uint8)
    return cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)


def make_project(folder, records, task="classify", classes=None, pictures=None, **details):
    """Paths start from `folder/source`. `pictures`, by path, replace the drawn ones, or add masks."""
    root, pictures = folder / "source", dict(pictures or {})
    project = Project.create(folder / "project", task)
    for seed, record in enumerate(records):
        if task != "regress":
            pictures.setdefault(record.path, scene(seed))
    for path, pixels in pictures.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / path)
    if task == "regress":
        root.mkdir()
        (root / records[0].path).touch()
    with project.index.transaction() as db:
        db.execute("INSERT INTO sources (root, origin, format) VALUES (?1, ?1, 'folders')", (str(root),))
        db.executemany(
            "INSERT INTO samples (source, path, part, label, annotation, given_split) VALUES (1, ?, ?, ?, ?, ?)",
            [(record.path, record.part, record.label, record.annotation(), record.split) for record in records],
        )
    project.update(classes=classes or sorted(set().union(*(record.classes for record in records))), details=details)
    verify_samples(project)
    return project


def classified(**sizes):
    return [Record(f"{name}/{number:02}.png", label=name) for name, size in sizes.items() for number in range(size)]


def boxed(count):
    """Each has a nut and a bolt."""
    shapes = [Shape("nut", [10, 10, 30, 30]), Shape("bolt", [45, 20, 70, 50])]
    return [Record(f"{number:02}.png", shapes=list(shapes)) for number in range(count)]


def table(count):
    cells = ({"size": float(n), "town": f"town {n % 5}", "price": float(1000 - n)} for n in range(count))
    return [Record("rows.csv", part, values=values) for part, values in enumerate(cells)]


def by_name(project):
    """Every record, excluded or not, by its path from the source."""
    root = project.index.sources.roots()[1]
    ids = [row[0] for row in project.index.db.execute("SELECT id FROM samples")]
    return {Path(record.path).relative_to(root).as_posix(): record for record in project.index.get(ids)}


def state(project):
    """All that an edit may change."""
    project = Project(project.folder)
    tables = ("samples", "members", "renames")
    rows = [project.index.db.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall() for table in tables]
    return rows, project.classes, project.config.datasets
