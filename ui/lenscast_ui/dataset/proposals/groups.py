"""Shows groups of look-alikes one after another, so that each can be named at once."""

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtGui import QKeySequence, QShortcut

from lenscast.core.wording import counted
from lenscast.datasets.queries import Ids
from lenscast_ui.dataset.browse.browser import Browser


class GroupNaming(QObject):
    def __init__(self, browser: Browser) -> None:
        super().__init__(browser)
        self._browser = browser
        self._groups: list[Ids] = []
        self._number = 0
        browser.assigned.connect(self._remove_named)
        QShortcut(QKeySequence("N"), browser, self._skip)

    def start(self, groups: list[Ids]) -> None:
        self._groups = list(groups)
        self._show(0)

    def _is_shown(self) -> bool:
        return self._number < len(self._groups) and self._browser.subset is self._groups[self._number]

    def _skip(self) -> None:
        if self._is_shown():
            self._show(self._number + 1)

    def _show(self, number: int, selected: bool = True) -> None:
        browser, self._number = self._browser, number
        if number >= len(self._groups):
            browser.show_subset()
            return
        ids, place = self._groups[number], f"Group {number + 1:,} of {len(self._groups):,}"
        title = (
            f"{place}. Ctrl+click what does not belong, and name the rest."
            if selected
            else f"{place}: {counted(len(ids), 'image')} left without a name."
        )
        actions = {"Name…": browser.labelling.choose_class, "Next group": self._skip}
        browser.show_subset(ids, title, actions)
        browser.select_when_shown(selected)

    def _remove_named(self, named: Ids) -> None:
        if self._is_shown() and len(named):
            rest = self._groups[self._number][~np.isin(self._groups[self._number], named)]
            self._groups[self._number] = rest
            self._show(self._number, selected=False) if len(rest) else self._show(self._number + 1)
