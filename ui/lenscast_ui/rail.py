"""The navigation rail on the left of the window, with one entry for each step."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QFrame, QMenu

from lenscast.labels.task_spec import TASKS
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, column, row
from lenscast_ui.widgets.panels import Divider
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.tile import Tile


def task_title(task: str) -> str:
    return TASKS[task].title if task in TASKS else task


class Rail(QFrame):
    """`steps` gives each page's key, which also names its icon, and its title."""

    chosen = Signal(str)

    def __init__(self, steps: dict[str, str], menu: QMenu, appearance: QMenu, help_menu: QMenu) -> None:
        super().__init__()
        self.project = Tile("", icon="logo")
        self.project.set_end_icon("chevron-down")
        self.project.clicked.connect(lambda: menu.popup(self.project.mapToGlobal(self.project.rect().bottomLeft())))
        self.steps = {key: Tile(title, icon=key) for key, title in steps.items()}
        self._group = QButtonGroup(self)
        for key, step in self.steps.items():
            step.setCheckable(True)
            step.elide_mode = Qt.TextElideMode.ElideMiddle  # a score comes last
            step.clicked.connect(partial(self._choose, key))
            self._group.addButton(step)
        self.progress = ProgressStrip(narrow=True)
        look = Button("Appearance", "appearance", "quiet")
        look.setMenu(appearance)
        help_button = Button("Help", "info", "quiet")
        help_button.setMenu(help_menu)
        foot = column(self.progress, row(look, STRETCH, help_button, gap=0), gap=14, margin=(4, 0, 4, 0))
        top = (self.project, 4, Divider(), 6)
        self.setLayout(column(*top, *self.steps.values(), STRETCH, foot, gap=2, margin=(8, 10, 9, 12)))
        self.setFixedWidth(216)

    def show_state(self, key: str, text: str, done: bool) -> None:
        step = self.steps[key]
        step.say(step.title, text)
        step.set_end_icon("check" if done else "", "success")

    def _choose(self, key: str, checked: bool = True) -> None:
        self.chosen.emit(key)
