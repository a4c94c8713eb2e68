"""Tab follows the layouts. Left to Qt, it would follow the order in which the widgets were made."""

from collections.abc import Iterator
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLayout, QWidget


def order_tab_stops(window: QWidget) -> None:
    """Call it before the focus moves, since pages build their parts as they are needed."""
    for before, after in pairwise(_stops(window)):
        policies = {each: each.focusPolicy() for each in (before, after)}
        for each in policies:  # Qt leaves out a widget that takes no focus, even a page that has been given it
            each.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        QWidget.setTabOrder(before, after)
        for each, policy in policies.items():
            each.setFocusPolicy(policy)


def _stops(parent: QWidget) -> Iterator[QWidget]:
    children = parent.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)
    by_place = sorted(children, key=lambda child: (child.y(), child.x()))
    for child in dict.fromkeys([*_laid_out(parent.layout()), *by_place]):
        if child.isVisible() and not child.isWindow():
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
