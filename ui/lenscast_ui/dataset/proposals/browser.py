"""The Browse tab of a project of images, with the review of its proposals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu

from lenscast.core.wording import counted
from lenscast.datasets import proposals
from lenscast.datasets.proposals import Kind
from lenscast.datasets.queries import Counts, Ids, Query
from lenscast.project.index.proposals import ProposalTable
from lenscast_ui.dataset.browse.browser import Browser
from lenscast_ui.dataset.browse.sample_view import SampleView
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.overlay import box_of
from lenscast_ui.dataset.proposals.bar import ReviewBar, ReviewState, is_plain
from lenscast_ui.dataset.proposals.grids import MAX_CROPS, CropGrid, ProposalGrid, read_crops
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, LatestJob, in_thread
from lenscast_ui.widgets.buttons import Button, SegmentedControl
from lenscast_ui.widgets.layout import STRETCH

KINDS = {"proposed": Kind.LABEL, "mislabelled": Kind.MISLABELLED, "missed": Kind.MISSED}  # by the sidebar's filter
_SORTS = {"score": "By score", "next": "Label next"}


class ReviewBrowser(Browser):
    similar_requested = Signal(int, object)  # a sample, and the box of one of its objects or None
    groups_requested = Signal()
    order_requested = Signal()
    place_opened = Signal(object, int, object)  # samples, the position of the one to open, and a rectangle or None

    def __init__(self, editor: EditQueue, review: ReviewState, failed: Callable[[Failure], object]) -> None:
        self._review = review
        self.grid, self.crops = ProposalGrid(editor.project, review), CropGrid(editor.project)
        self.mode = SegmentedControl({"images": "Images", "objects": "Objects"})
        self.bar = ReviewBar(review, self.mode, STRETCH)
        self.similar_button = Button("", "similar", "quiet", self.find_similar, tip="Find similar (G)")
        self._order: Ids = np.zeros(0, np.int64)  # as it was shown, including what has since left the filter
        super().__init__(editor, failed, self.grid, _SORTS)
        self.labelling.min_score = lambda: review.min_score
        self._class_counts, self._counts = LatestJob(self, failed), Counts()
        self.groups_button = Button("", "layers", "quiet", self.groups_requested.emit, tip="Group look-alikes")
        self.tools.insertWidget(self.tools.indexOf(self.labels_button), self.groups_button)
        self.commands.insertWidget(self.commands.indexOf(self.class_button), self.similar_button)
        self.card.body.addWidget(self.bar)
        self._stack.addWidget(self.crops)
        self.groups_button.setVisible(self._editing.classes == "sample")
        self.mode.setVisible(bool(self._editing.tools))
        if self._editing.classes == "sample":
            self.first_actions["Group look-alikes"] = self.groups_requested.emit
        self.crops.set_tile(self.size_slider.value() * 3 // 4)
        self.size_slider.valueChanged.connect(lambda width: self.crops.set_tile(width * 3 // 4))
        self.crops.selection_changed.connect(self._show_selection)
        self.crops.menu_requested.connect(self._open_menu)
        self.crops.activated.connect(self._open_crop)
        self.grid.activated.connect(lambda at: self.place_opened.emit(self.grid.ids, at, self.grid.place_at(at)))
        self.bar.decided.connect(self.decide)
        self.mode.chosen.connect(self._change_mode)
        self.sort.chosen.connect(lambda sort: self.order_requested.emit() if sort == "next" else None)
        self.sidebar.states.picked.connect(self._count_classes)
        review.threshold_changed.connect(self._apply_threshold)

    def kind(self) -> Kind | None:
        """The kind of proposal that the sidebar filters for."""
        return KINDS.get(self.sidebar.states.value())

    def current_view(self) -> SampleView:
        return self.crops if self.kind() and self.mode.value() == "objects" else self.grid

    def query(self) -> Query:
        return replace(super().query(), min_score=self._review.min_score)

    def busy(self) -> bool:
        return super().busy() or self._class_counts.busy

    def refresh(self) -> None:
        self.crops.refresh()
        super().refresh()

    def watched(self) -> Ids:
        """The samples whose proposals must not change, since that would change or move what the user is looking at."""
        view = self.current_view()
        seen = view.ids[0 if self.kind() else view.visible().start : view.visible().stop]
        if view is self.crops:
            return self.crops.samples_of(np.concatenate([seen, view.selected_ids()]))
        if not self.kind():
            seen = np.array(list(proposals.pending(self.project, seen)), np.int64)
        return np.concatenate([seen, view.selected_ids()])

    def show_state(self, state: str) -> None:
        """Show one of the filters of `KINDS`, the most confident first. Among one class, a wrong image stands out."""
        self.show_subset()
        self.sidebar.show_counts(self._counts, state)
        self.sort.set_value("class" if (state, self._editing.classes) == ("proposed", "sample") else "score")
        self._count_classes()
        self.run_query()

    def show_subset(self, ids: Ids | None = None, title: str = "", actions: dict[str, Callable] | None = None) -> None:
        self.grid.places = {}
        super().show_subset(ids, title, actions)
        self._count_classes()

    def show_counts(self, counts: Counts) -> None:
        self._counts = counts
        if any(counts.states[state] for state in KINDS):
            self._review.start()
        super().show_counts(counts)
        self._count_classes()

    def decide(self, accepted: bool) -> None:
        min_score = self._review.min_score
        if self.current_view() is self.crops:
            edit = proposals.accept_keys if accepted else proposals.reject_keys
            self._editor.apply(edit, self.crops.selected_ids(), min_score)
        elif accepted:
            self.labelling.apply(proposals.accept, min_score)
        else:
            self.labelling.apply(proposals.reject)
        self._select_next()

    def assign(self, name: str) -> None:
        if self.current_view() is self.grid:
            super().assign(name)
        elif len(keys := self.crops.selected_ids()):
            self._editor.apply(proposals.accept_keys, keys, self._review.min_score, label=name)
            self._select_next()

    def find_similar(self) -> None:
        view = self.current_view()
        if not view.chosen.any():
            return
        position = view.current if view.chosen[view.current] else int(view.chosen.argmax())
        if view is self.grid:
            sample = int(view.ids[position])
            self.similar_requested.emit(sample, self.grid.places.get(sample))
        elif proposal := self.crops.proposal(position):
            self.similar_requested.emit(proposal.sample, proposal.shape and proposal.shape.box)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_G and is_plain(event):
            self.find_similar()
        elif event.key() in (Qt.Key.Key_Delete, Qt.Key.Key_Backspace) and self.crops.hasFocus():
            self.bar.reject_button.click()
        elif not self.bar.handle_key(event):
            super().keyPressEvent(event)

    def _change_mode(self, mode: str) -> None:
        if mode == "objects" and not self.kind():
            self.sidebar.show_counts(self._counts, "proposed")
            self._count_classes()
        if mode == "objects":
            self.sort.set_value("class" if self._editing.classes else "score")
        self.run_query()

    def _apply_threshold(self) -> None:
        self._count_classes()
        if self.kind():
            self.refresh()

    def _count_classes(self) -> None:
        """Under a filter for proposals, the sidebar counts those of each class."""
        if kind := self.kind():
            count = partial(in_thread, self, proposals.class_counts, self.project, self._review.min_score, kind)
            self._class_counts.run(count, self.sidebar.show_class_counts)
        else:
            self._class_counts.cancel()
            self.sidebar.show_class_counts(None)
            self.mode.set_value("images")

    def _start(self) -> Job:
        kind, crops = self.kind(), self.current_view() is self.crops
        for control in (self.search, self.sort, self.labels_button, self.sidebar.splits):
            control.setEnabled(not crops)
        if not (kind and crops):
            return super()._start()
        self._asked_from_top, self._from_top = self._from_top, False
        query = self.query()
        return in_thread(self, read_crops, self.project, query.label, query.min_score, kind, query.descending)

    def _show(self, found: Ids | ProposalTable) -> None:
        if isinstance(found, ProposalTable):
            keys = found.keys[~np.isnan(found.boxes[:, 0])][:: -1 if self.order_button.isChecked() else 1]
            self.crops.show_crops(self._steady(keys), found, self._asked_from_top)
            self._show_view()
        else:
            super()._show(self._steady(found) if self.kind() or self.sort.value() in _SORTS else found)
        if self.kind() and self._review.min_score:
            self.empty_state.say(f"No proposal has a score of {self._review.min_score:.0%} or more")
        elif self.kind() and not (self.search.text() or self.sidebar.classes.value() or self.sidebar.splits.value()):
            self.empty_state.say("Nothing is left to review")

    def _steady(self, ids: Ids) -> Ids:
        """Keep the order up to the last cell in view, so that new scores change only what is yet to come."""
        view = self.current_view()
        first_unseen = view.ids[view.visible().stop :][:1]
        end = np.flatnonzero(np.isin(self._order, first_unseen)).min(initial=len(self._order))
        head = self._order[: 0 if self._asked_from_top else end]
        self._order = np.concatenate([head, ids[~np.isin(ids, head)]])
        return self._order[np.isin(self._order, ids)]

    def _show_selection(self) -> None:
        super()._show_selection()
        view = self.current_view()
        number = int(view.chosen.sum())
        self.similar_button.setEnabled(bool(number))
        self.bar.allow(bool(number))
        if view is self.crops:
            total = f"{'the first ' * (view.count() == MAX_CROPS)}{counted(view.count(), 'object')}"
            self.status.setText(f"{number:,} of {total} selected" if number else total.capitalize())
            self.class_button.setEnabled(bool(number))

    def _shown_text(self) -> str:
        """While the field has the focus, it holds a proposed text, so that this can be corrected."""
        return super()._shown_text() or (self._proposed_text() if self.text.hasFocus() else "")

    def _proposed_text(self) -> str:
        ids = self.grid.selected_ids()
        shown = self.grid.proposals_of(int(ids[0])) if len(ids) == 1 else []
        return next((each.text for each in shown if each.text), "")

    def _save_text(self) -> None:
        if self.text.text() and not self.text.isModified() and self.text.text() == self._proposed_text():
            self.decide(True)
        else:
            super()._save_text()

    def _open_crop(self, position: int) -> None:
        if (proposal := self.crops.proposal(position)) and proposal.shape:
            samples = list(dict.fromkeys(self.crops.samples_of(self.crops.ids).tolist()))
            place: QRectF = box_of(proposal.shape)
            self.place_opened.emit(np.array(samples, np.int64), samples.index(proposal.sample), place)

    def _fill_menu(self, menu: QMenu) -> None:
        super()._fill_menu(menu)
        menu.addAction("Find similar\tG", self.find_similar)
        if self._review.active:
            menu.addSeparator()
            menu.addAction("Accept\tY", partial(self.decide, True))
            menu.addAction("Reject\tR", partial(self.decide, False))
