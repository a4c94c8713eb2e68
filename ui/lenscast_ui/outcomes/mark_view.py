"""A zoomable view of an image with its labelled and predicted marks."""

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QFont, QMouseEvent, QPainter, QPaintEvent

from lenscast.runtime.decoders.tiles import Region, roi_window
from lenscast.runtime.metrics.evaluation import Mark
from lenscast_ui.dataset.browse.cells import set_font
from lenscast_ui.dataset.editor.zoom import ZoomView
from lenscast_ui.dataset.overlay import box_of, paint_tags, shade_outside
from lenscast_ui.outcomes.marks import OutcomeOverlay, matched_label

_MAX_TAGS = 40  # marks
_CLICK_TOLERANCE = 4  # pixels within which a drag is still a click


class MarkView(ZoomView):
    picked = Signal(object)  # the mark that was clicked, or None

    def __init__(self) -> None:
        super().__init__()
        self.marked: OutcomeOverlay | None = None
        self.chosen: Mark | None = None
        self.region: Region | None = None  # all that the model sees
        self.setAccessibleName("The picture with its labels and the model's answer")
        self.setCursor(Qt.CursorShape.OpenHandCursor)

    def show_marks(self, marked: OutcomeOverlay | None) -> None:
        self.marked = marked
        self.update()

    def choose(self, mark: Mark | None) -> None:
        self.chosen = mark
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint_image(painter)
            if self.region:
                left, top, right, bottom = roi_window(self.region, *self.image_size())
                seen = QRectF(left, top, right - left, bottom - top)
                shade_outside(painter, self.view().mapRect(seen), self.view().mapRect(QRectF(self.image.rect())))
            if self.marked and not self.image.isNull():
                self._paint_marks(painter, self.marked)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons():
            self.drag_view(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self.marked and (event.position() - self._pressed).manhattanLength() <= _CLICK_TOLERANCE:
            at, tolerance = self.to_image(event.position()), _CLICK_TOLERANCE / self.scale
            marks = [
                m
                for m, _ in self.marked.shown()
                if box_of(m).adjusted(-tolerance, -tolerance, tolerance, tolerance).contains(at)
            ]
            self.picked.emit(min(marks, key=lambda mark: box_of(mark).width() * box_of(mark).height(), default=None))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.fit()

    def _paint_marks(self, painter: QPainter, marked: OutcomeOverlay) -> None:
        """Draw the marks. A selected mark and its matched label are emphasised."""
        view, style, shown, chosen = self.view(), marked.style, list(marked.shown()), self.chosen
        painter.setOpacity(0.35 if chosen else 1)
        marked.paint(painter, view, 1.6)
        painter.setOpacity(1)
        if chosen:
            label = matched_label(marked.outcome, chosen)
            shown = [(mark, labelled) for mark, labelled in shown if mark is chosen or mark is label]
            for mark, labelled in shown:
                marked.paint_mark(painter, mark, labelled, view, 2.4)
            named = [mark for mark, _ in shown if mark is chosen]
        else:  # the tag of what was found also stands for its label
            alone = [mark for mark, labelled in shown if not (labelled and style.found) or mark.verdict == "missed"]
            named = list(filter(style.emphasises, alone))
        tags = [(view.mapRect(box_of(mark)), _name(mark), style.colour(mark).darker(125)) for mark in named]
        set_font(painter, 11, QFont.Weight.Medium)
        paint_tags(painter, tags if len(tags) <= _MAX_TAGS else [], 1, QRectF(self.rect()))


def _name(mark: Mark) -> str:
    return mark.label if mark.score is None else f"{mark.label} {mark.score:.0%}"
