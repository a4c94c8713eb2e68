"""The pipeline being edited: what is selected, what is wrong with it, and the way back."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.bundle import Bundle
from lenscast.serve import editing
from lenscast.serve.bundles import bundle_at
from lenscast.serve.chain import answer_kind, reads_right_to_left
from lenscast.serve.definition import Definition, Step
from lenscast.serve.flow import Flow
from lenscast.serve.graph import faults

_OCR_PAIR = {AnswerKind.LINES, AnswerKind.TEXT}


class Document(QObject):
    changed = Signal()  # in any way, the selection included
    edited = Signal()  # by the user

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.definition = Definition()
        self.selected: str | None = None
        self.faults: dict[str, str] = {}  # by the op's name; '' is the whole
        self.flows: dict[str, Flow] = {}  # what each op gives, as far as the pipeline is sound
        self.past: list[tuple[Definition, str | None]] = []
        self.future: list[tuple[Definition, str | None]] = []
        self._typing: tuple[str, str] | None = None

    @property
    def step(self) -> Step | None:
        return None if self.selected is None else editing.step_named(self.definition, self.selected)

    @property
    def sound(self) -> bool:
        return bool(self.definition.steps) and not self.faults

    @property
    def takes_rows(self) -> bool:
        return any(flow.kind == "row" for flow in self.flows.values())

    def open(self, definition: Definition) -> None:
        self.past, self.future, self._typing = [], [], None
        self._take(definition, None)

    def look_again(self) -> None:
        """The files that it names may have come or gone."""
        self._take(self.definition, self.selected)

    def select(self, name: str) -> None:
        self.selected = name
        self.changed.emit()

    def add(self, what: str | Path, beside: bool = False) -> None:
        step = editing.new_step(self.definition, what)
        if beside and self.selected is not None:
            definition = editing.branched(self.definition, step, self.selected)
        elif self.step and {answer_kind(step.op), answer_kind(self.step.op)} == _OCR_PAIR:
            definition = _reading(self.definition, step, self.step)
        else:
            definition = editing.appended(self.definition, step, self.selected)
        self._edit(definition, step.name)

    def remove(self, name: str) -> None:
        before = editing.step_named(self.definition, name).after
        self._edit(editing.removed(self.definition, name), before[0] if before else None)

    def rename(self, name: str, new: str) -> None:
        if new != name:
            self._edit(editing.renamed(self.definition, name, new), new if self.selected == name else self.selected)

    def toggle_line(self, source: str, name: str) -> None:
        on = source not in editing.step_named(self.definition, name).after
        self._edit(editing.linked(self.definition, source, name, on), name)

    def set_model(self, name: str, bundle: Path) -> None:
        self._edit(editing.changed(self.definition, name, {"model": bundle_at(bundle).source}), self.selected)

    def set_setting(self, name: str, key: str, value: Any) -> None:
        """None takes it back to its default."""
        settings = editing.step_named(self.definition, name).settings | {key: value}
        given = {key: value for key, value in settings.items() if value is not None}
        self._edit(editing.changed(self.definition, name, {"settings": given}), self.selected, typing=(name, key))

    def undo(self) -> None:
        self._travel(self.past, self.future)

    def redo(self) -> None:
        self._travel(self.future, self.past)

    def _edit(self, definition: Definition, selected: str | None, typing: tuple[str, str] | None = None) -> None:
        """What is typed into one field in a row is undone together."""
        if definition != self.definition:
            self.future = [(definition, selected)]
            self._travel(self.future, [] if typing and typing == self._typing else self.past)
            self._typing = typing

    def _travel(self, source: list[tuple[Definition, str | None]], trail: list[tuple[Definition, str | None]]) -> None:
        if source:
            trail.append((self.definition, self.selected))
            self._typing = None
            self._take(*source.pop())
            self.edited.emit()

    def _take(self, definition: Definition, selected: str | None) -> None:
        names = [step.name for step in definition.steps]
        self.definition, self.selected = definition, selected if selected in names else next(reversed(names), None)
        self.faults = {fault.step: str(fault) for fault in reversed(faults(definition))} if names else {}
        self.flows = editing.flows_of(definition)
        self.changed.emit()


def _reading(definition: Definition, new: Step, known: Step) -> Definition:
    """Finds, crops, reads and orders the lines, whichever of the text detector and the reader came first."""
    if answer_kind(new.op) == AnswerKind.TEXT:
        reader, definition = new, editing.appended(definition, new, known.name)
    else:
        reader, definition = known, editing.appended(definition, new, next(iter(known.after), None))
        definition = editing.appended(definition, editing.new_step(definition, "crop"), new.name)
    if any(step.op == "reading-order" for step in definition.steps):
        return definition
    order = editing.new_step(definition, "reading-order")
    if reader.model and Bundle.exists(reader.model) and reads_right_to_left(bundle_at(reader.model)):
        order = order.model_copy(update={"settings": {"right_to_left": True}})
    return editing.appended(definition, order, reader.name)
