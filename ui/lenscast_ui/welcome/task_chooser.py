"""The dialog that asks what the user wants to find out, with a picture for each task."""

from collections.abc import Mapping, Sequence
from functools import cache
from string import Template

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QAbstractButton, QButtonGroup, QGridLayout, QWidget

from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast_resources import FOLDER
from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import boxed, scrolling
from lenscast_ui.widgets.text import plain_tip

_QUESTIONS = {  # in the order of the cards; each kind also has a file in `pictures`
    AnswerKind.CLASS: ("What kind is it?", "Sorts whole images into classes, such as types or grades."),
    AnswerKind.LABELS: ("Which of these are in it?", "Gives an image any number of labels, such as several faults."),
    AnswerKind.ANOMALY: ("Is anything wrong with it?", "Needs only good parts, and marks whatever differs from them."),
    AnswerKind.OBJECTS: ("Where is it, and how many?", "Boxes each part or defect, and can find its keypoints (pose)."),
    AnswerKind.ROTATED_OBJECTS: ("Where is it, at what angle?", "Fits a rotated box to each part, to guide a gripper."),
    AnswerKind.INSTANCES: (
        "Which pixels are which part?",
        "Outlines each object, to count and measure parts that touch.",
    ),
    AnswerKind.MASK: ("What is its exact shape?", "Marks every pixel, to measure scratches, stains or areas."),
    AnswerKind.LINES: ("What text is in it?", "Finds each line on a label, a plate or a page, and reads it."),
    AnswerKind.TEXT: ("What does it say?", "Reads an image that is cropped to one line, such as a serial number."),
    AnswerKind.VALUE: ("How much is it?", "Predicts a number from the other columns of a table."),
}
_PICTURE, _MARGIN, _GAP = QSize(192, 92), 8, 8  # pixels
_COLUMNS = 5  # that the smallest window has room for
_CARD = QSize(_PICTURE.width() + 2 * _MARGIN, 208)
_COLOURS = "sunken", "surface", "outline", "faint", "muted", "error", "on_accent"  # that the pictures use


class TaskCard(QAbstractButton):
    """With an `obstacle` it cannot be chosen, and shows that in place of its description."""

    double_clicked = Signal()

    def __init__(self, task: str, obstacle: str = "") -> None:
        super().__init__()
        self._spec = spec = TASKS[task]
        self._question, description = _QUESTIONS.get(spec.answer, (spec.title, ""))
        self._note = obstacle.partition(". ")[0].removesuffix(".") + "." if obstacle else description
        self.setCheckable(True)
        self.setEnabled(not obstacle)
        self.setFixedSize(_CARD)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setAccessibleName(f"{self._question} {spec.title}")
        self.setAccessibleDescription(obstacle or description)
        self.setToolTip(plain_tip(obstacle))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.double_clicked.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        on, enabled = self.isChecked(), self.isEnabled()
        picture = QRectF(_MARGIN, _MARGIN, _PICTURE.width(), _PICTURE.height())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            outline = "accent_text" if on else "faint" if enabled and self.underMouse() else "border"
            painter.setPen(QPen(theme.colour(outline), 2 if on else 1))
            painter.setBrush(theme.colour("accent_soft" if on else "surface"))
            inset = 1 if on else 0.5
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(inset, inset, -inset, -inset), 10, 10)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("sunken"))
            painter.drawRoundedRect(picture, 6, 6)
            painter.setOpacity(1 if enabled else 0.3)
            if self._spec.answer in _QUESTIONS:
                _picture(self._spec.answer, theme.scheme).render(painter, picture)
            else:
                paint_icon(painter, "spark", QRectF(picture.center().x() - 20, picture.center().y() - 20, 40, 40))
            painter.setOpacity(1)
            self._paint_text(painter, picture.bottom() + 9)

    def _paint_text(self, painter: QPainter, top: float) -> None:
        strong, small, left, enabled = self.font(), self.font(), _MARGIN + 4, self.isEnabled()
        strong.setWeight(QFont.Weight.DemiBold)
        strong.setPixelSize(13)
        small.setPixelSize(12)
        for text, font, colour, height in (
            (self._question, strong, "text" if enabled else "faint", 21),
            (self._note, small, "muted", 52),
            (self._spec.title, small, "accent_text" if enabled else "faint", 18),
        ):
            painter.setFont(font)
            painter.setPen(theme.colour(colour))
            painter.drawText(QRectF(left, top, self.width() - 2 * left, height), Qt.TextFlag.TextWordWrap, text)
            top += height


class TaskDialog(Dialog):
    """Offers `tasks` side by side, with the first chosen. `obstacles` say why some of them cannot be chosen."""

    def __init__(
        self, parent: QWidget, text: str, tasks: Sequence[str], answer: str, obstacles: Mapping[str, str] | None = None
    ) -> None:
        order = {kind: place for place, kind in enumerate(_QUESTIONS)}
        shown = sorted(tasks, key=lambda task: order.get(TASKS[task].answer, len(order)))
        self.cards = {task: TaskCard(task, (obstacles or {}).get(task, "")) for task in shown}
        grid, columns = QGridLayout(), len(tasks) if len(tasks) <= _COLUMNS else min(-(-len(tasks) // 2), _COLUMNS)
        grid.setSpacing(_GAP)
        grid.setContentsMargins(0, 0, 0, 0)
        for place, card in enumerate(self.cards.values()):
            grid.addWidget(card, *divmod(place, columns))
        cards = boxed(grid)
        if len(tasks) > 2 * columns:
            width, cards = cards.sizeHint().width(), scrolling(cards)
            cards.setFixedSize(width + 16, 2 * _CARD.height() + 3 * _GAP)
        super().__init__(parent, "What do you want to find out?", text, 2, cards, answers=(answer,))
        self.setFixedWidth(max(self.minimumSizeHint().width(), self.minimumWidth()))
        group = QButtonGroup(self)
        for card in self.cards.values():
            group.addButton(card)
            card.double_clicked.connect(self.buttons[answer].click)
        self.cards[tasks[0]].setChecked(True)
        self.cards[tasks[0]].setFocus()

    def ask_task(self) -> str | None:
        return next(task for task, card in self.cards.items() if card.isChecked()) if self.ask() else None


@cache
def _picture(kind: AnswerKind, scheme: str) -> QSvgRenderer:
    """`scheme` is the theme's current one, and keys the cache."""
    drawing = Template((FOLDER / "pictures" / f"{kind}.svg").read_text(encoding="utf-8"))
    return QSvgRenderer(drawing.substitute({name: theme.colour(name).name() for name in _COLOURS}).encode())
