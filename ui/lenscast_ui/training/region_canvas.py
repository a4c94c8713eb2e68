"""A picture on which the region of interest is dragged out, with its tiles."""

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen

from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.tiles import Region, Window, roi_window
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.dataset.editor.image_loader import LoadedImage
from lenscast_ui.dataset.editor.select_tool import SelectTool
from lenscast_ui.dataset.overlay import box_of, shade_outside
from lenscast_ui.theme import theme

WHOLE: Region = (0, 0, 1, 1)
_MIN_SIDE = 8  # pixels of the screen; a smaller region was a click


class RegionCanvas(LabelCanvas):
    """The region is its one shape, and is always selected, so the mouse and the keys work as they do on an object."""

    region_changed = Signal(object)  # by the user

    def __init__(self) -> None:
        super().__init__()
        self.tiles: list[Window] = []
        self._labels: list[Shape] = []
        self.set_tool(_RegionTool(self))
        self.setAccessibleName("Region of interest")
        self.shapes_edited.connect(self._announce)

    def show_sample(self, record: Record, pixels: LoadedImage) -> None:
        self._labels, self.message, self.ready = record.shapes or [], pixels.problem, not pixels.problem
        self.set_image(pixels.image, pixels.reduced)
        self.set_mask(pixels.mask, pixels.colours)

    def show_region(self, region: Region, tiles: list[Window]) -> None:
        self.tiles = tiles
        if self.ready:
            self.shapes = [Shape("", [*map(float, roi_window(region, *self.image_size()))])]
            self.select([0])

    def paintEvent(self, event: QPaintEvent) -> None:
        if not (self.ready and self.shapes):
            super().paintEvent(event)
            return
        view = self.view()
        region = view.mapRect(box_of(self.shapes[0]))
        with QPainter(self) as painter:
            self.paint_image(painter)
            self.paint_mask(painter)
            self.overlay.paint(painter, self._labels, self.image_size(), view, 1.2)
            shade_outside(painter, region, view.mapRect(QRectF(self.image.rect())))
            if not self.tool.active:
                self._paint_tiles(painter)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.setPen(QPen(theme.colour("accent"), 3 if self.hasFocus() else 2))
            painter.drawRect(region)
            self.tool.paint(painter)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace):
            self.region_changed.emit(WHOLE)
        elif event.key() == Qt.Key.Key_Escape and not self.tool.active:
            event.ignore()  # for the dialog
        else:
            super().keyPressEvent(event)

    def _paint_tiles(self, painter: QPainter) -> None:
        """Each is faintly filled, so overlaps show brighter. The one under the pointer stands out."""
        places = [QRectF(tile.left, tile.top, tile.width, tile.height) for tile in self.tiles]
        pointer = self.pointer or QPointF(-1, -1)
        nearest = [place for place in places if place.contains(pointer)] or places[:1]
        nearest.sort(key=lambda place: (place.center() - pointer).manhattanLength())
        for shown, pen, fill in (
            (places, QPen(QColor(0, 0, 0, 150), 3), QColor(255, 255, 255, 22)),
            (places, QPen(QColor(255, 255, 255), 1.4), QColor(0, 0, 0, 0)),
            (nearest[:1], QPen(theme.colour("accent"), 2), theme.colour("accent", 0.2)),
        ):
            painter.setPen(pen)
            painter.setBrush(fill)
            for place in shown:
                painter.drawRect(self.view().mapRect(place))

    def _announce(self) -> None:
        sides = self.image_size() * 2
        self.region_changed.emit(tuple(edge / side for edge, side in zip(self.shapes[0].box, sides, strict=True)))


class _RegionTool(SelectTool):
    """A drag that neither takes a handle nor moves the region draws a new one."""

    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self._drawing = False

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        self.active, self._moving, self._start, self._before = True, False, point, list(self.canvas.shapes)
        self._handle = self._handle_at(point)
        self._drawing = not (self._handle or self._would_move(point))

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        canvas = self.canvas
        box = QRectF(canvas.inside(self._start), canvas.inside(point)).normalized()
        if not self._drawing:
            super().drag(point, event)
        elif self.active and min(box.width(), box.height()) * canvas.scale >= _MIN_SIDE:
            canvas.shapes[0] = Shape("", [box.left(), box.top(), box.right(), box.bottom()])

    def hover(self, point: QPointF) -> None:
        super().hover(point)
        if self._would_move(point) and not self._handle_at(point):
            self.canvas.setCursor(Qt.CursorShape.SizeAllCursor)

    def _would_move(self, point: QPointF) -> bool:
        boxes = map(box_of, self.canvas.shapes)
        return any(box.contains(point) and box != QRectF(self.canvas.image.rect()) for box in boxes)
