"""The painted parts of the live view."""

from collections import deque

from PySide6.QtCore import QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from lenscast_ui.dataset.browse.cells import LEFT, RIGHT, elided, set_font
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.line.feed import REJECTS, Shown
from lenscast_ui.theme import theme

_CENTRE = Qt.AlignmentFlag.AlignCenter
_FILLS = {"pass": "#12804f", "fail": "#c62830", "error": "#c62830", "review": "#a86400"}  # white reads on each
_ROW = 24
_NO_VERDICT = "To pass or reject, add a rule under Pipeline"


class ImagePanel(QWidget):
    def __init__(self, hint: str) -> None:
        super().__init__()
        self.image, self.hint = QImage(), hint
        self.setMinimumSize(240, 140)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_image(self, image: QImage | None, hint: str = "") -> None:
        self.image, self.hint = image or QImage(), hint
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            _fill(painter, area := QRectF(self.rect()), theme.colour("sunken"))
            _draw_fitted(painter, area, self.image)
            painter.setPen(theme.colour("muted"))
            painter.drawText(area.adjusted(16, 0, -16, 0), _CENTRE | Qt.TextFlag.TextWordWrap, self.hint)


class VerdictPanel(QWidget):
    """The verdict in letters as large as fit, to be read from across a room."""

    def __init__(self) -> None:
        super().__init__()
        self.setMinimumSize(260, 130)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.say("Stopped")

    def say(self, word: str, reason: str = "", note: str = "") -> None:
        self.word, self.reason, self.note = word, reason, note
        self.setAccessibleName(f"{word} {reason}".strip())
        self.update()

    def show_result(self, shown: Shown) -> None:
        word, reason = (shown.result.upper(), shown.text) if shown.result else (shown.text, _NO_VERDICT)
        self.say(word, reason, f"No. {shown.number:,} at {shown.time}")

    def paintEvent(self, event: QPaintEvent) -> None:
        fill, area = _FILLS.get(self.word.lower()) if self.word.isupper() else None, QRectF(self.rect())
        with QPainter(self) as painter:
            _fill(painter, area, QColor(fill) if fill else theme.colour("sunken"))
            painter.setPen(QColor("white") if fill else theme.colour("text" if self.note else "muted"))
            inner = area.adjusted(14, 4, -14, -8)
            top = inner.adjusted(0, 0, 0, -54 * bool(self.note))
            set_font(painter, 100, QFont.Weight.Bold)
            widest = 100 * top.width() / max(painter.fontMetrics().horizontalAdvance(self.word), 1)
            set_font(painter, int(max(min(widest, top.height() * 0.9, 400 if fill else 34), 18)), QFont.Weight.Bold)
            painter.drawText(top, _CENTRE, elided(painter, self.word, top.width() + 4))
            set_font(painter, 13, QFont.Weight.Normal)
            lines = QRectF(inner.left(), top.bottom(), inner.width(), 36)
            painter.drawText(
                lines, _CENTRE | Qt.TextFlag.TextWordWrap, elided(painter, self.reason, 1.8 * lines.width())
            )
            set_font(painter, 12, QFont.Weight.Normal)
            painter.drawText(inner, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, self.note)


class CauseBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.causes: list[tuple[str, int]] = []
        self.setMinimumHeight(3 * _ROW)

    def sizeHint(self) -> QSize:
        return QSize(240, 5 * _ROW)

    def show_causes(self, causes: list[tuple[str, int]]) -> None:
        self.causes = causes
        self.setAccessibleName(", ".join(f"{cause} {count}" for cause, count in causes))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            set_font(painter, 12, QFont.Weight.Normal)
            painter.setPen(theme.colour("faint"))
            painter.drawText(self.rect(), _CENTRE, "" if self.causes else "Nothing has been rejected")
            for place, (cause, count) in enumerate(self.causes[: self.height() // _ROW]):
                cell, most = QRectF(0, place * _ROW, self.width(), _ROW), self.causes[0][1]
                left = min(cell.width() * 0.4, 130)
                room = cell.width() - left - 10 - painter.fontMetrics().horizontalAdvance(f"{most:,}")
                _fill(painter, QRectF(left, cell.top() + 6, max(room * count / most, 3), 12), theme.colour("error"), 2)
                painter.setPen(theme.colour("text"))
                painter.drawText(cell, LEFT, elided(painter, cause, left - 8))
                painter.drawText(cell, RIGHT, f"{count:,}")


class RejectStrip(QWidget):
    """The newest is on the left."""

    def __init__(self) -> None:
        super().__init__()
        self.rejects: deque[tuple[QImage, str]] = deque(maxlen=REJECTS)
        self.setFixedHeight(92)

    def add(self, rejects: list[Shown]) -> None:
        for each in rejects:
            image = QImage() if each.image is None else to_qimage(each.image)
            self.rejects.appendleft((image, f"No. {each.number:,} · {each.time}"))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        places = min(max(self.width() // 124, 1), REJECTS)
        with QPainter(self) as painter:
            set_font(painter, 11, QFont.Weight.Normal)
            for place in range(places):
                cell = QRectF(place * (self.width() + 8) / places, 0, (self.width() + 8) / places - 8, 74)
                _fill(painter, cell, theme.colour("sunken"), 4)
                if place < len(self.rejects):
                    image, caption = self.rejects[place]
                    _draw_fitted(painter, cell, image)
                    painter.setPen(theme.colour("muted"))
                    line = QRectF(cell.left(), cell.bottom() + 2, cell.width(), 16)
                    painter.drawText(line, _CENTRE, elided(painter, caption, line.width()))


def _fill(painter: QPainter, area: QRectF, colour: QColor, radius: float = 10) -> None:
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRoundedRect(area, radius, radius)


def _draw_fitted(painter: QPainter, area: QRectF, image: QImage) -> None:
    place = QRectF(area.topLeft(), QSizeF(image.size()).scaled(area.size(), Qt.AspectRatioMode.KeepAspectRatio))
    place.moveCenter(area.center())
    painter.drawImage(place, image)
