"""The image editor: one sample at full size, with the tools for its kind of label."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from lenscast.datasets import edits
from lenscast.datasets.queries import Ids
from lenscast.datasets.skeleton import Skeleton, set_skeleton, skeleton_of
from lenscast.labels.class_names import BACKGROUND
from lenscast.labels.records import Record, Shape
from lenscast.labels.rotated import as_rotated
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings
from lenscast_ui.dataset.dialogs import ask_class
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.editor import geometry
from lenscast_ui.dataset.editor.brightness_bar import BrightnessBar
from lenscast_ui.dataset.editor.canvas import LabelCanvas
from lenscast_ui.dataset.editor.image_loader import ImageLoader, LoadedImage
from lenscast_ui.dataset.editor.inspector import LabelInspector
from lenscast_ui.dataset.editor.skeleton_dialog import SkeletonDialog
from lenscast_ui.dataset.editor.toolbox import Toolbox
from lenscast_ui.dataset.editor.zoom import ZOOM_STEP
from lenscast_ui.dataset.label_commands import LabelCommands, class_choices
from lenscast_ui.dataset.label_editing import label_editing
from lenscast_ui.dataset.overlay import box_of, rect_iou
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import LatestJob
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import Badge, ElidedLabel, Text

Key = Qt.Key
_STEPS: dict[int, int] = {
    Key.Key_Left: -1,
    Key.Key_A: -1,
    Key.Key_PageUp: -1,
    Key.Key_Right: 1,
    Key.Key_D: 1,
    Key.Key_PageDown: 1,
}


class ImageEditor(QWidget):
    """Steps through the samples that it was opened with. That list does not change while they are edited."""

    closed = Signal(int)  # the id of the last sample shown
    shown = Signal()  # the record, or its image

    def __init__(self, editor: EditQueue, failed: Callable[[Failure], object]) -> None:
        super().__init__()
        self._editor, self.project = editor, editor.project
        self._editing = label_editing(self.project)
        self._loads = ImageLoader(self, failed, masked=self._editing.paints_mask)
        self._skeletons = LatestJob(self, failed)
        self._ids: Ids = np.zeros(0, np.int64)
        self._position = 0
        self._image_key: object = None  # the cache key of the image that is shown or loading
        self._place: QRectF | None = None  # to go to, once the picture has come
        self._class_chosen = False  # by the user, since the view was opened
        self._copied: tuple[list[Shape], geometry.Size] | None = None  # to add, once the picture has come
        self.record: Record | None = None
        self.canvas = canvas = LabelCanvas()
        self.inspector = inspector = LabelInspector(self.project, canvas)
        self.labelling = LabelCommands(self, editor, self._current_id, self.assign)
        self.toolbox = Toolbox(self._editing, canvas)
        inspector.tool_options.addWidget(self.toolbox.keypoint_part)
        self.tone = BrightnessBar(canvas)
        self.title, self.place = ElidedLabel("", "strong", Qt.TextElideMode.ElideMiddle), Text("", "muted")
        self.excluded = Badge("Excluded", "warning")
        self.back_button = Button("Back", "chevron-left", "quiet", self.leave, tip="Back to the grid (Esc)")
        self.previous_button = Button("", "chevron-left", "quiet", lambda: self.step(-1), tip="Previous image (A)")
        self.next_button = Button("", "chevron-right", "quiet", lambda: self.step(1), tip="Next image (D)")
        self.zoom_text = Text("", "caption", centred=True)
        self.zoom_text.setFixedWidth(44)
        zoom_out = Button("", "zoom-out", "quiet", lambda: canvas.zoom(1 / ZOOM_STEP), tip="Zoom out (-)")
        zoom_in = Button("", "zoom-in", "quiet", lambda: canvas.zoom(ZOOM_STEP), tip="Zoom in (+)")
        fit = Button("", "fit", "quiet", canvas.fit, tip="Fit to the window (F)")
        top = row(
            self.back_button,
            4,
            (self.title, 1),
            self.toolbox,
            8,
            self.previous_button,
            self.place,
            self.next_button,
            gap=4,
        )
        notes = row(self.excluded, self.toolbox.width_slider, (self.toolbox.hint, 1))
        self.foot = row(6, (notes, 1), self.tone.button, 8, zoom_out, self.zoom_text, zoom_in, fit, gap=0)
        self.card = Card(top, self.toolbox.outline.banner, (canvas, 1), self.tone, self.foot, gap=6, margin=8)
        self.setLayout(row((self.card, 1), inspector, gap=12))
        self.setFocusProxy(canvas)
        canvas.zoomed.connect(lambda: self.zoom_text.setText(f"{canvas.scale:.0%}"))
        canvas.selection_changed.connect(inspector.show_objects)
        canvas.shapes_edited.connect(self.save_shapes)
        canvas.mask_edited.connect(self.save_mask)
        canvas.class_needed.connect(self._name_first_class)
        inspector.copy_button.clicked.connect(self.copy_to_next)
        self.toolbox.skeleton_requested.connect(self._read_skeleton)
        inspector.classes.picked.connect(lambda: self.assign(inspector.classes.value(), step=False))
        inspector.ticks.toggled.connect(
            lambda name: self.labelling.set_no_labels() if name is None else self.labelling.toggle(name)
        )
        inspector.new_class_button.clicked.connect(self.labelling.choose_class)
        inspector.empty_button.clicked.connect(lambda: self.labelling.apply(edits.set_shapes, [], "Mark as empty"))
        inspector.exclude_button.clicked.connect(self.labelling.toggle_excluded)
        inspector.split.chosen.connect(lambda split: self.labelling.move(split) if split else self.refresh())
        inspector.ignore.clicked.connect(lambda ignore: canvas.update_selected("Ignore objects, or not", ignore=ignore))
        inspector.text.editingFinished.connect(self._save_text)
        inspector.text.returnPressed.connect(self._after_text)

    def open(self, ids: Ids, position: int, place: QRectF | None = None) -> None:
        """With `place`, it zooms to that part and selects the object that lies there."""
        self.commit_pending()
        self._ids, self._class_chosen = ids, False
        self._go(position)
        self._place = place

    def step(self, by: int) -> None:
        may_step = 0 <= self._position + by < len(self._ids) and not self._copied
        if may_step and not self.toolbox.outline.defer(partial(self.step, by)):
            self._go(self._position + by)

    def copy_to_next(self) -> None:
        """Go to the next image, and add this one's objects to those that it has."""
        canvas = self.canvas
        if self.toolbox.outline.defer(self.copy_to_next):
            return
        self.commit_pending()
        if self._editing.draws_objects and canvas.ready and canvas.shapes and self.next_button.isEnabled():
            copied = list(canvas.shapes), canvas.image_size()
            self.step(1)
            self._copied = copied if self.record else None

    def leave(self) -> None:
        if self.toolbox.outline.defer(self.leave):
            return
        self.commit_pending()
        self.closed.emit(int(self._ids[self._position]))

    def commit_pending(self) -> None:
        """Save any edit in progress. An outline that has yet to come is waited for."""
        self.toolbox.outline.wait()
        self.canvas.tool.finish()
        self._save_text()

    def refresh(self) -> None:
        """Show the record from the index, unless the canvas has unsaved edits."""
        if len(self._ids) and not self._editor.busy and not self.canvas.tool.active:
            self._show()

    def busy(self) -> bool:
        return self._loads.busy or self._skeletons.busy or self.toolbox.outline.busy()

    def assign(self, name: str, step: bool = True) -> None:
        if self._editing.toggles:
            self.labelling.toggle(name)
            return
        if self._editing.classes == "sample":
            self.labelling.apply(edits.set_label, name)
            if step:
                self.step(1)
            return
        if name not in self.project.classes:
            self._editor.apply(edits.add_class, name)
        self.canvas.label, self._class_chosen = name, True
        self.inspector.classes.set_values(name)
        self.canvas.update_selected(f"Change objects to {name}", label=name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = event.key()
        if event.modifiers() & (Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.AltModifier):
            super().keyPressEvent(event)
        elif key == Key.Key_Escape:
            self.leave() if self.canvas.hasFocus() else self.canvas.setFocus()
        elif key in _STEPS:
            self.step(_STEPS[key])
        elif key == Key.Key_C:
            self.copy_to_next()
        elif key == Key.Key_K and event.modifiers() and "keypoints" in self._editing.tools:
            self._read_skeleton()
        elif key == Key.Key_I:
            self.tone.button.click()
        elif key == Key.Key_F2:
            self.inspector.focus_text()
        elif key == Key.Key_Delete:
            self.canvas.remove_selected()
        elif key == Key.Key_Insert and self.canvas.ready and self._editing.draws_objects:
            seen = self.canvas.visible_part()
            x, y = seen.width() * 0.4, seen.height() * 0.4
            self.toolbox.box.add(seen.adjusted(x, y, -x, -y), as_polygon="box" not in self._editing.tools)
        elif not (self.toolbox.handle_key(key) or self.labelling.handle_key(event)):
            super().keyPressEvent(event)

    def _current_id(self) -> Ids:
        return self._ids[self._position : self._position + 1]

    def _go(self, position: int) -> None:
        self.commit_pending()
        self._position, self._image_key, self._place, self.canvas.ready = position, None, None, False
        self._copied, self.inspector.has_next = None, position < len(self._ids) - 1
        self.canvas.select([])
        self.place.setText(f"{position + 1:,} of {len(self._ids):,}")
        self.previous_button.setEnabled(position > 0)
        self.next_button.setEnabled(position < len(self._ids) - 1)
        self._show()

    def _show(self) -> None:
        canvas = self.canvas
        self.record = record = next(iter(self.project.index.get(self._current_id())), None)
        if record is None:
            self._show_image(LoadedImage(problem="This image is no longer in the project."), self._image_key)
            return
        look = DisplaySettings.of(self.project)
        canvas.overlay = look.overlay
        if canvas.label not in self.project.classes:
            canvas.label = next((choice.value for choice in class_choices(self.project)), self._editing.default_class)
        fills = self._editing.paints_mask and (record.mask is not None or not record.shapes)
        self.toolbox.polygon.fills = self.toolbox.outline.fills = fills
        canvas.point_names = self.project.details.get("keypoints", []) if "keypoints" in self._editing.tools else []
        self.toolbox.keypoints.set_names(canvas.point_names)
        self.title.setText(PurePath(record.path).name)
        self.excluded.setVisible(record.excluded)
        if canvas.ready:
            canvas.set_shapes(record.shapes or [])
        self.inspector.show_record(record)
        image_key = self._loads.key(record, look)
        if image_key != self._image_key:
            self._image_key = image_key
            self._loads.get(record, look, lambda got: self._show_image(got, image_key))
        self.shown.emit()

    def _show_image(self, pixels: LoadedImage, image_key: object) -> None:
        canvas = self.canvas
        if image_key is not self._image_key:
            return
        if canvas.ready and (self._editor.busy or canvas.tool.active):
            self._image_key = None  # the canvas is ahead; the next refresh loads again
            return
        canvas.message = pixels.problem
        canvas.set_image(pixels.image, pixels.reduced)
        canvas.set_mask(pixels.mask, pixels.colours)
        if not (canvas.ready or self._class_chosen):
            self._default_class(pixels.present)
        canvas.set_shapes((self.record and self.record.shapes) or [])
        if self._place is not None:
            canvas.show_part(self._place)
            canvas.select(row for row, shape in enumerate(canvas.shapes) if rect_iou(box_of(shape), self._place) > 0.95)
            self._place = None
        # Edits that are still being saved may be of this very sample, and drawing on the old state would lose them.
        canvas.ready = not pixels.problem
        if self._editor.busy and self._editing.tools:
            canvas.ready, self._image_key = False, None
        if self._copied and (canvas.ready or pixels.problem):
            self._add_copies(*self._copied)
        look, index, at = DisplaySettings.of(self.project), self.project.index, self._position
        following, previous = index.get(self._ids[at + 1 : at + 2]), index.get(self._ids[max(at - 1, 0) : at])
        for record in following:
            self._loads.prefetch(record, look)
        records = [self.record, *following, *previous] if self.record and not pixels.problem else []
        self.toolbox.outline.set_images(records, look.intensity)
        self.shown.emit()

    def _default_class(self, present: list[str]) -> None:
        """Default the brush to a class that the mask has, since most edits correct an existing region."""
        if present and self.canvas.label not in present:
            self.canvas.label = present[0]
            self.inspector.classes.set_values(present[0])

    def _add_copies(self, shapes: list[Shape], size: geometry.Size) -> None:
        canvas, self._copied = self.canvas, None
        copies = [geometry.stretched(shape, size, canvas.image_size()) for shape in shapes if canvas.ready]
        copies = [as_rotated(shape, *canvas.image_size()) for shape in copies] if canvas.rotates else copies
        if new := [shape for shape in copies if geometry.has_area(shape) and shape not in canvas.shapes]:
            canvas.shapes += new
            canvas.select(range(len(canvas.shapes) - len(new), len(canvas.shapes)))
            canvas.shapes_edited.emit("Copy objects")

    def _name_first_class(self) -> None:
        text = "Name the first class, such as “scratch” or “bolt”. L adds others later."
        if name := ask_class(self, "What is this?", text, self.project, answer="Add the class"):
            if self._editing.paints_mask and not self.project.classes:
                self._editor.apply(edits.add_class, BACKGROUND)
            self._editor.apply(edits.add_class, name)
            self._editor.finish()  # a mask needs the class's number
            if name in self.project.classes and name != self.project.background_class:
                self.canvas.label, self.canvas.overlay = name, DisplaySettings.of(self.project).overlay

    def _read_skeleton(self) -> None:
        self.commit_pending()
        self._editor.finish()
        self._skeletons.run(lambda: self._editor.start(skeleton_of), self._edit_skeleton)

    def _edit_skeleton(self, skeleton: Skeleton) -> None:
        if self.isVisible() and (edited := SkeletonDialog(self, skeleton).ask_skeleton()):
            self._editor.apply(set_skeleton, edited.names, edited.bones)
            self._editor.finish()
            self.project.reload()
            self._show()
            if self.canvas.point_names:
                self.toolbox.choose("keypoints")

    def save_shapes(self, title: str) -> None:
        self.labelling.apply(edits.set_shapes, list(self.canvas.shapes), title)
        if self._editing.text == "object" and title.startswith("Draw"):
            self.inspector.focus_text()

    def save_mask(self) -> None:
        if self.canvas.mask_indices is not None:
            self._image_key = None
            mask, classes = self.canvas.mask_indices.copy(), self.canvas.overlay.classes
            self._editor.apply(edits.set_mask, int(self._current_id()[0]), mask, classes)

    def _save_text(self) -> None:
        field = self.inspector.text
        if field.isModified():
            field.setModified(False)
            if self._editing.text == "object":
                self.canvas.update_selected("Type a text", text=field.text() or None)
            else:
                self.labelling.apply(edits.set_text, field.text())

    def _after_text(self) -> None:
        self._save_text()
        self.canvas.setFocus() if self._editing.text == "object" else self.step(1)
