"""The tool that gives objects their keypoints."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFont, QMouseEvent, QPainter

from lenscast_ui.dataset.browse.cells import set_font
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.dataset.editor.draw_tools import BoxTool
from lenscast_ui.dataset.overlay import paint_tags
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Select

_NOT_LABELLED = [0.0, 0.0, 0]
_FIRST_HINT = "Drag an object's box, or click its first keypoint."
_NEXT_HINT = "Shift: hidden. Enter skips; Backspace goes back."


class KeypointTool(BoxTool):
    """A click places the keypoint that `next` shows, and a drag draws the box of a new object."""

    hint = _FIRST_HINT
    min_side = 10  # a hurried click moves a little

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self.next = Select(name="Keypoint to place")
        self.next.setPlaceholderText("Next object")
        self.next.chosen.connect(lambda _: canvas.setFocus())
        self.next.currentIndexChanged.connect(self._show_hint)
        self._names: list[str] = []
        self._row: int | None = None  # of the object that is being given its keypoints
        self._hidden = False
        canvas.selection_changed.connect(self._follow_selection)

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        super().press(point, event)
        self._hidden = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)

    def click(self, point: QPointF) -> None:
        canvas = self.canvas
        if not self._placing():
            row = canvas.shape_at(point, by_box=True)
            canvas.select([] if row is None else [row])
        if self._placing():
            number = self.next.currentIndex()
            self._set(number, [round(point.x(), 2), round(point.y(), 2), 1 if self._hidden else 2], "Place a keypoint")
            self._offer_from(number + 1)

    def handle_key(self, key: int) -> bool:
        number = self.next.currentIndex() % (len(self._names) + 1)  # past the last when all are placed
        if self._row is None or self.active:
            return False
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._offer_from(number + 1)
        elif key == Qt.Key.Key_Backspace:
            self._set(max(number - 1, 0), _NOT_LABELLED, "Remove a keypoint")
            self.next.setCurrentIndex(max(number - 1, 0))
        else:
            return False
        return True

    def paint(self, painter: QPainter) -> None:
        """Name the next keypoint beside the pointer, where the user is looking."""
        canvas, number = self.canvas, self.next.currentIndex()
        if self.active and self.is_drag(self._end):
            super().paint(painter)
        elif canvas.pointer is not None and self._placing():
            set_font(painter, 12, QFont.Weight.Medium)
            beside = QRectF(12, 30, 1, 1).translated(canvas.view().map(canvas.pointer))
            paint_tags(painter, [(beside, self._names[number], theme.class_colour(number))], 1, QRectF(canvas.rect()))

    def set_names(self, names: list[str]) -> None:
        if names != self._names:
            self._names = list(names)
            self.next.set_choices(dict(enumerate(names)))
            self._offer_from(0)

    def _placing(self) -> bool:
        return self._row is not None and self.next.currentIndex() >= 0

    def _points(self) -> list[list[float]]:
        placed = [] if self._row is None else list(self.canvas.shapes[self._row].points or ())
        return placed + [_NOT_LABELLED] * (len(self._names) - len(placed))

    def _set(self, number: int, point: list[float], title: str) -> None:
        points = self._points()
        points[number] = point
        self.canvas.update_selected(title, points=points if any(seen for _, _, seen in points) else None)

    def _offer_from(self, first: int) -> None:
        points = self._points()[: len(self._names)]
        self.next.setCurrentIndex(next((n for n, (_, _, seen) in enumerate(points) if n >= first and not seen), -1))
        self._show_hint()

    def _follow_selection(self) -> None:
        row = self.canvas.selected[0] if len(self.canvas.selected) == 1 else None
        if row != self._row:
            self._row = row
            self._offer_from(0)

    def _show_hint(self) -> None:
        self.hint = _NEXT_HINT if self._placing() else _FIRST_HINT
        self.canvas.hint_changed.emit()
