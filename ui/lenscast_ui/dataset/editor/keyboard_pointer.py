"""A pointer that is moved by keyboard, for drawing without a mouse."""

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QApplication

from lenscast_ui.dataset.editor.zoom import ZoomView

ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_STRIDE, _ARM = 12, 7  # pixels of the screen
_LEFT, _NONE = Qt.MouseButton.LeftButton, Qt.MouseButton.NoButton


class KeyboardPointer:
    """Space shows the pointer, the arrows move it, and Space then clicks. Esc or the mouse hides it."""

    def __init__(self, view: ZoomView) -> None:
        self._view = view
        self.place: QPointF | None = None  # in the image's pixels
        self._held = False

    def handle_press(self, event: QKeyEvent) -> bool:
        view, key = self._view, event.key()
        if key == Qt.Key.Key_Space and self.place is None:
            self._move(view.to_image(QRectF(view.rect()).center()), event)
        elif key == Qt.Key.Key_Space:
            if not self._held:
                self._held = True
                self._send(QEvent.Type.MouseButtonPress, _LEFT, event)
        elif key in ARROWS and self.place is not None:
            stride = 1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else _STRIDE
            self._move(self.place + QPointF(*ARROWS[key]) * stride / view.scale, event)
        else:
            return False
        return True

    def handle_release(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self._held and not event.isAutoRepeat():
            self._held = False
            self._send(QEvent.Type.MouseButtonRelease, _LEFT, event)

    def dismiss(self) -> None:
        self.place, self._held = None, False

    def paint(self, painter: QPainter) -> None:
        if self.place is not None:
            at = self._view.view().map(self.place)
            for colour, width in ((QColor(0, 0, 0, 150), 3), (QColor("white"), 1.2)):  # shows on any picture
                painter.setPen(QPen(colour, width))
                for arm in (QPointF(_ARM, 0), QPointF(0, _ARM)):
                    painter.drawLine(at - arm, at + arm)

    def _move(self, place: QPointF, event: QKeyEvent) -> None:
        view = self._view
        self.place = view.inside(place)
        at = view.view().map(self.place)
        view.pan(QPointF(min(max(at.x(), 0), view.width()), min(max(at.y(), 0), view.height())) - at)
        self._send(QEvent.Type.MouseMove, _NONE, event)

    def _send(self, kind: QEvent.Type, button: Qt.MouseButton, cause: QKeyEvent) -> None:
        assert self.place is not None
        at, held = self._view.view().map(self.place), _LEFT if self._held else _NONE
        event = QMouseEvent(kind, at, self._view.mapToGlobal(at), button, held, cause.modifiers())
        QApplication.sendEvent(self._view, event)
