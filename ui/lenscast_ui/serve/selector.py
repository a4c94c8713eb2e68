"""Selects one of a project's pipelines, and creates, renames and deletes them."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from PySide6.QtWidgets import QLineEdit, QMenu, QWidget

from lenscast_ui.serve.pipeline_files import PipelineFiles
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import Dialog, ask, show_in_folder
from lenscast_ui.widgets.layout import form, row


class PipelineSelector(QWidget):
    def __init__(self, files: PipelineFiles, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__()
        self._files, self._reporting = files, reporting
        self.select = Select(name="Pipeline")
        self.select.setFixedWidth(172)
        self.more = Button("", "more", "quiet", tip="Make, rename or delete a pipeline")
        self.more.setMenu(menu := QMenu(self.more))
        menu.addAction("New pipeline…", self.create_pipeline)
        self._file_actions = [
            menu.addAction("Rename…", self._rename),
            menu.addAction("Show the file", lambda: show_in_folder(files.folder)),
            menu.addAction("Delete…", self._delete),
        ]
        self.setLayout(row(self.select, self.more, gap=2))
        self.select.chosen.connect(files.open)
        files.changed.connect(self._show)

    def create_pipeline(self) -> None:
        self._ask_name("New pipeline", "", "Create", self._files.create)

    def _rename(self) -> None:
        if path := self._files.path:
            self._ask_name("Rename the pipeline", path.stem, "Rename", self._files.rename)

    def _ask_name(self, heading: str, name: str, answer: str, on_accepted: Callable[[str], None]) -> None:
        field = QLineEdit(name)
        dialog = Dialog(self, heading, "", form(("Name", field)), answers=(answer,))
        field.setFocus()
        field.selectAll()
        if dialog.ask():
            with self._reporting():
                on_accepted(field.text().strip())

    def _delete(self) -> None:
        if (path := self._files.path) and ask(self, f"Delete {path.stem}?", "Its models are kept.", "Delete"):
            with self._reporting():
                self._files.delete()

    def _show(self) -> None:
        files = self._files
        bundle_title = files.bundle.name if files.bundle and files.bundle != files.newest else "The newest export"
        self.select.set_choices({None: bundle_title} | {path: path.stem for path in files.paths()})
        self.select.set_value(files.path)
        for action in self._file_actions:
            action.setEnabled(files.path is not None)
        self._file_actions[0].setEnabled(files.path is not None and not files.unreadable)
