"""The Data page."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, Qt, QTimer, Signal, SignalInstance
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QTabBar

from lenscast.core.wording import counted
from lenscast.datasets import edits, queries
from lenscast.datasets.queries import Counts, Ids
from lenscast.labels.class_names import good_classes
from lenscast_ui import engine_calls
from lenscast_ui.dataset.browse.browser import Browser
from lenscast_ui.dataset.browse.rows import RowTable
from lenscast_ui.dataset.dialogs import ask_destination, ask_format
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.health.view import HealthView
from lenscast_ui.dataset.importing.view import ImportView, sources_of
from lenscast_ui.dataset.label_commands import class_choices
from lenscast_ui.dataset.label_editing import is_tabular, label_editing, sample_noun
from lenscast_ui.dataset.proposals.controls import ProposalControls
from lenscast_ui.dataset.proposals.editor import ReviewEditor
from lenscast_ui.dataset.shortcuts import show_shortcuts
from lenscast_ui.jobs import Job, LatestJob, T, in_thread, job_progress
from lenscast_ui.page import Page
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import show_in_folder
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import ElidedLabel, plain_tip
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

BROWSE, HEALTH, IMPORT = range(3)
_AUTO_CHECK_LIMIT = 50_000  # samples; with more it takes seconds, so Health waits until it is opened
_TABS = ("Browse", "Health", "Import")
_TO_TRAIN, _TO_LABEL, _TO_REVIEW = "Continue to Train", "Start labelling", "Start reviewing"


class DataPage(Page):
    key, title = "data", "Data"
    _idle_changed = Signal(bool)  # whether an import may start

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.editor = EditQueue(self, workspace)
        self.proposals = proposals = None if is_tabular(self.project) else ProposalControls(self, self.editor)
        self.browser = (
            proposals.browser if proposals else Browser(self.editor, self.banner.fail, RowTable(self.project))
        )
        self.viewer: ReviewEditor | None = None
        self.progress = ProgressStrip()
        self._worker = Worker(self)
        self._counts = LatestJob(self, self.banner.fail)
        self._stale = self._health_stale = self._imports_stale = True
        self._debounce = QTimer(self, singleShot=True, interval=400)  # the other tabs wait for a pause in the labelling
        self._debounce.timeout.connect(self._refresh_tabs)
        self.tabs, self._stack = QTabBar(expanding=False, usesScrollButtons=False), QStackedWidget()
        self.tabs.setAccessibleName("Views of the data")
        for name in _TABS:
            self.tabs.addTab(name)
        self._stack.addWidget(self.browser)
        self.last_edit = ElidedLabel("", "caption")
        self.last_edit.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.last_edit.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # it gives way first
        self.undo_button = Button("", "undo", "quiet", lambda: self.edit(edits.undo), tip="Undo")
        self.redo_button = Button("", "redo", "quiet", lambda: self.edit(edits.redo), tip="Redo")
        keys = Button("", "keyboard", "quiet", lambda: show_shortcuts(self, self.project), tip="Keyboard shortcuts")
        self.body.addWidget(self.progress)
        bar = row(self.tabs, (self.last_edit, 1), 6, self.undo_button, self.redo_button, keys, gap=2)
        self.body.addLayout(bar)
        self.body.addWidget(self._stack, 1)
        self.write_button = Button("Export data…", "export", on_click=self.write_data)
        self.write_button.setToolTip("Write a copy of the data, with your edits, in a format that other tools read")
        self.add_button = Button("Add data", "plus", on_click=workspace.source_requested.emit)
        self.render_button = Button(
            "Render text…", "text", on_click=self._render, tip="Add labelled text made from fonts"
        )
        self.tools.addWidget(self.render_button)
        self.render_button.setVisible(bool(label_editing(self.project).text))
        self.tools.addWidget(self.write_button)
        self.capture_button = Button("", "camera", on_click=self._capture, tip="Capture images from a camera")
        self.tools.addWidget(self.capture_button)
        self.capture_button.setVisible(not is_tabular(self.project))
        self.tools.addWidget(self.add_button)
        if proposals:
            bar.addSpacing(8)
            bar.addWidget(proposals.suggest_button)
            bar.insertWidget(1, proposals.assistant.progress)
            bar.insertSpacing(1, 12)
        self._needs_labels = False
        self.primary.set(_TO_TRAIN)
        self._connect()

    @cached_property
    def health(self) -> HealthView:
        """Like `imports`, this is built on first use, so that the page opens quickly."""
        health = HealthView(self.editor, self.banner.fail)
        health.checked.connect(lambda findings: self._set_tab_count(HEALTH, findings))
        health.samples_requested.connect(self.show_samples)
        health.class_requested.connect(self._show_class)
        health.skipped_requested.connect(lambda: self._show_tab(IMPORT))
        health.import_requested.connect(lambda: self._import_again({}))
        if proposals := self.proposals:
            health.review_requested.connect(proposals.open_review)
            health.check_requested.connect(proposals.check_labels)
        self._stack.addWidget(health)
        return health

    @cached_property
    def imports(self) -> ImportView:
        imports = ImportView(self.project, self.banner.fail)
        imports.loaded.connect(lambda notes: self._set_tab_count(IMPORT, notes))
        imports.intensity_chosen.connect(self._set_intensity)
        imports.reimport_requested.connect(self._import_again)
        imports.format_requested.connect(self._choose_format)
        imports.task_change_requested.connect(partial(self._request, self.workspace.task_change_requested))
        imports.removal_requested.connect(partial(self._request, self.workspace.removal_requested))
        imports.undo_requested.connect(partial(self._request, self.workspace.import_undo_requested))
        imports.allow_import(self.add_button.isEnabled())
        self._idle_changed.connect(imports.allow_import)
        self._stack.addWidget(imports)
        return imports

    def edit(self, function: Callable[..., object]) -> None:
        if self.viewer:
            self.viewer.commit_pending()
        self.editor.apply(function)

    def busy(self) -> bool:
        """Whether something is being saved or read."""
        parts: list[Any] = [self._stack.widget(place) for place in range(self._stack.count())]
        parts += [self.proposals.assistant] if self.proposals else []
        return self.editor.busy or self._counts.busy or any(part.busy() for part in parts)

    def command(self) -> list[str]:
        if self.proposals and self.proposals.browser.kind():
            return ["suggest", str(self.project.folder)]
        return ["import", *(origin for origin, _ in sources_of(self.project)), "--project", str(self.project.folder)]

    def reveal(self, **request: Any) -> None:
        """`ids` with a `title` shows those samples; `sample` opens one, at the rectangle `place` if that is given.

        `state` is a filter for proposals, such as 'proposed'.
        """
        if "state" in request:
            if self.proposals:
                self.proposals.open_review(request["state"])
        elif "sample" in request and not is_tabular(self.project):
            self._show_tab(BROWSE)
            self._open(np.array([request["sample"]]), 0, request.get("place"))
        else:
            self.show_samples(request.get("ids", [request.get("sample", 0)]), request.get("title", "Chosen samples"))

    def show_samples(self, ids: Iterable[int], title: str, actions: dict[str, Callable] | None = None) -> None:
        def once(action: Callable[[], object]) -> None:
            action()
            self.browser.show_subset()

        chosen: Ids = np.asarray(ids if isinstance(ids, np.ndarray) else list(ids), np.int64)
        self.browser.show_subset(
            chosen, title, {text: partial(once, action) for text, action in (actions or {}).items()}
        )
        self._show_tab(BROWSE)

    def write_data(self) -> None:
        from lenscast.datasets import writing  # not needed to open the page

        if answer := ask_destination(self, self.project, writing.formats_for(self.project)):
            self._save_edits()
            job = self._worker.call(writing.write, self.project, *answer, progress=job_progress)
            self._follow(job, "Writing", self._show_written)

    def take_focus(self) -> None:
        if shown := self._stack.currentWidget():
            (self.browser.current_view() if shown is self.browser else shown).setFocus()

    def may_close(self) -> bool:
        self._save_edits()
        return True

    def showEvent(self, event: QShowEvent) -> None:
        if self._stale:
            self._refresh()

    def _connect(self) -> None:
        workspace, browser = self.workspace, self.browser
        self.primary.clicked.connect(self._on_primary)
        for signal in (workspace.data_changed, workspace.settings_changed, workspace.importing_changed):
            signal.connect(self._refresh)
        if self.project.spec.good_only:
            workspace.training_changed.connect(self._refresh)  # Health reports what the training found
        self.editor.failed.connect(self.banner.fail)
        self.tabs.tabBarClicked.connect(self._show_tab)  # also leaves the single view
        self.tabs.currentChanged.connect(self._show_tab)
        if self.proposals:
            self.proposals.browser.place_opened.connect(self._open)
            self.tabs.currentChanged.connect(self.proposals.assistant.note_activity)
            self.proposals.browser_needed.connect(lambda: self._show_tab(BROWSE))
        browser.task_requested.connect(partial(self._request, workspace.task_change_requested))
        standard = QKeySequence.StandardKey
        QShortcut(standard.Undo, self, self.undo_button.click)
        for keys in ("Ctrl+Shift+Z", "Ctrl+Y"):
            QShortcut(QKeySequence(keys), self, self.redo_button.click)
        QShortcut(standard.Find, self, self._find)
        self.editor.busy_changed.connect(self._show_history)

    def _on_primary(self) -> None:
        ids = self.browser.view.ids
        if not self._needs_labels:
            self.workspace.go("train")
        elif self.viewer and self.viewer.isVisible():
            self.viewer.setFocus()
        else:
            self._show_tab(BROWSE)
            if len(ids):
                self._open(ids, 0)

    def _refresh(self) -> None:
        self._stale, self._health_stale, self._imports_stale = not self.isVisible(), True, True
        if self.viewer and self.viewer.toolbox.outline.pending():
            self.viewer.refresh()  # even unseen, since an outline is saved together with the image's other objects
        if self._stale:
            return
        self.browser.refresh()
        self._counts.run(lambda: in_thread(self, queries.count, self.project), self._show_counts)
        if self.viewer and self.viewer.isVisible():
            self.viewer.refresh()
        self._debounce.start(400 if self.tabs.currentIndex() == BROWSE else 0)
        self._show_history()
        self._enable()

    def _save_edits(self) -> None:
        if self.viewer:
            self.viewer.commit_pending()
        self.editor.finish()

    def _enable(self) -> None:
        idle = not self.workspace.importing and self.progress.isHidden()
        self.write_button.setEnabled(idle)
        self.add_button.setEnabled(idle)
        self.capture_button.setEnabled(idle)
        self.render_button.setEnabled(idle)
        if self.proposals:
            self.proposals.suggest_button.setEnabled(idle)
        self._idle_changed.emit(idle)

    def _follow(self, job: Job[T], message: str, then: Callable[[T], object]) -> None:
        self.banner.hide()
        self.progress.follow(job.then(then, self.banner.fail), message).ended.connect(self._enable)
        self._enable()

    def _import_again(self, choices: dict[str, str], *sources: Path) -> None:
        self._request(self.workspace.import_requested, list(sources), choices)

    def _request(self, change: SignalInstance, *arguments: object) -> None:
        """Ask the window to change the project's sources or task, once the edits are saved."""
        self._save_edits()
        change.emit(*arguments)

    def _capture(self) -> None:
        from lenscast_ui.line.capture_dialog import CaptureDialog  # not needed to open the page

        CaptureDialog(self, self.workspace).ask()

    def _render(self) -> None:
        from lenscast_ui.render.dialog import ask_and_render  # not needed to open the page

        if rendered := ask_and_render(self, self.project):
            self._import_again({}, rendered)

    def _choose_format(self, origin: str, format: str) -> None:
        def ask(alternatives: list[tuple[str, str]]) -> None:
            self.progress.hide()
            if choices := ask_format(self, origin, alternatives, (format, self.project.task)):
                self._import_again(choices, Path(origin))

        job = self._worker.call(engine_calls.alternatives, origin, progress=job_progress)
        self._follow(job, "Detecting formats", ask)

    def _refresh_tabs(self) -> None:
        if self._imports_stale:
            self._imports_stale = False
            self.imports.refresh()
        wanted = self.tabs.currentIndex() == HEALTH or self.editor.size() <= _AUTO_CHECK_LIMIT
        if self._health_stale and wanted and not self.workspace.importing and not self.editor.busy:
            self._health_stale = False
            self.health.examine()

    def _show_counts(self, counts: Counts) -> None:
        self.browser.show_counts(counts)
        states = counts.states
        self._needs_labels = bool(self.proposals) and 0 < states["unlabelled"] == states["in use"]
        self.primary.set((_TO_REVIEW if states["proposed"] else _TO_LABEL) if self._needs_labels else _TO_TRAIN)
        if self.proposals:
            self.proposals.note_counts(counts)
        parts = [counted(counts.states["in use"], sample_noun(self.project))]
        if self.project.spec.good_only:
            good, sizes = good_classes(self.project.classes), counts.classes.items()
            parts.append(f"{sum(splits.total() for name, splits in sizes if name in good):,} good")
            parts.append(f"{sum(splits.total() for name, splits in sizes if name not in good):,} bad")
        elif label_editing(self.project).classes:
            parts.append(counted(len(class_choices(self.project)), "class", "classes"))
        if counts.objects:
            parts.append(counted(sum(splits.total() for splits in counts.objects.values()), "object"))
        if target := self.project.details.get("target"):
            parts.append(f"predicting {target}")
        self.subtitle.setText(" · ".join(parts))

    def _show_history(self) -> None:
        undo, redo = edits.undo_redo_titles(self.project)
        for button, word, title in ((self.undo_button, "Undo", undo), (self.redo_button, "Redo", redo)):
            button.setEnabled(bool(title) or self.editor.busy)
            button.setToolTip(plain_tip(f"{word}: {title}" if title else word))
        self.last_edit.setText("Saving…" if self.editor.busy else f"Saved: {undo[:70]}" if undo else "")

    def _set_tab_count(self, tab: int, number: int) -> None:
        self.tabs.setTabText(tab, f"{_TABS[tab]} ({number:,})" if number else _TABS[tab])

    def _show_tab(self, tab: int) -> None:
        if tab < 0:
            return
        if self.viewer:
            self.viewer.commit_pending()
        self.tabs.setCurrentIndex(tab)
        self._stack.setCurrentWidget(self.health if tab == HEALTH else self.imports if tab == IMPORT else self.browser)
        if not self.tabs.hasFocus():  # left to Qt it would go to a button, which the space bar then presses
            (self.browser.current_view() if tab == BROWSE else self._stack).setFocus()
        self._refresh_tabs()

    def _show_class(self, name: str) -> None:
        self.browser.show_subset()
        self.browser.sidebar.classes.set_values(name)
        self.browser.sidebar.changed.emit()
        self._show_tab(BROWSE)

    def _find(self) -> None:
        self._show_tab(BROWSE)
        self.browser.search.setFocus()
        self.browser.search.selectAll()

    def _open(self, ids: Ids, position: int, place: QRectF | None = None) -> None:
        if self.viewer is None:
            assert self.proposals
            self.viewer = self.proposals.make_viewer()
            self.viewer.closed.connect(self._leave_viewer)
            self._stack.addWidget(self.viewer)
        self.viewer.open(ids, position, place)  # first, or what it then hides would widen a small window
        self._stack.setCurrentWidget(self.viewer)
        self.viewer.setFocus()

    def _leave_viewer(self, sample: int) -> None:
        self._show_tab(BROWSE)
        if self.browser.current_view() is not self.browser.view:
            return
        if len(places := np.flatnonzero(self.browser.view.ids == sample)):
            self.browser.view.go_to(int(places[0]))

    def _set_intensity(self, black: float, white: float) -> None:
        with self.reporting():
            self.banner.hide()
            self.workspace.configure({"datasets.intensity": [black, white]})

    def _show_written(self, written: Any) -> None:
        message = " ".join(
            [f"Wrote {counted(written.samples, sample_noun(self.project))} to {written.folder}.", *written.warnings]
        )
        actions = {"Show": lambda: show_in_folder(Path(written.folder))}
        self.banner.say(message, "warning" if written.warnings else "success", actions)
