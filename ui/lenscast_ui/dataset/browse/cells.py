"""The layout and painting of a thumbnail grid's cells."""

from dataclasses import dataclass, field
from pathlib import PurePath

from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QBrush, QColor, QFont, QImage, QPainter, QPen, QPixmap, QTransform

from lenscast.core.images import SUFFIXES
from lenscast_ui.dataset.browse.virtual import VirtualView
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide

_PAD, _LINE = 5, 17
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


@dataclass(slots=True)
class GridCell:
    image: QImage | None  # None while it is being made, and null if it cannot be
    caption: str
    dots: list[QColor] = field(default_factory=list)
    note: str = ""
    corner: str = ""  # right of the note
    group: int = 0  # the number of its group of duplicates
    quiet: bool = False  # the caption says that there is no label
    faded: bool = False
    score: str = ""  # of a proposal, which the caption and the dots then describe


@dataclass(slots=True)
class CellLayout:
    view: VirtualView
    width: int = 150  # the least that a tile gets; tiles widen to fill the row
    aspect: float = 1  # of the picture's place: height over width
    _cache: dict[int, tuple[tuple, QPixmap]] = field(default_factory=dict)  # by position, with all that each shows

    def set_width(self, width: int) -> None:
        self.width = width
        self.view.lay_out()

    def columns(self) -> int:
        return max(1, self.view.viewport().width() // self.width)

    def cell(self) -> QSize:
        picture = self.picture()
        return QSize(picture.width() + 2 * _PAD + 2, picture.height() + 2 * _PAD + 2 * _LINE + 8)

    def picture(self) -> QSize:
        width = max(self.view.viewport().width() // self.columns() - 2 * _PAD - 2, 8)
        return QSize(width, round(width * self.aspect))

    def paint(self, painter: QPainter, tiles: dict[int, GridCell]) -> None:
        """Paint cells, given by position. Those that are unchanged are copied from a cache, so scrolling is smooth."""
        view, size, columns, drawn = self.view, self.cell(), self.columns(), {}
        ratio, top = view.devicePixelRatioF(), view.verticalScrollBar().value()
        for position, tile in tiles.items():
            chosen, focused = bool(view.chosen[position]), view.has_focus_ring(position)
            key = tile, chosen, focused, size, ratio, theme.scheme
            known, pixmap = self._cache.get(position, (None, None))
            if pixmap is None or known != key:
                pixmap = QPixmap(size * ratio)
                pixmap.setDevicePixelRatio(ratio)
                pixmap.fill(Qt.GlobalColor.transparent)
                with QPainter(pixmap) as own:
                    own.setRenderHints(painter.renderHints())
                    own.setFont(view.font())
                    _paint_tile(own, QRectF(1, 1, size.width() - 2, size.height() - 2), tile, chosen, focused)
            drawn[position] = key, pixmap
            line, place = divmod(position, columns)
            painter.drawPixmap(place * size.width(), line * size.height() - top, pixmap)
        self._cache = drawn


def _paint_tile(painter: QPainter, frame: QRectF, tile: GridCell, chosen: bool, focused: bool) -> None:
    if chosen or focused:
        pen = QPen(theme.colour("accent_text" if focused else "accent"), 1.5 if focused and chosen else 1)
        pen.setStyle(Qt.PenStyle.SolidLine if chosen else Qt.PenStyle.DotLine)
        painter.setPen(pen)
        painter.setBrush(theme.colour("accent_soft", chosen))
        painter.drawRoundedRect(frame, 9, 9)
    place = frame.adjusted(_PAD, _PAD, -_PAD, -_PAD - 2 * _LINE - 6)
    painter.setOpacity(0.4 if tile.faded else 1)
    paint_thumbnail(painter, place, tile.image)
    painter.setOpacity(1)
    if tile.group:
        paint_badge(painter, place.topLeft() + QPointF(5, 5), "copy", f"Group {tile.group:,}", place.width() - 10)
    line = QRectF(place.left() + 2, place.bottom() + 5, place.width() - 4, _LINE)
    _paint_caption(painter, QRectF(line), tile)
    _paint_note(painter, line.translated(0, _LINE), tile)


def paint_thumbnail(painter: QPainter, place: QRectF, image: QImage | None) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.colour("border", 0.55))
    painter.drawRoundedRect(place, 6, 6)
    if image is None:
        return
    if image.isNull():
        paint_icon(painter, "warning", QRectF(place.center() - QPointF(11, 11), QSizeF(22, 22)), "faint")
        return
    size = QSizeF(image.size()).scaled(place.size(), Qt.AspectRatioMode.KeepAspectRatio)
    spare = place.size() - size
    area = QRectF(place.topLeft() + QPointF(spare.width() // 2, spare.height() // 2), size)
    brush = QBrush(image)  # a brush, unlike a clip, gives smooth corners
    scale = area.width() / image.width(), area.height() / image.height()
    brush.setTransform(QTransform.fromTranslate(area.left(), area.top()).scale(*scale))
    painter.setBrush(brush)
    painter.setPen(QPen(theme.colour("border"), 0.5))  # or an image with a white ground would have no edge
    radius = 6 if max(spare.width(), spare.height()) < 10 else 1
    painter.drawRoundedRect(area, radius, radius)


def paint_badge(
    painter: QPainter, corner: QPointF, icon: str, text: str, room: float, size: int = 11, colour: str = "text"
) -> None:
    """An icon and a text on a pill, which is legible on any image. `size` is the font's."""
    set_font(painter, size, QFont.Weight.DemiBold)
    height, inset = size + 9, 3
    text = elided(painter, text, room - height - 8)
    pill = QRectF(corner, QSizeF(painter.fontMetrics().horizontalAdvance(text) + height + 8, height))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.colour("surface", 0.92))
    painter.drawRoundedRect(pill, 5, 5)
    paint_icon(painter, icon, QRectF(corner + QPointF(inset + 2, inset), QSizeF(1, 1) * (height - 2 * inset)), colour)
    painter.setPen(theme.colour(colour))
    painter.drawText(pill.adjusted(height + 2, 0, 0, 0), LEFT, text)


def _paint_caption(painter: QPainter, line: QRectF, tile: GridCell) -> None:
    for colour in tile.dots[:4]:
        radius = 3.25 if tile.score else 4  # a proposal's dot is a ring
        painter.setPen(QPen(colour, 1.5) if tile.score else Qt.PenStyle.NoPen)
        painter.setBrush(Qt.BrushStyle.NoBrush if tile.score else colour)
        painter.drawEllipse(QPointF(line.left() + 4, line.center().y()), radius, radius)
        line.setLeft(line.left() + 10)
    line.setLeft(line.left() + 3 * bool(tile.dots))
    set_font(painter, 12, QFont.Weight.Medium)
    painter.setPen(theme.colour("accent_text" if tile.score else "muted" if tile.quiet else "text"))
    painter.drawText(line, LEFT, elided(painter, tile.caption, line.width()))


def _paint_note(painter: QPainter, line: QRectF, tile: GridCell) -> None:
    corner = tile.score or tile.corner
    set_font(painter, 11, QFont.Weight.DemiBold if tile.score else QFont.Weight.Normal)
    painter.setPen(theme.colour("muted" if corner == "train" else "accent_text"))
    painter.drawText(line, RIGHT, corner)
    room = line.width() - painter.fontMetrics().horizontalAdvance(corner) - 8
    if tile.score:
        room -= 12
        paint_icon(painter, "spark", QRectF(line.left() + room + 5, line.top() + 2, 13, 13), "accent_text")
    set_font(painter, 11, QFont.Weight.Normal)
    painter.setPen(theme.colour("muted"))
    note = tile.note
    if painter.fontMetrics().horizontalAdvance(note) > room and PurePath(note).suffix.lower() in SUFFIXES:
        note = note.rpartition(".")[0]  # the number before the suffix is what tells images apart
    painter.drawText(line, LEFT, elided(painter, note, room, Qt.TextElideMode.ElideMiddle))


def elided(painter: QPainter, text: str, width: float, mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight) -> str:
    return elide(painter.fontMetrics(), text[:300].replace("\n", " "), int(width), mode)


def set_font(painter: QPainter, size: int, weight: QFont.Weight) -> None:
    font = painter.font()
    font.setPixelSize(size)
    font.setWeight(weight)
    painter.setFont(font)
