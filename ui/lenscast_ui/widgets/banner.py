"""A banner for messages that need no dialog."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QSizePolicy

from lenscast_ui.failure import Failure
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import show_message
from lenscast_ui.widgets.layout import clear, row
from lenscast_ui.widgets.text import IconLabel, Text, restyle

Actions = Mapping[str, Callable[[], object]]
_MAX_LENGTH = 420  # characters; the rest goes behind the Details button


class Banner(QFrame):
    """Hidden until it has a message. The tones are info, success, warning and error."""

    def __init__(self, closable: bool = True) -> None:
        super().__init__()
        self.tone = "info"
        self.message = Text(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setMinimumHeight(32)
        self.buttons: dict[str, Button] = {}
        self._icon = IconLabel("info")
        self._actions = row()
        layout = row(self._icon, (self.message, 1), self._actions, gap=10, margin=(14, 6, 8, 6))
        if closable:
            layout.addWidget(Button("", "close", "quiet", self.hide, tip="Dismiss"))
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def say(self, message: str, tone: str = "info", actions: Actions | None = None, details: str = "") -> None:
        self.tone = tone
        if len(message) > _MAX_LENGTH:
            message, details = message[:_MAX_LENGTH] + "…", f"{message}\n\n{details}"
        self.message.setText(message)
        self._icon.set_icon(tone, "accent_text" if tone == "info" else tone)
        offered = dict(actions or {})
        if details:
            offered["Details"] = partial(show_message, self, "Details", message, details)
        clear(self._actions)
        self.buttons = {text: Button(text, on_click=action) for text, action in offered.items()}
        for button in self.buttons.values():
            self._actions.addWidget(button)
        restyle(self, tone=tone)
        self.show()

    def fail(self, failure: Failure) -> None:
        """Show a failure. It can be connected to `Job.failed`."""
        self.say(failure.message, "error", details=failure.details)
