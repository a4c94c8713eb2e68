"""The buttons that choose the image editor's tool."""

from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QSlider, QWidget

from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.editor.draw_tools import BoxTool, BrushTool, EraserTool, PolygonTool, RotatedBoxTool
from lenscast_ui.dataset.editor.instance_brush import InstanceBrush, InstanceEraser
from lenscast_ui.dataset.editor.keypoint_tool import KeypointTool
from lenscast_ui.dataset.editor.outline_tool import OutlineTool
from lenscast_ui.dataset.editor.select_tool import SelectTool
from lenscast_ui.dataset.label_editing import LabelEditing, ToolName
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.text import ElidedLabel, Text


class ToolButton(NamedTuple):
    title: str
    key: str


TOOLS: dict[ToolName, ToolButton] = {
    "pointer": ToolButton("Select", "S"),
    "outline": ToolButton("Outline", "O"),
    "box": ToolButton("Box", "B"),
    "rotated": ToolButton("Rotated box", "W"),
    "polygon": ToolButton("Polygon", "P"),
    "keypoints": ToolButton("Keypoints (pose)", "K"),
    "brush": ToolButton("Brush", "M"),
    "eraser": ToolButton("Eraser", "E"),
}


class Toolbox(QWidget):
    skeleton_requested = Signal()  # to name the project's keypoints

    def __init__(self, editing: LabelEditing, canvas: LabelCanvas) -> None:
        super().__init__()
        self._canvas, offered = canvas, editing.tools
        self.box, self.polygon, self.keypoints = BoxTool(canvas), PolygonTool(canvas), KeypointTool(canvas)
        brushes = (BrushTool, EraserTool) if editing.paints_mask else (InstanceBrush, InstanceEraser)
        self._brushes = [brush(canvas) for brush in brushes]
        self.outline = OutlineTool(canvas)
        self.outline.kind, canvas.rotates = editing.outline, editing.rotates
        drawing = self.outline, self.box, RotatedBoxTool(canvas), self.polygon, self.keypoints
        tools = SelectTool(canvas), *drawing, *self._brushes
        self._tools: dict[ToolName, Tool] = dict(zip(TOOLS, tools, strict=True))
        self.hint = ElidedLabel(canvas.tool.hint, "caption")
        canvas.hint_changed.connect(lambda: self.hint.setText(canvas.tool.hint))
        self.buttons = {
            name: Button("", name, "quiet", partial(self.choose, name), tip="{} ({})".format(*TOOLS[name]))
            for name in TOOLS
            if name in offered
        }
        self.width_slider = QSlider(Qt.Orientation.Horizontal, self)  # like `hint`, the editor places it
        self.width_slider.setRange(2, 120)
        self.width_slider.setValue(self._brushes[0].width)
        self.width_slider.setAccessibleName("Size of the brush")
        self.width_slider.setFixedWidth(80)
        self.width_slider.valueChanged.connect(self._set_width)
        self.labels_button = Button("", "eye", "quiet", self._toggle_labels, tip="Hide or show the labels (H)")
        self.skeleton_button = Button(
            "", "sliders", "quiet", self.skeleton_requested.emit, tip="Name the keypoints and bones (Shift+K)"
        )
        self.keypoint_part = boxed(  # the editor places it too
            column(
                row(8, Text("Next keypoint", "caption"), STRETCH, self.skeleton_button, gap=0),
                row(self.keypoints.next, margin=(4, 0, 4, 2)),
                gap=2,
            )
        )
        self.keypoint_part.setParent(self)
        self.setLayout(row(*self.buttons.values(), 8, self.labels_button, gap=2))
        self.keypoint_part.hide()
        self.width_slider.hide()
        self.labels_button.setVisible(editing.marks_image)
        for button in self.buttons.values():
            button.setCheckable(True)
        canvas.set_tool(canvas.tool)
        if self.buttons:
            self.choose(offered[0])

    def choose(self, name: ToolName) -> None:
        if name != "outline" and self.outline.defer(partial(self.choose, name)):
            self.buttons[name].setChecked(False)
            return
        if name == "keypoints" and not self.keypoints.next.count():
            self.buttons[name].setChecked(False)
            self.skeleton_requested.emit()
            return
        self.keypoint_part.setVisible(name == "keypoints")
        self.width_slider.setVisible(self._tools[name] in self._brushes)
        for other, button in self.buttons.items():
            button.setChecked(other == name)
        self._canvas.set_tool(self._tools[name])
        self._canvas.setFocus()

    def handle_key(self, key: int) -> bool:
        if name := next((name for name in self.buttons if ord(TOOLS[name].key) == key), None):
            self.choose(name)
        elif key == Qt.Key.Key_H and self.labels_button.isVisible():
            self._toggle_labels()
        elif key in (Qt.Key.Key_BracketLeft, Qt.Key.Key_BracketRight):
            width = self.width_slider.value()
            self.width_slider.setValue(width + max(1, width // 5) * (1 if key == Qt.Key.Key_BracketRight else -1))
        else:
            return False
        return True

    def _set_width(self, width: int) -> None:
        for brush in self._brushes:
            brush.width = width
        self._canvas.update()

    def _toggle_labels(self) -> None:
        self._canvas.labels_shown ^= True
        self.labels_button.set("", "eye" if self._canvas.labels_shown else "eye-off")
        self._canvas.update()
