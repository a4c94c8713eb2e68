"""A pyqtgraph plot in the theme's colours."""

import html

import pyqtgraph as pg
from PySide6.QtCore import Qt

from lenscast_ui.theme import theme


class Plot(pg.PlotWidget):
    """Made to sit on a `Card`. It does not pan or zoom unless `setMouseEnabled` says so."""

    def __init__(self, x_label: str = "", y_label: str = "") -> None:
        super().__init__(background=None, enableMenu=False)
        self._labels = {"bottom": x_label, "left": y_label}
        self.setStyleSheet("background: transparent; border: none;")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setAntialiasing(True)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.showGrid(x=False, y=True, alpha=0.14)
        self.getPlotItem().setContentsMargins(0, 8, 10, 0)
        font = self.font()
        font.setPixelSize(11)
        for side in self._labels:
            axis = self.getAxis(side)
            axis.setStyle(tickFont=font, tickLength=0, tickTextOffset=6, maxTickLevel=0)
            axis.enableAutoSIPrefix(False)
            axis.setTickDensity(1.6 if side == "left" else 1)
        theme.changed.connect(self._recolour)
        self._recolour()

    def set_labels(self, x_label: str = "", y_label: str = "") -> None:
        self._labels = {"bottom": x_label, "left": y_label}
        self._recolour()

    def _recolour(self) -> None:
        for side, label in self._labels.items():
            axis = self.getAxis(side)
            axis.setPen(theme.colour("outline", 1 if side == "bottom" else 0))
            axis.setTickPen(theme.colour("muted"))
            axis.setTextPen(theme.colour("muted"))
            axis.setLabel(html.escape(label) or None, **{"color": theme.colour("muted").name(), "font-size": "11px"})
