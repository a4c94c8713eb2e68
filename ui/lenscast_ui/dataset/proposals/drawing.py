"""Draws and describes proposals. They are dashed, and their tags are white, so that none passes for a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QTransform

from lenscast.core.wording import counted
from lenscast.datasets.proposals import Kind, Proposal
from lenscast.labels.records import Record, Shape
from lenscast_ui.dataset.overlay import Overlay, box_of, shape_path

_HALO = QColor(255, 255, 255, 190)  # fills the gaps between the dashes, so that they show on any image


@dataclass(frozen=True, slots=True)
class ProposalDrawing:
    """Proposed shapes on a thumbnail."""

    shapes: Sequence[Shape]
    size: tuple[int, int]
    colours: Sequence[QColor]

    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        for shape, colour in zip(self.shapes, self.colours, strict=True):
            paint_proposed(painter, shape, colour, self.size, view, line)

    @classmethod
    def of(cls, shapes: Sequence[Shape], record: Record, overlay: Overlay) -> "ProposalDrawing":
        return cls(shapes, (record.width, record.height), [overlay.colour(shape.label) for shape in shapes])


def paint_proposed(
    painter: QPainter, shape: Shape, colour: QColor, size: tuple[int, int], view: QTransform, line: float
) -> None:
    path, fill = view.map(shape_path(shape, size)), QColor(colour)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    if shape.polygons or shape.rle:
        fill.setAlphaF(0.18)
        painter.fillPath(path, fill)
    painter.strokePath(path, QPen(_HALO, line))
    dashes = QPen(colour, line, c=Qt.PenCapStyle.FlatCap)
    dashes.setDashPattern([3.5, 1.8])
    painter.strokePath(path, dashes)
    painter.setPen(QPen(colour, 0.8 * line))
    painter.setBrush(_HALO)
    for x, y, _ in shape.points or ():
        painter.drawEllipse(view.mapRect(QRectF(x, y, 0, 0)).center(), 2 * line, 2 * line)


def tags_of(proposals: Iterable[Proposal], overlay: Overlay, view: QTransform) -> list[tuple[QRectF, str, QColor]]:
    return [
        (view.mapRect(box_of(each.shape)), f"{name_of(each)[:20]} {each.score:.0%}", overlay.colour(each.label))
        for each in proposals
        if each.shape
    ]


def name_of(proposal: Proposal) -> str:
    return proposal.text or (proposal.shape and proposal.shape.text) or proposal.label or "No objects"


def summary(record: Record, proposals: Sequence[Proposal]) -> str:
    """What is proposed for a sample, in a few words."""
    first = proposals[0]
    if first.kind == Kind.MISLABELLED and record.label:
        return f"{record.label} → {first.label}"
    if first.kind == Kind.MISSED:
        return f"{name_of(first)} missed" if len(proposals) == 1 else f"{len(proposals):,} missed"
    return name_of(first) if len(proposals) == 1 else counted(len(proposals), "object")


def scores(proposals: Sequence[Proposal]) -> str:
    """Such as '93%' or '61–93%'. The best proposal comes first."""
    low, high = f"{proposals[-1].score:.0%}", f"{proposals[0].score:.0%}"
    return high if low == high else f"{low[:-1]}–{high}"
