"""The step list with its buttons, and the inspector for the selected step's parameters."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu, QWidget

from lenscast.aug.language.syntax import OR, THEN, Group, Node, Path, Step
from lenscast.aug.op_info import Description, Parameter
from lenscast_ui.aug.controls import Control, NumberControl, control_for
from lenscast_ui.aug.document import ChainDocument
from lenscast_ui.aug.steps import StepList, title_of
from lenscast_ui.widgets.buttons import Button, SegmentedControl
from lenscast_ui.widgets.layout import STRETCH, clear, column, row, scrolling
from lenscast_ui.widgets.panels import Card, Divider
from lenscast_ui.widgets.text import ElidedLabel, Text


class StepInspector(QWidget):
    """A form for the selected step, generated from its op's parameters."""

    def __init__(self, document: ChainDocument) -> None:
        super().__init__()
        self.document = document
        self.controls: dict[str, Control] = {}
        self._descriptions: dict[tuple[Path, str], Description] = {}
        self._form_key: object = None
        self.heading, self.summary = ElidedLabel("", "strong"), Text("", "caption", wrap=True)
        self.reset = Button("Reset", kind="quiet", on_click=document.reset_parameters, tip="Back to the op's defaults")
        self.kind = SegmentedControl({OR: "One of them", THEN: "All in order"})
        self.kind.chosen.connect(document.set_kind)
        self.chance = NumberControl(Parameter("chance", 1.0, "How often the step applies.", 0, 1))
        self.chance.edited.connect(self._set_probability)
        self.chance.released.connect(document.end_gesture)
        self._form = column(gap=4)
        header = row((self.heading, 1), self.reset)
        self.heading.setMinimumHeight(32)
        fields = column(self.summary, 2, self.kind, self.chance, self._form, STRETCH, gap=4, margin=(0, 0, 2, 0))
        self.setLayout(column(header, (scrolling(fields), 1), gap=0, margin=(6, 0, 2, 0)))
        document.changed.connect(self._show)
        document.selection_changed.connect(self._show)
        self._show()

    def set_descriptions(self, descriptions: Mapping[Path, Description], nodes: Mapping[Path, Node]) -> None:
        """Store the descriptions that the preview returned for the current steps."""
        self._descriptions = {(path, title_of(nodes[path])): description for path, description in descriptions.items()}
        self._show()

    def _show(self) -> None:
        selected = self.document.selected
        node = selected[0] if len(selected) == 1 else None
        description = self._description(node) if isinstance(node, Step) else None
        parameters = description.parameters if description else ()
        self.heading.setText(title_of(node) if node else f"{len(selected)} steps" if selected else "No step selected")
        hint = "Group them, or drag them together." if selected else "Select a step to set it."
        self.summary.setText(description.summary if description else "" if node else hint)
        self.summary.setVisible(bool(self.summary.text()))
        self.reset.setVisible(isinstance(node, Step) and bool(node.params))
        self.kind.setVisible(isinstance(node, Group))
        self.chance.setVisible(node is not None)

        form_key = node and title_of(node), [parameter.name for parameter in parameters]
        if form_key != self._form_key:  # rebuilding needlessly would destroy a slider during a drag
            self._form_key = form_key
            clear(self._form)
            self.controls = {parameter.name: control_for(parameter) for parameter in parameters}
            for name, control in self.controls.items():
                control.edited.connect(partial(self.document.set_parameter, name))
                control.released.connect(self.document.end_gesture)
                self._form.addWidget(control)
        if node:
            self.chance.show_value(node.p)
        if isinstance(node, Group):
            self.kind.set_value(node.kind)
        elif node:
            for parameter in parameters:
                self.controls[parameter.name].show_value(node.params.get(parameter.name, parameter.value))

    def _description(self, step: Step) -> Description | None:
        same_op = (description for (_, name), description in self._descriptions.items() if name == step.name)
        return self._descriptions.get((min(self.document.selection), step.name)) or next(same_op, None)

    def _set_probability(self, p: float) -> None:
        self.document.set_probability(float(p))


class StepEditor(Card):
    def __init__(self, document: ChainDocument) -> None:
        self.document = document
        self.steps, self.inspector = StepList(document), StepInspector(document)
        self.group = Button("", "group", "quiet", self._group, tip="Group the selected steps, or ungroup (Ctrl+G)")
        self.duplicate = Button("", "copy", "quiet", document.duplicate, tip="Duplicate (Ctrl+D)")
        self.remove = Button("", "trash", "quiet", document.remove, tip="Remove (Delete)")
        header = row(6, (ElidedLabel("Steps", "heading"), 1), self.group, self.duplicate, self.remove, gap=0)
        super().__init__(header, (self.steps, 1), Divider(), (self.inspector, 1), gap=4, margin=8)
        for keys, button in (("Ctrl+G", self.group), ("Ctrl+D", self.duplicate)):
            QShortcut(QKeySequence(keys), self, button.click)
        self.steps.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.steps.customContextMenuRequested.connect(self._show_menu)
        document.changed.connect(self._update_buttons)
        document.selection_changed.connect(self._update_buttons)
        self._update_buttons()

    def _update_buttons(self) -> None:
        selected = self.document.selected
        self.group.setEnabled(len(selected) > 1 or any(isinstance(node, Group) for node in selected))
        self.duplicate.setEnabled(bool(selected))
        self.remove.setEnabled(bool(selected))

    def _group(self) -> None:
        if len(self.document.selected) > 1:
            self.document.group(OR)
        else:
            self.document.ungroup()

    def _show_menu(self, point: QPoint) -> None:
        document, selected = self.document, self.document.selected
        if not selected:
            return
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        switch = "Switch on" if selected[0].off else "Switch off"
        menu.addAction(f"{switch}\tSpace", partial(document.toggle, document.selection))
        menu.addAction("Move up\tAlt+Up", partial(document.shift, -1))
        menu.addAction("Move down\tAlt+Down", partial(document.shift, 1))
        if len(selected) > 1:
            menu.addAction("Group: one of them\tCtrl+G", partial(document.group, OR))
            menu.addAction("Group: all in order", partial(document.group, THEN))
        elif isinstance(selected[0], Group):
            menu.addAction("Ungroup\tCtrl+G", document.ungroup)
        menu.addAction("Duplicate\tCtrl+D", document.duplicate)
        menu.addAction("Remove\tDelete", document.remove)
        menu.popup(self.steps.viewport().mapToGlobal(point))
