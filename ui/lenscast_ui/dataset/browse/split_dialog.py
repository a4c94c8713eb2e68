"""The dialog that splits the samples again."""

from typing import Any

from PySide6.QtWidgets import QCheckBox, QLineEdit, QSpinBox, QWidget

from lenscast.core.errors import LenscastError
from lenscast.core.wording import counted
from lenscast.datasets.splits import sample_groups
from lenscast.project import Project
from lenscast_ui.dataset.label_editing import sample_noun
from lenscast_ui.widgets.buttons import Select
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import form
from lenscast_ui.widgets.text import Text

_PATTERNS = {r"^.*/": "Files in the same folder", r"([^/]+)[-_][^/]*$": "Names alike up to the last _ or -"}
_OTHER = "\0"
_PREVIEW_SAMPLES = 2000  # samples that a group is tried on
_TEXT = "Duplicates always stay in one split, and so can a group, such as the images of one patient or one video."


class SplitDialog(Dialog):
    """Of the `placed` samples, `fixed` were put in their split by a source or by the user."""

    def __init__(self, parent: QWidget, project: Project, fixed: int, placed: int) -> None:
        self._project, current = project, project.config.datasets
        self.val = QSpinBox(minimum=1, maximum=90, suffix="%", value=round(current.val_fraction * 100))
        self.test = QSpinBox(minimum=0, maximum=90, suffix="%", value=round(current.test_fraction * 100))
        self.seed = QSpinBox(maximum=2**31 - 1, value=min(current.split_seed, 2**31 - 1))
        columns = {name: f"Rows with the same {name}" for name in project.index.samples.columns()}
        groups: dict[str | None, str] = {None: "Duplicates only"}
        groups.update((columns or _PATTERNS).items())
        self.group = Select({**groups, _OTHER: "Paths that share a match of a pattern"})
        self.group.set_value(current.group if current.group in groups else _OTHER)
        self.pattern = QLineEdit(current.group or "", placeholderText=r"A regular expression, such as patient\d+")
        self.outcome = Text("", "muted", wrap=True)
        title = f"Also move the {counted(fixed, sample_noun(project))} placed by the source or by hand"
        self.everything = QCheckBox(title)
        self.everything.setChecked(0 < fixed == placed)  # or nothing at all would move
        self._fields = form(
            ("Validation", self.val),
            ("Test", self.test),
            ("Seed", self.seed),
            ("Keep together", self.group),
            ("Pattern", self.pattern),
        )
        super().__init__(parent, "Split again", _TEXT, self._fields, self.outcome, self.everything, answers=("Split",))
        self.setMinimumWidth(520)
        self.everything.setVisible(bool(fixed))
        for changed in (self.val.valueChanged, self.test.valueChanged, self.group.chosen, self.pattern.textChanged):
            changed.connect(self._update_summary)
        self._update_summary()

    def settings(self) -> dict[str, Any]:
        """The arguments of `edits.split_again`."""
        return {
            "everything": self.everything.isChecked(),
            "val_fraction": self.val.value() / 100,
            "test_fraction": self.test.value() / 100,
            "split_seed": self.seed.value(),
            "group": (self.pattern.text() or None) if self.group.value() == _OTHER else self.group.value(),
        }

    def _update_summary(self) -> None:
        self._fields.setRowVisible(self.pattern, self.group.value() == _OTHER)
        share, group = 100 - self.val.value() - self.test.value(), self.settings()["group"]
        message = f"{share}% is left to train on." if share > 0 else "Nothing is left to train on."
        valid = share > 0
        try:
            message += f" {self._groups(group)}" if group else ""
        except LenscastError as error:
            message, valid = str(error), False
        self.outcome.setText(message)
        self.buttons["Split"].setEnabled(valid)

    def _groups(self, group: str) -> str:
        names = [name for _, name in sample_groups(self._project, group, _PREVIEW_SAMPLES)]
        if not names:
            return "The pattern matches none of the first paths."
        among = f"{'the first ' * (len(names) == _PREVIEW_SAMPLES)}{counted(len(names), sample_noun(self._project))}"
        return f"{counted(len(set(names)), 'group')} in {among}, such as “{names[0]}”."
