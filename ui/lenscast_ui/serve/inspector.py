"""The form for the selected op: its name, model, inputs and settings."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from PySide6.QtWidgets import QCheckBox, QLineEdit, QMenu

from lenscast.aug.op_info import summary_of
from lenscast.core.errors import LenscastError
from lenscast.runtime.bundle import Bundle
from lenscast.serve import editing
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops import OPS
from lenscast_ui.serve.document import PipelineDocument
from lenscast_ui.serve.fields import ListField, SettingField, TextField, field_for
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, boxed, clear, column, row, scrolling
from lenscast_ui.widgets.panels import Card, Divider
from lenscast_ui.widgets.text import ElidedLabel, Text

_ONLY_IN_FILE = {"names"}  # of a third party's model, like the tables that describe it


class OpInspector(Card):
    """`fill_model_menu` fills a menu, given the name of the op that is to get the model."""

    def __init__(self, document: PipelineDocument, fill_model_menu: Callable[[QMenu, str], None]) -> None:
        self.name = QLineEdit()
        self.name.setAccessibleName("The op's name")
        self.remove = Button("", "trash", "quiet", lambda: document.remove(self._shown), "Remove this op (Delete)")
        self.summary, self.error = Text("", "caption", wrap=True), Text("", "error", wrap=True)
        self.model, self.change = ElidedLabel("", "muted"), Button("Change", kind="quiet")
        self._model_row = boxed(row(Text("Model"), 4, (self.model, 1), self.change))
        self._sources, self._form, self._keys = column(gap=0), column(gap=10), Text("", "caption", wrap=True)
        self._inputs_hint = Text("", "caption", wrap=True)
        parts = (
            self._model_row,
            self._form,
            self._keys,
            Divider(),
            column(Text("Comes after"), self._inputs_hint, gap=3),
        )
        fields = scrolling(column(self.summary, *parts, self._sources, STRETCH, margin=(0, 0, 8, 0)))
        head = column(row((self.name, 1), self.remove, gap=4), self.error, margin=(0, 0, 8, 0))
        super().__init__(head, (fields, 1), gap=8, margin=(14, 12, 4, 12))
        self.document = document
        self.fields: dict[str, SettingField] = {}
        self.sources: dict[str, QCheckBox] = {}
        self._shown, self._built = "", object()
        menu = QMenu(self.change)
        menu.aboutToShow.connect(lambda: fill_model_menu(menu, self._shown))
        self.change.setMenu(menu)
        self.setFixedWidth(272)
        self.name.editingFinished.connect(self._rename)
        document.changed.connect(self._show)

    def _show(self) -> None:
        if not (step := self.document.step):
            return
        op = OPS.get(step.op)
        self._shown = step.name
        self.name.setText(step.name)
        self.summary.setText(summary_of(op) if op else "")
        self._show_error(self.document.errors.get(step.name, "").removeprefix(f"The op '{step.name}': "))
        self.model.setText(step.model.name if step.model else "None")
        self._model_row.setVisible(bool(step.model or (op and op.uses_model != "never")))
        others = [other.name for other in self.document.definition.steps if other.name != step.name]
        if (shape := (step.name, step.op, others)) != self._built:  # a rebuild would lose the cursor
            self._built = shape
            self._build(step, others)
        for key, field in self.fields.items():
            field.show_value(step.settings.get(key))
        if isinstance(threshold := self.fields.get("threshold"), TextField):
            threshold.line.setPlaceholderText(_default_threshold(step))
        self._show_sources(step)

    def _build(self, step: PipelineStep, others: list[str]) -> None:
        clear(self._form)
        clear(self._sources)
        settings = (
            {info.alias or key: info for key, info in OPS[step.op].model_fields.items()} if step.op in OPS else {}
        )
        self.fields = {
            key: field for key, info in settings.items() if key not in _ONLY_IN_FILE and (field := field_for(key, info))
        }
        self.sources = {other: QCheckBox(other.replace("&", "&&")) for other in others}
        for key, field in self.fields.items():
            field.edited.connect(partial(self.document.set_setting, step.name, key))
            self._form.addWidget(field)
        for other, box in self.sources.items():
            box.clicked.connect(lambda _=False, other=other: self.document.toggle_edge(other, step.name))
            box.setMinimumWidth(40)  # or a long name would widen the form
            self._sources.addWidget(box)

    def _show_sources(self, step: PipelineStep) -> None:
        definition = self.document.definition
        for other, box in self.sources.items():
            box.setChecked(other in step.after)
            box.setEnabled(other in step.after or step.name not in editing.upstream(definition, other))
        self._inputs_hint.setText("Tick several to join them." if step.after else "No other op: it takes the request.")
        schemas = filter(None, map(self.document.schemas.get, step.after))
        keys = sorted({key for schema in schemas for key in (*schema.root, *schema.keys) if "." not in key})
        self._keys.setText(f"Conditions can name: {', '.join(keys)}.")
        self._keys.setVisible(bool(keys) and any(isinstance(field, ListField) for field in self.fields.values()))

    def _rename(self) -> None:
        try:
            if self.document.step:
                self.document.rename(self._shown, self.name.text().strip())
        except LenscastError as error:
            self.name.setText(self._shown)
            self._show_error(str(error))

    def _show_error(self, error: str) -> None:
        self.error.setText(error)
        self.error.setVisible(bool(error))


def _default_threshold(step: PipelineStep) -> str:
    with suppress(LenscastError, OSError, KeyError):  # the graph shows what is wrong with a bundle
        if step.model and step.model.is_dir():
            return f"{Bundle(step.model).manifest.thresholds['score']:.4g}"
    return ""
