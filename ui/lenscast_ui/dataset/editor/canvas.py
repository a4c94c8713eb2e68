"""An image with its labels, which the tools change in place. The canvas's owner saves them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QHideEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPixmap,
    QShowEvent,
)

from lenscast.labels.records import Shape
from lenscast.labels.rle import Patch
from lenscast.labels.rotated import as_rotated
from lenscast.labels.sample import IGNORE
from lenscast_ui.dataset.browse.cells import set_font
from lenscast_ui.dataset.editor import geometry, rotation
from lenscast_ui.dataset.editor.keyboard_pointer import ARROWS, KeyboardPointer
from lenscast_ui.dataset.editor.zoom import ZoomView
from lenscast_ui.dataset.overlay import Overlay, as_layer, box_area, box_of, mask_colours, paint_tags, touches
from lenscast_ui.theme import theme

Key = Qt.Key
TURNS: dict[int, int] = {Key.Key_Q: -1, Key.Key_E: 1}  # degrees, clockwise
_TOUCH = 3  # pixels of the screen within which the pointer is on an object
_MAX_NAMED = 40  # with more objects than this, only the selected ones show their names


class Tool:
    """Handles the left mouse button, with points in image pixels. This base class pans."""

    hint = "The wheel zooms, and dragging pans."
    cursor = Qt.CursorShape.OpenHandCursor

    def __init__(self, canvas: "LabelCanvas") -> None:
        self.canvas = canvas
        self.active = False  # in the middle of a gesture

    def press(self, point: QPointF, event: QMouseEvent) -> None: ...

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        self.canvas.drag_view(event)

    def release(self, point: QPointF) -> None: ...

    def hover(self, point: QPointF) -> None: ...

    def double_click(self, point: QPointF, event: QMouseEvent) -> None:
        self.press(point, event)

    def handle_key(self, key: int) -> bool:
        return False

    def undoes(self, event: QKeyEvent) -> bool:
        """Whether this key takes back the tool's last step, as Backspace does, and not the last saved edit."""
        return False

    def finish(self) -> None:
        """End the gesture because the user goes elsewhere."""
        self.cancel()

    def cancel(self) -> None:
        self.active = False

    def paint(self, painter: QPainter) -> None: ...


