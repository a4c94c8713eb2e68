"""The dialog for text recognition's settings: the pattern, letter case and share of rendered lines."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSlider, QWidget

from lenscast.config.schema import Datasets
from lenscast.core.errors import LenscastError
from lenscast.datasets.line_project import transcribed_lines
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TaskSpec
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.pattern import Pattern
from lenscast_ui.theme import theme
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.text import Text, restyle


def _texts_in(records: Sequence[Record]) -> list[str]:
    texts = [record.text for record in records] + [line.text for each in records for line in transcribed_lines(each)]
    return [normalize_text(text) for text in texts if text]


def text_settings_summary(spec: TaskSpec, datasets: Datasets, records: Sequence[Record]) -> tuple[str, str]:
    """Return a title and a note that summarise the settings."""
    finds_lines = "datasets.read_text" in spec.settings
    if finds_lines and not (datasets.read_text and _texts_in(records)):
        return "Only finds lines", "No line has a text yet" if datasets.read_text else "Reading is off"
    case = "Exact case" if datasets.match_case else "Any case"
    rendered = "rendered lines" if datasets.rendered is None else f"{datasets.rendered:.0%} rendered"
    title = f"Reads {datasets.pattern or 'any text'}" if finds_lines else datasets.pattern or "Any text"
    return title, f"{case}, {rendered}"


class TextSettingsDialog(Dialog):
    """The pattern is tried on the labels of `records` as it is typed."""

    def __init__(self, parent: QWidget, spec: TaskSpec, datasets: Datasets, records: Sequence[Record]) -> None:
        self._labels = _texts_in(records)
        self._finds_lines = "datasets.read_text" in spec.settings
        self.read_text = QCheckBox("Also train a recogniser, which reads the lines that are found")
        self.read_text.setChecked(datasets.read_text)
        self.pattern = QLineEdit(
            datasets.pattern or "", placeholderText=r"Any text, or a pattern such as [A-Z]{2}-\d{6}"
        )
        self.pattern.setFont(theme.code_font())
        self.pattern.setAccessibleName("Pattern")
        self.fit = Text("", "caption", wrap=True)
        self.fit.setMinimumHeight(34)
        self.fit.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.match_case = QCheckBox("Case-sensitive scoring")
        self.match_case.setChecked(datasets.match_case)
        self.rendered, self._share = QSlider(Qt.Orientation.Horizontal), Text()
        self.rendered.setMaximum(95)
        self.rendered.setSingleStep(5)
        self.rendered.setAccessibleName("Share of rendered lines")
        self._share.setFixedWidth(40)
        self.automatic = QCheckBox("Automatic")
        self.automatic.setToolTip("Half, or more where there are few real lines")
        explanation = "The share of the lines that is drawn from fonts, so that a few photographs are enough."
        share = row(self.automatic, 8, (self.rendered, 100), self._share, STRETCH)
        fields = boxed(
            column(
                *(Text("Pattern", "strong"), self.pattern, self.fit),
                *(Text("Letter case", "strong"), self.match_case, 10),
                *(Text("Rendered lines", "strong"), share, Text(explanation, "caption", wrap=True)),
                gap=6,
                margin=(0, 6, 0, 0),
            )
        )
        parts = (self.read_text, fields) if self._finds_lines else (fields,)
        super().__init__(
            parent, "Text recognition settings", "Your choices are saved in the project.", *parts, answers=("Save",)
        )
        self.setMinimumWidth(580)
        self.rendered.valueChanged.connect(self._show_share)
        self.automatic.toggled.connect(self._show_share)
        self.automatic.setChecked(datasets.rendered is None)
        self.rendered.setValue(50 if datasets.rendered is None else round(100 * datasets.rendered))
        self.read_text.toggled.connect(fields.setEnabled)
        fields.setEnabled(datasets.read_text or not self._finds_lines)
        self.pattern.textChanged.connect(self._try_pattern)
        self.pattern.setFocus()
        self._show_share()
        self._try_pattern()

    def settings(self) -> dict[str, Any]:
        read_text = {"datasets.read_text": None if self.read_text.isChecked() else False} if self._finds_lines else {}
        return read_text | {
            "datasets.pattern": self.pattern.text() or None,
            "datasets.match_case": self.match_case.isChecked(),
            "datasets.rendered": None if self.automatic.isChecked() else self.rendered.value() / 100,
        }

    def _show_share(self) -> None:
        self.rendered.setVisible(not self.automatic.isChecked())
        self._share.setText("" if self.automatic.isChecked() else f"{self.rendered.value()}%")

    def _try_pattern(self) -> None:
        message, role = (
            "A regular expression that every prediction must match. Where only a digit fits, 0 is never read as O.",
            "caption",
        )
        if self.pattern.text():
            try:
                message, role = self._match_labels(Pattern(self.pattern.text(), "".join(set().union(*self._labels))))
            except LenscastError as error:
                message, role = str(error), "error"
        self.fit.setText(message)
        restyle(self.fit, role=role)
        restyle(self.pattern, invalid=role == "error")
        self.buttons["Save"].setEnabled(role != "error")

    def _match_labels(self, pattern: Pattern) -> tuple[str, str]:
        if not self._labels:
            return "Suggest, on the Data page, now prefers texts that match, and spells them this way.", "caption"
        tried = f"{len(self._labels):,} labels tried"
        if mismatches := [label for label in self._labels if not pattern.matches(label)]:
            return f"{len(mismatches):,} of {tried} do not match, such as “{mismatches[0][:60]}”.", "warning"
        return f"All {tried} match.", "success"
