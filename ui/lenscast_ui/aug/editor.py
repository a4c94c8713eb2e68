"""The steps, with the buttons that act on them and the selected one's settings."""

from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QMenu

from lenscast.aug.language.syntax import OR, THEN, Group
from lenscast_ui.aug.document import Document
from lenscast_ui.aug.inspector import Inspector
from lenscast_ui.aug.steps import StepList
from lenscast_ui.widgets import Button, Card, Divider, Line, row


class Editor(Card):
    def __init__(self, document: Document) -> None:
        self.document = document
        self.steps, self.inspector = StepList(document), Inspector(document)
        self.group = Button("", "group", "quiet", self._group, tip="Group the selected steps, or ungroup (Ctrl+G)")
        self.duplicate = Button("", "copy", "quiet", document.duplicate, tip="Duplicate (Ctrl+D)")
        self.remove = Button("", "trash", "quiet", document.remove, tip="Remove (Delete)")
        header = row(6, (Line("Steps", "heading"), 1), self.group, self.duplicate, self.remove, gap=0)
        super().__init__(header, (self.steps, 1), Divider(), (self.inspector, 1), gap=4, margin=8)
        for keys, button in (("Ctrl+G", self.group), ("Ctrl+D", self.duplicate)):
            QShortcut(QKeySequence(keys), self, button.click)
        self.steps.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.steps.customContextMenuRequested.connect(self._show_menu)
        document.changed.connect(self._enable)
        document.selection_changed.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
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
