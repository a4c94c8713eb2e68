"""A pipeline drawn as a graph. Its ops are buttons, so the keyboard and screen readers reach them."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QPainterPath, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QApplication, QScrollArea, QWidget

from lenscast_ui.icons import paint_icon
from lenscast_ui.serve.graph_layout import REQUEST, GridPosition, arrange
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide, plain_tip

_HEIGHT, _ROW, _GAP, _START, _MARGIN = 48, 60, 26, 40, 2
_MIN_WIDTH, _MAX_WIDTH = 118, 172
_ARROWS = {Qt.Key.Key_Left: (-1, 0), Qt.Key.Key_Right: (1, 0), Qt.Key.Key_Up: (0, -1), Qt.Key.Key_Down: (0, 1)}


class NodeAppearance(NamedTuple):
    icon: str
    note: str
    error: str
    after: list[str]


class GraphView(QScrollArea):
    """Arrow keys move the selection, Delete removes an op, and a drag between two ops toggles their edge."""

    chosen = Signal(str)
    removed = Signal(str)
    dragged = Signal(str, str)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.nodes: dict[str, OpNode] = {}
        self.canvas = _Canvas(self)
        self.setWidget(self.canvas)
        self.canvas.setAutoFillBackground(False)
        self.viewport().setAutoFillBackground(False)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def show_ops(self, appearances: Mapping[str, NodeAppearance], selected: str | None, start_icon: str) -> None:
        focused = any(node.hasFocus() for node in self.nodes.values())
        removed = [self.nodes.pop(name) for name in self.nodes.keys() - appearances.keys()]
        for name, appearance in appearances.items():
            if name not in self.nodes:
                self.nodes[name] = OpNode(name, self)
            self.nodes[name].set_appearance(appearance, name == selected)
        self.canvas.lay_out(appearances, start_icon)
        if node := self.nodes.get(selected or ""):
            self.ensureWidgetVisible(node, _GAP, 8)
            if focused:
                node.setFocus()
        for node in removed:
            node.hide()
            node.deleteLater()

    def move_selection(self, name: str, right: int, down: int) -> None:
        positions = self.canvas.arrangement.positions
        here = positions[name]
        ahead = [
            other
            for other in self.nodes
            if positions[other].column == here.column + right
            and (right or (positions[other].row - here.row) * down > 0)
        ]
        if ahead:
            self.chosen.emit(min(ahead, key=lambda other: abs(positions[other].row - here.row)))


class OpNode(QAbstractButton):
    def __init__(self, name: str, graph: GraphView) -> None:
        super().__init__(graph.canvas)
        self.name, self.appearance, self.selected = name, NodeAppearance("", "", "", []), False
        self._graph, self._pressed_at = graph, QPoint()
        self.setAccessibleName(name)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.clicked.connect(self._choose)

    def set_appearance(self, appearance: NodeAppearance, selected: bool) -> None:
        self.appearance, self.selected = appearance, selected
        self.setAccessibleDescription(appearance.error or appearance.note)
        self.setToolTip(plain_tip(f"{self.name}\n{appearance.error or appearance.note}"))
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if selected else Qt.FocusPolicy.ClickFocus)  # one Tab stop
        self.show()
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (key := Qt.Key(event.key())) in _ARROWS:
            self._graph.move_selection(self.name, *_ARROWS[key])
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
            self._graph.canvas.set_dragged_edge((self.name, self.mapToParent(event.position())))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._graph.canvas.set_dragged_edge(None)
        target = self._graph.canvas.childAt(self.mapToParent(event.position().toPoint()))
        super().mouseReleaseEvent(event)
        if isinstance(target, OpNode) and target is not self:
            self._graph.dragged.emit(self.name, target.name)

    def paintEvent(self, event: QPaintEvent) -> None:
        tone = "error" if self.appearance.error else "accent_text" if self.selected else ""
        fill = "error_soft" if self.appearance.error else "accent_soft" if self.selected else "window"
        title, note = self.font(), self.font()
        title.setWeight(QFont.Weight.DemiBold)
        note.setPixelSize(12)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour(tone or "outline"), 2 if self.hasFocus() else 1))
            painter.setBrush(theme.colour("hover" if self.underMouse() and not tone else fill))
            inset = 1 if self.hasFocus() else 0.5
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset), 8, 8)
            paint_icon(
                painter,
                "error" if self.appearance.error else self.appearance.icon,
                QRectF(9, 8, 15, 15),
                tone or "muted",
            )
            for text, font, colour, left, top in (
                (self.name, title, tone or "text", 29, 6),
                (self.appearance.note, note, "muted", 10, 25),
            ):
                room = self.width() - left - 4
                painter.setFont(font)
                painter.setPen(theme.colour(colour))
                shown = elide(painter.fontMetrics(), text, room)
                painter.drawText(QRectF(left, top, room + 2, 18), Qt.AlignmentFlag.AlignVCenter, shown)

    def _choose(self) -> None:
        self._graph.chosen.emit(self.name)


class _Canvas(QWidget):
    """Positions the nodes, and draws the request and the edges."""

    def __init__(self, graph: GraphView) -> None:
        super().__init__()
        self.arrangement = arrange({})
        self._graph, self._start_icon, self._columns = graph, "image", 1
        self._dragged_edge: tuple[str, QPointF] | None = None

    def lay_out(self, appearances: Mapping[str, NodeAppearance], start_icon: str) -> None:
        self.arrangement = arrange({name: appearance.after for name, appearance in appearances.items()})
        positions = [
            *self.arrangement.positions.values(),
            *(at for line in self.arrangement.edges.values() for at in line),
        ]
        self._start_icon, self._columns = start_icon, max(1, *(position.column for position in positions))
        height = 2 * max(position.row for position in positions) * _ROW + _HEIGHT
        self.setMinimumSize(_START + self._columns * (_MIN_WIDTH + _GAP) + 2 * _MARGIN, round(height) + 2 * _MARGIN)
        self._place()
        self.update()

    def set_dragged_edge(self, line: tuple[str, QPointF] | None) -> None:
        self._dragged_edge = line
        self.update()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def paintEvent(self, event: QPaintEvent) -> None:
        start = self._area(self.arrangement.positions[REQUEST])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for positions in self.arrangement.edges.values():
                _draw_edge(painter, [self._area(position) for position in positions], "faint")
            if self._dragged_edge:
                name, pointer = self._dragged_edge
                _draw_edge(painter, [self._area(self.arrangement.positions[name]), QRectF(pointer, pointer)], "accent")
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("hover"))
            painter.drawEllipse(start.center(), _START / 2, _START / 2)
            paint_icon(painter, self._start_icon, QRectF(-9, -9, 18, 18).translated(start.center()), "muted")

    def _place(self) -> None:
        for name, node in self._graph.nodes.items():
            node.setGeometry(self._area(self.arrangement.positions[name]).toRect())

    def _area(self, position: GridPosition) -> QRectF:
        stride = min(
            max((self.width() - _START - 2 * _MARGIN) // self._columns, _MIN_WIDTH + _GAP), _MAX_WIDTH + 2 * _GAP
        )
        width = min(stride - _GAP, _MAX_WIDTH) if position.column else _START
        left = max(_MARGIN, (self.width() - _START - self._columns * stride) // 2)
        top = round((self.height() - _HEIGHT) / 2 + position.row * _ROW)
        return QRectF(left + _START + position.column * stride - width, top, width, _HEIGHT)


def _draw_edge(painter: QPainter, areas: list[QRectF], colour: str) -> None:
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
