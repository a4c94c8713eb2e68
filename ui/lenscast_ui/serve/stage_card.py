"""One stage of a trial: its picture or its crops, its time, and what is known by then."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy

from lenscast.serve.tracing import Stage
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.dataset.overlay import as_image
from lenscast_ui.serve.pictures import Pictures
from lenscast_ui.serve.summary import gist, in_full
from lenscast_ui.theme import theme
from lenscast_ui.widgets import Dialog, Line, Text, Tile, column, row


class StageCard(Tile):
    """Pressing it shows the picture large, beside the whole answer. `items` is the list that its crops are of."""

    def __init__(self, stage: Stage, items: str) -> None:
        super().__init__(f"{stage.name}, {milliseconds(stage.ms)}", gist(stage.answer), "image")
        self.stage = stage
        shown = stage.crops or ([] if stage.picture is None else [stage.picture])
        cropped = stage.answer[items][: len(shown)] if stage.crops and stage.op != "crop" else []
        self.pictures = Pictures(list(map(as_image, shown)), list(map(gist, cropped)))
        tone = {True: "success", False: "error"}.get(stage.answer.get("passes", ""), "body")
        self.gist = Line(self.note, tone)
        head = row((Line(stage.name, "strong"), 1), Text(milliseconds(stage.ms), "muted"))
        self.setLayout(column(head, (self.pictures, 1), self.gist, gap=6, margin=6))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(136)
        self.clicked.connect(self._enlarge)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent_text", self.hasFocus())))
            painter.setBrush(theme.colour("hover", 0.6 * self.underMouse()))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)

    def _enlarge(self) -> None:
        pictures = Pictures(self.pictures.images, self.pictures.captions)
        answer = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        answer.setPlainText(in_full(self.stage.answer))
        answer.setAccessibleName("The answer so far")
        answer.setFont(theme.code_font())
        if not pictures.images:
            pictures.hide()
        dialog = Dialog(self, self.title, "", (row((pictures, 2), (answer, 1), gap=12), 1), answers=(), cancel="Close")
        dialog.resize(self.window().size() * 0.86)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
