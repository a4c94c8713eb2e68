"""Draws and describes proposals. They are dashed, and their tags are white, so that none passes for a label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPen, QTransform

from lenscast.core.wording import counted
from lenscast.datasets.answer_proposals import NO_SCORE
from lenscast.datasets.proposals import Kind, Proposal
from lenscast.labels.records import Record, Shape
from lenscast_ui.dataset.label_commands import NO_LABELS
from lenscast_ui.dataset.overlay import ObjectStyle, Overlay, Skeleton, paint_object, tag_box

_HALO = QColor(255, 255, 255, 190)  # fills the gaps between the dashes, so that they show on any image


@dataclass(frozen=True, slots=True)
class ProposalDrawing:
    """Proposed shapes on a thumbnail."""

    shapes: Sequence[Shape]
    size: tuple[int, int]
    colours: Sequence[QColor]
    skeleton: Skeleton

    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        for shape, colour in zip(self.shapes, self.colours, strict=True):
            paint_object(painter, shape, self.size, view, proposed_style(shape, colour, line), self.skeleton)

    @classmethod
    def of(cls, shapes: Sequence[Shape], record: Record, overlay: Overlay) -> "ProposalDrawing":
        colours = [overlay.colour(shape.label) for shape in shapes]
        return cls(shapes, (record.width, record.height), colours, overlay.skeleton)


def proposed_style(shape: Shape, colour: QColor, line: float) -> ObjectStyle:
    return ObjectStyle(colour, line, 0.18 if shape.polygons or shape.rle else 0, dashed=True, under=QPen(_HALO, line))


def tags_of(
    proposals: Iterable[Proposal], overlay: Overlay, size: tuple[int, int], view: QTransform
) -> list[tuple[QRectF, str, QColor]]:
    return [
        (view.mapRect(tag_box(each.shape, size)), f"{name_of(each)[:20]} {each.score:.0%}", overlay.colour(each.label))
        for each in proposals
        if each.shape
    ]


def name_of(proposal: Proposal) -> str:
    if proposal.labels is not None:
        return ", ".join(proposal.labels) or NO_LABELS
    return proposal.text or (proposal.shape and proposal.shape.text) or proposal.label or "No objects"


def summary(record: Record, proposals: Sequence[Proposal]) -> str:
    """What is proposed for a sample, in a few words."""
    first = proposals[0]
    if first.kind == Kind.MISLABELLED and record.label:
        return f"{record.label} → {first.label}"
    if first.kind == Kind.MISLABELLED and record.labels is not None:
        added, removed = (sorted(set(a) - set(b)) for a, b in permutations([first.classes, record.image_classes]))
        return ", ".join([*(f"Add {name}" for name in added), *(f"Remove {name}" for name in removed)])
    if first.kind == Kind.MISSED:
        return f"{name_of(first)} missed" if len(proposals) == 1 else f"{len(proposals):,} missed"
    return name_of(first) if len(proposals) == 1 else counted(len(proposals), "object")


def scores(proposals: Sequence[Proposal]) -> str:
    """Such as '93%' or '61–93%'. The best proposal comes first."""
    if proposals[0].score == NO_SCORE:
        return "–"
    low, high = f"{proposals[-1].score:.0%}", f"{proposals[0].score:.0%}"
    return high if low == high else f"{low[:-1]}–{high}"
