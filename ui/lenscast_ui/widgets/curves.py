"""Curves with smoothing, a log scale, zoom and a cursor."""

import math
import time

from numpy.typing import ArrayLike
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QFontMetrics, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QCheckBox, QSlider, QStackedWidget, QWidget

from lenscast.runtime.metrics.review import metric_text, number_text
from lenscast_ui.theme import theme
from lenscast_ui.widgets.curve_canvas import CurveCanvas, PlotCurve
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.series import Series
from lenscast_ui.widgets.text import ElidedLabel, Text

_REDRAW_GAP = 0.025  # seconds
_GROWING_MS = 2000  # between drawings of a curve that grows, each of which takes the processor from training


class CurvePlot(QWidget):
    """The wheel zooms, a drag pans, and a double click or Home shows all. The arrow keys move the cursor."""

    cursor_moved = Signal(object)  # x, or None
    _last_redraw = 0.0  # all plots take turns, since several drawn at once would stall the window

    def __init__(self, title: str, when_empty: str = "No data yet") -> None:
        super().__init__()
        self.curves: dict[str, PlotCurve] = {}
        self.x_name, self.metric_name = "step", ""  # if the values are those of a metric
        self._smoothing, self._log, self._zoomed = 0.0, False, False
        self._cursor: float | None = None
        self._ring: tuple[float, float] | None = None
        self.title, self.legend = ElidedLabel("", "strong"), _Legend()
        self.canvas: CurveCanvas | None = None  # built when there is something to draw
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.redraw)
        self._growing = QTimer(self, singleShot=True, interval=_GROWING_MS)
        self._growing.timeout.connect(self._schedule_redraw)
        placeholder = Text(when_empty, "caption", wrap=True, centred=True)
        placeholder.setProperty("placeholder", True)
        placeholder.setMinimumHeight(70)
        self._stack = QStackedWidget()
        self._stack.addWidget(placeholder)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setLayout(column(row(self.title, (self.legend, 1), gap=12), (self._stack, 1), gap=2))
        self.set_title(title)
        theme.changed.connect(self._schedule_redraw)

    def set_title(self, title: str) -> None:
        self.title.setText(title)
        self.setAccessibleName(title)

    def set_curve(self, name: str, x: ArrayLike = (), y: ArrayLike = (), colour: int = 0, marks: bool = False) -> None:
        """`marks` is for a few points that each count, such as validations: they are dotted and never smoothed."""
        self.curves[name] = PlotCurve(Series(), theme.class_colour(colour), marks)
        self.extend(name, x, y)

    def extend(self, name: str, x: ArrayLike, y: ArrayLike) -> None:
        series = self.curves[name].series
        if not series:
            self._schedule_redraw()
        elif not self._growing.isActive():
            self._growing.start()
        series.extend(x, y)

    def ring(self, x: float, y: float) -> None:
        """Mark one point, such as the validation whose model is kept."""
        self._ring = x, y
        self._schedule_redraw()

    def cut_after(self, x: float) -> None:
        if self._ring and self._ring[0] > x:
            self._ring = None
        for curve in self.curves.values():
            curve.series.cut_after(x)
        self._schedule_redraw()

    def remove(self, name: str) -> None:
        del self.curves[name]
        self._schedule_redraw()

    def clear(self) -> None:
        self.curves, self._zoomed, self._ring = {}, False, None
        self._schedule_redraw()

    def set_smoothing(self, amount: float) -> None:
        self._smoothing = amount
        self._schedule_redraw()

    def set_log(self, log: bool) -> None:
        self._log = log
        self._schedule_redraw()

    def set_cursor(self, x: float | None) -> None:
        """With None, the legend gives each curve's last value."""
        self._cursor, filled = x, self._filled()
        entries: list[tuple[QColor | None, str]] = []
        for name, curve in filled.items():
            value = curve.series.y[-1 if x is None else curve.series.nearest(x)]
            text = "–" if math.isnan(value) else metric_text(self.metric_name, value)
            entries.append((curve.colour, f"{name}  {text}"))
        if x is not None and filled:
            x = min((c.series.x[c.series.nearest(x)] for c in filled.values()), key=lambda at: abs(at - x))
            entries.insert(0, (None, f"{self.x_name} {number_text(x)}"))
        if self.canvas:
            self.canvas.rule.setPos(x or 0)
            self.canvas.rule.setVisible(x is not None)
        self.legend.show_entries(entries)

    def redraw(self) -> None:
        filled = self._filled()
        if filled and not self.canvas:
            self._build_canvas()
            self._schedule_redraw()
            return
        self._stack.setCurrentIndex(1 if filled else 0)
        if filled and self.canvas:
            if not self._zoomed:
                left = min(curve.series.x[0] for curve in filled.values())
                right = max(curve.series.x[-1] for curve in filled.values())
                self.canvas.view.setXRange(left, right if right > left else left + 1, padding=0.025)
            self.canvas.draw(filled, self._smoothing, self._log, self._ring)
        self.set_cursor(self._cursor)

    def showEvent(self, event: QShowEvent) -> None:
        self._schedule_redraw()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._move_cursor(None)
        elif event.type() == QEvent.Type.MouseButtonDblClick:
            self._show_all()
        elif isinstance(event, QMouseEvent) and event.type() == QEvent.Type.MouseMove and self.canvas:
            self._move_cursor(self.canvas.view.mapSceneToView(self.canvas.mapToScene(event.position().toPoint())).x())
        return False

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.canvas:
            left, right = self.canvas.view.viewRange()[0]
            stride = (right - left) / (50 if event.key() == Qt.Key.Key_Right else -50)
            self._move_cursor(min(max((right if self._cursor is None else self._cursor) + stride, left), right))
        elif event.key() == Qt.Key.Key_Home:
            self._move_cursor(None)
            self._show_all()
        else:
            super().keyPressEvent(event)

    def _filled(self) -> dict[str, PlotCurve]:
        return {name: curve for name, curve in self.curves.items() if curve.series}

    def _build_canvas(self) -> None:
        self.canvas = canvas = CurveCanvas()
        canvas.left.text_of = lambda value: metric_text(self.metric_name, value).replace(".0%", "%")
        canvas.bottom.text_of = lambda x: "" if x % 1 and self.x_name == "step" else number_text(x)
        canvas.view.sigRangeChangedManually.connect(self._zoom)
        canvas.view.sigResized.connect(self._schedule_redraw)
        canvas.viewport().installEventFilter(self)
        self._stack.addWidget(canvas)

    def _move_cursor(self, x: float | None) -> None:
        self.set_cursor(x)
        self.cursor_moved.emit(x)

    def _zoom(self) -> None:
        self._zoomed = True
        self._schedule_redraw()

    def _show_all(self) -> None:
        self._zoomed = False
        self._schedule_redraw()

    def _schedule_redraw(self) -> None:
        if self.isVisible() and not self._timer.isActive():
            now = time.perf_counter()
            CurvePlot._last_redraw = max(CurvePlot._last_redraw, now) + _REDRAW_GAP
            self._timer.start(round(1000 * (CurvePlot._last_redraw - now)))


