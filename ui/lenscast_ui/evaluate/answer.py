"""A picture, with where the model looked, and the model's scores for it."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QWidget

from lenscast_ui.dataset.overlay import as_image
from lenscast_ui.theme import theme

_BAR, _MOST_BARS = 28, 4


def heated(pixels: NDArray[np.uint8], heat: NDArray[np.float32]) -> NDArray[np.uint8]:
    """The picture, tinted from blue where `heat` is 0 to red where it is 1."""
    smooth = cv2.resize(np.asarray(heat, np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((smooth * 235).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]  # its own colours would read as heat
    return (0.52 * grey + 0.48 * colours).astype(np.uint8)


class Picture(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setMinimumHeight(100)

    def show_pixels(self, pixels: NDArray[np.uint8] | None) -> None:
        self.image = QImage() if pixels is None else as_image(pixels)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 8, 8)
        size = QSizeF(self.image.size()).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        corner = QPointF(self.width() - size.width(), self.height() - size.height()) / 2
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillPath(outline, theme.colour("sunken"))
            painter.setClipPath(outline)
            painter.drawImage(QRectF(corner, size), self.image)


class Scores(QWidget):
    """Bars for the likeliest classes. The sample's label is always among them."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: list[tuple[str, float]] = []
        self._label: str | None = None

    def show_scores(self, scores: dict[str, float], label: str | None = None) -> None:
        ranked = sorted(scores, key=lambda name: -scores[name])[:_MOST_BARS]
        if label in scores and label not in ranked:
            ranked[-1] = label
        self.bars, self._label = [(name, scores[name]) for name in ranked], label
        self.setAccessibleName(", ".join(f"{name} {score:.0%}" for name, score in self.bars))
        if self.bars:  # an answer that is on its way keeps the room of the last
            self.setFixedHeight(_BAR * len(self.bars))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for number, (name, score) in enumerate(self.bars):
                line = QRectF(0, number * _BAR, self.width(), _BAR - 10)
                mark = " (label)" if name == self._label else ""
                room = self.width() - self.fontMetrics().horizontalAdvance(f"{mark} 100.0%")
                painter.setPen(theme.colour("muted" if number else "text"))
                painter.drawText(line, self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, room) + mark)
                painter.drawText(line, Qt.AlignmentFlag.AlignRight, f"{score:.1%}")
                painter.setPen(Qt.PenStyle.NoPen)
                for share, colour in ((1, "border"), (score, "faint" if number else "accent")):
                    painter.setBrush(theme.colour(colour))
                    painter.drawRoundedRect(QRectF(0, line.bottom() + 1, self.width() * share, 4), 2, 2)
