"""A form field for each type of an op's setting. `edited` is emitted only for the user's edits; None is the default."""

from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic.fields import FieldInfo
from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import Text, plain_tip


class SettingField(QWidget):
    edited = Signal(object)

    def __init__(self, name: str, info: FieldInfo, entry: QWidget, tall: bool = False) -> None:
        super().__init__()
        self.entry, self._default = entry, None if info.is_required() else info.default
        label = Text(name.replace("_", " ").capitalize())
        label.setMinimumWidth(84)
        entry.setAccessibleName(label.text())
        entry.setAccessibleDescription(info.description or "")
        line = column(label, entry, gap=4) if tall else row(label, (entry, 1), gap=4)
        self.setLayout(column(line, Text(info.description or "", "caption", wrap=True), gap=3))

    def show_value(self, value: Any) -> None:
        raise NotImplementedError


def field_for(name: str, info: FieldInfo) -> SettingField | None:
    """Return None for a nested table, which can only be edited in the pipeline's file."""
    kind: Any = info.annotation
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    if kind in (int, float, str):
        return FileField(name, info) if name == "code" else TextField(name, info, kind)
    kinds: dict[Any, type[BoolField | ListField]] = {bool: BoolField, list[str]: ListField}
    return kinds[kind](name, info) if kind in kinds else None


class TextField(SettingField):
    """Text that should be a number and is not is passed on unchanged, so that validation reports it."""

    def __init__(self, name: str, info: FieldInfo, kind: type) -> None:
        self.line, self._kind = QLineEdit(), kind
        super().__init__(name, info, self.line)
        self.line.setPlaceholderText("" if self._default is None else str(self._default))
        self.line.textEdited.connect(self._announce)

    def show_value(self, value: Any) -> None:
        if value != self._value():  # leave alone what is being typed
            self.line.setText("" if value is None else str(value))

    def _value(self) -> Any:
        text = self.line.text().strip()
        with suppress(ValueError):
            if self._kind is float:
                return float(text.replace(",", "."))
            if self._kind is int:
                return int(text)
        return text or None

    def _announce(self) -> None:
        self.edited.emit(self._value())


class FileField(SettingField):
    def __init__(self, name: str, info: FieldInfo) -> None:
        self.button = Button("Choose a file", "file", on_click=self._choose)
        super().__init__(name, info, self.button)
        self.button.setMinimumWidth(40)  # or a long name would widen the form

    def show_value(self, value: Any) -> None:
        self.button.set(Path(str(value)).name if value else "Choose a file", "file")
        self.button.setToolTip(plain_tip(str(value or "")))

    def _choose(self) -> None:
        if chosen := QFileDialog.getOpenFileName(self, "Choose the op's code", "", "Python files (*.py)")[0]:
            self.edited.emit(chosen)


class ListField(SettingField):
    def __init__(self, name: str, info: FieldInfo) -> None:
        self.text = QPlainTextEdit(tabChangesFocus=True, placeholderText="One on each line")
        super().__init__(name, info, self.text, tall=True)
        self.text.setFont(theme.code_font())
        self.text.setFixedHeight(56)
        self.text.textChanged.connect(lambda: self.edited.emit(self._value()))

    def show_value(self, value: Any) -> None:
        if value != self._value():
            with QSignalBlocker(self.text):
                self.text.setPlainText("\n".join(map(str, value)) if isinstance(value, list) else str(value or ""))

    def _value(self) -> list[str] | None:
        return [line.strip() for line in self.text.toPlainText().splitlines() if line.strip()] or None


class BoolField(SettingField):
    def __init__(self, name: str, info: FieldInfo) -> None:
        self.box = QCheckBox()
        super().__init__(name, info, self.box)
        self.box.clicked.connect(lambda: self.edited.emit(self.box.isChecked()))

    def show_value(self, value: Any) -> None:
        self.box.setChecked(bool(self._default if value is None else value))
