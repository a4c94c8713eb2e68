"""The selected step's settings, made from its op's parameters."""

from collections.abc import Mapping
from functools import partial

from PySide6.QtWidgets import QWidget

from lenscast.aug.language.syntax import OR, THEN, Group, Node, Path, Step
from lenscast.aug.op_info import Description, Parameter
from lenscast_ui.aug.controls import Control, Number, control_for
from lenscast_ui.aug.document import Document
from lenscast_ui.aug.steps import title_of
from lenscast_ui.widgets import STRETCH, Button, Line, Segments, Text, clear, column, row, scrolling


class Inspector(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.document = document
        self.controls: dict[str, Control] = {}
        self._known: dict[tuple[Path, str], Description] = {}
        self._built: object = None
        self.heading, self.summary = Line("", "strong"), Text("", "caption", wrap=True)
        self.reset = Button("Reset", kind="quiet", on_click=document.reset_parameters, tip="Back to the op's defaults")
        self.kind = Segments({OR: "One of them", THEN: "All in order"})
        self.kind.chosen.connect(document.set_kind)
        self.chance = Number(Parameter("chance", 1.0, "How often the step applies.", 0, 1))
        self.chance.edited.connect(self._set_chance)
        self.chance.released.connect(document.end_gesture)
        self._form = column(gap=4)
        header = row((self.heading, 1), self.reset)
        self.heading.setMinimumHeight(32)
        fields = column(self.summary, 2, self.kind, self.chance, self._form, STRETCH, gap=4, margin=(0, 0, 2, 0))
        self.setLayout(column(header, (scrolling(fields), 1), gap=0, margin=(6, 0, 2, 0)))
        document.changed.connect(self._show)
        document.selection_changed.connect(self._show)
        self._show()

    def learn(self, descriptions: Mapping[Path, Description], nodes: Mapping[Path, Node]) -> None:
        """Take what the preview found out about the steps of the present text."""
        self._known = {(path, title_of(nodes[path])): description for path, description in descriptions.items()}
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

        shape = node and title_of(node), [parameter.name for parameter in parameters]
        if shape != self._built:  # otherwise the slider under the pointer has to live on
            self._built = shape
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
        same_op = (description for (_, name), description in self._known.items() if name == step.name)
        return self._known.get((min(self.document.selection), step.name)) or next(same_op, None)

    def _set_chance(self, p: float) -> None:
        self.document.set_chance(float(p))
