"""Tab follows the layouts. Left to Qt, it would follow the order in which the widgets were made."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton, QLayout, QWidget


def pass_focus(window: QWidget, forward: bool) -> bool:
    """For a window's `focusNextPrevChild`. The stops are found anew, since pages build their parts when needed."""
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
