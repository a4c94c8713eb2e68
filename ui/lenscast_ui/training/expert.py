"""Every setting of a run, in a form that is made from the schema."""

import json
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from lenscast.config import parse_assignments
from lenscast.config.layers import KEYS
from lenscast.config.reference import choices_of
from lenscast.core.errors import LenscastError, explain
from lenscast.core.wording import counted
from lenscast.labels.task_spec import TASKS
from lenscast_ui.setting_names import setting_title
from lenscast_ui.theme import theme
from lenscast_ui.training.draft_config import DraftConfig
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row, scrolling
from lenscast_ui.widgets.panels import Card, Divider
from lenscast_ui.widgets.text import ElidedLabel, Text, restyle

# The Data page changes these, since they say which samples are in which split and not how a run trains.
_SPLIT_KEYS = ("datasets.val_fraction", "datasets.test_fraction", "datasets.split_seed", "datasets.group")
# Each heading, by the first key under it.
HEADINGS = {
    "core.preset": "Run",
    "core.optimizer": "Optimiser and schedule",
    "core.teacher": "Distillation and quantisation",
    "core.world_size": "Several GPUs or machines",
    "core.model_path": "Initial weights",
    "core.output_dir": "Checkpoints and logs",
    "datasets.balance": "Data and augmentation",
    "backbones.name": "Backbone",
    "loss.name": "Loss",
    "cast.onnx": "Export",
}
_ROWS_PER_FRAME = 3  # rows built between two frames


class SettingRow(QWidget):
    """One setting. Its text reads as it would after `--set KEY=`; left empty, it has its default."""

    def __init__(self, key: str, draft: DraftConfig) -> None:
        super().__init__()
        self.key, self._draft, schema = key, draft, KEYS[key]
        self.description = (schema.description or "").replace("`", "")
        self.note = Text(self.description, "caption", wrap=True)
        self.editor: QCheckBox | Select | QLineEdit
        if schema.annotation is bool:
            self.editor = QCheckBox()
            self.editor.clicked.connect(self._set)
        elif choices := choices_of(schema.annotation):
            self.editor = Select({**({None: "Automatic"} if schema.default is None else {}), **{c: c for c in choices}})
            self.editor.chosen.connect(self._set)
        else:
            self.editor = QLineEdit(
                placeholderText="Unset" if schema.default in (None, "") else text_of(schema.default)
            )
            self.editor.editingFinished.connect(self._read)
        self.editor.setAccessibleName(key)
        self.editor.setAccessibleDescription(self.description)
        self._name, spelling = ElidedLabel(setting_title(key)), ElidedLabel(key, "caption")
        spelling.setFont(theme.code_font())
        names = boxed(column(STRETCH, self._name, spelling, STRETCH, gap=0), 230)
        place = boxed(row(self.editor, *[STRETCH] * isinstance(self.editor, QCheckBox)), 200)
        line = row(names, place, (self.note, 1), gap=16, margin=(0, 6, 12, 6))
        self.setLayout(column(line, Divider(), gap=0))
        self.setMinimumHeight(54)
        self.invalid = False
        draft.changed.connect(self._show)
        self._show()

    def _read(self) -> None:
        assert isinstance(self.editor, QLineEdit)
        if self.editor.isModified():
            text = self.editor.text().strip()
            self._set(parse_assignments([f"{self.key}={text}"])[self.key] if text else None)

    def _set(self, value: Any) -> None:
        try:
            self._draft.set({self.key: value})
        except LenscastError as error:
            self._show_error(str(error))

    def _show(self) -> None:
        value = self._draft.value(self.key)
        if isinstance(self.editor, QCheckBox):
            self.editor.setChecked(value)
            self.editor.setText("On" if value else "Off")
        elif isinstance(self.editor, Select):
            self.editor.set_value(value)
        else:
            self.editor.setText("" if value == KEYS[self.key].default else text_of(value))
        role = "accent" if self.key in self._draft.overrides else "body"
        if self._name.property("role") != role:
            restyle(self._name, role=role)
        if self.invalid:
            self._show_error("")

    def _show_error(self, error: str) -> None:
        self.invalid = bool(error)
        self.note.setText(error or self.description)
        restyle(self.note, role="error" if error else "caption")
        restyle(self.editor, invalid=self.invalid)


class ExpertForm(Card):
    """Leaves out the settings that the task does not read."""

    def __init__(self, draft: DraftConfig, task: str) -> None:
        super().__init__()
        self._draft, self._task = draft, task
        self.fields: dict[str, SettingRow] = {}
        self._groups: list[tuple[Text, list[SettingRow]]] = []
        self._unbuilt = [key for key in KEYS if key not in _SPLIT_KEYS]
        self.search = QLineEdit(placeholderText="Search the settings", clearButtonEnabled=True)
        self.search.setAccessibleName("Search the settings")
        self.search.setFixedWidth(280)
        self.search.textChanged.connect(self._filter)
        self.changed_only = QCheckBox("Changed only")
        self.changed_only.toggled.connect(self._filter)
        self.summary = ElidedLabel("", "muted")
        self.reset_button = Button("Reset", "undo", "quiet", draft.reset, tip="Go back to the project's settings")
        self.save_button = Button("Save in the project", on_click=self._save, tip="Use these for every later run")
        self._rows = column(STRETCH, gap=0)
        self._none = Text("No setting matches.", "muted")
        self._none.hide()
        tools = row(self.search, 4, self.changed_only, 8, (self.summary, 1), self.reset_button, self.save_button)
        self.body.addLayout(tools)
        self.body.addWidget(self._none)
        self.body.addWidget(scrolling(boxed(self._rows)), 1)
        draft.changed.connect(self._summarise)
        self._summarise()

    def showEvent(self, event: QShowEvent) -> None:
        self._build()

    def _build(self) -> None:
        keys, self._unbuilt = self._unbuilt[:_ROWS_PER_FRAME], self._unbuilt[_ROWS_PER_FRAME:]
        for key in keys:
            if key in HEADINGS:
                heading = Text(HEADINGS[key], "heading")
                heading.setContentsMargins(0, 22 if self._groups else 6, 0, 4)
                self._groups.append((heading, []))
                self._rows.insertWidget(self._rows.count() - 1, heading)
            if not TASKS[self._task].reads(key):
                continue
            field = self.fields[key] = SettingRow(key, self._draft)
            self._groups[-1][1].append(field)
            self._rows.insertWidget(self._rows.count() - 1, field)
        self._filter()
        if self._unbuilt:
            QTimer.singleShot(10, self, self._build)

    def _filter(self) -> None:
        words = self.search.text().casefold().split()
        for heading, fields in self._groups:
            for field in fields:
                wanted = field.key in self._draft.overrides or not self.changed_only.isChecked()
                about = f"{heading.text()} {setting_title(field.key)} {field.key} {field.description}".casefold()
                field.setVisible(wanted and all(word in about for word in words))
            heading.setVisible(not all(field.isHidden() for field in fields))
        self._none.setVisible(not self._unbuilt and all(field.isHidden() for field in self.fields.values()))

    def _summarise(self) -> None:
        count = len(self._draft.overrides)
        self.summary.setText(f"{counted(count, 'setting')} changed for the next run" if count else "")
        self.reset_button.setEnabled(count > 0)
        self.save_button.setEnabled(count > 0)

    def _save(self) -> None:
        try:
            self._draft.save()
        except OSError as error:
            self.summary.setText(explain(error) or str(error))


def text_of(value: Any) -> str:
    """As `--set` reads it."""
    return "" if value is None else value if value and isinstance(value, str) else json.dumps(value, ensure_ascii=False)
