"""The controls that choose a folder, a video, a camera or a stream."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from lenscast.core.video import SUFFIXES
from lenscast_ui.welcome.dialogs import choose_folder
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import row

_KINDS = {"folder": "Folder", "video": "Video file", "camera": "USB camera", "stream": "Network camera"}
_HINTS = {
    "folder": "The folder that the camera fills",
    "video": "A video file",
    "camera": "The camera's number, from 0",
    "stream": "rtsp://user:password@camera/stream",
}
TRIGGERS: dict[str | float, str] = {"every": "Every image", "rest": "Each part at rest", 1.0: "Once a second"}


class SourcePicker(QWidget):
    changed = Signal()

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind, self.address = Select(_KINDS, "Kind of source"), QLineEdit()
        self.address.setAccessibleName("Source")
        self.browse = Button("Choose…", "folder", on_click=self._browse)
        self.setLayout(row(self.kind, (self.address, 1), self.browse))
        self.kind.setMinimumContentsLength(13)
        self.kind.set_value(kind)
        self.kind.chosen.connect(self._show_kind)
        self.address.textChanged.connect(self.changed)
        self._show_kind()

    def source(self) -> str:
        return self.address.text().strip()

    def _show_kind(self) -> None:
        kind = self.kind.value()
        self.address.setPlaceholderText(_HINTS[kind])
        self.address.setText("0" if kind == "camera" else "")
        self.browse.setVisible(kind in ("folder", "video"))
        self.changed.emit()

    def _browse(self) -> None:
        if self.kind.value() == "folder":
            chosen = next(map(str, choose_folder(self, "Choose the folder to watch")), "")
        else:
            patterns = " ".join(f"*{suffix}" for suffix in sorted(SUFFIXES))
            chosen, _ = QFileDialog.getOpenFileName(self, "Choose a video", filter=f"Videos ({patterns})")
        if chosen:
            self.address.setText(chosen)
