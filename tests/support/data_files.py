"""Small data sets, written as the tools that make them do."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lenscast import Project
from lenscast.core.errors import Cancelled
from lenscast.datasets.importing.importer import import_data, import_summary
from lenscast.datasets.loading.samples import SampleReader


def noise(seed, size=(40, 30)):
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (size[1], size[0], 3), np.uint8)


def picture(path, pixels=None, size=(40, 30), **options):
    """Each name gets a picture of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = noise(path.parts[-3:], size) if pixels is None else pixels
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def files(root, entries):
    """None stands for a picture, an array for that picture, and a dict for JSON."""
    for name, content in (entries if isinstance(entries, dict) else dict.fromkeys(entries)).items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            picture(path, content)
    return root


def voc(*objects, size=(40, 30), name="stale.jpg"):
    boxes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax><ymax>{d}</ymax>"
        "</bndbox></object>\n"
        for label, a, b, c, d in objects
    )
    sides = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>" if size else ""
    return f"<annotation>\n<filename>{name}</filename><path>C:\\old\\{name}</path>{sides}\n{boxes}</annotation>\n"


def coco(annotations, categories, names=("a.jpg",), size=(40, 30)):
    return {
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)],
        "annotations": [{"id": n, "image_id": 0} | item for n, item in enumerate(annotations)],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
    }


def reimport(project, **choices):
    """Imports the project's sources again, as the window does."""
    import_data([source.origin for source in project.index.sources.all()], project.folder, **choices).index.close()
    project.reload()
    return project


def unchecked_import(source, folder):
    """A project whose import was cancelled after its samples were listed."""

    def cancel(message, done, total):
        if message == "Checking images":
            raise Cancelled

    with pytest.raises(Cancelled):
        import_data(source, folder, progress=cancel)
    return Project(folder)


class Imported:
    def __init__(self, sources, folder, **choices):
        self.project = import_data(sources, folder, **choices)
        self.summary = import_summary(self.project)
        self.records = {Path(record.path).name: record for record in self.project.index.records()}
        self.kind = self.summary.format, self.summary.task
        self.classes, self.warnings = self.summary.classes, "\n".join(self.summary.warnings)
        self.skipped = {Path(item.path).name: item.reason for item in self.summary.skipped}

    def each(self, field):
        return {name: getattr(record, field) for name, record in self.records.items()}

    def boxes(self, name):
        return [(shape.label, *shape.box) for shape in self.records[name].shapes]

    def sample(self, name):
        return SampleReader(self.project)(self.records[name])
