"""Connects the Data page's buttons and views with the model that helps with labelling."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QKeySequence, QShortcut

from lenscast.datasets import proposals
from lenscast.datasets.answer_proposals import can_propose
from lenscast.datasets.queries import Counts, Ids
from lenscast_ui import engine_calls
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.proposals.assistant import Assistant
from lenscast_ui.dataset.proposals.bar import ReviewState
from lenscast_ui.dataset.proposals.browser import KINDS, ReviewBrowser
from lenscast_ui.dataset.proposals.editor import ReviewEditor
from lenscast_ui.dataset.proposals.groups import GroupNaming
from lenscast_ui.failure import Failure
from lenscast_ui.page import Page
from lenscast_ui.widgets.buttons import Button

_MIN_CHECKED = 10  # labelled images; with fewer, that the model doubts none proves nothing
_SUGGEST_TIP = "Let a model propose labels for the images that have none (Ctrl+G)"


class ProposalControls(QObject):
    """A result takes over the view only if the user has done nothing else while waiting for it."""

    browser_needed = Signal()

    def __init__(self, page: Page, editor: EditQueue) -> None:
        super().__init__(page)
        self._page, self._editor, self.project = page, editor, editor.project
        self._counts: Counts | None = None
        self._refusal = ""  # the last message on why there are no proposals
        self._viewer: ReviewEditor | None = None
        self.review = ReviewState(self)
        self.browser = browser = ReviewBrowser(editor, self.review, page.banner.fail)
        self.assistant = assistant = Assistant(self, editor, self._watched)
        self.suggest_button = Button("Suggest", "spark", on_click=self.suggest, tip=_SUGGEST_TIP)
        self._groups = GroupNaming(browser)
        if can_propose(self.project):
            QShortcut(QKeySequence("Ctrl+G"), page, self.suggest_button.click)
        else:
            self.suggest_button.hide()
        assistant.failed.connect(self._fail)
        assistant.stored.connect(browser.grid.refresh)
        assistant.refitted.connect(self._replace_refusal)
        for signal in (browser.queried, browser.place_opened, browser.grid.verticalScrollBar().actionTriggered):
            signal.connect(assistant.note_activity)
        browser.similar_requested.connect(self._find_similar)
        browser.groups_requested.connect(self._group)
        browser.order_requested.connect(lambda: assistant.order(self._show_order))

    def make_viewer(self) -> ReviewEditor:
        self._viewer = ReviewEditor(self._editor, self.review, self._page.banner.fail)
        self._viewer.similar_requested.connect(self._find_similar)
        return self._viewer

    def suggest(self) -> None:
        self._prepare()
        self.review.start()  # now, since its bar would move the image if it came with the proposals
        self.assistant.suggest(self._show_proposals)

    def check_labels(self) -> None:
        self._prepare()
        self.assistant.check_labels(self._report_check)

    def open_review(self, state: str) -> None:
        self._page.banner.hide()
        self.browser_needed.emit()
        self.browser.show_state(state)

    def note_counts(self, counts: Counts) -> None:
        if self._counts is None and counts.states["proposed"]:
            self.assistant.resume(counts)
        self._counts = counts
        self.assistant.note_counts(counts)

    def _prepare(self) -> None:
        self._page.banner.hide()
        if self._viewer:
            self._viewer.commit_pending()
        self._editor.finish()  # the model learns from every label so far

    def _fail(self, failure: Failure) -> None:
        """Too few labels, or no network, are no fault of anybody's."""
        banner, self._refusal = self._page.banner, failure.message
        banner.fail(failure) if failure.details else banner.say(failure.message, "warning")

    def _replace_refusal(self) -> None:
        """It no longer holds, and hiding it would move the page."""
        banner = self._page.banner
        if not banner.isHidden() and banner.message.text() == self._refusal:
            banner.say("The model has made its proposals.", "success", {"Show": partial(self.open_review, "proposed")})

    def _watched(self) -> Ids:
        if self._viewer and self._viewer.isVisible():
            return self._viewer.watched()
        return self.browser.watched() if self.browser.isVisible() else np.zeros(0, np.int64)

    def _show_proposals(self, counts: dict[proposals.Kind, int]) -> None:
        editing = self._viewer is not None and self._viewer.isVisible()
        state = next((state for state, kind in KINDS.items() if counts.get(kind)), None)
        if not self.assistant.untouched:
            return
        if state is None:
            unlabelled = self._counts and self._counts.states["unlabelled"]
            nothing = "The model has nothing new to propose. Label more images, and try again."
            self._page.banner.say(nothing if unlabelled else "Every image has a label.")
        elif not editing:
            self.open_review(state)

    def _report_check(self, counts: dict[proposals.Kind, int]) -> None:
        if any(number for kind, number in counts.items() if kind != proposals.Kind.LABEL):
            return
        if self._counts and self._counts.states["in use"] - self._counts.states["unlabelled"] < _MIN_CHECKED:
            self._page.banner.say(f"The model needs {_MIN_CHECKED} labelled images or more to check their labels.")
        else:
            self._page.banner.say("The model doubts none of the labels.", "success")

    def _show_order(self) -> None:
        if self.assistant.untouched and self.browser.isVisible() and self.browser.sort.value() == "next":
            self.browser.run_query()

    def _group(self) -> None:
        self._prepare()
        self.assistant.ask("Grouping look-alikes", self._show_groups, engine_calls.group_look_alikes)

    def _show_groups(self, groups: list[Ids]) -> None:
        if groups:
            self._present("The groups of look-alikes are ready.", partial(self._groups.start, groups))
        else:
            self._page.banner.say("There are no unlabelled images to group.")

    def _find_similar(self, sample: int, box: list[float] | None) -> None:
        self._prepare()
        name = "".join(PurePath(record.path).name for record in self.project.index.get([sample]))
        title = f"Most like {'the object in ' * bool(box)}{name}"

        def arrived(found: tuple[Ids, NDArray[np.float32] | None]) -> None:
            self._present("The similar images are ready.", partial(self._show_similar, title, *found))

        self.assistant.ask("Finding similar images", arrived, engine_calls.find_similar, sample, box)

    def _show_similar(self, title: str, ids: Ids, boxes: NDArray[np.float32] | None) -> None:
        best = np.sort(np.unique(ids, return_index=True)[1])  # an image may hold several such objects
        self.browser.show_subset(ids[best], title)
        self.browser.select_when_shown(False)
        if boxes is not None:
            self.browser.grid.places = dict(zip(ids[best].tolist(), boxes[best].tolist(), strict=True))

    def _present(self, message: str, show: Callable[[], object]) -> None:
        def present() -> None:
            self._page.banner.hide()
            self.browser_needed.emit()
            show()

        present() if self.assistant.untouched else self._page.banner.say(message, actions={"Show": present})
