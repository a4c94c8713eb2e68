"""The form with the text renderer's settings."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QSpinBox, QStackedWidget, QWidget

from lenscast.datasets.synthetic.fonts import SUFFIXES
from lenscast.datasets.synthetic.renderer import DEFAULT_SIZES, SIZE_LIMITS, RenderOptions
from lenscast.project import Project
from lenscast_ui.dataset.label_editing import label_editing
from lenscast_ui.preferences import preferences
from lenscast_ui.render.path_picker import PathPicker
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import SegmentedControl
from lenscast_ui.widgets.layout import STRETCH, column, form, row
from lenscast_ui.widgets.text import Text

_MAX_LABELS = 2000  # enough to show their style
_COUNTS = {"lines": 5000, "scenes": 500}
_PURPOSES = {
    "lines": "One line each, to train text recognition.",
    "scenes": "Several lines each, to train text detection.",
}
_NOTES = {
    "pattern": r"A regular expression, such as [A-Z]{2}-\d{6}.",
    "words": "A text file with a word or a line on each line.",
    "labels": "Generated with the labels’ characters, and in their style.",
}


class RenderForm(QWidget):
    """With a project, the kind of sample is fixed, and its labels, pattern and fonts are the defaults."""

    changed = Signal()

    def __init__(self, project: Project | None) -> None:
        super().__init__()
        self._labels = _labels_of(project) if project else []
        self.kind = SegmentedControl({"lines": "Lines", "scenes": "Scenes"})
        sources = {"pattern": "Pattern", "words": "Word list"} | ({"labels": "Labels"} if self._labels else {})
        self.source = SegmentedControl(sources)
        self.pattern = QLineEdit(placeholderText="Any words and codes")
        self.pattern.setFont(theme.code_font())
        self.pattern.setAccessibleName("Pattern")
        self.words = PathPicker("words", "No file chosen", "Text files (*.txt);;All files (*)")
        font_files = f"Fonts ({' '.join(f'*{suffix}' for suffix in SUFFIXES)})"
        self.fonts = PathPicker("fonts", "System fonts", font_files, folder=True, several=True)
        self.backgrounds = PathPicker("backgrounds", "Synthetic textures", folder=True)
        self.count = QSpinBox(minimum=1, maximum=1_000_000, singleStep=500)
        self.count.setGroupSeparatorShown(True)
        self.width_box, self.height_box = QSpinBox(), QSpinBox(suffix=" px")
        self.width_box.setAccessibleName("Width")
        self.height_box.setAccessibleName("Height")
        self._purpose, self._note = Text("", "caption", wrap=True), Text("", "caption", wrap=True)
        self._fields = QStackedWidget()
        for field in (self.pattern, self.words, Text("Like this project’s")):
            self._fields.addWidget(field)
        self._fields.setFixedHeight(34)
        self._purpose.setContentsMargins(0, 0, 0, 8)
        fields = form(
            ("Images", self.kind),
            ("", self._purpose),
            ("Text", self.source),
            ("", column(self._fields, self._note, gap=6, margin=(0, 0, 0, 8))),
            ("Fonts", self.fonts),
            ("Backgrounds", self.backgrounds),
            ("Size", row((self.width_box, 1), Text("×", "muted"), (self.height_box, 1))),
            ("Count", self.count),
        )
        self.setLayout(column(fields, STRETCH))
        if project:
            fields.setRowVisible(self.kind, False)
            fields.setRowVisible(self._purpose, False)
            self._load_project(project)
        else:
            self.pattern.setText(preferences().pattern)  # a recogniser and its detector use the same pattern
        self._follow_kind()
        self._follow_source()
        self.kind.chosen.connect(self._follow_kind)
        self.source.chosen.connect(self._follow_source)
        pickers = (picker.changed for picker in (self.words, self.fonts, self.backgrounds))
        for signal in (self.pattern.textChanged, self.width_box.valueChanged, self.height_box.valueChanged, *pickers):
            signal.connect(self._announce)

    def recipe(self, seed: int) -> RenderOptions | None:
        """Return the renderer's recipe, or None while a word list has yet to be chosen."""
        source = self.source.value()
        if source == "words" and not self.words.path:
            return None
        return RenderOptions(
            self.kind.value(),
            (self.width_box.value(), self.height_box.value()),
            pattern=(self.pattern.text() or None) if source == "pattern" else None,
            words={"words": self.words.path, "labels": self._labels}.get(source),
            imitate=source == "labels",
            fonts=self.fonts.paths,
            backgrounds=self.backgrounds.path,
            seed=seed,
        )

    def _load_project(self, project: Project) -> None:
        datasets = project.config.datasets
        self.kind.set_value("lines" if label_editing(project).text == "sample" else "scenes")
        self.pattern.setText(datasets.pattern or "")
        self.fonts.set([project.folder / font for font in datasets.fonts])
        if self._labels and not datasets.pattern:
            self.source.set_value("labels")

    def _follow_kind(self) -> None:
        kind = self.kind.value()
        self._purpose.setText(_PURPOSES[kind])
        self.count.setValue(_COUNTS[kind])
        self.height_box.setRange(*SIZE_LIMITS[kind])
        self.width_box.setRange(*((0, 4096) if kind == "lines" else SIZE_LIMITS[kind]))
        self.width_box.setSpecialValueText("Any width" if kind == "lines" else "")
        for box, side in zip((self.width_box, self.height_box), DEFAULT_SIZES[kind], strict=True):
            box.setValue(side)
        self._announce()

    def _follow_source(self) -> None:
        self._fields.setCurrentIndex(list(_NOTES).index(self.source.value()))
        self._note.setText(_NOTES[self.source.value()])
        self._announce()

    def _announce(self) -> None:
        self.changed.emit()


def _labels_of(project: Project) -> list[str]:
    """Return texts of training samples only, so that validation texts do not leak into training."""
    records = project.index.get(project.index.ids("train")[:_MAX_LABELS])
    texts = (part.text for record in records for part in (record, *(record.shapes or ())))
    return [text for text in texts if text]
