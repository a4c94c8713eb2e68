"""Layouts written as nested calls: `column(title, row(field, STRETCH, button))`."""

from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFormLayout, QHBoxLayout, QLayout, QScrollArea, QVBoxLayout, QWidget

from lenscast_ui.widgets.text import Text

STRETCH = None
Part = QWidget | QLayout
Item = Part | tuple[Part, int] | int | None  # a part, a part with its stretch, pixels of space, or STRETCH
Margin = int | tuple[int, int, int, int]  # left, top, right, bottom
Box = TypeVar("Box", bound=QBoxLayout)


def row(*items: Item, gap: int = 8, margin: Margin = 0) -> QHBoxLayout:
    return _fill(QHBoxLayout(), items, gap, margin)


def column(*items: Item, gap: int = 8, margin: Margin = 0) -> QVBoxLayout:
    return _fill(QVBoxLayout(), items, gap, margin)


def form(*fields: tuple[str, Part]) -> QFormLayout:
    layout = QFormLayout(horizontalSpacing=14, verticalSpacing=8)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, field in fields:
        label = Text(name, "muted")
        if isinstance(field, QWidget):
            field.setAccessibleName(name)
        label.setMinimumHeight(0 if isinstance(field, Text) else 32)  # level with the text in a field
        layout.addRow(label, field)
    return layout


def boxed(layout: QLayout, width: int | None = None) -> QWidget:
    """A layout as a widget, which can be hidden or given a fixed width."""
    widget = QWidget()
    widget.setLayout(layout)
    if width:
        widget.setFixedWidth(width)
    return widget


def scrolling(content: Part) -> QScrollArea:
    """Scrolls up and down when the content is taller than its place."""
    area = QScrollArea(widgetResizable=True)
    widget = content if isinstance(content, QWidget) else boxed(content)
    area.setWidget(widget)
    widget.setAutoFillBackground(False)
    area.viewport().setAutoFillBackground(False)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            if widget.isAncestorOf(widget.window().focusWidget()) and (place := widget.parentWidget()):
                place.setFocus()  # so that Tab goes on from here, and not from the top of the window
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def _fill(layout: Box, items: tuple[Item, ...], gap: int, margin: Margin) -> Box:
    layout.setSpacing(gap)
    layout.setContentsMargins(*((margin,) * 4 if isinstance(margin, int) else margin))
    for item in items:
        part, stretch = item if isinstance(item, tuple) else (item, 0)
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, int):
            layout.addSpacing(part)
        elif isinstance(part, QWidget):
            layout.addWidget(part, stretch)
        else:
            layout.addLayout(part, stretch)
    return layout
