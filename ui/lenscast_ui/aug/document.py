"""The chain being edited: its text, syntax tree, selection and undo history."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from lenscast.aug.language import editing
from lenscast.aug.language.editing import Steps
from lenscast.aug.language.syntax import OR, ChainError, Group, Node, Path, Step, parse, unparse, walk


class ChainDocument(QObject):
    changed = Signal()
    selection_changed = Signal()

    def __init__(self, text: str, parent: QObject) -> None:
        super().__init__(parent)
        self.text = text
        self.steps: Steps = ()  # of the last text that could be parsed
        self.parsed = False  # whether that is the present text
        self.selection: list[Path] = []
        self.typed = False  # whether the last change came from the text view
        self._undo_stack: list[tuple[str, list[Path]]] = []
        self._redo_stack: list[tuple[str, list[Path]]] = []
        self._gesture: Hashable = None
        self._load(text, [(0,)])

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    @property
    def selected(self) -> list[Node]:
        nodes = dict(walk(self.steps))
        return [nodes[path] for path in editing.outermost(self.selection)]

    def select(self, paths: Sequence[Path]) -> None:
        if list(paths) != self.selection:
            self.selection, self._gesture = list(paths), None
            self.selection_changed.emit()

    def type(self, text: str) -> None:
        self._set(text, self.selection, gesture="typing")

    def start_from(self, text: str) -> None:
        self._set(text, [(0,)])

    def end_gesture(self) -> None:
        """End a run of similar changes, such as one drag of a slider, which is undone as a whole."""
        self._gesture = None

    def undo(self) -> None:
        self._restore(self._undo_stack, self._redo_stack)

    def redo(self) -> None:
        self._restore(self._redo_stack, self._undo_stack)

    def add(self, step: Node) -> None:
        """Insert a step after the selection, or at the end."""
        *parent, position = max(self.selection, default=(len(self.steps) - 1,))
        self.place([step], (*parent, position + 1))

    def place(self, nodes: Sequence[Node], before: Path, removed: Sequence[Path] = ()) -> None:
        steps = editing.insert_nodes(self.steps, nodes, before, removed)
        self._edit(steps, editing.paths_of(steps, nodes))

    def join(self, nodes: Sequence[Node], target: Path, removed: Sequence[Path] = (), kind: str = OR) -> None:
        steps = editing.group_nodes(self.steps, nodes, target, kind, removed)
        if steps is not self.steps:
            self._edit(steps, [path[:-1] for path in editing.paths_of(steps, nodes[:1])])

    def group(self, kind: str) -> None:
        target, *rest = editing.outermost(self.selection)
        self.join(self.selected[1:], target, rest, kind)

    def ungroup(self) -> None:
        self._change_selected(editing.ungroup_node, self.selection[:1])

    def shift(self, by: int) -> None:
        """Move the selection up or down by one. At the edge of a group, move it out of the group."""
        paths = editing.outermost(self.selection)
        if not paths:
            return
        *parent, position = paths[0] if by < 0 else paths[-1]
        if editing.node_at(self.steps, (*parent, position + by)):
            self.place(self.selected, (*parent, position + (-1 if by < 0 else 2)), paths)
        elif parent:
            self.place(self.selected, (*parent[:-1], parent[-1] + (by > 0)), paths)

    def duplicate(self) -> None:
        if paths := editing.outermost(self.selection):
            self.place([replace(node) for node in self.selected], (*paths[-1][:-1], paths[-1][-1] + 1))

    def remove(self) -> None:
        if self.selection:
            *parent, position = min(self.selection)
            steps = editing.replace_nodes(self.steps, self.selection, lambda _: ())
            near = [(*parent, position), (*parent, position - 1), tuple(parent)]
            self._edit(steps, [path for path in near if editing.node_at(steps, path)][:1])

    def toggle(self, paths: Sequence[Path]) -> None:
        self._edit(
            editing.replace_nodes(self.steps, paths, lambda node: [replace(node, off=not node.off)]), self.selection
        )

    def set_probability(self, p: float) -> None:
        self._change_selected(lambda node: [replace(node, p=p)], self.selection, gesture="chance")

    def set_kind(self, kind: str) -> None:
        self._change_selected(
            lambda node: [replace(node, kind=kind) if isinstance(node, Group) else node], self.selection
        )

    def set_parameter(self, name: str, value: Any) -> None:
        def change(node: Node) -> list[Node]:
            return [replace(node, params={**node.params, name: value}) if isinstance(node, Step) else node]

        self._change_selected(change, self.selection, gesture=("parameter", name))

    def reset_parameters(self) -> None:
        self._change_selected(
            lambda node: [replace(node, params={}) if isinstance(node, Step) else node], self.selection
        )

    def _change_selected(
        self, change: Callable[[Node], Sequence[Node]], selection: list[Path], gesture: Hashable = None
    ) -> None:
        self._edit(editing.replace_nodes(self.steps, self.selection, change), selection, gesture)

    def _edit(self, steps: Steps, selection: list[Path], gesture: Hashable = None) -> None:
        if steps != self.steps:
            self._set(unparse(steps), selection, gesture)

    def _set(self, text: str, selection: list[Path], gesture: Hashable = None) -> None:
        if text == self.text:
            return
        if gesture is None or gesture != self._gesture:
            self._undo_stack.append((self.text, self.selection))
        self._redo_stack.clear()
        self._gesture, self.typed = gesture, gesture == "typing"
        self._load(text, selection)

    def _restore(self, source: list[tuple[str, list[Path]]], destination: list[tuple[str, list[Path]]]) -> None:
        if source:
            destination.append((self.text, self.selection))
            self._gesture, self.typed = None, False
            self._load(*source.pop())

    def _load(self, text: str, selection: list[Path]) -> None:
        self.text, self.parsed = text, False
        with suppress(ChainError):  # the preview reports it
            self.steps, self.parsed = parse(text), True
        self.selection = [path for path in selection if editing.node_at(self.steps, path)]
        self.changed.emit()
