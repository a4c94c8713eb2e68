"""Draws an anomaly model's heat map over an image. Everything here is safe to call from any thread."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage, QPainter, QTransform

from lenscast.runs.anomalies import stored_heat
from lenscast.runs.run import Run
from lenscast.runtime.decoders.tiles import Region
from lenscast.runtime.drawing import heat_colours

_SIDE = 448  # pixels; scores are interpolated before they are coloured, or each cell would show


def heat_image(heat: NDArray[np.floating], threshold: float) -> QImage:
    """`heat` is (H, W), from 0 to 1. The result is transparent where the picture looks good."""
    scale = _SIDE / max(heat.shape)
    height, width = (max(1, round(scale * side)) for side in heat.shape)
    pixels = heat_colours(cv2.resize(heat, (width, height), interpolation=cv2.INTER_LINEAR), threshold)
    return QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGBA8888).copy()


def paint_heat(painter: QPainter, picture: QRectF, heat: QImage, region: Region | None) -> None:
    """`heat` covers the region of interest of the picture that is drawn in `picture`."""
    left, top, right, bottom = region or (0, 0, 1, 1)
    to_picture = QTransform.fromTranslate(picture.left(), picture.top()).scale(picture.width(), picture.height())
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(to_picture.mapRect(QRectF(left, top, right - left, bottom - top)), heat)


@dataclass(frozen=True, slots=True)
class HeatOverlay:
    """The heat map that a run stored for a validation sample."""

    run: Run
    sample: int
    region: Region | None
    threshold: float

    def image(self) -> QImage:
        heat = stored_heat(self.run, self.sample)
        return QImage() if heat is None else heat_image(heat, self.threshold)

    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        paint_heat(painter, QRectF(painter.window()), self.image(), self.region)