class LabelCanvas(ZoomView):
    shapes_edited = Signal(str)  # the edit's title
    mask_edited = Signal()
    selection_changed = Signal()
    class_needed = Signal()  # its receiver sets `label` before it returns, or leaves it empty
    hint_changed = Signal()
    use_changed = Signal()  # another tool was chosen, or the canvas was shown or hidden

    def __init__(self) -> None:
        super().__init__()
        self.overlay = Overlay(())
        self.shapes: list[Shape] = []
        self.selected: list[int] = []
        self.mask_indices: NDArray[np.uint8] | None = None
        self.label = ""  # the class that new objects and the brush get; empty while the project has none
        self.rotates = False  # whether every object is a rotated box
        self.point_names: list[str] = []
        self.labels_shown = True
        self.ready = False  # false while the picture on show is not yet the sample's
        self.message = ""
        self.pointer: QPointF | None = None
        self.layers: list[Callable[[QPainter], None]] = []  # painted over the labels, and hidden with them
        self.tool, self.keys = Tool(self), KeyboardPointer(self)
        self._colours: NDArray[np.uint32] | None = None
        self._unnamed: list[Shape] = []  # on show while its class is asked for
        self._layer: tuple[object, QPixmap] = None, QPixmap()  # the unselected objects, and all that they depend on
        self.setAccessibleName("Image")

    def set_tool(self, tool: Tool) -> None:
        self.tool.finish()
        self.tool = tool
        self.setCursor(tool.cursor)
        self.use_changed.emit()
        self.hint_changed.emit()
        self.update()

    def set_shapes(self, shapes: list[Shape]) -> None:
        same = len(shapes) == len(self.shapes)
        self.shapes = list(shapes)
        self.select(self.selected if same else [])

    def set_mask(self, numbers: NDArray[np.uint8] | None, colours: NDArray[np.uint32] | None) -> None:
        self.mask_indices, self._colours = numbers, colours
        self.update()

    def draw_on_mask(self, area: QRectF, draw: Callable[[NDArray[np.uint8]], object]) -> None:
        """Let `draw` change the mask, within `area`."""
        indices, colours = self._mask()
        draw(indices)
        dirty: QRect = area.toAlignedRect().adjusted(-2, -2, 2, 2) & self.image.rect()
        part = np.s_[dirty.top() : dirty.bottom() + 1, dirty.left() : dirty.right() + 1]
        colours[part] = mask_colours(indices[part])
        self.update()

    def fill_mask(self, patch: Patch, label: str) -> None:
        if (number := self.class_number(label)) is not None:
            (indices, colours), index = self._mask(), np.array(number, np.uint8)
            np.copyto(patch.of(indices), index, where=patch.inside)
            np.copyto(patch.of(colours), mask_colours(index), where=patch.inside)
            self.update()
            self.mask_edited.emit()

    def class_number(self, label: str) -> int | None:
        """Its value in the mask."""
        classes = self.overlay.classes[:IGNORE]
        return classes.index(label) if label in classes else None

    def ensure_class(self) -> bool:
        """Ask for a class if there is none to draw with, and return whether there is one now."""
        if not self.label:
            self.class_needed.emit()
        return bool(self.label)

    def select(self, rows: Iterable[int]) -> None:
        self.selected = sorted(rows)
        self.selection_changed.emit()
        self.update()

    def shape_at(self, point: QPointF, by_box: bool = False) -> int | None:
        """The smallest object there, so that one inside another can be reached."""
        hits = [
            (box_area(shape), row)
            for row, shape in enumerate(self.shapes if self.labels_shown else ())
            if (box_of(shape).contains(point) if by_box else self.is_on(shape, point))
        ]
        return min(hits)[1] if hits else None

    def is_on(self, shape: Shape, point: QPointF) -> bool:
        return touches(shape, self.image_size(), point, _TOUCH / self.scale)

    def translated(self, shapes: list[Shape], dx: float, dy: float) -> list[Shape]:
        return (rotation.translated if self.rotates else geometry.translated)(shapes, dx, dy, self.image_size())

    def add(self, shape: Shape, title: str) -> None:
        if not geometry.has_area(shape):
            return
        shape = as_rotated(shape, *self.image_size()) if self.rotates else shape
        self._unnamed = [shape]
        label = shape.label or (self.label if self.ensure_class() else "")
        self._unnamed = []
        self.update()
        if label:
            self.shapes.append(replace(shape, label=label))
            self.select([len(self.shapes) - 1])
            self.shapes_edited.emit(title)

    def update_selected(self, title: str, **changes: object) -> None:
        """Change fields of the selected objects."""
        self._replace(title, [replace(self.shapes[row], **changes) for row in self.selected])  # type: ignore[arg-type]

    def remove_selected(self) -> None:
        if self.selected and self.ready:
            self.tool.cancel()
            self.shapes = [shape for row, shape in enumerate(self.shapes) if row not in self.selected]
            self.select([])
            self.shapes_edited.emit("Remove objects")

    def paint_mask(self, painter: QPainter) -> None:
        if self._colours is not None:
            painter.drawImage(self.view().mapRect(QRectF(self.image.rect())), as_layer(self._colours))

    def paint_status(self, painter: QPainter, text: str, fraction: float | None) -> None:
        """Draw a line of text over the top of the image, with a progress bar if `fraction` is given."""
        set_font(painter, 12, QFont.Weight.Medium)
        pill = QRectF(0, 0, painter.fontMetrics().horizontalAdvance(text) + 28, 30)
        pill.moveCenter(QPointF(self.width() / 2, 38))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(18, 20, 28, 220))
        painter.drawRoundedRect(pill.adjusted(0, 0, 0, 0 if fraction is None else 6), 8, 8)
        if fraction is not None:
            for share, alpha in ((1, 60), (fraction, 255)):
                bar = QRectF(pill.left() + 14, pill.bottom() - 4, (pill.width() - 28) * share, 3)
                painter.fillRect(bar, QColor(255, 255, 255, alpha))
        painter.setPen(Qt.GlobalColor.white)
        painter.drawText(pill, Qt.AlignmentFlag.AlignCenter, text)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent) and self.tool.undoes(event):
            event.accept()
            return True
        return super().event(event)

    def showEvent(self, event: QShowEvent) -> None:
        self.use_changed.emit()

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():  # a window that is minimised goes on
            self.tool.finish()
            self.use_changed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint_image(painter)
            if self.message:
                painter.setPen(theme.colour("muted"))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect().adjusted(40, 0, -40, 0), flags, self.message)
                return
            if self.labels_shown:
                self._paint_labels(painter)
                for layer in self.layers:
                    layer(painter)
            self.tool.paint(painter)
            self.keys.paint(painter)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if self._uses_tool(event.button()):
            self.tool.press(self.to_image(event.position()), event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        if self._uses_tool(event.button()):
            self.tool.double_click(self.to_image(event.position()), event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        if event.spontaneous():
            self.keys.dismiss()
        self.pointer = self.to_image(event.position())
        if self._uses_tool(event.buttons()):
            self.tool.drag(self.pointer, event)
        else:
            self.tool.hover(self.pointer)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._uses_tool(event.button()):
            self.tool.release(self.to_image(event.position()))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointer = None
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Key.Key_Backspace if self.tool.undoes(event) else event.key()
        self.update()
        if self.tool.handle_key(key) or self.keys.handle_press(event):
            return
        if key == Key.Key_Escape and self.tool.active:
            self.tool.cancel()
        elif key == Key.Key_Escape and self.keys.place is not None:
            self.keys.dismiss()
            self.pointer = None
        elif key == Key.Key_Escape and self.selected:
            self.select([])
        elif key in (Key.Key_Delete, Key.Key_Backspace):
            self.remove_selected()
        elif key in ARROWS and self.selected:
            self._nudge(*ARROWS[key], event.modifiers())
        elif key in ARROWS and event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.pan(QPointF(*ARROWS[key]) * -60)
        elif key in TURNS and self.rotates and self.selected:
            degrees = TURNS[key] * (10 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
            turned = [rotation.turned(self.shapes[row], degrees, self.image_size()) for row in self.selected]
            self._replace("Turn objects", turned)
        elif key == Key.Key_N and self.shapes:
            self.select([(max(self.selected, default=-1) + 1) % len(self.shapes)])
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.select(range(len(self.shapes)))
        else:
            super().keyPressEvent(event)

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        self.keys.handle_release(event)

    def _mask(self) -> tuple[NDArray[np.uint8], NDArray[np.uint32]]:
        if self.mask_indices is None or self._colours is None:
            shape = self.image_size()[::-1]
            self.mask_indices, self._colours = np.zeros(shape, np.uint8), np.zeros(shape, np.uint32)
        return self.mask_indices, self._colours

    def _uses_tool(self, buttons: Qt.MouseButton) -> bool:
        self.update()
        return self.ready and bool(buttons & Qt.MouseButton.LeftButton)

    def _nudge(self, dx: int, dy: int, modifiers: Qt.KeyboardModifier) -> None:
        step = 10 if modifiers & Qt.KeyboardModifier.ControlModifier else 1
        shapes, by = [self.shapes[row] for row in self.selected], (dx * step, dy * step, self.image_size())
        if not modifiers & Qt.KeyboardModifier.ShiftModifier:
            self._replace("Move objects", self.translated(shapes, *by[:2]))
        elif self.rotates:
            self._replace("Resize objects", [rotation.grown(shape, *by) for shape in shapes])
        else:
            self._replace("Resize objects", [geometry.resized(shape, (2, 3), *by) for shape in shapes])

    def _replace(self, title: str, shapes: list[Shape]) -> None:
        if self.ready and shapes != [self.shapes[row] for row in self.selected] and all(map(geometry.has_area, shapes)):
            for row, shape in zip(self.selected, shapes, strict=True):
                self.shapes[row] = shape
            self.select(self.selected)
            self.shapes_edited.emit(title)

    def _paint_labels(self, painter: QPainter) -> None:
        view, size = self.view(), self.image_size()
        self.paint_mask(painter)
        chosen = [self.shapes[row] for row in self.selected] + self._unnamed
        others = [shape for row, shape in enumerate(self.shapes) if row not in self.selected]
        if others:
            painter.drawPixmap(0, 0, self._layer_of(others))
        for line in (1.5, 2.5):  # twice, which also deepens their tint
            self.overlay.paint(painter, chosen, size, view, line)
        set_font(painter, 11, QFont.Weight.Medium)
        named = chosen + (others if len(others) <= _MAX_NAMED else [])
        tags = [self.overlay.tag(shape, size, view) for shape in named]
        tags[1:1] = self._point_tags(chosen[0]) if len(chosen) == 1 else []
        paint_tags(painter, tags, len(chosen), QRectF(self.rect()))

    def _layer_of(self, shapes: list[Shape]) -> QPixmap:
        """It is kept while the pointer or the selected objects move, since hundreds of outlines take long to draw."""
        key = shapes, self.view(), self.size(), self.devicePixelRatioF(), self.overlay
        if key != self._layer[0]:
            layer, seen = QPixmap(self.size() * self.devicePixelRatioF()), self.visible_part()
            layer.setDevicePixelRatio(self.devicePixelRatioF())
            layer.fill(Qt.GlobalColor.transparent)
            with QPainter(layer) as painter:
                in_view = (shape for shape in shapes if shape.points or box_of(shape).intersects(seen))
                self.overlay.paint(painter, in_view, self.image_size(), self.view())
            self._layer = key, layer
        return self._layer[1]

    def _point_tags(self, shape: Shape) -> list[tuple[QRectF, str, QColor]]:
        """A name that would hide another keypoint or name is left out, until the user zooms in."""
        return [
            (QRectF(-1, -6, 12, 12).translated(self.view().map(QPointF(x, y))), name, theme.class_colour(number))
            for number, ((x, y, seen), name) in enumerate(zip(shape.points or (), self.point_names, strict=False))
            if seen
        ]
