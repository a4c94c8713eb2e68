"""Layouts written as nested calls, such as `column(title, row(field, button))`, and the tab order that follows them."""

from collections.abc import Iterator
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QBoxLayout,
    QFormLayout,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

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


def focus_next(window: QWidget, forward: bool) -> bool:
    """Implement `focusNextPrevChild`. The tab stops are collected each time, since pages build parts lazily."""
    stops = list(_stops(window))
    if not forward:
        stops.reverse()
    here = next((number for number, stop in enumerate(stops) if stop is window.focusWidget()), -1)
    if stops:
        reason = Qt.FocusReason.TabFocusReason if forward else Qt.FocusReason.BacktabFocusReason
        stops[(here + 1) % len(stops)].setFocus(reason)
    return bool(stops)


def _stops(parent: QWidget) -> Iterator[QWidget]:
    children = parent.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
    by_place = sorted(children, key=lambda child: (child.y(), child.x()))
    for child in dict.fromkeys([*_laid_out(parent.layout()), *by_place]):
        if child.isVisible() and child.isEnabled() and not child.isWindow():
            if isinstance(child, QAbstractButton):
                _enter_at_the_checked(child)
            takes_tab = child.focusPolicy() & Qt.FocusPolicy.TabFocus
            if (takes_tab or child.hasFocus()) and not child.focusProxy():
                yield child
            yield from _stops(child)


def _enter_at_the_checked(button: QAbstractButton) -> None:
    """A group of choices is one stop, and the arrows move within it."""
    if (group := button.group()) and group.exclusive() and (checked := group.checkedButton()) and checked.isEnabled():
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus if button is checked else Qt.FocusPolicy.NoFocus)


def _laid_out(layout: QLayout | None) -> Iterator[QWidget]:
    for number in range(layout.count() if layout else 0):
        if layout and (item := layout.itemAt(number)):
            yield from [widget] if (widget := item.widget()) else _laid_out(item.layout())
