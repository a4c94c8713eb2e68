"""One picture, or several in the grid that shows them largest."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from lenscast_ui.theme import theme

_GAP, _CAPTION, _LEAST_CAPTIONED = 4, 15, 32  # pixels


class Pictures(QWidget):
    """Captions are left out where they would take the pictures' room."""

    def __init__(self, images: Sequence[QImage], captions: Sequence[str] = ()) -> None:
        super().__init__()
        self.images, self.captions = images, captions[: len(images)]
        font = self.font()
        font.setPixelSize(11)
        self.setFont(font)

    def paintEvent(self, event: QPaintEvent) -> None:
        grids = map(self._grid, range(1, len(self.images) + 1))
        grid = max(grids, key=lambda grid: sum(area.width() * area.height() for area, _ in grid), default=[])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("sunken"))
            painter.drawRoundedRect(QRectF(self.rect()), 6, 6)
            painter.setPen(theme.colour("text"))
            for image, (area, below), caption in zip_longest(self.images, grid, self.captions):
                size = (area.size() * self.devicePixelRatio()).toSize()  # painting alone would skip pixels
                painter.drawImage(area, image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation))
                if caption and below.height():
                    shown = self.fontMetrics().elidedText(caption, Qt.TextElideMode.ElideRight, int(below.width()))
                    painter.drawText(below, Qt.AlignmentFlag.AlignCenter, shown)

    def _grid(self, columns: int) -> list[tuple[QRectF, QRectF]]:
        """The place of each picture, and of its caption."""
        rows = math.ceil(len(self.images) / columns)
        width, height = (self.width() - _GAP) / columns - _GAP, (self.height() - _GAP) / rows - _GAP
        caption = _CAPTION if any(self.captions) and min(width, height) >= _LEAST_CAPTIONED else 0
        places = []
        for number, image in enumerate(self.images):
            size = QSizeF(image.size()).scaled(
                max(width, 1), max(height - caption, 1), Qt.AspectRatioMode.KeepAspectRatio
            )
            left = _GAP + number % columns * (width + _GAP)
            top = _GAP + number // columns * (height + _GAP) + (height - caption - size.height()) / 2
            area = QRectF(left + (width - size.width()) / 2, top, size.width(), size.height())
            places.append((area, QRectF(left, area.bottom(), width, caption)))
        return places
