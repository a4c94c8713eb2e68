"""The Browse tab: the filters, the grid or table, and the commands on the selection."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit, QMenu, QSlider, QStackedWidget, QWidget

from lenscast.core.wording import counted
from lenscast.datasets import edits
from lenscast.datasets.queries import Counts, Ids, Query, select
from lenscast_ui.dataset.browse.grid import SampleGrid
from lenscast_ui.dataset.browse.rows import RowTable
from lenscast_ui.dataset.browse.sample_view import SampleView
from lenscast_ui.dataset.browse.sidebar import Sidebar
from lenscast_ui.dataset.edit_queue import LARGE_PROJECT, EditQueue
from lenscast_ui.dataset.label_commands import LabelCommands
from lenscast_ui.dataset.label_editing import label_editing, sample_noun
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, LatestJob, in_thread, job_progress
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card, Divider, EmptyState
from lenscast_ui.widgets.text import ElidedLabel, plain_tip

_SORTS = {"name": "By name", "class": "By label", "split": "By split", "size": "By size", "likeness": "By duplicates"}
_FIRST_PAGE = 300  # samples
_TINY = 64  # pixels; such images gain nothing from a large tile
_SEARCH_TIP = (
    "Words in names, labels and cells, or a comparison such as width < 64, objects > 10, labels > 1 or COLUMN >= 5"
)


class Browser(QWidget):
    task_requested = Signal()
    queried = Signal()  # the filters or the order were changed
    assigned = Signal(object)  # the samples that were given a class

    def __init__(
        self,
        editor: EditQueue,
        failed: Callable[[Failure], object],
        view: SampleGrid | RowTable,
        more_sorts: dict[str, str] | None = None,
    ) -> None:
        super().__init__()
        self._editor, self.project = editor, editor.project
        self._editing = label_editing(self.project)
        self._queries = LatestJob(self, failed)
        self.subset: Ids | None = None
        self._from_top, self._partial, self._unlabelled = True, False, False
        self.sidebar = Sidebar(editor)
        self._select_all: bool | None = None  # what to do with the next result
        self.view = view
        self.labelling = LabelCommands(self, editor, self._selected_ids, self.assign)
        self.first_actions: dict[str, Callable[[], object]] = {"Change the task…": self.task_requested.emit}
        self.subset_banner, self.first_step = Banner(closable=False), Banner(closable=False)
        self.clear_button = Button("Clear the filters", on_click=self.show_subset)
        self.empty_state = EmptyState("search", "", "", self.clear_button)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.view)
        self._stack.addWidget(self.empty_state)
        self.card = card = Card(gap=8, margin=(10, 10, 6, 8))
        self.setLayout(row(self.sidebar, (card, 1), gap=12))
        for part in (
            self._tool_bar(more_sorts or {}),
            self.first_step,
            self.subset_banner,
            self._stack,
            Divider(),
            self._selection_bar(),
        ):
            card.body.addWidget(part, int(part is self._stack))
        self.sidebar.changed.connect(self.run_query)
        self.view.selection_changed.connect(self._show_selection)
        self.view.menu_requested.connect(self._open_menu)
        self._show_selection()

    def current_view(self) -> SampleView:
        return self.view

    def query(self) -> Query:
        sort, by_column = self.sort.value(), isinstance(self.sort.value(), tuple)
        if sort == "name" and self.sidebar.states.value() == "duplicates":
            sort = "likeness"  # duplicates are compared side by side
        return Query(
            self.search.text(),
            self.sidebar.classes.value(),
            self.sidebar.splits.value(),
            self.sidebar.states.value(),
            "name" if by_column else sort,
            sort[0] if by_column else None,
            self.order_button.isChecked(),
            self.subset,
        )

    def busy(self) -> bool:
        return self._queries.busy or self._search_debounce.isActive()

    def refresh(self) -> None:
        self.view.refresh()
        self._queries.run(self._start, self._show)

    def show_counts(self, counts: Counts) -> None:
        self.sidebar.show_counts(counts)
        self._unlabelled = 0 < counts.states["unlabelled"] == counts.states["in use"] and not counts.states["proposed"]
        self._show_first_step()

    def show_subset(self, ids: Ids | None = None, title: str = "", actions: dict[str, Callable] | None = None) -> None:
        """Drop the filters, and show only these samples if some are given."""
        self.subset, self._select_all = ids, None
        self.sidebar.reset()
        self.search.clear()
        self.sort.set_value("name")
        if isinstance(self.view, SampleGrid):  # a subset has an order of its own
            self.sort.setItemText(0, _SORTS["name"] if ids is None else "As found")
        self.order_button.setChecked(False)
        self.subset_banner.hide()
        if ids is not None:
            self.subset_banner.say(title, actions={**(actions or {}), "Show all": self.show_subset})
        self._show_first_step()
        self.run_query()

    def select_when_shown(self, everything: bool) -> None:
        """Select all or none of the samples that were last asked for. Until they are shown, none is selected."""
        self.view.select_all(False)
        self._select_all = everything

    def run_query(self) -> None:
        """Search again, and show the result from its start."""
        self._search_debounce.stop()
        self._from_top = True
        self.order_button.set("", "sort-down" if self.order_button.isChecked() else "sort-up")
        self._queries.cancel()
        self._queries.run(self._start, self._show)
        self.queried.emit()

    def assign(self, name: str) -> None:
        ids = self._selected_ids()
        if self._editing.toggles:  # the selection stays, since the image may have further labels
            self.labelling.toggle(name)
            return
        if self._editing.classes == "sample":
            self.labelling.apply(edits.set_label, name)
        else:
            self.labelling.apply(edits.relabel_objects, self.sidebar.classes.value(), name)
        self._select_next()
        self.assigned.emit(ids)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) and self.view.hasFocus():
            self.labelling.apply(edits.exclude)
        elif event.key() == Qt.Key.Key_F2 and self.text.isVisible():
            self.text.setFocus(Qt.FocusReason.ShortcutFocusReason)
            self._show_selection()
        elif event.key() == Qt.Key.Key_H and self.labels_button.isVisible():
            self.labels_button.click()
        elif event.key() == Qt.Key.Key_Escape:
            self.current_view().setFocus()
        elif not self.labelling.handle_key(event):
            super().keyPressEvent(event)

    def _tool_bar(self, more_sorts: dict[str, str]) -> QWidget:
        self.search = QLineEdit(placeholderText="Search", clearButtonEnabled=True)
        self.search.setAccessibleName("Search")
        self.search.setToolTip(plain_tip(_SEARCH_TIP))
        self._search_debounce = QTimer(self, singleShot=True, interval=150)
        self._search_debounce.timeout.connect(self.run_query)
        self.search.textChanged.connect(lambda: self._search_debounce.start())
        drawn = bool(self._editing.tools)
        self.sort = Select(_SORTS | ({"objects": "By objects"} if drawn else {}) | more_sorts, "Sort")
        self.sort.chosen.connect(self.run_query)
        self.order_button = Button("", "sort-up", "quiet", self.run_query, tip="Reverse the order")
        self.order_button.setCheckable(True)
        self.labels_button = Button("", "eye", "quiet", self._toggle_labels, tip="Hide or show the labels (H)")
        self.size_slider = QSlider(Qt.Orientation.Horizontal)
        self.size_slider.setRange(84, 360)
        self.size_slider.setSingleStep(12)
        tiny = 0 < max(map(max, self.project.index.samples.first_sizes(100)), default=0) <= _TINY
        self.size_slider.setValue(96 if tiny else 144)
        self.size_slider.setAccessibleName("Size of the thumbnails")
        self.size_slider.setToolTip("Size of the thumbnails")
        self.size_slider.setFixedWidth(96)
        bar = QWidget()
        parts = (self.search, 1), self.sort, self.order_button, self.labels_button, self.size_slider
        self.tools = row(*parts, margin=(4, 0, 8, 0))
        bar.setLayout(self.tools)
        self.labels_button.setVisible(self._editing.marks_image)
        if isinstance(self.view, SampleGrid):
            self.size_slider.valueChanged.connect(self.view.set_tile)
            self.view.set_tile(self.size_slider.value())
        else:
            self.size_slider.hide()
            self.sort.setMinimumContentsLength(18)
            self.view.sort_requested.connect(self._sort_by)
        return bar

    def _selection_bar(self) -> QWidget:
        self.status = ElidedLabel("", "muted")
        self.text = QLineEdit(placeholderText="Text, then Enter")
        self.text.setAccessibleName("Text of the selected images")
        self.text.returnPressed.connect(self._save_text)
        self.class_button, self.split_button = (
            Button("Labels" if self._editing.toggles else "Class", "tag"),
            Button("Move to", "chevron-down"),
        )
        self.class_button.setMenu(self.labelling.class_menu)
        self.split_button.setMenu(self.labelling.split_menu)
        self.exclude_button = Button("Exclude", "eye-off", on_click=self.labelling.toggle_excluded)
        self._commands = self.text, self.class_button, self.split_button, self.exclude_button
        bar = QWidget()
        self.commands = row((self.status, 1), (self.text, 1), *self._commands[1:], margin=(6, 0, 4, 0))
        bar.setLayout(self.commands)
        self.text.setVisible(self._editing.text == "sample")
        self.class_button.setVisible(bool(self._editing.classes))
        return bar

    def _selected_ids(self) -> Ids:
        """The samples that a command acts on."""
        return self.view.selected_ids() if self.current_view() is self.view else self.view.ids[:0]

    def _show_first_step(self) -> None:
        if not self._unlabelled or self.subset is not None:
            self.first_step.hide()
        elif self.first_step.isHidden():
            message = f"No {sample_noun(self.project)} has a label yet. {self._editing.first_step}"
            self.first_step.say(message, actions=self.first_actions)

    def _start(self) -> Job:
        self._asked_from_top, self._from_top = self._from_top, False
        query, awaited = self.query(), self._asked_from_top or self._partial
        # In the index's own order the first screens are found at once, so a large project shows them before the rest.
        ordered = (query.sort, query.column, query.label, query.descending) == ("name", None, None, False)
        self._partial = self._asked_from_top and ordered and query.among is None and self._editor.size() > LARGE_PROJECT
        job = in_thread(
            self,
            select,
            self.project,
            replace(query, limit=_FIRST_PAGE if self._partial else -1),
            progress=job_progress,
        )
        if awaited:
            job.progressed.connect(lambda message, *_: self.status.setText(f"{message}…"))
        return job

    def _show(self, ids: Ids) -> None:
        if self._editing.toggles and not self._asked_from_top:
            ids = self._with_selected(ids)
        self.view.show_ids(ids, self._asked_from_top)
        if self._select_all is not None:
            self.view.select_all(self._select_all)
            self._select_all = None
        query = self.query()
        if isinstance(self.view, RowTable):
            if self.sort.count() != len(self.view.names) + 2 or self.sort.itemText(0) == _SORTS["name"]:
                columns = {(name,): f"By {name}" for name in self.view.names}
                self.sort.set_choices({"name": "As in the file", "split": _SORTS["split"], **columns})
            self.view.show_sort(self.sort.value(), query.descending)
        else:
            self.view.groups_shown = query.sort == "likeness" or self.subset is not None
        self._show_view()
        if self._partial and len(ids) == _FIRST_PAGE:
            self.status.setText("Searching…")
            self._queries.run(self._start, self._show)

    def _with_selected(self, ids: Ids) -> Ids:
        """An image stays while it is selected, or after its first label the next key would go to another image."""
        shown = self.view.ids
        left = self.view.chosen & ~np.isin(shown, ids)
        if not left.any() or any(each.excluded for each in self.project.index.get(shown[left][:1])):
            return ids
        return np.concatenate([shown[left | np.isin(shown, ids)], ids[~np.isin(ids, shown)]])

    def _show_view(self) -> None:
        query, view = self.query(), self.current_view()
        filtered = bool(query.text or query.label or query.split or query.state != "in use" or self.subset is not None)
        if filtered:
            self.empty_state.say(f"No {sample_noun(self.project)} matches")
        else:
            self.empty_state.say(
                f"No {sample_noun(self.project)}s yet", "Drop a folder, an archive or a file of labels here."
            )
        self.clear_button.setVisible(filtered)
        self._stack.setCurrentWidget(view if view.count() else self.empty_state)

    def _show_selection(self) -> None:
        number, total = len(self._selected_ids()), counted(self.view.count(), sample_noun(self.project))
        self.status.setText(f"{number:,} of {total} selected" if number else total)
        for command in self._commands:
            command.setEnabled(bool(number))
        excluded = self.sidebar.states.value() == "excluded"
        self.exclude_button.set(*(("Include", "eye") if excluded else ("Exclude", "eye-off")))
        if self._editing.text == "sample" and not (self.text.isModified() and self.text.hasFocus()):
            self.text.setText(self._shown_text())
            if self.text.hasFocus():
                self.text.selectAll()

    def _shown_text(self) -> str:
        record = self.view.record(int(self.view.chosen.argmax())) if self.view.chosen.sum() == 1 else None
        return (record and record.text) or ""

    def _save_text(self) -> None:
        if self.text.isModified():
            self.labelling.apply(edits.set_text, self.text.text())
        self.text.setModified(False)
        self._select_next()

    def _select_next(self) -> None:
        """Select the next image after one is labelled, so that labelling takes one key press per image."""
        view = self.current_view()
        if view.chosen.sum() == 1:
            view.go_to(int(view.chosen.argmax()) + 1)

    def _sort_by(self, sort: str | tuple[str]) -> None:
        self.order_button.setChecked(self.sort.value() == sort and not self.order_button.isChecked())
        self.sort.set_value(sort)
        self.run_query()

    def _toggle_labels(self) -> None:
        if isinstance(self.view, SampleGrid):
            self.view.show_labels(not self.view.pictures.labels_shown)
            self.labels_button.set("", "eye" if self.view.pictures.labels_shown else "eye-off")

    def _open_menu(self, place: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._fill_menu(menu)
        menu.popup(place)

    def _fill_menu(self, menu: QMenu) -> None:
        view = self.current_view()
        if isinstance(view, SampleGrid):
            menu.addAction("Open\tEnter", partial(view.activated.emit, view.current))
        if self._editing.classes:
            menu.addMenu(self.labelling.class_menu)
        if view is self.view:
            menu.addMenu(self.labelling.split_menu)
            menu.addAction(f"{self.exclude_button.text()}\tX", self.labelling.toggle_excluded)
