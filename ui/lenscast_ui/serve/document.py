"""The pipeline that is being edited, with its selection, its errors and its undo history."""

from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from lenscast.labels.task_spec import AnswerKind
from lenscast.runtime.bundle import Bundle
from lenscast.serve import editing
from lenscast.serve.bundles import open_bundle
from lenscast.serve.chain import answer_kind, reads_right_to_left
from lenscast.serve.definition import Definition, PipelineStep
from lenscast.serve.graph import validation_errors
from lenscast.serve.schema import Schema

_OCR_PAIR = {AnswerKind.LINES, AnswerKind.TEXT}


class PipelineDocument(QObject):
    changed = Signal()  # in any way, the selection included
    edited = Signal()  # by the user

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.definition = Definition()
        self.selected: str | None = None
        self.errors: dict[str, str] = {}  # by the op's name; '' is the pipeline as a whole
        self.schemas: dict[str, Schema] = {}  # each valid op's output
        self.undo_stack: list[tuple[Definition, str | None]] = []
        self.redo_stack: list[tuple[Definition, str | None]] = []
        self._typing: tuple[str, str] | None = None

    @property
    def step(self) -> PipelineStep | None:
        return None if self.selected is None else editing.step_named(self.definition, self.selected)

    @property
    def is_valid(self) -> bool:
        return bool(self.definition.steps) and not self.errors

    @property
    def takes_rows(self) -> bool:
        return any(schema.kind == "row" for schema in self.schemas.values())

    def open(self, definition: Definition) -> None:
        self.undo_stack, self.redo_stack, self._typing = [], [], None
        self._set_definition(definition, None)

    def revalidate(self) -> None:
        """Validate again, since the files that the pipeline names may have appeared or disappeared."""
        self._set_definition(self.definition, self.selected)

    def select(self, name: str) -> None:
        self.selected = name
        self.changed.emit()

    def add(self, what: str | Path, beside: bool = False) -> None:
        step = editing.new_step(self.definition, what)
        if beside and self.selected is not None:
            definition = editing.add_branch(self.definition, step, self.selected)
        elif self.step and {answer_kind(step.op), answer_kind(self.step.op)} == _OCR_PAIR:
            definition = _with_ocr_steps(self.definition, step, self.step)
        else:
            definition = editing.insert_step(self.definition, step, self.selected)
        self._edit(definition, step.name)

    def remove(self, name: str) -> None:
        before = editing.step_named(self.definition, name).after
        self._edit(editing.remove_step(self.definition, name), before[0] if before else None)

    def rename(self, name: str, new: str) -> None:
        if new != name:
            self._edit(editing.rename_step(self.definition, name, new), new if self.selected == name else self.selected)

    def toggle_edge(self, source: str, name: str) -> None:
        on = source not in editing.step_named(self.definition, name).after
        self._edit(editing.set_edge(self.definition, source, name, on), name)

    def set_model(self, name: str, bundle: Path) -> None:
        self._edit(editing.update_step(self.definition, name, {"model": open_bundle(bundle).source}), self.selected)

    def set_setting(self, name: str, key: str, value: Any) -> None:
        """A value of None restores the default."""
        settings = editing.step_named(self.definition, name).settings | {key: value}
        given = {key: value for key, value in settings.items() if value is not None}
        self._edit(editing.update_step(self.definition, name, {"settings": given}), self.selected, typing=(name, key))

    def undo(self) -> None:
        self._move_in_history(self.undo_stack, self.redo_stack)

    def redo(self) -> None:
        self._move_in_history(self.redo_stack, self.undo_stack)

    def _edit(self, definition: Definition, selected: str | None, typing: tuple[str, str] | None = None) -> None:
        """Consecutive edits of one text field are undone together."""
        if definition != self.definition:
            self.redo_stack = [(definition, selected)]
            self._move_in_history(self.redo_stack, [] if typing and typing == self._typing else self.undo_stack)
            self._typing = typing

    def _move_in_history(
        self, source: list[tuple[Definition, str | None]], destination: list[tuple[Definition, str | None]]
    ) -> None:
        if source:
            destination.append((self.definition, self.selected))
            self._typing = None
            self._set_definition(*source.pop())
            self.edited.emit()

    def _set_definition(self, definition: Definition, selected: str | None) -> None:
        names = [step.name for step in definition.steps]
        self.definition, self.selected = definition, selected if selected in names else next(reversed(names), None)
        self.errors = {error.step: str(error) for error in reversed(validation_errors(definition))} if names else {}
        self.schemas = editing.schemas_of(definition)
        self.changed.emit()


def _with_ocr_steps(definition: Definition, new: PipelineStep, existing: PipelineStep) -> Definition:
    """Connect a text detector and a recogniser with a crop and a reading order, whichever was added first."""
    if answer_kind(new.op) == AnswerKind.TEXT:
        recognizer, definition = new, editing.insert_step(definition, new, existing.name)
    else:
        recognizer, definition = existing, editing.insert_step(definition, new, next(iter(existing.after), None))
        definition = editing.insert_step(definition, editing.new_step(definition, "crop"), new.name)
    if any(step.op == "reading-order" for step in definition.steps):
        return definition
    order = editing.new_step(definition, "reading-order")
    if recognizer.model and Bundle.exists(recognizer.model) and reads_right_to_left(open_bundle(recognizer.model)):
        order = order.model_copy(update={"settings": {"right_to_left": True}})
    return editing.insert_step(definition, order, recognizer.name)
