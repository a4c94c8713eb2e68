"""Labels that show plain text, so that a file or class name is never interpreted as markup."""

import html
import re

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from lenscast_ui.icons import paint_icon

_NUMBER = re.compile(r"(?<=[ (])\d+(?:[.,]\d+)*")
_MIN_SHOWN = 3  # characters of an elided text; a shorter stub tells nothing


def plain_tip(text: str) -> str:
    """Text for a tooltip, which Qt would otherwise read as HTML."""
    wrapping = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space:{wrapping}">{html.escape(text)}</p>' if text else ""


def elide(metrics: QFontMetrics, text: str, width: int, mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight) -> str:
    """Shorten a text to a width. Its end never shows part of a number, which would read as another number."""
    shown = metrics.elidedText(text, mode, width)
    if shown != text and shown.endswith("…"):
        for number in _NUMBER.finditer(text):
            if number.start() < len(shown) - 1 < number.end():
                return text[: number.start()].rstrip() + "…"
    return shown


def restyle(widget: QWidget, **properties: object) -> None:
    """Set properties that the style sheet selects by."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    widget.style().unpolish(widget)
    widget.style().polish(widget)
    widget.update()


class Text(QLabel):
    """Roles: body, muted, caption, strong, accent, heading, title, display, figure, success, warning, error."""

    def __init__(self, text: str = "", role: str = "body", wrap: bool = False, centred: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        self.setText(text)
        if wrap:
            self.setMinimumWidth(40)  # or one long path would widen the window
        if centred:
            self.setAlignment(Qt.AlignmentFlag.AlignCenter)


class ElidedLabel(Text):
    """One line that shortens with an ellipsis where room is short, and then shows in full as a tooltip."""

    def __init__(
        self, text: str = "", role: str = "body", elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight
    ) -> None:
        super().__init__(text, role)
        self._elide, self._tip = elide, ""

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = elide(self.fontMetrics(), self.text(), self.contentsRect().width() + 1, self._elide)
        if self.toolTip() == self._tip:  # unless it has been given one
            self._tip = "" if shown == self.text() else plain_tip(self.text())
            self.setToolTip(self._tip)
        if shown == self.text() or len(shown) > _MIN_SHOWN:
            with QPainter(self) as painter:
                painter.drawText(self.contentsRect(), self.alignment(), shown)


class Badge(Text):
    """A word in a pill. Tones: neutral, info, success, warning, error."""

    def __init__(self, text: str = "", tone: str = "neutral") -> None:
        super().__init__(text, centred=True)
        self.setProperty("tone", tone)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.setMinimumHeight(20)

    def say(self, text: str, tone: str = "neutral") -> None:
        self.setText(text)
        restyle(self, tone=tone)


class IconLabel(QWidget):
    """An icon on its own."""

    def __init__(self, name: str, colour: str = "muted", size: int = 18) -> None:
        super().__init__()
        self._icon = (name, colour)
        self.setFixedSize(size, size)

    def set_icon(self, name: str, colour: str = "muted") -> None:
        self._icon = (name, colour)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_icon(painter, self._icon[0], QRectF(self.rect()), self._icon[1])
