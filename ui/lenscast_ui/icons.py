"""The SVG files of `lenscast_resources/icons`, drawn in a colour of the theme."""

import math
from functools import cache

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from lenscast_resources import FOLDER
from lenscast_ui.theme import theme


def paint_icon(painter: QPainter, name: str, area: QRectF, colour: str = "text") -> None:
    _drawing(name, theme.colour(colour).name()).render(painter, area)


def icon(name: str, colour: str = "text", size: int = 16, gap: int = 0) -> QIcon:
    """Return the icon in the current theme; call again on `theme.changed`. `gap` is padding on its right."""
    scales = frozenset(math.ceil(screen.devicePixelRatio()) for screen in QGuiApplication.screens())
    return _icon(name, theme.colour(colour).name(), theme.colour("faint").name(), size, gap, scales)


def dot(colour: QColor) -> QIcon:
    pixmap = QPixmap(48, 48)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawEllipse(12, 12, 26, 26)
    result = QIcon(pixmap)
    result.addPixmap(pixmap, QIcon.Mode.Selected)  # or the selection would tint it
    return result


@cache
def _icon(name: str, colour: str, disabled: str, size: int, gap: int, scales: frozenset[int]) -> QIcon:
    result = QIcon()
    for mode, tint in ((QIcon.Mode.Normal, colour), (QIcon.Mode.Disabled, disabled)):
        for scale in scales:
            pixmap = QPixmap((size + gap) * scale, size * scale)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                _drawing(name, tint).render(painter, QRectF(0, 0, size * scale, size * scale))
            result.addPixmap(pixmap, mode)
    return result


@cache
def _drawing(name: str, colour: str) -> QSvgRenderer:
    return QSvgRenderer((FOLDER / "icons" / f"{name}.svg").read_bytes().replace(b"currentColor", colour.encode()))
