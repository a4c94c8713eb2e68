"""The tool that gives objects their landmarks."""

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QMouseEvent

from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.overlay import box_of
from lenscast_ui.widgets.buttons import Select

_NOT_LABELLED = [0.0, 0.0, 0]


class LandmarkTool(Tool):
    """`next` holds the project's landmarks, and shows the one that a click places."""

    hint = "Click each landmark in turn. Shift: hidden. Enter skips one; Backspace takes one back."
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self.next = Select(name="Landmark to place")
        self.next.chosen.connect(lambda _: canvas.setFocus())
        self._row: int | None = None  # of the object that is being given its landmarks
        canvas.selection_changed.connect(self._follow_selection)

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        canvas = self.canvas
        if self._row is None or self.next.currentIndex() < 0:
            boxes = {row: box for row, shape in enumerate(canvas.shapes) if (box := box_of(shape)).contains(point)}
            canvas.select(sorted(boxes, key=lambda row: boxes[row].width() * boxes[row].height())[:1])
        if self._row is not None and (number := self.next.currentIndex()) >= 0:
            place, hidden = canvas.inside(point), event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            self._set(number, [round(place.x(), 2), round(place.y(), 2), 1 if hidden else 2], "Place a landmark")
            self._offer_from(number + 1)

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        """Only clicks count."""

    def handle_key(self, key: int) -> bool:
        number = self.next.currentIndex() % (self.next.count() + 1)  # past the last when all are placed
        if self._row is None:
            return False
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._offer_from(number + 1)
        elif key == Qt.Key.Key_Backspace:
            self._set(max(number - 1, 0), _NOT_LABELLED, "Remove a landmark")
            self.next.setCurrentIndex(max(number - 1, 0))
        else:
            return False
        return True

    def set_names(self, names: list[str]) -> None:
        if len(names) != self.next.count():
            self.next.set_choices(dict(enumerate(names)))
            self.next.setPlaceholderText("Next object")
            self._offer_from(0)

    def _points(self) -> list[list[float]]:
        placed = [] if self._row is None else list(self.canvas.shapes[self._row].points or ())
        return placed + [_NOT_LABELLED] * (self.next.count() - len(placed))

    def _set(self, number: int, point: list[float], title: str) -> None:
        points = self._points()
        points[number] = point
        self.canvas.update_selected(title, points=points if any(seen for _, _, seen in points) else None)

    def _offer_from(self, first: int) -> None:
        missing = (number for number, (_, _, seen) in enumerate(self._points()) if number >= first and not seen)
        self.next.setCurrentIndex(next(missing, -1))

    def _follow_selection(self) -> None:
        row = self.canvas.selected[0] if len(self.canvas.selected) == 1 else None
        if row != self._row:
            self._row = row
            self._offer_from(0)
