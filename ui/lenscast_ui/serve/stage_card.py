"""One stage of a trial: its picture or its crops, its time, and what is known by then."""

import math

from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QKeyEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QPlainTextEdit, QSizePolicy, QWidget

from lenscast.serve.tracing import Stage
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.dataset.overlay import as_image
from lenscast_ui.serve.gist import gist, in_full
from lenscast_ui.theme import theme
from lenscast_ui.widgets import Dialog, Line, Text, column, row

_GAP = 4


class Pictures(QWidget):
    """One picture, or several in the grid that shows them largest."""

    def __init__(self, images: list[QImage]) -> None:
        super().__init__()
        self.images = images

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("sunken"))
            painter.drawRoundedRect(QRectF(self.rect()), 6, 6)
            grids = map(self._grid, range(1, len(self.images) + 1))
            best = max(grids, key=lambda grid: sum(area.width() * area.height() for area in grid), default=[])
            for image, area in zip(self.images, best, strict=True):
                size = (area.size() * self.devicePixelRatio()).toSize()  # painting alone would skip pixels
                painter.drawImage(area, image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation))

    def _grid(self, columns: int) -> list[QRectF]:
        rows = math.ceil(len(self.images) / columns)
        width, height = (self.width() - _GAP) / columns, (self.height() - _GAP) / rows
        areas = []
        for number, image in enumerate(self.images):
            size = QSizeF(image.size()).scaled(width - _GAP, height - _GAP, Qt.AspectRatioMode.KeepAspectRatio)
            x, y = (number % columns + 0.5) * width + _GAP / 2, (number // columns + 0.5) * height + _GAP / 2
            areas.append(QRectF(x - size.width() / 2, y - size.height() / 2, size.width(), size.height()))
        return areas


class StageCard(QAbstractButton):
    """Pressing it shows the picture large, beside the whole answer."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage
        shown = stage.crops or ([] if stage.picture is None else [stage.picture])
        self.pictures = Pictures(list(map(as_image, shown)))
        tone = {True: "success", False: "error"}.get(stage.answer.get("passes", ""), "body")
        self.gist = Line(gist(stage.answer), tone)
        head = row((Line(stage.name, "strong"), 1), Text(milliseconds(stage.ms), "muted"))
        self.setLayout(column(head, (self.pictures, 1), self.gist, gap=6, margin=6))
        self.setAccessibleName(f"{stage.name}, {milliseconds(stage.ms)}")
        self.setAccessibleDescription(self.gist.text())
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(170)
        self.clicked.connect(self._enlarge)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent_text", self.hasFocus())))
            painter.setBrush(theme.colour("hover", 0.6 * self.underMouse()))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)

    def _enlarge(self) -> None:
        pictures, answer = Pictures(self.pictures.images), QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        answer.setPlainText(in_full(self.stage.answer))
        answer.setAccessibleName("The answer so far")
        answer.setFont(theme.code_font())
        answer.setMinimumSize(320, 440)
        pictures.setMinimumWidth(620)
        if not pictures.images:
            pictures.hide()
        heading = f"{self.stage.name}, {milliseconds(self.stage.ms)}"
        dialog = Dialog(self, heading, "", (row((pictures, 2), (answer, 1), gap=12), 1), answers=(), cancel="Close")
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
