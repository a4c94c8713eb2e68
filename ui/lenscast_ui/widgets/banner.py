"""News that does not interrupt."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QSizePolicy

from lenscast_ui.failure import Failure
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import tell
from lenscast_ui.widgets.layout import clear, row
from lenscast_ui.widgets.text import Glyph, Text, restyle

Actions = Mapping[str, Callable[[], object]]
_LONGEST = 420  # characters; the rest goes behind the Details button


class Banner(QFrame):
    """Hidden until it has something to say. Tones: info, success, warning, error."""

    def __init__(self, closable: bool = True) -> None:
        super().__init__()
        self.tone = "info"
        self.message = Text(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.message.setMinimumHeight(32)
        self.buttons: dict[str, Button] = {}
        self._glyph = Glyph("info")
        self._actions = row()
        layout = row(self._glyph, (self.message, 1), self._actions, gap=10, margin=(14, 6, 8, 6))
        if closable:
            layout.addWidget(Button("", "close", "quiet", self.hide, tip="Dismiss"))
        self.setLayout(layout)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def say(self, message: str, tone: str = "info", actions: Actions | None = None, details: str = "") -> None:
        self.tone = tone
        if len(message) > _LONGEST:
            message, details = message[:_LONGEST] + "…", f"{message}\n\n{details}"
        self.message.setText(message)
        self._glyph.set_icon(tone, "accent_text" if tone == "info" else tone)
        offered = dict(actions or {})
        if details:
            offered["Details"] = partial(tell, self, "Details", message, details)
        clear(self._actions)
        self.buttons = {text: Button(text, on_click=action) for text, action in offered.items()}
        for button in self.buttons.values():
            self._actions.addWidget(button)
        restyle(self, tone=tone)
        self.show()

    def fail(self, failure: Failure) -> None:
        """Fits `Job.failed`."""
        self.say(failure.message, "error", details=failure.details)
