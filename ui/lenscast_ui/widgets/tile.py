"""A large button with a title and a line below it."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QBrush, QFont, QImage, QKeyEvent, QPainter, QPaintEvent, QPen, QTransform
from PySide6.QtWidgets import QAbstractButton, QSizePolicy

from lenscast_ui.icons import paint_icon
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import elide, plain_tip


class Tile(QAbstractButton):
    """With an icon it is an entry of a list; without, one of several outlined options, marked when it is checked."""

    def __init__(self, title: str, note: str = "", icon: str = "", height: int = 52, outlined: bool = False) -> None:
        super().__init__()
        self.title, self.note, self.end_icon = "", "", ("", "muted")
        self.elide_mode = Qt.TextElideMode.ElideRight
        self._icon, self._height, self._outlined = icon, height, outlined or not icon
        self._picture: QImage | None = None
        self.setCheckable(not icon)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.say(title, note)

    def say(self, title: str, note: str) -> None:
        if (title, note) == (self.title, self.note):  # painting takes the processor from training
            return
        self.title, self.note = title, note
        self.setAccessibleName(title)
        self.setAccessibleDescription(note)
        self.setToolTip(plain_tip(f"{title}\n{note}".strip()))
        self.update()

    def set_end_icon(self, name: str, colour: str = "muted") -> None:
        if (name, colour) != self.end_icon:
            self.end_icon = (name, colour)
            self.update()

    def set_picture(self, picture: QImage) -> None:
        """Show a square picture in place of the icon. A null one leaves the icon, in a square of that size."""
        self._picture = picture
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(120, self._height)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.click()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        on, enabled, middle = self.isChecked(), self.isEnabled(), self.height() / 2
        accent = "accent_text" if enabled else "faint"
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            outline = "text" if self.hasFocus() else "" if not self._outlined else accent if on else "border"
            painter.setPen(QPen(theme.colour(outline)) if outline else QPen(Qt.PenStyle.NoPen))
            fill = "accent_soft" if on else "hover" if self.underMouse() and enabled else ""
            painter.setBrush(theme.colour(fill or "hover", 1 if fill else 0))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
            if self._picture is not None:
                self._paint_picture(painter, self._picture, QRectF(11, middle - 17, 34, 34))
            elif self._icon:
                paint_icon(painter, self._icon, QRectF(11, middle - 10, 20, 20), accent if on else "muted")
            else:
                self._paint_mark(painter, QPointF(20, middle), accent)
            if self.end_icon[0]:
                top = middle - (7 if self._outlined else 16)
                paint_icon(painter, self.end_icon[0], QRectF(self.width() - 24, top, 14, 14), self.end_icon[1])
            self._paint_text(painter, accent if on and self._icon else "text" if enabled else "faint")

    def _paint_picture(self, painter: QPainter, picture: QImage, area: QRectF) -> None:
        brush = QBrush(theme.colour("sunken"))
        if not picture.isNull():
            scale, brush = area.width() / picture.width(), QBrush(picture)
            brush.setTransform(QTransform(scale, 0, 0, scale, area.x(), area.y()))
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(brush)
        painter.drawRoundedRect(area, 6, 6)
        if picture.isNull():
            paint_icon(painter, self._icon, area.adjusted(7, 7, -7, -7), "muted")

    def _paint_mark(self, painter: QPainter, centre: QPointF, accent: str) -> None:
        on = self.isChecked()
        painter.setPen(theme.colour(accent if on else "faint"))
        painter.setBrush(theme.colour(accent if on else "surface"))
        area = QRectF(centre.x() - 7.5, centre.y() - 7.5, 15, 15)
        single = self.group() is not None
        painter.drawRoundedRect(area, *(7.5, 7.5) if single else (4, 4))
        if on and single:
            painter.setBrush(theme.colour("surface"))
            painter.drawEllipse(centre, 3.5, 3.5)
        elif on:
            paint_icon(painter, "check", area.adjusted(1, 1, -1, -1), "surface")

    def _paint_text(self, painter: QPainter, colour: str) -> None:
        title, note = self.font(), self.font()
        title.setWeight(QFont.Weight.DemiBold)
        note.setPixelSize(12)
        left = 55 if self._picture is not None else 41 if self._icon else 38
        top = self.height() / 2 - (18 if self.note else 9)
        for text, font, tint, end in (
            (self.title, title, colour, 28 if self.end_icon[0] else 4),
            (self.note, note, "muted", 24 if self._outlined and self.end_icon[0] else 4),
        ):
            width = self.width() - left - end
            painter.setFont(font)
            painter.setPen(theme.colour(tint))
            shown = elide(painter.fontMetrics(), text, width, self.elide_mode)
            painter.drawText(QRectF(left, top, width + 2, 18), Qt.AlignmentFlag.AlignVCenter, shown)
            top += 18
