"""A field that holds files or folders."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QFileDialog, QWidget

from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.drop import accept_drop, dropped_paths
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.text import ElidedLabel, restyle


class PathPicker(QWidget):
    """Shows `placeholder` while empty, and accepts drops. `files` is the file dialog's name filter."""

    changed = Signal()

    def __init__(
        self, what: str, placeholder: str, files: str = "", folder: bool = False, several: bool = False
    ) -> None:
        super().__init__()
        self.paths: list[Path] = []
        self._what, self._placeholder, self._files, self._several = what, placeholder, files, several
        self.shown = ElidedLabel(elide=Qt.TextElideMode.ElideMiddle)
        self.clear_button = Button("", "close", "quiet", partial(self.set, []), tip=f"Clear the {what}")
        buttons = [self.clear_button]
        if files:
            buttons.append(Button("", "file", on_click=self._choose_files, tip=f"Choose a file of {what}"))
        if folder:
            buttons.append(Button("", "folder", on_click=self._choose_folder, tip=f"Choose a folder of {what}"))
        self.setLayout(row((self.shown, 1), *buttons, gap=4))
        self.setAcceptDrops(True)
        self.set([])

    @property
    def path(self) -> Path | None:
        return self.paths[0] if self.paths else None

    def set(self, paths: Sequence[Path]) -> None:
        self.paths = list(paths if self._several else paths[:1])
        self.shown.setText(", ".join(path.name for path in self.paths) or self._placeholder)
        restyle(self.shown, role="body" if self.paths else "muted")
        self.clear_button.setVisible(bool(self.paths))
        self.changed.emit()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if dropped_paths(event):
            accept_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        self.set(dropped_paths(event))
        accept_drop(event)

    def _choose_files(self) -> None:
        arguments = self, f"Choose the {self._what}", "", self._files
        names = (
            QFileDialog.getOpenFileNames(*arguments)[0]
            if self._several
            else QFileDialog.getOpenFileName(*arguments)[:1]
        )
        if any(names):
            self.set([Path(name) for name in names])

    def _choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, f"Choose a folder of {self._what}"):
            self.set([Path(name)])
