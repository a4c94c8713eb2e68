"""A pipeline drawn as a graph. Its ops are buttons, so the keyboard and screen readers reach them."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QScrollArea, QWidget

from lenscast_ui.icons import paint_icon
from lenscast_ui.serve.graph_layout import REQUEST, Place, arrange
from lenscast_ui.theme import theme
from lenscast_ui.widgets import plain_tip

_HEIGHT, _ROW, _GAP, _START, _MARGIN = 48, 60, 26, 40, 2
_NARROWEST, _WIDEST = 118, 172
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class Look(NamedTuple):
    icon: str
    note: str
    fault: str
    after: list[str]


class Graph(QScrollArea):
    """Arrows go from op to op, Delete removes one, and a drag from one to another makes or breaks their line."""

    chosen = Signal(str)
    removed = Signal(str)
    dragged = Signal(str, str)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.nodes: dict[str, OpNode] = {}
        self.sheet = _Sheet(self)
        self.setWidget(self.sheet)
        self.sheet.setAutoFillBackground(False)
        self.viewport().setAutoFillBackground(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def show_ops(self, looks: Mapping[str, Look], selected: str | None, start_icon: str) -> None:
        focused = any(node.hasFocus() for node in self.nodes.values())
        gone = [self.nodes.pop(name) for name in self.nodes.keys() - looks.keys()]
        for name, look in looks.items():
            if name not in self.nodes:
                self.nodes[name] = OpNode(name, self)
            self.nodes[name].show_look(look, name == selected)
        self.sheet.lay_out(looks, start_icon)
        if node := self.nodes.get(selected or ""):
            self.ensureWidgetVisible(node, _GAP, 8)
            if focused:
                node.setFocus()
        for node in gone:
            node.hide()
            node.deleteLater()

    def step_from(self, name: str, right: int, down: int) -> None:
        places = self.sheet.arrangement.places
        here = places[name]
        ahead = [
            other
            for other in self.nodes
            if places[other].column == here.column + right and (right or (places[other].row - here.row) * down > 0)
        ]
        if ahead:
            self.chosen.emit(min(ahead, key=lambda other: abs(places[other].row - here.row)))


class OpNode(QAbstractButton):
    def __init__(self, name: str, graph: Graph) -> None:
        super().__init__(graph.sheet)
        self.name, self.look, self.selected = name, Look("", "", "", []), False
        self._graph, self._pressed_at = graph, QPoint()
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.clicked.connect(self._choose)

    def show_look(self, look: Look, selected: bool) -> None:
        self.look, self.selected = look, selected
        self.setAccessibleDescription(look.fault or look.note)
        self.setToolTip(plain_tip(f"{self.name}\n{look.fault or look.note}"))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if selected else Qt.FocusPolicy.ClickFocus)  # one Tab stop
        self.show()
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (key := Qt.Key(event.key())) in _ARROWS:
            self._graph.step_from(self.name, *_ARROWS[key])
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self._graph.removed.emit(self.name)
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position().toPoint()
        super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        far = (event.position().toPoint() - self._pressed_at).manhattanLength() > QApplication.startDragDistance()
        if far and event.buttons() == Qt.MouseButton.LeftButton:
            self._graph.sheet.pull((self.name, self.mapToParent(event.position())))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._graph.sheet.pull(None)
        target = self._graph.sheet.childAt(self.mapToParent(event.position().toPoint()))
        super().mouseReleaseEvent(event)
        if isinstance(target, OpNode) and target is not self:
            self._graph.dragged.emit(self.name, target.name)

    def paintEvent(self, event: QPaintEvent) -> None:
        tone = "error" if self.look.fault else "accent_text" if self.selected else ""
        fill = "error_soft" if self.look.fault else "accent_soft" if self.selected else "window"
        title, note = self.font(), self.font()
        title.setWeight(QFont.Weight.DemiBold)
        note.setPixelSize(12)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour(tone or "outline"), 2 if self.hasFocus() else 1))
            painter.setBrush(theme.colour("hover" if self.underMouse() and not tone else fill))
            inset = 1 if self.hasFocus() else 0.5
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset), 8, 8)
            paint_icon(painter, "error" if self.look.fault else self.look.icon, QRectF(9, 8, 15, 15), tone or "muted")
            for text, font, colour, left, top in (
                (self.name, title, tone or "text", 29, 6),
                (self.look.note, note, "muted", 10, 25),
            ):
                room = self.width() - left - 4
                painter.setFont(font)
                painter.setPen(theme.colour(colour))
                shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room)
                painter.drawText(QRectF(left, top, room + 2, 18), Qt.AlignmentFlag.AlignVCenter, shown)

    def _choose(self) -> None:
        self._graph.chosen.emit(self.name)


class _Sheet(QWidget):
    """Places the ops, and draws the request and the lines."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.arrangement = arrange({})
        self._graph, self._start_icon, self._columns = graph, "image", 1
        self._pulled: tuple[str, QPointF] | None = None

    def lay_out(self, looks: Mapping[str, Look], start_icon: str) -> None:
        self.arrangement = arrange({name: look.after for name, look in looks.items()})
        places = [*self.arrangement.places.values(), *(at for line in self.arrangement.lines.values() for at in line)]
        self._start_icon, self._columns = start_icon, max(1, *(place.column for place in places))
        height = 2 * max(place.row for place in places) * _ROW + _HEIGHT
        self.setMinimumSize(_START + self._columns * (_NARROWEST + _GAP) + 2 * _MARGIN, round(height) + 2 * _MARGIN)
        self._place()
        self.update()

    def pull(self, line: tuple[str, QPointF] | None) -> None:
        self._pulled = line
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def paintEvent(self, event: QPaintEvent) -> None:
        start = self._area(self.arrangement.places[REQUEST])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for places in self.arrangement.lines.values():
                _draw_line(painter, [self._area(place) for place in places], "faint")
            if self._pulled:
                name, pointer = self._pulled
                _draw_line(painter, [self._area(self.arrangement.places[name]), QRectF(pointer, pointer)], "accent")
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("hover"))
            painter.drawEllipse(start.center(), _START / 2, _START / 2)
            paint_icon(painter, self._start_icon, QRectF(-9, -9, 18, 18).translated(start.center()), "muted")

    def _place(self) -> None:
        for name, node in self._graph.nodes.items():
            node.setGeometry(self._area(self.arrangement.places[name]).toRect())

    def _area(self, place: Place) -> QRectF:
        stride = min(max((self.width() - _START - 2 * _MARGIN) // self._columns, _NARROWEST + _GAP), _WIDEST + 2 * _GAP)
        width = min(stride - _GAP, _WIDEST) if place.column else _START
        left = max(_MARGIN, (self.width() - _START - self._columns * stride) // 2)
        top = round((self.height() - _HEIGHT) / 2 + place.row * _ROW)
        return QRectF(left + _START + place.column * stride - width, top, width, _HEIGHT)


def _draw_line(painter: QPainter, areas: list[QRectF], colour: str) -> None:
    path = QPainterPath(QPointF(areas[0].right(), areas[0].center().y()))
    for before, after in pairwise(areas):
        start, end = QPointF(before.right(), before.center().y()), QPointF(after.left() - 6, after.center().y())
        bend = QPointF(max(abs(end.x() - start.x()) * 0.6, 12), 0)
        path.lineTo(start)
        path.cubicTo(start + bend, end - bend, end)
    painter.strokePath(path, QPen(theme.colour(colour), 1.5))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.colour(colour))
    painter.drawPolygon([path.currentPosition() + QPointF(x, y) for x, y in ((-1, -4), (6, 0), (-1, 4))])
