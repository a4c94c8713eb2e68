"""The panel beside the image editor: classes, objects, text and the sample's properties."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QLineEdit

from lenscast.labels.records import Record, Shape
from lenscast.project import Project
from lenscast_ui.dataset.browse.choice_list import ROW, ChoiceItem, ChoiceList
from lenscast_ui.dataset.browse.tick_list import TickList
from lenscast_ui.dataset.editor import rotation
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.dataset.label_commands import NO_LABELS, SPLIT_NAMES, class_choices
from lenscast_ui.dataset.label_editing import label_editing
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import show_in_folder
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.panels import Card, Divider
from lenscast_ui.widgets.text import ElidedLabel, Text

_CLASS_ROWS = 6  # at most, where objects need room too


class LabelInspector(Card):
    """Only displays. The image editor connects its controls."""

    def __init__(self, project: Project, canvas: LabelCanvas) -> None:
        super().__init__(gap=6, margin=8)
        self.project, self._canvas, self._path = project, canvas, Path()
        self._editing = editing = label_editing(project)
        self.classes, self.objects = ChoiceList("Classes"), ChoiceList("Objects", several=True)
        self.ticks = TickList("Labels")
        self.new_class_button = Button("", "plus", "quiet", tip="Another class… (L)")
        self.remove_button = Button("", "trash", "quiet", canvas.remove_selected, tip="Remove the selected objects")
        self.copy_button = Button("", "copy", "quiet", tip="Copy the objects to the next image (C)")
        self.has_next = False  # whether there is an image to copy to
        self.empty_button = Button("Mark as empty")
        self.text = QLineEdit(placeholderText="Text, then Enter")
        self.text.setAccessibleName("Text")
        self.ignore = QCheckBox(editing.ignore_title)
        self.split = Select({None: "No split", **SPLIT_NAMES}, "Split")
        self.split.setMinimumContentsLength(5)
        self.exclude_button = Button("Exclude")
        self._facts, self._object_heading = ElidedLabel("", "caption"), Text("", "caption")
        folder = Button("", "folder", "quiet", lambda: show_in_folder(self._path), tip="Open the file's folder")
        self._class_heading = Text("Classes", "caption")
        self._class_part = boxed(
            column(
                row(8, self._class_heading, STRETCH, self.new_class_button, gap=0),
                (self.classes, 1),
                (self.ticks, 1),
                gap=2,
            )
        )
        heading = row(8, self._object_heading, STRETCH, self.copy_button, self.remove_button, gap=0)
        self._object_part = boxed(column(heading, self.empty_button, (self.objects, 1), 4, row(8, self.ignore), gap=4))
        self._text_part = boxed(column(Text("Text", "caption"), self.text, margin=4, gap=6))
        self.tool_options = column()
        parts = column(
            (self._class_part, 0 if editing.draws_objects else 1000),
            self.tool_options,
            (self._object_part, 1000),
            self._text_part,
            Divider(),
            row(8, (self._facts, 1), folder, gap=0),
            row((self.split, 1), self.exclude_button, margin=(4, 0, 4, 4)),
            gap=6,
        )
        parts.insertStretch(4, 1)
        self.body.addLayout(parts)
        self.setFixedWidth(244)
        self._class_part.setVisible(bool(editing.classes))
        self.classes.setVisible(not editing.toggles)
        self.ticks.setVisible(editing.toggles)
        self.copy_button.setVisible(editing.draws_objects)
        self._text_part.setVisible(bool(editing.text))
        self.objects.picked.connect(lambda: canvas.select(self.objects.values()))

    def show_record(self, record: Record) -> None:
        self._path = Path(record.path)
        label = record.label if self._editing.classes == "sample" else self._canvas.label
        self.classes.set_choices(choices := class_choices(self.project), label)
        if self._editing.toggles:
            none = ChoiceItem(None, NO_LABELS, colour=theme.colour("muted"), key="E")
            self.ticks.show_ticks([*choices, none], [None] if record.labels == [] else record.image_classes)
            self._class_heading.setText("Not labelled yet" if record.labels is None else "Labels")
        if self._editing.draws_objects:
            self.classes.setFixedHeight(ROW * max(1, min(self.classes.count(), _CLASS_ROWS)))
        self._facts.setText(f"{record.width:,} × {record.height:,} pixels" if record.width else "")
        self.split.set_value(record.split)
        self.exclude_button.set("Include" if record.excluded else "Exclude")
        self.empty_button.setVisible(record.shapes is None and self._editing.draws_objects)
        if self._editing.text == "sample":
            self._show_text(record.text or "")
        self.show_objects()

    def show_objects(self) -> None:
        canvas = self._canvas
        choices = []
        for number, shape in enumerate(canvas.shapes):
            name = "Unreadable" if shape.ignore and self._editing.text else shape.text or shape.label
            colour = canvas.overlay.colour(None if shape.ignore else shape.label)
            choices.append(ChoiceItem(number, name, self._measures(shape), colour))
        self.objects.set_choices(choices, *canvas.selected)
        if len(canvas.selected) == 1:
            self.objects.scroll_to(canvas.selected[0])
        self._object_heading.setText(f"Objects ({len(choices):,})")
        self._object_part.setVisible(bool(choices) or self._editing.draws_objects)
        chosen = [canvas.shapes[row] for row in canvas.selected]
        if len({shape.label for shape in chosen}) == 1 and chosen[0].label in self.project.classes:
            canvas.label = chosen[0].label  # the list shows the selection's class, and the next object gets it too
            self.classes.set_values(canvas.label)
        self.copy_button.setEnabled(bool(choices) and self.has_next)
        self.remove_button.setEnabled(bool(chosen))
        self.ignore.setEnabled(bool(chosen))
        self.ignore.setChecked(bool(chosen) and all(shape.ignore for shape in chosen))
        if self._editing.text == "object":
            self.text.setEnabled(bool(chosen))
            self._show_text(chosen[0].text or "" if len(chosen) == 1 else "")

    def focus_text(self) -> None:
        if self.text.isVisible():
            self.text.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def _measures(self, shape: Shape) -> str:
        canvas, (left, top, right, bottom) = self._canvas, shape.box
        if canvas.rotates:
            box = rotation.box_from(shape, canvas.image_size()).normalised()
            return f"{box.width:.0f} × {box.height:.0f}, {round(box.angle)}°"
        if canvas.point_names:
            return f"{sum(bool(point[2]) for point in shape.points or ())} of {len(canvas.point_names)} points"
        return f"{right - left:.0f} × {bottom - top:.0f}"

    def _show_text(self, text: str) -> None:
        if not (self.text.isModified() and self.text.hasFocus()) and text != self.text.text():
            self.text.setText(text)
            if self.text.hasFocus():
                self.text.selectAll()
