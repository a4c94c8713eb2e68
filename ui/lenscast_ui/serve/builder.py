"""The card in which a pipeline is built: the graph, and the buttons that add to it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMenu, QWidget

from lenscast.aug.op_info import summary_of
from lenscast.runtime.bundle import Bundle
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops import OPS
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.serve.document import PipelineDocument
from lenscast_ui.serve.graph import GraphView, NodeAppearance
from lenscast_ui.serve.inventory import ServeInventory
from lenscast_ui.serve.worker_jobs import TraceResult
from lenscast_ui.welcome.dialogs import choose_folder
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.drop import DropZone
from lenscast_ui.widgets.layout import STRETCH, row
from lenscast_ui.widgets.text import ElidedLabel, Text, plain_tip, restyle

_ICONS = {
    "barcode": "barcode",
    "crop": "fit",
    "filter": "sliders",
    "reading-order": "sort-down",
    "rule": "check",
    "join": "branch",
}
_OUTPUT_CAPTIONS = {"image": "one answer", "row": "one answer"}


def add_bundle_actions(menu: QMenu, inventory: ServeInventory, on_chosen: Callable[[Path], object]) -> None:
    if inventory.bundles:
        _add_heading(menu, "This project's models")
    _add_bundles(menu, inventory.bundles, on_chosen)
    _add_heading(menu, "Other models")
    for project, bundles in inventory.other_projects.items():
        _add_bundles(menu.addMenu(_escape_mnemonics(project)), bundles, on_chosen)
    menu.addAction("Choose a bundle's folder…", partial(_choose_bundle, menu, on_chosen))


def add_op_actions(menu: QMenu, on_chosen: Callable[[str], object]) -> None:
    menu.setToolTipsVisible(True)
    _add_heading(menu, "Ops")
    for name, op in OPS.items():
        if op.uses_model != "always":
            action = menu.addAction(name.replace("-", " ").capitalize(), partial(on_chosen, name))
            action.setToolTip(plain_tip(summary_of(op)))


def _add_heading(menu: QMenu, text: str) -> None:
    menu.addSeparator()
    menu.addAction(text).setEnabled(False)  # a section's title is not drawn under a style sheet


def _add_bundles(menu: QMenu, bundles: Mapping[Path, str], on_chosen: Callable[[Path], object]) -> None:
    for folder, caption in bundles.items():
        menu.addAction(_escape_mnemonics(caption), partial(on_chosen, folder))


def _choose_bundle(parent: QWidget, on_chosen: Callable[[Path], object]) -> None:
    for folder in choose_folder(parent, "Choose the folder that holds a bundle.json"):
        on_chosen(folder)


def _escape_mnemonics(text: str) -> str:
    return text.replace("&", "&&")


class PipelineBuilder(DropZone):
    """A bundle's folder can also be dropped on it. `reporting` shows an error in the page's banner."""

    def __init__(self, document: PipelineDocument, reporting: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__("An empty pipeline", "Add a model, or drop a bundle's folder here.", wants=_is_bundle)
        self.document, self.inventory = document, ServeInventory({}, {}, None)
        self._reporting, self._result = reporting, TraceResult([], {})
        self.add = Button("Add", "plus", tip="A model or an op, after the selected one")
        self.branch = Button("Add a branch", "branch", tip="A model or an op, beside the selected one")
        self.undo = Button("", "undo", "quiet", document.undo, tip="Undo (Ctrl+Z)")
        self.redo = Button("", "redo", "quiet", document.redo, tip="Redo (Ctrl+Shift+Z)")
        self.graph, self.error = GraphView(), ElidedLabel("", "error")
        for button in (self.add, self.branch):
            button.setMenu(menu := QMenu(button))
            menu.aboutToShow.connect(partial(self._fill_add_menu, menu, button is self.branch))
        head = row(2, Text("Pipeline", "heading"), STRETCH, self.undo, self.redo, 4, self.add, self.branch, gap=4)
        self.invitation.glyph.hide()
        self.body.insertLayout(0, head)
        self.body.addWidget(self.graph, 1)
        self.body.addWidget(self.error)
        self.body.setContentsMargins(12, 10, 12, 8)
        self.body.setSpacing(4)
        restyle(self, filled=True)
        self.graph.chosen.connect(document.select)
        self.graph.removed.connect(document.remove)
        self.graph.dragged.connect(self._toggle_edge)
        self.dropped.connect(self._add_dropped)
        document.changed.connect(self._show)
        self._show()

    def show_trace(self, result: TraceResult) -> None:
        self._result = result
        self._show()

    def fill_model_menu(self, menu: QMenu, name: str) -> None:
        menu.clear()
        add_bundle_actions(menu, self.inventory, partial(self._set_model, name))

    def _fill_add_menu(self, menu: QMenu, beside: bool) -> None:
        menu.clear()
        add_bundle_actions(menu, self.inventory, partial(self._add, beside))
        add_op_actions(menu, partial(self._add, beside))

    def _add(self, beside: bool, what: str | Path) -> None:
        with self._reporting():
            self.document.add(what, beside)

    def _add_dropped(self, folders: list[Path]) -> None:
        for folder in folders:
            self._add(False, folder)

    def _set_model(self, name: str, folder: Path) -> None:
        with self._reporting():
            self.document.set_model(name, folder)

    def _toggle_edge(self, source: str, name: str) -> None:
        with self._reporting():
            self.document.toggle_edge(source, name)

    def _show(self) -> None:
        document = self.document
        steps, errors = document.definition.steps, self._result.errors | document.errors
        appearances = {
            step.name: NodeAppearance(_icon(step), self._caption(step), errors.get(step.name, ""), step.after)
            for step in steps
        }
        self.graph.show_ops(appearances, document.selected, "table" if document.takes_rows else "image")
        self.graph.setVisible(bool(steps))
        self.invitation.setVisible(not steps)
        self.error.setText(next(iter(errors.values()), ""))
        self.branch.setEnabled(bool(steps))
        self.undo.setEnabled(bool(document.undo_stack))
        self.redo.setEnabled(bool(document.redo_stack))

    def _caption(self, step: PipelineStep) -> str:
        schema = self.document.schemas.get(step.name)
        caption = (
            step.model.name if step.model else _OUTPUT_CAPTIONS.get(schema.kind, schema.kind) if schema else step.op
        )
        ms = next((stage.ms for stage in self._result.stages if stage.name == step.name), None)
        return caption if ms is None else f"{milliseconds(ms)} · {caption}"


def _icon(step: PipelineStep) -> str:
    return "export" if step.model else _ICONS.get(step.op, "terminal")


def _is_bundle(path: Path) -> bool:
    """Zips are not accepted, since each edit's validation would unpack them again."""
    return path.is_dir() and Bundle.exists(path)
