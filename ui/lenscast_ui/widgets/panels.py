"""Containers for other widgets."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, Item, Margin, Part, boxed, column, row
from lenscast_ui.widgets.text import ElidedLabel, IconLabel, Text


class Card(QFrame):
    """Items in a column on a raised surface. With a title, `header` is a row that takes more on its right."""

    def __init__(self, *items: Item, title: str = "", gap: int = 10, margin: Margin = 16) -> None:
        super().__init__()
        self.body = column(*items, gap=gap, margin=margin)
        if title:
            self.heading = ElidedLabel(title, "heading")
            self.header = row((self.heading, 1))
            self.body.insertLayout(0, self.header)
        self.setLayout(self.body)


class Divider(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(1)


class Stat(QWidget):
    """A value under its name, with an optional note below."""

    def __init__(self, name: str, value: str = "–", note: str = "") -> None:
        super().__init__()
        self.name, self.value, self.note = (
            ElidedLabel(name, "caption"),
            ElidedLabel("", "figure"),
            ElidedLabel("", "caption"),
        )
        self.setLayout(column(self.name, self.value, self.note, STRETCH, gap=2))
        self.set(value, note)

    def set(self, value: str, note: str = "") -> None:
        self.value.setText(value)
        self.note.setText(note)
        self.note.setVisible(bool(note))


class EmptyState(QWidget):
    """Says what to do next where there is nothing to show yet."""

    def __init__(self, icon: str, heading: str, text: str = "", *buttons: QWidget) -> None:
        super().__init__()
        self.heading = Text(heading, "heading", wrap=True, centred=True)
        self.text = Text(text, "muted", wrap=True, centred=True)
        self.text.setMaximumWidth(440)
        self.glyph = IconLabel(icon, "faint", 40)
        self.setLayout(
            column(
                STRETCH,
                row(STRETCH, self.glyph, STRETCH),
                4,
                self.heading,
                row(STRETCH, (self.text, 100), STRETCH),
                6,
                row(STRETCH, *buttons, STRETCH),
                STRETCH,
                margin=16,
            )
        )

    def say(self, heading: str, text: str = "") -> None:
        self.heading.setText(heading)
        self.text.setText(text)


class Collapsible(QWidget):
    """A collapsible section."""

    toggled = Signal(bool)

    def __init__(self, title: str, content: Part, opened: bool = False) -> None:
        super().__init__()
        self._title = title
        self.content = content if isinstance(content, QWidget) else boxed(content)
        self.button = Button(title, kind="quiet")
        self.button.setCheckable(True)
        self.button.setChecked(opened)
        self.button.toggled.connect(self._show)
        self.setLayout(column(self.button, self.content, gap=6))
        self._show(opened)

    def _show(self, opened: bool) -> None:
        self.button.set(self._title, "chevron-down" if opened else "chevron-right")
        self.content.setVisible(opened)
        self.toggled.emit(opened)
