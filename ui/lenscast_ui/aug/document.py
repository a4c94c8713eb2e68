"""The chain being edited: its text, its tree, what is selected, and the way back."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PySide6.QtCore import QObject, Signal

from lenscast.aug.language import editing
from lenscast.aug.language.editing import Steps
from lenscast.aug.language.syntax import OR, ChainError, Group, Node, Path, Step, parse, unparse, walk


class Document(QObject):
    changed = Signal()
    selection_changed = Signal()

    def __init__(self, text: str, parent: QObject) -> None:
        super().__init__(parent)
        self.text = text
        self.steps: Steps = ()  # of the last text that could be parsed
        self.parsed = False  # whether that is the present text
        self.selection: list[Path] = []
        self.typed = False  # whether the last change came from the text view
        self._past: list[tuple[str, list[Path]]] = []
        self._future: list[tuple[str, list[Path]]] = []
        self._gesture: Hashable = None
        self._take(text, [(0,)])

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_redo(self) -> bool:
        return bool(self._future)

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
        """Changes of one kind in a row, such as a slider's while it is held, are undone together."""
        self._gesture = None

    def undo(self) -> None:
        self._travel(self._past, self._future)

    def redo(self) -> None:
        self._travel(self._future, self._past)

    def add(self, step: Node) -> None:
        """After the selection, or at the end."""
        *above, position = max(self.selection, default=(len(self.steps) - 1,))
        self.place([step], (*above, position + 1))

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
        self._each(editing.ungroup_node, self.selection[:1])

    def shift(self, by: int) -> None:
        """One place up or down; from the end of a group, out of it."""
        paths = editing.outermost(self.selection)
        if not paths:
            return
        *above, position = paths[0] if by < 0 else paths[-1]
        if editing.node_at(self.steps, (*above, position + by)):
            self.place(self.selected, (*above, position + (-1 if by < 0 else 2)), paths)
        elif above:
            self.place(self.selected, (*above[:-1], above[-1] + (by > 0)), paths)

    def duplicate(self) -> None:
        if paths := editing.outermost(self.selection):
            self.place([replace(node) for node in self.selected], (*paths[-1][:-1], paths[-1][-1] + 1))

    def remove(self) -> None:
        if self.selection:
            *above, position = min(self.selection)
            steps = editing.replace_nodes(self.steps, self.selection, lambda _: ())
            near = [(*above, position), (*above, position - 1), tuple(above)]
            self._edit(steps, [path for path in near if editing.node_at(steps, path)][:1])

    def toggle(self, paths: Sequence[Path]) -> None:
        self._edit(
            editing.replace_nodes(self.steps, paths, lambda node: [replace(node, off=not node.off)]), self.selection
        )

    def set_chance(self, p: float) -> None:
        self._each(lambda node: [replace(node, p=p)], self.selection, gesture="chance")

    def set_kind(self, kind: str) -> None:
        self._each(lambda node: [replace(node, kind=kind) if isinstance(node, Group) else node], self.selection)

    def set_parameter(self, name: str, value: Any) -> None:
        def change(node: Node) -> list[Node]:
            return [replace(node, params={**node.params, name: value}) if isinstance(node, Step) else node]

        self._each(change, self.selection, gesture=("parameter", name))

    def reset_parameters(self) -> None:
        self._each(lambda node: [replace(node, params={}) if isinstance(node, Step) else node], self.selection)

    def _each(self, change: Callable[[Node], Sequence[Node]], selection: list[Path], gesture: Hashable = None) -> None:
        self._edit(editing.replace_nodes(self.steps, self.selection, change), selection, gesture)

    def _edit(self, steps: Steps, selection: list[Path], gesture: Hashable = None) -> None:
        if steps != self.steps:
            self._set(unparse(steps), selection, gesture)

    def _set(self, text: str, selection: list[Path], gesture: Hashable = None) -> None:
        if text == self.text:
            return
        if gesture is None or gesture != self._gesture:
            self._past.append((self.text, self.selection))
        self._future.clear()
        self._gesture, self.typed = gesture, gesture == "typing"
        self._take(text, selection)

    def _travel(self, source: list[tuple[str, list[Path]]], trail: list[tuple[str, list[Path]]]) -> None:
        if source:
            trail.append((self.text, self.selection))
            self._gesture, self.typed = None, False
            self._take(*source.pop())

    def _take(self, text: str, selection: list[Path]) -> None:
        self.text, self.parsed = text, False
        with suppress(ChainError):  # the preview reports it
            self.steps, self.parsed = parse(text), True
        self.selection = [path for path in selection if editing.node_at(self.steps, path)]
        self.changed.emit()
