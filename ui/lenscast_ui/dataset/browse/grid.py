"""The grid of a project's thumbnails."""

import statistics
from collections.abc import Iterable
from pathlib import PurePath

from PySide6.QtCore import QSize
from PySide6.QtGui import QImage, QPainter

from lenscast.core.wording import counted
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast_ui.dataset.browse.cells import CellLayout, GridCell
from lenscast_ui.dataset.browse.sample_view import SampleView
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings, ThumbnailCache
from lenscast_ui.dataset.label_commands import NO_LABELS, NOT_LABELLED
from lenscast_ui.dataset.label_editing import label_editing


class SampleGrid(SampleView):
    def __init__(self, project: Project) -> None:
        self.tiling = CellLayout(self)
        super().__init__(project, "Images")
        self.pictures = ThumbnailCache(self, project)
        self.pictures.arrived.connect(self.viewport().update)
        self.groups_shown = False

    def show_labels(self, shown: bool) -> None:
        self.pictures.labels_shown = shown
        self.viewport().update()

    def refresh(self) -> None:
        self.pictures.look = DisplaySettings.of(self.project)
        self.tiling.aspect = _median_aspect(self.project.index.samples.first_sizes(100))
        super().refresh()

    def columns(self) -> int:
        return self.tiling.columns()

    def cell_size(self) -> QSize:
        return self.tiling.cell()

    def set_tile(self, width: int) -> None:
        self.tiling.set_width(width)

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        records = self.records(positions)
        size = self.tiling.picture()
        images = self.pictures.get(records.values(), size, self.devicePixelRatioF())
        ids = [record.id for record in records.values()]
        groups = self.project.index.duplicates.groups_of(ids) if self.groups_shown else {}
        tiles = {position: self.tile(record, images.get(record.id)) for position, record in records.items()}
        for position, record in records.items():
            tiles[position].group = groups.get(record.id, 0)
        self.tiling.paint(painter, tiles)

    def tile(self, record: Record, image: QImage | None) -> GridCell:
        areas = record.mask.areas if record.mask else None
        names = [record.label] if record.label else sorted(record.classes if areas is None else areas)
        tile = GridCell(image, self.caption(record), [self.pictures.look.overlay.colour(name) for name in names])
        tile.note, tile.corner = PurePath(record.path).name, "excluded" if record.excluded else record.split or ""
        tile.quiet, tile.faded = not names and record.text is None and record.labels is None, record.excluded
        return tile

    def caption(self, record: Record) -> str:
        return NOT_LABELLED if label_editing(self.project).toggles and not record.has_labels else caption(record)

    def describe(self, position: int) -> str:
        if not (record := self.record(position)):
            return ""
        facts = [self.caption(record), record.split, record.width and f"{record.width} × {record.height}"]
        return f"{' · '.join(map(str, filter(None, facts)))}\n{record.path}"


def caption(record: Record) -> str:
    """A sample's labels in a few words."""
    if label := record.label or record.text:
        return label
    if record.labels is not None:
        return ", ".join(record.labels) or NO_LABELS
    if record.mask:
        areas = record.mask.areas
        return (record.mask.label or "Mask") if areas is None else ", ".join(sorted(areas)) or "Background only"
    if record.shapes is None:
        return "No label"
    if len(record.shapes) == 1:
        return record.shapes[0].text or record.shapes[0].label
    return counted(len(record.shapes), "object") if record.shapes else "No objects"


def _median_aspect(sizes: Iterable[tuple[int, int]]) -> float:
    aspects = [height / width for width, height in sizes if width]
    return min(max(statistics.median(aspects), 0.35), 1) if aspects else 0.75
