"""The preview on the Augment page: original images beside their augmented draws, with buttons and warnings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QImage,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from lenscast.aug.advice import Advice
from lenscast.labels.sample import Sample
from lenscast.training.aug_preview import DRAWS, Preview
from lenscast_ui.dataset.overlay import Skeleton, draw_sample
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import ElidedLabel, elide, plain_tip

GAP, GUTTER, HEADER_HEIGHT, LEGEND_HEIGHT = 6, 16, 22, 22
_MAX_WARNINGS = 3  # the others are still marked on their steps


class PreviewCell(NamedTuple):
    image: QImage
    caption: str
    tip: str
    id: int  # of the sample that it shows or was drawn from


class PreviewCanvas(QWidget):
    picked = Signal(int)  # a sample's id
    rows_changed = Signal()  # another number of rows now fits best
    painted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.originals: list[PreviewCell] = []
        self.draws: list[PreviewCell] = []
        self.legend: dict[int, str] = {}  # the classes of the objects and masks in view
        self.pinned = False
        self.stale = False
        self.rows = 4
        self._revision = 0  # of the project that the originals are from
        self._aspect = 1.0  # of a draw: height over width
        self.setMinimumSize(240, 200)
        self.setAccessibleName("Originals and their augmented draws")
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_preview(self, preview: Preview, classes: Sequence[str], skeleton: Skeleton = ()) -> None:
        hint = "Click to see all samples again." if preview.request.pinned is not None else "Click to pin this sample."
        kept = {cell.id: cell.image for cell in self.originals if preview.request.revision == self._revision}
        self._revision = preview.request.revision
        self.originals = [
            PreviewCell(
                kept.get(number) or _render_sample(sample, classes, skeleton),
                _caption(sample, classes),
                f"{name}\n{hint}",
                number,
            )
            for number, name, sample in preview.originals
        ]
        self.draws = []
        for position, (sample, steps) in enumerate(zip(preview.draws, preview.steps, strict=True)):
            source = self.originals[position * len(self.originals) // len(preview.draws)]
            caption, tip = _caption(sample, classes), " → ".join(steps) or "No step applied"
            self.draws.append(
                PreviewCell(_render_sample(sample, classes, skeleton), caption if sample.shares else "", tip, source.id)
            )
        shown = set().union(*map(_classes_in, [*preview.draws, *(each.sample for each in preview.originals)]))
        self.legend = {number: name for number, name in enumerate(classes) if number in shown}
        self.pinned, self.stale = preview.request.pinned is not None, False
        self._aspect = preview.size[1] / preview.size[0]
        self._choose_rows()
        self.update()

    def cells(self) -> list[tuple[QRectF, PreviewCell]]:
        rows = len(self.originals) if len(self.originals) > 1 else self.rows
        columns, tile = DRAWS // rows, self._tile(rows)
        width = (columns + 1) * (tile.width() + GAP) + GUTTER - 2 * GAP

        def at(column: int, row: int) -> QRectF:
            x = (self.width() - width) / 2 + column * (tile.width() + GAP) + (GUTTER - GAP if column else 0)
            return QRectF(QPointF(round(x), HEADER_HEIGHT + row * (tile.height() + GAP)), tile)

        placed = [(at(0, row), cell) for row, cell in enumerate(self.originals)]
        return placed + [(at(1 + n % columns, n // columns), cell) for n, cell in enumerate(self.draws)]

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            font = painter.font()
            font.setPointSizeF(font.pointSizeF() - 1)
            painter.setFont(font)
            painter.setPen(theme.colour("muted"))
            if not self.draws:
                painter.drawText(
                    self.rect(), Qt.AlignmentFlag.AlignCenter, "" if self.stale else "Preparing the preview…"
                )
                return
            cells = self.cells()
            for (rect, _), title in ((cells[0], "Original"), (cells[len(self.originals)], "What the network sees")):
                painter.drawText(QRectF(rect.left(), 0, 300, HEADER_HEIGHT - 4), Qt.AlignmentFlag.AlignVCenter, title)
            painter.setOpacity(0.35 if self.stale else 1)
            for rect, cell in cells:
                self._paint_cell(painter, rect, cell)
            self._paint_legend(painter, QPointF(cells[0][0].left(), cells[-1][0].bottom() + 4))
            if self.pinned:
                badge = QRectF(cells[0][0].right() - 27, cells[0][0].top() + 5, 22, 22)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.colour("accent"))
                painter.drawEllipse(badge)
                paint_icon(painter, "pin", badge.adjusted(4, 4, -4, -4), "on_accent")
        self.painted.emit()

    def _paint_legend(self, painter: QPainter, corner: QPointF) -> None:
        area = QRectF(corner, QSizeF(self.width() - corner.x(), LEGEND_HEIGHT - 4))
        for number, name in self.legend.items():
            text = elide(painter.fontMetrics(), name, int(area.width()) - 14)
            if not text:
                break
            painter.fillRect(QRectF(area.left(), area.center().y() - 4, 9, 9), theme.class_colour(number))
            painter.setPen(theme.colour("muted"))
            painter.drawText(area.adjusted(14, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)
            area.setLeft(area.left() + painter.fontMetrics().horizontalAdvance(text) + 26)

    def _paint_cell(self, painter: QPainter, rect: QRectF, cell: PreviewCell) -> None:
        rounded = QPainterPath()
        rounded.addRoundedRect(rect, 5, 5)
        painter.fillPath(rounded, theme.colour("sunken"))
        painter.setClipPath(rounded)
        fitted = QRectF(QPointF(), QSizeF(cell.image.size()).scaled(rect.size(), Qt.AspectRatioMode.KeepAspectRatio))
        fitted.moveCenter(rect.center())
        painter.drawImage(fitted, cell.image)
        if cell.caption and rect.height() > 2 * HEADER_HEIGHT:  # it would hide a line of text, whose tooltip has it
            metrics = painter.fontMetrics()
            text = elide(metrics, cell.caption, int(rect.width()) - 10)
            tag = QRectF(0, 0, metrics.horizontalAdvance(text) + 10, metrics.height() + 2)
            tag.moveBottomLeft(rect.bottomLeft())
            painter.fillRect(tag, QColor(0, 0, 0, 160))
            painter.setPen(Qt.GlobalColor.white)
            painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, text)
        painter.setClipping(False)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and (cell := self._cell_at(event.position())):
            self.picked.emit(cell.id)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            cell = self._cell_at(QPointF(event.pos()))
            QToolTip.showText(event.globalPos(), plain_tip(f"{cell.caption}\n{cell.tip}".strip()) if cell else "", self)
            return True
        return super().event(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._choose_rows()

    def _choose_rows(self) -> None:
        best = max((2, 3, 4, 6, 12), key=lambda rows: self._tile(rows).width())
        # Hysteresis: a new warning shrinks the canvas, and other samples could make that warning disappear again.
        if self._tile(best).width() > 1.2 * self._tile(self.rows).width():
            self.rows = best
            self.rows_changed.emit()

    def _tile(self, rows: int) -> QSizeF:
        columns = DRAWS // rows
        across = (self.width() - GUTTER - (columns - 1) * GAP) / (columns + 1)
        down = (self.height() - HEADER_HEIGHT - LEGEND_HEIGHT * bool(self.legend) - (rows - 1) * GAP) / rows
        width = max(8, min(across, down / self._aspect))
        return QSizeF(int(width), int(width * self._aspect))

    def _cell_at(self, point: QPointF) -> PreviewCell | None:
        return next((cell for rect, cell in self.cells() if rect.contains(point)), None)


def _render_sample(sample: Sample, classes: Sequence[str], skeleton: Skeleton) -> QImage:
    """Draw a sample with its labels. Plain boxes are drawn in one call for each class, to keep sliders smooth."""
    boxes, labels = sample.boxes, sample.box_labels
    if boxes is None or labels is None or sample.polygons or sample.points is not None or np.any(sample.ignored):
        return draw_sample(sample, classes, skeleton)
    image = draw_sample(Sample(sample.image, mask=sample.mask), classes)
    places = np.rint(np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    with QPainter(image) as painter:
        for number in set(labels.tolist()):
            painter.setPen(QPen(theme.class_colour(number), max(1, round(max(sample.image.shape) / 140))))
            painter.drawRects([QRectF(*place) for place in places[labels == number].tolist()])
    return image


def _classes_in(sample: Sample) -> set[int]:
    objects = set() if sample.box_labels is None else set(sample.box_labels.tolist())
    if sample.mask is None:
        return objects
    return objects | set(np.flatnonzero(np.bincount(sample.mask[::2, ::2].ravel())).tolist()) - {0}


def _caption(sample: Sample, classes: Sequence[str]) -> str:
    if sample.labels is not None:
        known = [(classes[label], share) for label, share in sample.labels.items() if label < len(classes)]
        return ", ".join(name if share > 0.995 else f"{share:.0%} {name}" for name, share in known) or "None"
    if sample.shares:
        ranked = sorted(sample.shares.items(), key=lambda item: -item[1])
        return ", ".join(f"{share:.0%} {classes[label]}" for label, share in ranked if label < len(classes))
    return sample.text or (classes[sample.label] if sample.label is not None and sample.label < len(classes) else "")


class ChainPreview(Card):
    changed = Signal()  # the preview needs to be redrawn

    def __init__(self) -> None:
        self.roll = 0
        self.pinned: int | None = None
        self.canvas = PreviewCanvas()
        self.warnings = Banner(closable=False)
        self.stop = Button("Up to step", "pause", "quiet", tip="Stop the preview after the selected step")
        self.pin = Button("Pin", "pin", "quiet", self._toggle_pin, tip="Draw from one sample; or click a picture")
        self.reroll = Button("Re-roll", "refresh", "quiet", self._reroll, tip="Draw again (Ctrl+R)")
        header = row(4, (ElidedLabel("Preview", "heading"), 1), self.stop, self.pin, self.reroll, gap=2)
        super().__init__(header, (self.canvas, 1), self.warnings, gap=4, margin=(10, 8, 10, 10))
        self.stop.setCheckable(True)
        self.pin.setCheckable(True)
        self.reroll.setShortcut("Ctrl+R")
        self.stop.toggled.connect(self.changed)
        self.canvas.rows_changed.connect(self.changed)
        self.canvas.picked.connect(self._pick)

    def warn(self, advice: Sequence[Advice]) -> None:
        lines = [message for _, message in advice[:_MAX_WARNINGS]]
        lines += (
            [f"And {len(advice) - _MAX_WARNINGS} more, marked on their steps."] if len(advice) > _MAX_WARNINGS else []
        )
        if not lines:
            self.warnings.hide()
        elif self.warnings.isHidden() or self.warnings.message.text() != "\n".join(lines):
            self.warnings.say("\n".join(lines), "warning")

    def _reroll(self) -> None:
        self.roll += 1
        self.changed.emit()

    def _toggle_pin(self) -> None:
        self._pick(self.canvas.originals[0].id if self.canvas.originals else None)

    def _pick(self, sample: int | None) -> None:
        self.pinned = sample if self.pinned is None else None
        self.pin.setChecked(self.pinned is not None)
        self.changed.emit()
