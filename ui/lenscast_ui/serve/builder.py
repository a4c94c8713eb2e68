"""The card in which a pipeline is built: the graph, and the buttons that add to it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu

from lenscast.runtime.bundle import Bundle
from lenscast.serve.definition import Step
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.serve.document import Document
from lenscast_ui.serve.graph import Graph, Look
from lenscast_ui.serve.inventory import Stock
from lenscast_ui.serve.menus import offer_bundles, offer_ops
from lenscast_ui.serve.trying import Outcome
from lenscast_ui.widgets import STRETCH, Button, DropZone, Line, Text, restyle, row

_ICONS = {"crop": "fit", "filter": "sliders", "reading-order": "sort-down", "rule": "check", "join": "branch"}
_GIVES = {"picture": "one answer", "row": "one answer"}


class Builder(DropZone):
    """It takes a bundle's folder by a drop too. `reporting` is the page's."""

    def __init__(self, document: Document, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__("An empty pipeline", "Add a model, or drop a bundle's folder here.", wants=_is_bundle)
        self.document, self.stock = document, Stock({}, {}, None)
        self._reporting, self._outcome = reporting, Outcome([], {})
        self.add = Button("Add", "plus", tip="A model or an op, after the selected one")
        self.branch = Button("Add a branch", "branch", tip="A model or an op, beside the selected one")
        self.undo = Button("", "undo", "quiet", document.undo, tip="Undo (Ctrl+Z)")
        self.redo = Button("", "redo", "quiet", document.redo, tip="Redo (Ctrl+Shift+Z)")
        self.graph, self.fault = Graph(), Line("", "error")
        for button in (self.add, self.branch):
            button.setMenu(menu := QMenu(button))
            menu.aboutToShow.connect(partial(self._offer, menu, button is self.branch))
        head = row(2, Text("Pipeline", "heading"), STRETCH, self.undo, self.redo, 4, self.add, self.branch, gap=4)
        self.invitation.glyph.hide()
        self.body.insertLayout(0, head)
        self.body.addWidget(self.graph, 1)
        self.body.addWidget(self.fault)
        self.body.setContentsMargins(12, 10, 12, 8)
        self.body.setSpacing(4)
        restyle(self, filled=True)
        self.graph.chosen.connect(document.select)
        self.graph.removed.connect(document.remove)
        self.graph.dragged.connect(self._toggle_line)
        self.dropped.connect(self._add_dropped)
        document.changed.connect(self._show)
        self._show()

    def show_outcome(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._show()

    def offer_models(self, menu: QMenu, name: str) -> None:
        menu.clear()
        offer_bundles(menu, self.stock, partial(self._set_model, name))

    def _offer(self, menu: QMenu, beside: bool) -> None:
        menu.clear()
        offer_bundles(menu, self.stock, partial(self._add, beside))
        offer_ops(menu, partial(self._add, beside))

    def _add(self, beside: bool, what: str | Path) -> None:
        with self._reporting():
            self.document.add(what, beside)

    def _add_dropped(self, folders: list[Path]) -> None:
        for folder in folders:
            self._add(False, folder)

    def _set_model(self, name: str, folder: Path) -> None:
        with self._reporting():
            self.document.set_model(name, folder)

    def _toggle_line(self, source: str, name: str) -> None:
        with self._reporting():
            self.document.toggle_line(source, name)

    def _show(self) -> None:
        document = self.document
        steps, faults = document.definition.steps, self._outcome.faults | document.faults
        looks = {
            step.name: Look(_icon(step), self._note(step), faults.get(step.name, ""), step.after) for step in steps
        }
        self.graph.show_ops(looks, document.selected, "table" if document.takes_rows else "image")
        self.graph.setVisible(bool(steps))
        self.invitation.setVisible(not steps)
        self.fault.setText(next(iter(faults.values()), ""))
        self.branch.setEnabled(bool(steps))
        self.undo.setEnabled(bool(document.past))
        self.redo.setEnabled(bool(document.future))

    def _note(self, step: Step) -> str:
        flow = self.document.flows.get(step.name)
        words = step.model.name if step.model else _GIVES.get(flow.kind, flow.kind) if flow else step.op
        ms = next((stage.ms for stage in self._outcome.stages if stage.name == step.name), None)
        return words if ms is None else f"{milliseconds(ms)} · {words}"


def _icon(step: Step) -> str:
    return "export" if step.model else _ICONS.get(step.op, "terminal")


def _is_bundle(path: Path) -> bool:
    """Not a zip, which would be unpacked again for the check after every edit."""
    return path.is_dir() and Bundle.exists(path)
