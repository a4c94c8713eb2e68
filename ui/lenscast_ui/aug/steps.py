"""The chain as a list of steps that can be dragged, grouped and switched off."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRect, QRectF, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QApplication, QListWidget, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from lenscast.aug.language import editing
from lenscast.aug.language.syntax import OR, Group, Node, Path, format_value, walk
from lenscast_ui.aug.document import ChainDocument
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide, plain_tip

ROW, INDENT, SWITCH = 30, 16, 28


class DropTarget(NamedTuple):
    """Where a drag would drop: before the step at `path`, or onto that step to form a group."""

    path: Path
    onto: bool
    marker: QRect


def title_of(node: Node) -> str:
    return ("One of" if node.kind == OR else "All in order") if isinstance(node, Group) else node.name


def milliseconds(ms: float) -> str:
    return f"{ms:.{2 if ms < 1 else 1 if ms < 10 else 0}f} ms"


class StepList(QListWidget):
    def __init__(self, document: ChainDocument) -> None:
        super().__init__()
        self.document = document
        self.rows: list[tuple[Path, Node]] = []
        self.ms: Mapping[Path, float] = {}
        self.warnings: Mapping[Path, str] = {}
        self.stop: Path | None = None
        self._pressed: QPoint | None = None
        self._drop_target: DropTarget | None = None
        self.setAccessibleName("Steps")
        self.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setItemDelegate(_StepDelegate(self))
        self.itemSelectionChanged.connect(self._emit_change)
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
        """Show where a drop at this point of the viewport would go."""
        self._drop_target = self._drop_target_at(point) if point is not None else None
        if self._drop_target and point is not None:
            bar = self.verticalScrollBar()
            bar.setValue(bar.value() + 8 * ((point.y() > self.viewport().height() - 12) - (point.y() < 12)))
        self.viewport().update()

    def drop(self, nodes: Sequence[Node], removed: Sequence[Path] = ()) -> None:
        target = self._drop_target
        self.hover(None)
        if target:
            (self.document.join if target.onto else self.document.place)(nodes, target.path, removed)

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
        elif self._drop_target or (point - self._pressed).manhattanLength() > QApplication.startDragDistance():
            self.hover(point)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        pressed, self._pressed = self._pressed, None
        if self._drop_target:
            self.drop(self.document.selected, editing.outermost(self.document.selection))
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
            if self._drop_target:
                painter.setPen(QPen(theme.colour("accent"), 2))
                painter.drawRoundedRect(self._drop_target.marker.adjusted(1, 0, -1, 0), 5, 5)
            elif not self.rows:
                painter.setPen(theme.colour("muted"))
                words = "No steps: pictures are only resized.\nDrag an op here from the left."
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, words)

    def _drop_target_at(self, point: QPoint) -> DropTarget | None:
        if not self.viewport().rect().contains(point):
            return None
        row = self.indexAt(point).row()
        if row < 0:
            top = self.rect_of(self.rows[-1][0]).bottom() if self.rows else 0
            return DropTarget((len(self.document.steps),), False, QRect(0, top + 1, self.viewport().width(), 1))
        path, node = self.rows[row]
        rect = self.rect_of(path)
        share = (point.y() - rect.top()) / rect.height()
        if share < 0.3:
            return DropTarget(path, False, QRect(rect.left(), max(rect.top(), 1), rect.width(), 1))
        if isinstance(node, Group):
            return DropTarget((*path, 0), False, QRect(rect.left() + INDENT, rect.bottom(), rect.width() - INDENT, 1))
        if share > 0.7:
            return DropTarget((*path[:-1], path[-1] + 1), False, QRect(rect.left(), rect.bottom(), rect.width(), 1))
        return DropTarget(path, True, rect.adjusted(0, 1, 0, -1))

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

    def _emit_change(self) -> None:
        self.document.select(sorted(self.rows[index.row()][0] for index in self.selectedIndexes()))


class _StepDelegate(QStyledItemDelegate):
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

        area = rect.adjusted(SWITCH + 2, 0, -6, 0)
        small, strong = QFont(option.font), QFont(option.font)
        small.setPointSizeF(small.pointSizeF() - 1)
        strong.setWeight(QFont.Weight.Medium)
        _draw_text(painter, area, milliseconds(view.ms[path]) if path in view.ms else "", small, "muted", right=True)
        area.setRight(rect.right() - 62)
        if node.p != 1:
            _draw_text(painter, area, f"{node.p:.0%}", small, "faint" if idle else "accent_text", right=True)
        if path in view.warnings:
            paint_icon(painter, "warning", QRectF(area.right() - 15, middle - 7.5, 15, 15), "warning")
            area.setRight(area.right() - 19)
        _draw_text(painter, area, title_of(node), strong, "faint" if idle else "text")
        if not isinstance(node, Group) and area.width() > 30:
            values = ", ".join(map(format_value, node.params.values()))
            _draw_text(painter, area, values, small, "faint" if idle else "muted")
        painter.restore()


def _draw_text(painter: QPainter, area: QRect, text: str, font: QFont, colour: str, right: bool = False) -> None:
    """Draw at one end of `area`, and shrink `area` by the space used."""
    painter.setFont(font)
    painter.setPen(theme.colour(colour))
    text = elide(painter.fontMetrics(), text, area.width())
    side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
    painter.drawText(area, side | Qt.AlignmentFlag.AlignVCenter, text)
    used = painter.fontMetrics().horizontalAdvance(text) + 6
    area.adjust(0 if right else used, 0, -used if right else 0, 0)
