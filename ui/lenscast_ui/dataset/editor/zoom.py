"""An image view that pans, and zooms at the pointer."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QMouseEvent, QPainter, QResizeEvent, QTransform, QWheelEvent
from PySide6.QtWidgets import QWidget

from lenscast_ui.theme import theme

ZOOM_STEP = 1.25
_MAX_ZOOM, _MAX_AUTO_ZOOM, _MARGIN = 64, 3.5, 14
_PANNING = Qt.MouseButton.RightButton | Qt.MouseButton.MiddleButton


class ZoomView(QWidget):
    zoomed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.image = self._reduced = QImage()
        self.scale, self._offset = 1.0, QPointF()
        self._fitted = True
        self._tone = 0.0, 0.0  # brightness and contrast
        self._drag_origin = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(200, 160)

    def set_image(self, image: QImage, reduced: QImage) -> None:
        """`reduced` is a smaller copy, which does not alias. An image of the same size keeps the zoom."""
        self._fitted |= image.size() != self.image.size()
        self.image, self._reduced = image, reduced
        if self._fitted:
            self.fit()
        self.update()

    def set_tone(self, brightness: float, contrast: float) -> None:
        """Change how the image is shown. Each is from -1 to 1, and 0 leaves it as it is."""
        self._tone = brightness, contrast
        self.update()

    def image_size(self) -> tuple[int, int]:
        return self.image.width(), self.image.height()

    def view(self) -> QTransform:
        """From the image's pixels to the widget's."""
        return QTransform.fromTranslate(self._offset.x(), self._offset.y()).scale(self.scale, self.scale)

    def to_image(self, point: QPointF) -> QPointF:
        return (point - self._offset) / self.scale

    def inside(self, point: QPointF) -> QPointF:
        """Clamp a point to the image."""
        return QPointF(min(max(point.x(), 0), self.image.width()), min(max(point.y(), 0), self.image.height()))

    def visible_part(self) -> QRectF:
        """In the image's pixels."""
        return self.view().inverted()[0].mapRect(QRectF(self.rect())) & QRectF(self.image.rect())

    def fit(self) -> None:
        self._fitted = True
        self._place(self._fitting_scale(), QPointF())

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        at = QRectF(self.rect()).center() if at is None else at
        least = min(self._fitting_scale(), 1)
        scale = min(max(self.scale * factor, least), _MAX_ZOOM)
        self._fitted = scale == self._fitting_scale()
        self._place(scale, at - self.to_image(at) * scale)

    def show_part(self, part: QRectF) -> None:
        """Zoom until `part` fills about a third of the view. If it is large, show the whole image."""
        room = min(self.width() / max(part.width(), 1), self.height() / max(part.height(), 1))
        scale = min(room / 3, _MAX_AUTO_ZOOM)
        if scale <= self._fitting_scale():
            self.fit()
        else:
            self._fitted = False
            self._place(scale, QRectF(self.rect()).center() - part.center() * scale)

    def pan(self, by: QPointF) -> None:
        self._place(self.scale, self._offset + by)

    def paint_image(self, painter: QPainter) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.colour("sunken"))
        painter.drawRoundedRect(self.rect(), 8, 8)
        if not any(self._tone) or self.image.isNull():
            self._draw_pixels(painter)
            return
        # Only the pixels on the screen are changed, so a slider is as quick on a large image as on a small one.
        shown = self.view().mapRect(self.visible_part()).toRect()
        layer = QImage(shown.size() * self.devicePixelRatioF(), QImage.Format.Format_RGB32)
        if layer.isNull():
            return
        layer.setDevicePixelRatio(self.devicePixelRatioF())
        layer.fill(theme.colour("sunken"))
        with QPainter(layer) as onto_layer:
            onto_layer.translate(-shown.topLeft())
            self._draw_pixels(onto_layer)
        _change_tone(np.frombuffer(layer.bits(), np.uint8).reshape(layer.height(), -1, 4), *self._tone)
        painter.drawImage(shown.topLeft(), layer)

    def _draw_pixels(self, painter: QPainter) -> None:
        # Whoever zooms far in wants to see the pixels; a small picture that only fills the window reads better smooth.
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self._fitted or self.scale < 4)
        area = self.view().mapRect(QRectF(self.image.rect()))
        small = area.width() * self.devicePixelRatioF() <= self._reduced.width()
        painter.drawImage(area, self._reduced if small else self.image)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.fit() if self._fitted else self.pan(QPointF())

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom(ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._drag_origin = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & _PANNING:
            self.drag_view(event)

    def drag_view(self, event: QMouseEvent) -> None:
        self.pan(event.position() - self._drag_origin)
        self._drag_origin = event.position()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Plus, Qt.Key.Key_Equal, Qt.Key.Key_Minus):
            self.zoom(1 / ZOOM_STEP if event.key() == Qt.Key.Key_Minus else ZOOM_STEP)
        elif event.key() == Qt.Key.Key_F:
            self.fit()
        else:
            super().keyPressEvent(event)

    def _fitting_scale(self) -> float:
        room = QSizeF(self.size()) - QSizeF(2 * _MARGIN, 2 * _MARGIN)
        return min(room.width() / max(self.image.width(), 1), room.height() / max(self.image.height(), 1), _MAX_ZOOM)

    def _place(self, scale: float, offset: QPointF) -> None:
        """Set the zoom and offset. A side that fits is centred, and a longer one cannot be dragged out of view."""

        def clamped(start: float, length: float, room: int) -> float:
            return (room - length) / 2 if length <= room else min(max(start, room - length - _MARGIN), _MARGIN)

        self.scale = scale
        left = clamped(offset.x(), self.image.width() * scale, self.width())
        self._offset = QPointF(left, clamped(offset.y(), self.image.height() * scale, self.height()))
        self.zoomed.emit()
        self.update()


def _change_tone(pixels: NDArray[np.uint8], brightness: float, contrast: float) -> None:
    """Change BGRA pixels in place. Brightness is a gamma, which clips nothing. Contrast spreads the levels about
    their mean, so that it also works on a dark or a bright part."""
    levels = 255 * np.linspace(0, 1, 256) ** (4**-brightness)
    mean = levels[pixels[::8, ::8, :3]].mean()
    table = np.full((1, 256, 4), 255, np.uint8)
    table[0, :, :3] = ((levels - mean) * 8**contrast + mean).round().clip(0, 255)[:, None]
    cv2.LUT(pixels, table, dst=pixels)
