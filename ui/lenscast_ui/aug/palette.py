"""The searchable list of ops that can be added, each with a thumbnail of its effect."""

from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QPoint, QRect, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QImage, QKeyEvent, QMouseEvent, QPainter, QPainterPath
from PySide6.QtWidgets import (
    QApplication,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from lenscast.aug.deepvac_names import ALIASES
from lenscast.aug.language.syntax import Step
from lenscast.training.aug_preview import PaletteEntry
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import Text, elide, plain_tip

THUMBNAIL, PLUS = 36, 28


class OpPalette(Card):
    def __init__(self) -> None:
        self.search = QLineEdit(placeholderText="Search ops", clearButtonEnabled=True)
        self.search.setAccessibleName("Search ops")
        self.list = OpList()
        self.nothing = Text("No op matches.", "muted", centred=True)
        super().__init__(self.search, self.nothing, (self.list, 1), gap=6, margin=8)
        self.nothing.hide()
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self.list.add_current)
        self._entries: Sequence[PaletteEntry] = ()

    def offer(self, entries: Sequence[PaletteEntry]) -> None:
        self._entries = entries
        self._filter()

    def _filter(self) -> None:
        words = self.search.text().casefold().split()
        found = [entry for entry in self._entries if all(word in _searchable(entry) for word in words)]
        self.list.fill(found)
        self.nothing.setVisible(bool(words) and not found)
        if words and found:
            best = min(found, key=lambda entry: not entry.step.name.casefold().startswith(words[0]))
            self.list.setCurrentRow(self.list.row_of(best.step.name))


def _searchable(entry: PaletteEntry) -> str:
    name = entry.step.name
    others = [f"{alias}Aug" for alias, text in ALIASES.items() if text.partition("(")[0] == name]
    return " ".join([f"{name}Aug", entry.family, entry.summary, *others]).casefold()


class OpList(QListWidget):
    """An op is added by its plus button, a double click, Enter or a drag. Drag points are in screen coordinates."""

    added = Signal(object)
    dragged = Signal(QPoint)
    dropped = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[tuple[Step | None, QImage | None]] = []  # a heading has no step
        self._pressed: tuple[Step, QPoint] | None = None
        self._dragging = False
        self.setAccessibleName("Ops")
        self.setMouseTracking(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.setItemDelegate(_OpDelegate(self))

    def fill(self, entries: Sequence[PaletteEntry]) -> None:
        place = self.verticalScrollBar().value()
        self.clear()
        self.rows = []
        for family, members in groupby(entries, lambda entry: entry.family):
            self.rows.append((None, None))
            QListWidgetItem(family, self).setFlags(Qt.ItemFlag.NoItemFlags)
            for entry in members:
                self.rows.append((entry.step, None if entry.thumbnail is None else to_qimage(entry.thumbnail)))
                QListWidgetItem(entry.step.name, self).setToolTip(
                    plain_tip(f"{entry.step.name}\n{entry.summary}".strip())
                )
        self.doItemsLayout()
        self.verticalScrollBar().setValue(place)

    def row_of(self, name: str) -> int:
        return [step and step.name for step, _ in self.rows].index(name)

    def add_current(self) -> None:
        if self.currentRow() >= 0 and (step := self.rows[self.currentRow()][0]):
            self.added.emit(Step(step.name, p=step.p))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        point = event.position().toPoint()
        row = self.indexAt(point).row()
        if row >= 0 and (step := self.rows[row][0]) and event.button() == Qt.MouseButton.LeftButton:
            self._pressed = step, point

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not self._pressed:
            super().mouseMoveEvent(event)
            return
        far = (event.position().toPoint() - self._pressed[1]).manhattanLength() > QApplication.startDragDistance()
        if self._dragging or far:
            self._dragging = True
            self.viewport().setCursor(Qt.CursorShape.DragCopyCursor)
            self.dragged.emit(event.globalPosition().toPoint())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if self._pressed and self._dragging:
            self.dropped.emit(Step(self._pressed[0].name, p=self._pressed[0].p))
        elif self._pressed and self._on_plus(event):
            self.add_current()
        self._pressed, self._dragging = None, False
        self.viewport().unsetCursor()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.indexAt(event.position().toPoint()).row() == self.currentRow() and not self._on_plus(event):
            self.add_current()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space):
            self.add_current()
        else:
            super().keyPressEvent(event)

    def _on_plus(self, event: QMouseEvent) -> bool:
        return event.position().x() > self.viewport().width() - PLUS


class _OpDelegate(QStyledItemDelegate):
    def __init__(self, view: OpList) -> None:
        super().__init__(view)
        self.view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> QSize:
        return QSize(100, THUMBNAIL + 6 if self.view.rows[index.row()][0] else 28)

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        (step, image), rect, font = self.view.rows[index.row()], QRect(option.rect), QFont(option.font)
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
        if step is None:
            font.setPointSizeF(font.pointSizeF() - 1)
            font.setWeight(QFont.Weight.DemiBold)
            rect.adjust(3, 4, 0, 0)
        else:
            frame = QRectF(rect.left() + 3, rect.top() + 3, THUMBNAIL, THUMBNAIL)
            if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(
                    theme.colour("accent_soft" if option.state & QStyle.StateFlag.State_Selected else "hover")
                )
                painter.drawRoundedRect(rect, 7, 7)
                paint_icon(painter, "plus", QRectF(rect.right() - 21, rect.center().y() - 7, 16, 16), "accent_text")
                rect.setRight(rect.right() - PLUS + 6)
            rounded = QPainterPath()
            rounded.addRoundedRect(frame, 5, 5)
            painter.setClipPath(rounded)
            painter.fillRect(frame, theme.colour("sunken"))
            if image is not None:
                painter.drawImage(frame, image)
            painter.setClipping(False)
            rect.setLeft(rect.left() + THUMBNAIL + 11)
        painter.setFont(font)
        painter.setPen(theme.colour("text" if step else "muted"))
        name = index.data().removesuffix("Composer") or index.data()
        name = elide(painter.fontMetrics(), name, rect.width())
        painter.drawText(rect, Qt.AlignmentFlag.AlignVCenter, name)
        painter.restore()
