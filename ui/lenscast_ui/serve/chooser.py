"""Chooses among a project's pipelines, and makes, renames and deletes them."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from PySide6.QtWidgets import QLineEdit, QMenu, QWidget

from lenscast_ui.serve.pipeline_files import Shelf
from lenscast_ui.widgets import Button, Dialog, Select, ask, form, row, show_in_folder


class Chooser(QWidget):
    def __init__(self, shelf: Shelf, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__()
        self._shelf, self._reporting = shelf, reporting
        self.select = Select(name="Pipeline")
        self.select.setFixedWidth(190)
        self.more = Button("", "more", "quiet", tip="Make, rename or delete a pipeline")
        self.more.setMenu(menu := QMenu(self.more))
        menu.addAction("New pipeline…", self.create_pipeline)
        self._of_file = [
            menu.addAction("Rename…", self._rename),
            menu.addAction("Show the file", lambda: show_in_folder(shelf.folder)),
            menu.addAction("Delete…", self._delete),
        ]
        self.setLayout(row(self.select, self.more, gap=2))
        self.select.chosen.connect(shelf.open)
        shelf.changed.connect(self._show)

    def create_pipeline(self) -> None:
        self._ask_name("New pipeline", "", "Create", self._shelf.create)

    def _rename(self) -> None:
        if path := self._shelf.path:
            self._ask_name("Rename the pipeline", path.stem, "Rename", self._shelf.rename)

    def _ask_name(self, heading: str, name: str, answer: str, take: Callable[[str], None]) -> None:
        field = QLineEdit(name)
        dialog = Dialog(self, heading, "", form(("Name", field)), answers=(answer,))
        field.setFocus()
        field.selectAll()
        if dialog.ask():
            with self._reporting():
                take(field.text().strip())

    def _delete(self) -> None:
        if (path := self._shelf.path) and ask(self, f"Delete {path.stem}?", "Its models are kept.", "Delete"):
            with self._reporting():
                self._shelf.delete()

    def _show(self) -> None:
        shelf = self._shelf
        alone = shelf.bundle.name if shelf.bundle and shelf.bundle != shelf.newest else "The newest export"
        self.select.set_choices({None: alone} | {path: path.stem for path in shelf.paths()})
        self.select.set_value(shelf.path)
        for action in self._of_file:
            action.setEnabled(shelf.path is not None)
        self._of_file[0].setEnabled(shelf.path is not None and not shelf.unreadable)
