"""The controls for reviewing proposals, which the grid and the image editor both have."""

from collections.abc import Iterable

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QSlider, QWidget

from lenscast.datasets.proposals import Proposal
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import Item, row
from lenscast_ui.widgets.text import Text, plain_tip

_STEP = 5  # percent, for a key
_SLIDER_TIP = "Proposals with a lower score are hidden, and are never accepted (comma and full stop)"


class ReviewState(QObject):
    """What the Data page's views share."""

    threshold_changed = Signal()
    started = Signal()

    def __init__(self, owner: QObject) -> None:
        super().__init__(owner)
        self.min_score = 0.0
        self.active = False  # it stays so when the last proposal goes, or the views would jump

    def start(self) -> None:
        if not self.active:
            self.active = True
            self.started.emit()

    def set_percent(self, percent: int) -> None:
        if percent / 100 != self.min_score:
            self.min_score = percent / 100
            self.threshold_changed.emit()

    def shown(self, proposals: Iterable[Proposal]) -> list[Proposal]:
        return [proposal for proposal in proposals if proposal.score >= self.min_score]


class ReviewBar(QWidget):
    """Hidden until the review starts. `items` go on its left."""

    decided = Signal(bool)  # whether to accept

    def __init__(self, state: ReviewState, *items: Item) -> None:
        super().__init__()
        self._state = state
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(100)
        self.slider.setPageStep(_STEP)
        self.slider.setAccessibleName("Lowest score of the proposals shown")
        self.slider.setToolTip(plain_tip(_SLIDER_TIP))
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # after a drag, the arrows still move through the images
        self.slider.setFixedWidth(96)
        self._percent = Text("", "muted")
        self._percent.setFixedWidth(self.fontMetrics().horizontalAdvance("100%") + 4)
        self.reject_button = Button("Reject (R)", on_click=lambda: self.decided.emit(False))
        self.accept_button = Button("Accept (Y)", on_click=lambda: self.decided.emit(True))
        threshold = Text("Hide below", "muted"), self.slider, self._percent
        self.setLayout(row(*items, *threshold, self.reject_button, self.accept_button, margin=(6, 0, 4, 0)))
        self.slider.valueChanged.connect(state.set_percent)
        state.threshold_changed.connect(self._show_threshold)
        state.started.connect(self.show)
        self._show_threshold()
        if not state.active:
            self.hide()

    def allow(self, allowed: bool) -> None:
        self.accept_button.setEnabled(allowed)
        self.reject_button.setEnabled(allowed)

    def handle_key(self, event: QKeyEvent) -> bool:
        """Run the command for a key, and return whether there was one."""
        if not (self.isVisible() and is_plain(event)):
            return False
        if event.key() in (Qt.Key.Key_Comma, Qt.Key.Key_Period):
            self.slider.setValue(self.slider.value() + (_STEP if event.key() == Qt.Key.Key_Period else -_STEP))
        elif event.key() not in (Qt.Key.Key_Y, Qt.Key.Key_R):
            return False
        elif not event.isAutoRepeat():  # a held key would decide on images that nobody has looked at
            (self.accept_button if event.key() == Qt.Key.Key_Y else self.reject_button).click()
        return True

    def _show_threshold(self) -> None:
        self.slider.setValue(round(self._state.min_score * 100))
        self._percent.setText(f"{self._state.min_score:.0%}")


def is_plain(event: QKeyEvent) -> bool:
    """Whether a key was pressed alone, or with Shift."""
    modifiers = Qt.KeyboardModifier
    return not event.modifiers() & (modifiers.ControlModifier | modifiers.AltModifier | modifiers.MetaModifier)
