"""The grids in which proposals are reviewed: one of images, and one of the proposed objects' crops."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

import numpy as np
from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QImage, QPainter

from lenscast.datasets import proposals
from lenscast.datasets.proposals import Kind, Proposal
from lenscast.datasets.queries import Ids
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast.project.index.proposals import ProposalTable
from lenscast_ui.dataset.browse.cells import GridCell
from lenscast_ui.dataset.browse.grid import SampleGrid
from lenscast_ui.dataset.proposals.bar import ReviewState
from lenscast_ui.dataset.proposals.drawing import ProposalDrawing, name_of, scores, summary

MAX_CROPS = 5000  # that are listed at a time; more follow as these are decided
_CONTEXT = 0.2  # of an object's longer side, around it


class ProposalGrid(SampleGrid):
    """The project's images, with their labels and their proposals."""

    def __init__(self, project: Project, review: ReviewState) -> None:
        self._review, self._pending = review, dict[int, list[Proposal]]()
        self.places: dict[int, list[float]] = {}  # by sample: the box to show in place of the whole image
        super().__init__(project)
        review.threshold_changed.connect(self.viewport().update)

    def refresh(self) -> None:
        self._pending.clear()
        super().refresh()

    def place_at(self, position: int) -> QRectF | None:
        box = self.places.get(int(self.ids[position]))
        return QRectF(QPointF(*box[:2]), QPointF(*box[2:])) if box else None

    def proposals_of(self, sample: int) -> list[Proposal]:
        """Those that the slider does not hide."""
        if sample not in self._pending:
            self._pending[sample] = proposals.pending(self.project, [sample]).get(sample, [])
        return self._review.shown(self._pending[sample])

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        records, overlay = self.records(positions).values(), self.pictures.look.overlay
        self._pending = {record.id: self._pending[record.id] for record in records if record.id in self._pending}
        self.pictures.layers = {
            record.id: ProposalDrawing.of(shapes, record, overlay)
            for record in records
            if (shapes := [each.shape for each in self.proposals_of(record.id) if each.shape])
        }
        size, boxes = self.tiling.picture(), self.places
        self.pictures.parts = {
            each.id: _part_around(boxes[each.id], each, size) for each in records if each.id in boxes
        }
        super().paint_cells(painter, positions)

    def caption(self, record: Record) -> str:
        shown = self.proposals_of(record.id)
        return summary(record, shown) if shown else super().caption(record)

    def tile(self, record: Record, image: QImage | None) -> GridCell:
        tile = super().tile(record, image)
        if shown := self.proposals_of(record.id):
            names = sorted({name for each in shown for name in each.classes})
            tile.dots, tile.quiet = list(map(self.pictures.look.overlay.colour, names)), False
            tile.score = scores(shown)
        return tile

    def describe(self, position: int) -> str:
        shown = self.proposals_of(int(self.ids[position]))
        proposed = f"Proposed by {shown[0].model}, score {scores(shown)}: " if shown else ""
        return proposed + super().describe(position)


class CropGrid(SampleGrid):
    """A cell for each proposed object. Its `ids` are the keys of the proposals."""

    def __init__(self, project: Project) -> None:
        self._samples: dict[int, int] = {}  # by key
        self._proposals: dict[int, Proposal] = {}  # of the cells in view
        super().__init__(project)
        self.setAccessibleName("Proposed objects")

    def show_crops(self, keys: Ids, table: ProposalTable, from_top: bool) -> None:
        self._samples = dict(zip(table.keys.tolist(), table.samples.tolist(), strict=True))
        self.show_ids(keys, from_top)

    def samples_of(self, keys: Ids) -> Ids:
        return np.array([self._samples[key] for key in keys.tolist()], np.int64)

    def proposal(self, position: int) -> Proposal | None:
        return self._proposals.get(record.id) if (record := self.record(position)) else None

    def refresh(self) -> None:
        super().refresh()
        self._proposals.clear()
        self.tiling.aspect = self._aspect()

    def read(self, ids: list[int]) -> list[Record]:
        """A record without labels for each crop, whose id is the proposal's key."""
        samples, wanted = {self._samples[key] for key in ids}, set(ids)
        records = {record.id: record for record in self.project.index.get(samples)}
        pending = proposals.pending(self.project, records)
        found = [each for listed in pending.values() for each in listed if each.key in wanted]
        self._proposals |= {each.key: each for each in found}
        return [replace(records[each.sample], id=each.key, shapes=None, mask=None) for each in found]

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        pictures, size = self.pictures, self.tiling.picture()
        shapes = [
            (each, shape) for each in self.records(positions).values() if (shape := self._proposals[each.id].shape)
        ]
        pictures.layers = {each.id: ProposalDrawing.of([shape], each, pictures.look.overlay) for each, shape in shapes}
        pictures.parts = {each.id: _part_around(_extent(shape), each, size) for each, shape in shapes}
        super().paint_cells(painter, positions)

    def caption(self, record: Record) -> str:
        return name_of(self._proposals[record.id])

    def tile(self, record: Record, image: QImage | None) -> GridCell:
        proposal = self._proposals[record.id]
        dots = [self.pictures.look.overlay.colour(proposal.label)] if proposal.label else []
        return GridCell(image, name_of(proposal), dots, PurePath(record.path).name, score=scores([proposal]))

    def _aspect(self) -> float:
        return 0.5 if self.project.spec.label == LabelKind.TEXT_LINES else 1


def read_crops(project: Project, label: str | None, min_score: float, kind: Kind, reverse: bool) -> ProposalTable:
    """The first `MAX_CROPS` proposed objects by class and falling score, or with `reverse` the last."""
    counts = proposals.class_counts(project, min_score, kind)
    first = counts.get(None, 0) if label is None else 0  # the images with nothing in them are listed before it
    total = sum(counts.values()) if label is None else counts.get(label, 0)
    offset = max(first, total - MAX_CROPS) if reverse else first
    return proposals.table(project, label, min_score, kind, offset, MAX_CROPS)


def _extent(shape: Shape) -> list[float]:
    """An object's box, grown to hold its keypoints."""
    spots = np.array([shape.box[:2], shape.box[2:], *(point[:2] for point in shape.points or () if point[2])])
    return [*spots.min(axis=0), *spots.max(axis=0)]


def _part_around(edges: Sequence[float], record: Record, cell: QSize) -> tuple[float, float, float, float]:
    """A box of the cell's proportions around an object, moved into the image where it would stick out."""
    box, limit = np.reshape(edges, (2, 2)), np.array([record.width, record.height])
    sides, proportions = box[1] - box[0], np.array(cell.toTuple())
    size = np.minimum(proportions * ((sides + _CONTEXT * sides.max() + 8) / proportions).max(), limit)
    left, top = np.clip(box.mean(axis=0) - size / 2, 0, limit - size).tolist()
    return left, top, left + float(size[0]), top + float(size[1])
