"""Curves with smoothing, a log scale, zoom and a cursor."""

import math
from dataclasses import dataclass

import numpy as np
import pyqtgraph as pg
from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QCheckBox, QSlider, QStackedLayout, QWidget

from lenscast.runtime.review import metric_text, number_text
from lenscast_ui.theme import theme
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.plot import Plot
from lenscast_ui.widgets.series import Series
from lenscast_ui.widgets.text import Line, Text

_FRAME_MS = 30
_MOST_MARKS = 60


@dataclass
class _Curve:
    series: Series
    colour: QColor
    marks: bool
    raw: pg.PlotDataItem
    line: pg.PlotDataItem


class CurvePlot(QWidget):
    """The wheel zooms, a drag pans, and a double click or Home shows all. The arrow keys move the cursor."""

    cursor_moved = Signal(object)  # x, or None

    def __init__(self, title: str, when_empty: str = "Nothing to draw yet") -> None:
        super().__init__()
        self.curves: dict[str, _Curve] = {}
        self.x_name, self._smoothing, self._log, self._zoomed = "step", 0.0, False, False
        self._cursor: float | None = None
        self.metric = ""  # its name, if the values are those of one
        self.title, self.legend, self.plot = Line("", "strong"), _Legend(), Plot()
        self._timer = QTimer(self, singleShot=True, interval=_FRAME_MS)
        self._timer.timeout.connect(self.redraw)
        self._rule = pg.InfiniteLine()
        self._rule.hide()
        self._view = self.plot.getViewBox()
        self._view.setMouseEnabled(True, False)
        self._view.disableAutoRange()
        self._view.sigRangeChangedManually.connect(self._zoom)
        self._view.sigResized.connect(self._later)
        self.plot.addItem(self._rule, ignoreBounds=True)
        self._kept = pg.ScatterPlotItem(size=13, brush=None)
        self._kept.setZValue(1)
        self._kept_at: tuple[float, float] | None = None
        self.plot.addItem(self._kept, ignoreBounds=True)
        self.plot.getAxis("left").setWidth(50)
        self.plot.getAxis("left").tickStrings = self._value_ticks
        self.plot.getAxis("bottom").tickStrings = self._step_ticks
        self.placeholder = Text(when_empty, "caption", wrap=True, centred=True)
        self.placeholder.setProperty("placeholder", True)
        self._stack = QStackedLayout()
        self._stack.addWidget(self.placeholder)
        self._stack.addWidget(self.plot)
        self.plot.viewport().installEventFilter(self)
        self.plot.setMinimumHeight(70)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(column(row(self.title, (self.legend, 1), gap=12), (self._stack, 1), gap=2))
        self.set_title(title)
        theme.changed.connect(self._later)
        self._later()

    def set_title(self, title: str) -> None:
        self.title.setText(title)
        self.setAccessibleName(title)

    def set_curve(self, name: str, x: ArrayLike = (), y: ArrayLike = (), colour: int = 0, marks: bool = False) -> None:
        """`marks` is for a few points that each count, such as validations: they are dotted and never smoothed."""
        self.remove(name)
        self.curves[name] = _Curve(Series(), theme.class_colour(colour), marks, self.plot.plot(), self.plot.plot())
        self.extend(name, x, y)

    def extend(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        self.curves[name].series.extend(x, y)
        self._later()

    def ring(self, x: float, y: float) -> None:
        """Mark one point, such as the validation whose model is kept."""
        self._kept_at = x, y
        self._later()

    def cut_after(self, x: float) -> None:
        if self._kept_at and self._kept_at[0] > x:
            self._kept_at = None
        for curve in self.curves.values():
            curve.series.cut_after(x)
        self._later()

    def remove(self, name: str) -> None:
        if curve := self.curves.pop(name, None):
            self.plot.removeItem(curve.raw)
            self.plot.removeItem(curve.line)
            self._later()

    def clear(self) -> None:
        for name in list(self.curves):
            self.remove(name)
        self._zoomed, self._kept_at = False, None

    def set_smoothing(self, amount: float) -> None:
        self._smoothing = amount
        self._later()

    def set_log(self, log: bool) -> None:
        self._log = log
        self._later()

    def set_cursor(self, x: float | None) -> None:
        """With None, the legend gives each curve's last value."""
        self._cursor = x
        filled = {name: curve for name, curve in self.curves.items() if curve.series}
        entries: list[tuple[QColor | None, str]] = []
        for name, curve in filled.items():
            value = curve.series.y[-1 if x is None else curve.series.nearest(x)]
            entries.append((curve.colour, f"{name}  {metric_text(self.metric, value)}"))
        if x is not None and filled:
            x = min((c.series.x[c.series.nearest(x)] for c in filled.values()), key=lambda at: abs(at - x))
            entries.insert(0, (None, f"{self.x_name} {number_text(x)}"))
            self._rule.setPos(x)
        self._rule.setVisible(x is not None and bool(filled))
        self.legend.show_entries(entries)

    def redraw(self) -> None:
        filled = [curve.series for curve in self.curves.values() if curve.series]
        self._stack.setCurrentIndex(1 if filled else 0)
        if not self._zoomed:
            left = min((series.x[0] for series in filled), default=0)
            right = max((series.x[-1] for series in filled), default=100)
            self._view.setXRange(left, right if right > left else left + 1, padding=0.015)
        drawn = np.concatenate([[], *(self._draw(curve) for curve in self.curves.values())])
        drawn = drawn[np.isfinite(drawn)]
        low, high = (drawn.min(), drawn.max()) if len(drawn) else (0, 1)
        margin = 0.12 * (high - low) or 0.05 * abs(high) or 1
        self.plot.getAxis("left").setLogMode(self._log)
        self.plot.getAxis("left").setStyle(maxTickLevel=int(self._log and high - low < 2))
        self._view.setYRange(low - margin, high + margin, padding=0)
        x, y = np.array([self._kept_at] if self._kept_at else []).reshape(-1, 2).T
        self._kept.setData(x, self._scaled(y), pen=pg.mkPen(theme.colour("text"), width=1.2))
        self._rule.setPen(pg.mkPen(theme.colour("faint"), style=Qt.PenStyle.DashLine))
        self.set_cursor(self._cursor)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._move_cursor(None)
        elif event.type() == QEvent.Type.MouseButtonDblClick:
            self._show_all()
        elif isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseMove:
            self._move_cursor(self._view.mapSceneToView(self.plot.mapToScene(event.position().toPoint())).x())
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        left, right = self._view.viewRange()[0]
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            stride = (right - left) / (50 if event.key() == Qt.Key.Key_Right else -50)
            self._move_cursor(min(max((right if self._cursor is None else self._cursor) + stride, left), right))
        elif event.key() == Qt.Key.Key_Home:
            self._move_cursor(None)
            self._show_all()
        else:
            super().keyPressEvent(event)

    def _draw(self, curve: _Curve) -> np.ndarray:
        """Gives the heights that it drew."""
        view = (*self._view.viewRange()[0], max(int(self._view.width()), 50))
        x, y = curve.series.outline(*view)
        y, faded = self._scaled(y), QColor(curve.colour)
        faded.setAlphaF(0.3)
        if self._smoothing and not curve.marks and len(x) > 2:
            curve.raw.setData(x, y, pen=pg.mkPen(faded), connect="finite")
            x, means = curve.series.smoothed(*view, self._smoothing)
            heights, width = self._scaled(means), 2
        else:
            curve.raw.setData([], [])
            heights, width = y, 2 if len(x) < view[2] / 2 else 1  # Qt is slow at wide lines that zigzag
        dotted = (curve.marks or len(x) == 1) and len(x) <= _MOST_MARKS
        dots = {"symbol": "o" if dotted else None, "symbolSize": 6, "symbolPen": None, "symbolBrush": curve.colour}
        curve.line.setData(
            x, heights, pen=pg.mkPen(curve.colour, width=width), connect="finite", antialias=True, **dots
        )
        return y

    def _value_ticks(self, values: list[float], *_: float) -> list[str]:
        texts = [metric_text(self.metric, 10**value if self._log else value) for value in values]
        return [text.replace(".0%", "%") for text in texts]

    def _step_ticks(self, values: list[float], *_: float) -> list[str]:
        return [number_text(value) if value % 1 == 0 or self.x_name != "step" else "" for value in values]

    def _scaled(self, y: np.ndarray) -> np.ndarray:
        return np.log10(np.where(y > 0, y, math.nan)) if self._log else y

    def _move_cursor(self, x: float | None) -> None:
        self.set_cursor(x)
        self.cursor_moved.emit(x)

    def _zoom(self) -> None:
        self._zoomed = True
        self._later()

    def _show_all(self) -> None:
        self._zoomed = False
        self._later()

    def _later(self) -> None:
        if not self._timer.isActive():
            self._timer.start()


class CurveControls(QWidget):
    """The smoothing and the scale of some plots, whose cursors then move together."""

    def __init__(self, *plots: CurvePlot, unsmoothed: tuple[CurvePlot, ...] = ()) -> None:
        super().__init__()
        self._plots, self._unsmoothed = plots, unsmoothed
        self.smoothing = QSlider(Qt.Orientation.Horizontal, maximum=100, value=50, singleStep=5)
        self.smoothing.setFixedWidth(96)
        self.smoothing.setAccessibleName("Smoothing")
        self.log = QCheckBox("Log scale")
        self.smoothing.valueChanged.connect(self._apply)
        self.log.toggled.connect(self._apply)
        self.setLayout(row(Text("Smoothing", "muted"), self.smoothing, 8, self.log))
        for plot in plots:
            for other in set(plots) - {plot}:
                plot.cursor_moved.connect(other.set_cursor)
        self._apply()

    def _apply(self) -> None:
        for plot in self._plots:
            plot.set_smoothing(0 if plot in self._unsmoothed else self.smoothing.value() / 100)
            plot.set_log(self.log.isChecked())


class _Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[QColor | None, str]] = []
        self.setMinimumHeight(22)
        font = self.font()
        font.setPixelSize(12)
        self.setFont(font)

    def show_entries(self, entries: list[tuple[QColor | None, str]]) -> None:
        self.entries = entries
        self.setAccessibleName(", ".join(text for _, text in entries))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        """From the right; where room is short, names lose their middles and the values stay."""
        metrics, right = self.fontMetrics(), self.width() - 10.0
        crowded = sum(metrics.horizontalAdvance(text) + 26 for _, text in self.entries) > right + 14
        room = int(right / len(self.entries)) - 22 if crowded else self.width()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for colour, text in reversed(self.entries):
                text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, room)
                right -= (width := metrics.horizontalAdvance(text))
                painter.setPen(theme.colour("muted"))
                painter.drawText(QRectF(right, 0, width + 2, self.height()), Qt.AlignmentFlag.AlignVCenter, text)
                if colour:
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(colour)
                    painter.drawEllipse(QPointF(right - 8, self.height() / 2), 3.5, 3.5)
                right -= 22 if crowded else 26
