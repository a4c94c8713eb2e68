"""Makes a project for a recogniser, from the transcribed lines in the images of a project for a text detector."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from PIL import Image

from lenscast.core.images import ImageError, read_image, resize
from lenscast.core.intensity_range import Intensity
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress
from lenscast.datasets.importing.verification import verify_samples
from lenscast.labels.masks import box_polygon
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind, first_task_with
from lenscast.project import Project
from lenscast.runtime.line_crops import as_detected, rectify

_MAX_HEIGHT = 128  # pixels; no recogniser's input is as high
_MIN_SIDE = 3


def transcribed_lines(record: Record) -> list[Shape]:
    return [shape for shape in record.shapes or () if (shape.text or "").strip() and not shape.ignore]


def create_line_project(
    folder: Path, images: Sequence[Record], intensity: Intensity | None, progress: Progress
) -> Project:
    """Each line is cut out as a detected one would be, and goes into the split of its image."""
    project, root = Project.create(folder, first_task_with(LabelKind.TEXT)), folder / "lines"
    root.mkdir()
    lines: list[Record] = []
    with closing(ordered_map(lambda image: _save_lines(image, intensity, root), images, cores())) as saved:
        for done, of_image in enumerate(saved):
            progress("Cutting out the lines of text", done, len(images))
            lines += of_image
    with project.transaction():
        source = project.index.sources.begin_import(root, root, "list", {})
        project.index.samples.upsert(
            [(source, line.path, 0, None, line.annotation(), line.split, 0, 0, None) for line in lines]
        )
        project.index.sources.finish_import(source, [], [], [])
    verify_samples(project, progress)
    return project


def _save_lines(record: Record, intensity: Intensity | None, root: Path) -> list[Record]:
    try:
        image = read_image(record.path, intensity)
    except ImageError:  # the detector's training reports it
        return []
    lines = []
    for number, shape in enumerate(transcribed_lines(record), 1):
        outline = [value for piece in shape.polygons or [box_polygon(shape.box)] for value in piece]
        crop, _ = rectify(image, as_detected(outline))
        height, width = crop.shape[:2]
        if min(height, width) >= _MIN_SIDE:
            if height > _MAX_HEIGHT:
                crop = resize(crop, max(1, round(width * _MAX_HEIGHT / height)), _MAX_HEIGHT)
            lines.append(Record(f"{record.id}-{number}.png", text=shape.text, split=record.split))
            Image.fromarray(crop).save(root / lines[-1].path, compress_level=1)
    return lines
