"""Zoomable views of an image with its labelled and predicted marks, or with its heat map."""

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPen

from lenscast.runtime.decoders.tiles import Region, roi_window
from lenscast.runtime.metrics.evaluation import Mark
from lenscast_ui.dataset.editor.zoom import ZoomView
from lenscast_ui.dataset.overlay import box_area, shade_outside, shape_path, touches
from lenscast_ui.outcomes.heat import paint_heat
from lenscast_ui.outcomes.marks import OutcomeOverlay, matched_label

_CLICK_TOLERANCE = 4  # pixels within which a drag is still a click


class AnswerView(ZoomView):
    """An image that is dragged with any button, and is shaded where the model does not look."""

    def __init__(self) -> None:
        super().__init__()
        self.region: Region | None = None  # all that the model sees
        self.setAccessibleName("The picture with its labels and the model's answer")
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        self.setMinimumHeight(80)

    def paint_answer(self, painter: QPainter) -> None:
        raise NotImplementedError

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint_image(painter)
            if self.region:
                left, top, right, bottom = roi_window(self.region, *self.image_size())
                seen = QRectF(left, top, right - left, bottom - top)
                shade_outside(painter, self.view().mapRect(seen), self.view().mapRect(QRectF(self.image.rect())))
            if not self.image.isNull():
                self.paint_answer(painter)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.drag_view(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()


class HeatView(AnswerView):
    """An image under its heat map, with its labelled defects outlined and a frame around one finding."""

    def __init__(self) -> None:
        super().__init__()
        self.heat, self._whole, self._heat_shown = QImage(), False, True
        self._labels: list[Mark] = []
        self._frame: QRectF | None = None

    def show_heat(self, heat: QImage, whole: bool = False) -> None:
        """The map covers the region of interest, or with `whole` the entire image."""
        self.heat, self._whole = heat, whole
        self.update()

    def set_heat_shown(self, shown: bool) -> None:
        self._heat_shown = shown
        self.update()

    def show_labels(self, labels: list[Mark]) -> None:
        self._labels = [mark for mark in labels if mark.polygons]  # the others only say that the picture is bad
        self.update()

    def frame(self, box: QRectF | None) -> None:
        self._frame = box
        self.update()

    def paint_answer(self, painter: QPainter) -> None:
        view = self.view()
        if self._heat_shown:
            paint_heat(
                painter, view.mapRect(QRectF(self.image.rect())), self.heat, None if self._whole else self.region
            )
            for mark in self._labels:
                path = view.map(shape_path(mark))
                painter.strokePath(path, QPen(Qt.GlobalColor.white, 1.2))
        if self._frame:
            painter.setBrush(Qt.BrushStyle.NoBrush)
            for pen in (QPen(QColor(0, 0, 0, 110), 3.5), QPen(Qt.GlobalColor.white, 1.5)):
                painter.setPen(pen)
                painter.drawRoundedRect(view.mapRect(self._frame).adjusted(-3, -3, 3, 3), 3, 3)


class MarkView(AnswerView):
    picked = Signal(object)  # the mark that was clicked, or None

    def __init__(self) -> None:
        super().__init__()
        self.marked: OutcomeOverlay | None = None
        self.chosen: Mark | None = None

    def show_marks(self, marked: OutcomeOverlay | None) -> None:
        self.marked = marked
        self.update()

    def choose(self, mark: Mark | None) -> None:
        self.chosen = mark
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed = event.position()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.marked and (event.position() - self._pressed).manhattanLength() <= _CLICK_TOLERANCE:
            at, tolerance = self.to_image(event.position()), _CLICK_TOLERANCE / self.scale
            marks = [mark for mark, _ in self.marked.shown() if touches(mark, (0, 0), at, tolerance)]
            self.picked.emit(min(marks, key=box_area, default=None))

    def paint_answer(self, painter: QPainter) -> None:
        """Draw the marks. A selected mark and its matched label are emphasised."""
        view, chosen, marked = self.view(), self.chosen, self.marked
        if marked is None:
            return
        painter.setOpacity(0.35 if chosen else 1)
        marked.paint_marks(painter, view, 2.2)
        painter.setOpacity(1)
        label = chosen and matched_label(marked.outcome, chosen)
        emphasised = [(mark, labelled) for mark, labelled in marked.shown() if mark is chosen or mark is label][::-1]
        for mark, labelled in emphasised:
            marked.paint_mark(painter, mark, labelled, view, 3)
        marked.paint_tags(painter, view, 11, True, [m for m, _ in emphasised if m is chosen] if chosen else None)
