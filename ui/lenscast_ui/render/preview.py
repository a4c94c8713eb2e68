"""The preview of a few rendered samples with their labels."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from lenscast.labels.sample import Sample
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide

_GAP, _LINE, _CAPTION = 12, 36, 20  # pixels


class RenderPreview(QWidget):
    """Lines are laid out in rows, as many as fit. Scenes are laid out in a 2 × 2 grid."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: Sequence[Sample] = []
        self._images: list[QImage] = []
        self.setMinimumSize(480, 340)
        self.setAccessibleName("Preview")

    def display(self, samples: Sequence[Sample]) -> None:
        self.samples, self._images = samples, [to_qimage(sample.image) for sample in samples]
        self.setEnabled(True)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(theme.colour("border"))
            painter.setBrush(theme.colour("surface"))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
            room = QRectF(self.rect()).adjusted(_GAP, _GAP, -_GAP, -_GAP)
            painter.setPen(theme.colour("muted"))
            painter.setOpacity(1 if self.isEnabled() else 0.25)  # it no longer shows what the settings say
            if not self.samples:
                painter.drawText(room, Qt.AlignmentFlag.AlignCenter, "Finding fonts…" * self.isEnabled())
            elif self.samples[0].text is None:
                self._paint_scenes(painter, room)
            else:
                self._paint_lines(painter, room)

    def _paint_lines(self, painter: QPainter, room: QRectF) -> None:
        left = [(image, sample.text or "") for image, sample in zip(self._images, self.samples, strict=True)]
        top = room.top()
        while left and top + _LINE + _CAPTION <= room.bottom() + _GAP / 2:
            x = room.left()
            for image, text in left.copy():
                width = min(image.width() * _LINE / image.height(), room.width())
                if x + width <= room.right():
                    left.remove((image, text))
                    painter.drawImage(QRectF(x, top, width, width * image.height() / image.width()), image)
                    caption = elide(painter.fontMetrics(), text, int(width) + _GAP - 2)
                    painter.drawText(
                        QRectF(x, top + _LINE, width + _GAP, _CAPTION), Qt.AlignmentFlag.AlignVCenter, caption
                    )
                    x += width + _GAP
            top += _LINE + _CAPTION + _GAP / 3

    def _paint_scenes(self, painter: QPainter, room: QRectF) -> None:
        width, height = self._images[0].width(), self._images[0].height()
        scale = min((room.width() - _GAP) / 2 / width, (room.height() - _GAP) / 2 / height)
        pen = QPen(theme.colour("accent"), 1.5)
        pen.setCosmetic(True)
        painter.setPen(pen)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for number, (image, sample) in enumerate(zip(self._images, self.samples, strict=True)):
            down, across = divmod(number, 2)
            step = QPointF((across - 1) * (width * scale + _GAP), (down - 1) * (height * scale + _GAP))
            painter.save()
            painter.translate(room.center() + step + QPointF(_GAP, _GAP) / 2)
            painter.scale(scale, scale)
            painter.drawImage(0, 0, image)
            for (quad,) in sample.polygons or ():
                painter.drawPolygon(QPolygonF([QPointF(x, y) for x, y in quad.tolist()]))
            painter.restore()
