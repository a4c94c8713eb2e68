"""The dialogs that choose data to import, and its task and format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QWidget

from lenscast.labels.task_spec import TASKS
from lenscast_ui.rail import task_title
from lenscast_ui.welcome.task_chooser import TaskDialog
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, form, row
from lenscast_ui.widgets.panels import Collapsible
from lenscast_ui.widgets.text import ElidedLabel

if TYPE_CHECKING:
    from lenscast.project import Project

ADD, NEW = "Add to this project", "Start a new project"
_PLAIN_IS_GOOD = "A plain folder is added as good pictures, unless its name says otherwise, as “bad” or “NG” does."
_QUESTIONS = {
    "target": ("What should the model predict?", "Column"),
    "format": ("Which format is this?", "Format"),
    "masks": ("How should the masks be read?", "Masks"),
}


def choose_folder(parent: QWidget, caption: str) -> list[Path]:
    chosen = QFileDialog.getExistingDirectory(parent, caption)
    return [Path(chosen)] if chosen else []


def choose_files(parent: QWidget) -> list[Path]:
    return [
        Path(name) for name in QFileDialog.getOpenFileNames(parent, "Choose archives, videos or files of labels")[0]
    ]


def ask_choice(parent: QWidget, message: str, option: str, choices: list[str]) -> str | None:
    """Ask for an import option that could not be detected."""
    if option == "task":
        return TaskDialog(parent, message, choices, "Import").ask_task()
    heading, label = _QUESTIONS.get(option, ("How should this be read?", option))
    select = Select({choice: choice for choice in choices})
    if option == "target":
        select.set_value(choices[-1])  # where most tables have it
    dialog = Dialog(parent, heading, message, form((label, select)), answers=("Import",))
    return select.value() if dialog.ask() else None


class SourceDialog(Dialog):
    """Chooses the sources, the project, the task and the format. `project` is the open one, if any."""

    def __init__(self, parent: QWidget, sources: Sequence[Path], project: "Project | None") -> None:
        from lenscast.datasets.formats import FORMATS  # not needed to open the welcome page
        from lenscast_ui.dataset.importing.formats import MASK_TITLES, format_title

        self._named = ElidedLabel()
        self.task = Select({None: "Detect automatically", **{task: task_title(task) for task in TASKS}})
        self.format = Select({None: "Detect automatically", **{name: format_title(name) for name in FORMATS}})
        self.masks = Select({None: "Detect automatically", **MASK_TITLES})
        fields = form(("Task", self.task), ("Format", self.format), ("Masks", self.masks))
        choosers = row(
            Button("Choose a folder", "folder", on_click=lambda: self.take(choose_folder(self, "Choose the data"))),
            Button("Choose files", "file", on_click=lambda: self.take(choose_files(self))),
            STRETCH,
        )
        text = f"Add it to {project.name}, where your edits stay, or start a new project with it." if project else ""
        super().__init__(
            parent,
            "Import data",
            f"{text} {_PLAIN_IS_GOOD}" if project and project.spec.good_only else text,
            self._named,
            *([] if sources else [choosers]),
            options := Collapsible("Task and format", fields, opened=not sources),
            answers=(ADD, NEW) if project else ("Import",),
        )
        self.sources: list[Path] = []
        self.take(sources)
        options.toggled.connect(lambda: QTimer.singleShot(0, self, self.adjustSize))
        if sources:  # so that Enter imports
            next(iter(self.buttons.values())).setFocus()

    def take(self, sources: Sequence[Path]) -> None:
        self.sources = list(sources) or self.sources
        more = f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else ""
        self._named.setText(f"{self.sources[0].name}{more}" if self.sources else "Nothing chosen yet")
        for button in list(self.buttons.values())[:-1]:
            button.setEnabled(bool(self.sources))

    def choices(self) -> dict[str, str]:
        chosen = {"task": self.task.value(), "format": self.format.value(), "masks": self.masks.value()}
        return {option: value for option, value in chosen.items() if value}
