"""The chain as a list of steps that can be dragged, grouped and switched off."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRect, QRectF, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication, QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from lenscast.aug.language import editing
from lenscast.aug.language.syntax import OR, Group, Node, Path, spell, walk
from lenscast_ui.aug.document import Document
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets import plain_tip

ROW, INDENT, SWITCH = 30, 16, 28


class Spot(NamedTuple):
    """Where a drag would land: in the gap before `path`, or on that step to form a group."""

    path: Path
    onto: bool
    marker: QRect


def title_of(node: Node) -> str:
    return ("One of" if node.kind == OR else "All in order") if isinstance(node, Group) else node.name


def milliseconds(ms: float) -> str:
    return f"{ms:.{2 if ms < 1 else 1 if ms < 10 else 0}f} ms"


class StepList(QListWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.rows: list[tuple[Path, Node]] = []
        self.ms: Mapping[Path, float] = {}
        self.warnings: Mapping[Path, str] = {}
        self.stop: Path | None = None
        self._pressed: QPoint | None = None
        self._spot: Spot | None = None
        self.setAccessibleName("Steps")
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setItemDelegate(_Row(self))
        self.itemSelectionChanged.connect(self._announce)
        document.changed.connect(self._fill)
        document.selection_changed.connect(self._fill)
        self._fill()

    def annotate(self, ms: Mapping[Path, float], warnings: Mapping[Path, str], stop: Path | None) -> None:
        self.ms, self.warnings, self.stop = ms, warnings, stop
        for row, (path, node) in enumerate(self.rows):
            cost = f"{milliseconds(ms[path])} each time that it runs." if path in ms else ""
            self.item(row).setToolTip(plain_tip("\n".join(filter(None, [str(node), cost, warnings.get(path)]))))
        self.viewport().update()

    def rect_of(self, path: Path) -> QRect:
        row = [place for place, _ in self.rows].index(path)
        return self.visualItemRect(self.item(row)).adjusted(INDENT * (len(path) - 1), 0, 0, 0)

    def hover(self, point: QPoint | None) -> None:
        """Show where something dragged to this point of the viewport would land."""
        self._spot = self._spot_at(point) if point is not None else None
        if self._spot and point is not None:
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + 8 * ((point.y() > self.viewport().height() - 12) - (point.y() < 12)))
        self.viewport().update()

    def land(self, nodes: Sequence[Node], taken: Sequence[Path] = ()) -> None:
        spot = self._spot
        self.hover(None)
        if spot:
            (self.document.join if spot.onto else self.document.place)(nodes, spot.path, taken)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        row = self.indexAt(point).row()
        if row >= 0 and event.button() == Qt.MouseButton.LeftButton:
            path = self.rows[row][0]
            if 0 <= point.x() - self.rect_of(path).left() < SWITCH:
                self.document.toggle([path])
                return
            self._pressed = point
            if path in self.document.selection and not event.modifiers():
                return  # the whole selection may be about to be dragged
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        if self._pressed is None:
            super().mouseMoveEvent(event)
        elif self._spot or (point - self._pressed).manhattanLength() > QApplication.startDragDistance():
            self.hover(point)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if self._spot:
            self.land(self.document.selected, editing.outermost(self.document.selection))
        elif pressed is not None and not event.modifiers() and (row := self.indexAt(pressed).row()) >= 0:
            self.document.select([self.rows[row][0]])
        self.setState(QListWidget.State.NoState)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, alt = event.key(), event.modifiers() & Qt.KeyboardModifier.AltModifier
        if key == Qt.Key.Key_Space:
            self.document.toggle(self.document.selection)
        elif key in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.document.remove()
        elif alt and key in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.document.shift(-1 if key == Qt.Key.Key_Up else 1)
        elif key == Qt.Key.Key_Escape:
            self._pressed = None
            self.hover(None)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._spot:
                painter.setPen(QPen(theme.colour("accent"), 2))
                painter.drawRoundedRect(self._spot.marker.adjusted(1, 0, -1, 0), 5, 5)
            elif not self.rows:
                painter.setPen(theme.colour("muted"))
                words = "No steps: pictures are only resized.\nDrag an op here from the left."
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, words)

    def _spot_at(self, point: QPoint) -> Spot | None:
        if not self.viewport().rect().contains(point):
            return None
        row = self.indexAt(point).row()
        if row < 0:
            top = self.rect_of(self.rows[-1][0]).bottom() if self.rows else 0
            return Spot((len(self.document.steps),), False, QRect(0, top + 1, self.viewport().width(), 1))
        path, node = self.rows[row]
        rect = self.rect_of(path)
        share = (point.y() - rect.top()) / rect.height()
        if share < 0.3:
            return Spot(path, False, QRect(rect.left(), max(rect.top(), 1), rect.width(), 1))
        if isinstance(node, Group):
            return Spot((*path, 0), False, QRect(rect.left() + INDENT, rect.bottom(), rect.width() - INDENT, 1))
        if share > 0.7:
            return Spot((*path[:-1], path[-1] + 1), False, QRect(rect.left(), rect.bottom(), rect.width(), 1))
        return Spot(path, True, rect.adjusted(0, 1, 0, -1))

    def _fill(self) -> None:
        self.rows = list(walk(self.document.steps))
        with QSignalBlocker(self):
            while self.count() > len(self.rows):
                self.takeItem(self.count() - 1)
            self.addItems([""] * (len(self.rows) - self.count()))
            chosen = [row for row, (path, _) in enumerate(self.rows) if path in self.document.selection]
            if chosen and self.currentRow() not in chosen:
                self.setCurrentRow(chosen[0])
            for row, (_, node) in enumerate(self.rows):
                self.item(row).setText(title_of(node) + (", off" if node.off else ""))
                self.item(row).setSelected(row in chosen)
        self.viewport().update()

    def _announce(self) -> None:
        self.document.select(sorted(self.rows[index.row()][0] for index in self.selectedIndexes()))


class _Row(QStyledItemDelegate):
    def __init__(self, view: StepList) -> None:
        super().__init__(view)
        self.view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(100, ROW)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        view = self.view
        path, node = view.rows[index.row()]
        rect = view.rect_of(path)
        off = any(other.off for place, other in view.rows if path[: len(place)] == place)
        idle = off or (view.stop is not None and path[: len(view.stop)] > view.stop)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for depth in range(len(path) - 1):
            painter.fillRect(option.rect.left() + INDENT * depth + 12, rect.top(), 2, ROW, theme.colour("border"))
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("accent_soft" if option.state & QStyle.StateFlag.State_Selected else "hover"))
            painter.drawRoundedRect(rect.adjusted(0, 1, 0, -1), 6, 6)
        middle = rect.center().y() + 1
        eye = QRectF(rect.left() + 6, middle - 8, 16, 16)
        paint_icon(painter, "eye-off" if node.off else "eye", eye, "faint" if off else "muted")

        room = rect.adjusted(SWITCH + 2, 0, -6, 0)
        small, strong = QFont(option.font), QFont(option.font)
        small.setPointSizeF(small.pointSizeF() - 1)
        strong.setWeight(QFont.Weight.Medium)
        _write(painter, room, milliseconds(view.ms[path]) if path in view.ms else "", small, "muted", right=True)
        room.setRight(rect.right() - 62)
        if node.p != 1:
            _write(painter, room, f"{node.p:.0%}", small, "faint" if idle else "accent_text", right=True)
        if path in view.warnings:
            paint_icon(painter, "warning", QRectF(room.right() - 15, middle - 7.5, 15, 15), "warning")
            room.setRight(room.right() - 19)
        _write(painter, room, title_of(node), strong, "faint" if idle else "text")
        if not isinstance(node, Group) and room.width() > 30:
            values = ", ".join(map(spell, node.params.values()))
            _write(painter, room, values, small, "faint" if idle else "muted")
        painter.restore()


def _write(painter: QPainter, room: QRect, text: str, font: QFont, colour: str, right: bool = False) -> None:
    """Draws at one end of `room`, and takes what it used from it."""
    painter.setFont(font)
    painter.setPen(theme.colour(colour))
    text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, room.width())
    side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
    painter.drawText(room, side | Qt.AlignmentFlag.AlignVCenter, text)
    used = painter.fontMetrics().horizontalAdvance(text) + 6
    room.adjust(0 if right else used, 0, -used if right else 0, 0)