class CurveControls(QWidget):
    """The smoothing and the scale of some plots, whose cursors then move together."""

    def __init__(self, *plots: CurvePlot, unsmoothed: tuple[CurvePlot, ...] = ()) -> None:
        super().__init__()
        self._plots, self._unsmoothed = plots, unsmoothed
        self.smoothing = QSlider(Qt.Orientation.Horizontal)
        self.smoothing.setRange(0, 100)
        self.smoothing.setValue(50)
        self.smoothing.setSingleStep(5)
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


def legend_text(metrics: QFontMetrics, text: str, room: int) -> str:
    """Where room is short, the name loses its middle. The value, which follows two spaces, stays whole."""
    name, gap, value = text.rpartition("  ")
    room_for_name = room - metrics.horizontalAdvance(gap + value)
    return metrics.elidedText(name, Qt.TextElideMode.ElideMiddle, room_for_name) + gap + value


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
        """From the right."""
        metrics, right = self.fontMetrics(), self.width() - 10.0
        crowded = sum(metrics.horizontalAdvance(text) + 26 for _, text in self.entries) > right + 14
        room = int(right / len(self.entries)) - 22 if crowded else self.width()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for colour, text in reversed(self.entries):
                text = legend_text(metrics, text, room)
                right -= (width := metrics.horizontalAdvance(text))
                painter.setPen(theme.colour("muted"))
                painter.drawText(QRectF(right, 0, width + 2, self.height()), Qt.AlignmentFlag.AlignVCenter, text)
                if colour:
                    painter.setPen(Qt.PenStyle.NoPen)
                    painter.setBrush(colour)
                    painter.drawEllipse(QPointF(right - 8, self.height() / 2), 3.5, 3.5)
                right -= 22 if crowded else 26
