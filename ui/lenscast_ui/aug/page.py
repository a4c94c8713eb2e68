"""The Augment page. Every change that gives a valid chain is saved in the project."""

from functools import partial

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QMenu

from lenscast import aug
from lenscast.aug.composers import composer_as_text
from lenscast.aug.language.syntax import ChainError, Path, Step, walk
from lenscast.datasets.loading.project_chain import starting_chain
from lenscast.project import trust
from lenscast.training.aug_preview import Preview, Request
from lenscast_ui.aug.document import ChainDocument
from lenscast_ui.aug.editor import StepEditor
from lenscast_ui.aug.palette import OpPalette
from lenscast_ui.aug.preview_client import CodeWatcher, PreviewClient
from lenscast_ui.aug.preview_panel import ChainPreview
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.aug.text_edit import ChainTextEdit
from lenscast_ui.failure import Failure
from lenscast_ui.page import Page
from lenscast_ui.trust_dialog import may_run_code
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import boxed, column, row
from lenscast_ui.widgets.panels import EmptyState
from lenscast_ui.widgets.text import Text
from lenscast_ui.workspace import Workspace

_BUILT_IN_COMPOSERS = {
    "Photos": aug.PhotoComposer,
    "Industrial inspection": aug.InspectionComposer,
    "Documents": aug.DocumentComposer,
    "Text lines": aug.TextLineComposer,
    "Detection": aug.DetectionComposer,
    "Faces with landmarks": aug.RetinaAugComposer,
}


class AugmentPage(Page):
    key, title = "augment", "Augment"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._saved = self._stored_chain()
        self._valid_text: str | None = None  # the newest text that is known to work, until it is saved
        self._has_error = self._saving = False
        self._revision = 0
        self._outdated = True
        self.document = ChainDocument(self._saved, self)
        self.previewer = PreviewClient(self)
        self.preview: Preview | None = None
        self._save_timer = QTimer(self, singleShot=True, interval=400)
        self._code = CodeWatcher(self.project, self)
        self._build()

        self.document.changed.connect(self._edited)
        self.document.selection_changed.connect(self._selected)
        self.viewer.changed.connect(self._request_preview)
        self.previewer.drawn.connect(self._show_preview)
        self.previewer.refused.connect(self._show_failure)
        self.previewer.listed.connect(self.ops.offer)
        self.ops.list.added.connect(self.document.add)
        self.ops.list.dragged.connect(self._dragged)
        self.ops.list.dropped.connect(self._dropped)
        self._save_timer.timeout.connect(self._save)
        self._code.changed.connect(self._code_changed)
        workspace.data_changed.connect(self._project_changed)
        workspace.importing_changed.connect(self._project_changed)
        workspace.settings_changed.connect(self._project_changed)

    def _build(self) -> None:
        self.ops, self.editor, self.viewer = OpPalette(), StepEditor(self.document), ChainPreview()
        self.source, self.fault = ChainTextEdit(self.document), Text("", "error", wrap=True)
        self.ops.setFixedWidth(188)
        self.editor.setFixedWidth(304)
        self.fault.hide()
        panels = row(self.ops, self.editor, (self.viewer, 1), gap=10)
        self.content = boxed(column((panels, 1), self.source, self.fault, gap=10))
        self.empty = EmptyState("augment", "")
        self.body.addWidget(self.content)
        self.body.addWidget(self.empty)

        self.undo = Button("", "undo", "quiet", self.document.undo, tip="Undo (Ctrl+Z)")
        self.redo = Button("", "redo", "quiet", self.document.redo, tip="Redo (Ctrl+Shift+Z)")
        self.start_from = Button("Start from", "chevron-down")
        menu = QMenu(self.start_from)
        starts = {"The default chain": starting_chain(self.project), "No augmentation": ""}
        for name, text in (
            starts | {name: composer_as_text(kind) for name, kind in _BUILT_IN_COMPOSERS.items()}
        ).items():
            menu.addAction(name, partial(self.document.start_from, text))
        menu.insertSeparator(menu.actions()[len(starts)])
        self.start_from.setMenu(menu)
        for button in (self.undo, self.redo, self.start_from):
            self.tools.addWidget(button)
        QShortcut(QKeySequence.StandardKey.Undo, self, self.document.undo)
        QShortcut(QKeySequence.StandardKey.Redo, self, self.document.redo)
        QShortcut(QKeySequence.StandardKey.Find, self, self.ops.search.setFocus)
        self.primary.set("Continue to Train")
        self.primary.clicked.connect(self._continue_to_train)
        self._update_buttons()

    def command(self) -> list[str]:
        chain = ["--set", f"aug.chain={self.document.text}"] if self.project.spec.reads("aug.chain") else []
        return ["train", str(self.project.folder), *chain]

    def may_close(self) -> bool:
        self._save()
        return True

    def showEvent(self, event: QShowEvent) -> None:
        if self._outdated:
            self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._save()

    def _continue_to_train(self) -> None:
        self._save()
        self.workspace.go("train")

    def _stored_chain(self) -> str:
        chain = self.project.config.aug.chain
        return starting_chain(self.project) if chain is None else chain

    def _project_changed(self) -> None:
        if self._saving:
            return
        self._outdated = True
        if self.isVisible() and not (self.workspace.importing and self.preview):
            self._refresh()

    def _code_changed(self) -> None:
        if self.previewer.busy:
            self.previewer.restart()
        self._project_changed()

    def _refresh(self) -> None:
        self._outdated = False
        self._revision += 1
        records = self.project.index.get(self.project.index.samples.first_ids(1))
        usable = bool(records) and self.project.spec.reads("aug.chain")
        if self.project.spec.good_only:
            text = "It compares each picture with real good ones, and an altered copy could hide a defect."
            self.empty.say("This model needs no augmentation", f"{text} Continue to Train.")
        elif records:
            self.empty.say("Tables are not augmented", "Augmentation changes pictures. Continue to Train.")
        else:
            self.empty.say("No images yet", "Drop a folder of images on the window to see them augmented here.")
        self.empty.setVisible(not usable)
        for widget in (self.content, self.undo, self.redo, self.start_from):
            widget.setVisible(usable)
        if usable and trust.code_files(self.project) and not trust.is_trusted(self.project):
            message = "This project has code of its own. Its ops and settings show here once you trust it."
            self.banner.say(message, "info", {"Trust…": self._ask_trust})
        if (stored := self._stored_chain()) != self._saved:  # changed from elsewhere
            self._saved = stored
            self.document.start_from(stored)
        self._request_preview()

    def _update_buttons(self) -> None:
        self.undo.setEnabled(self.document.can_undo)
        self.redo.setEnabled(self.document.can_redo)

    def _edited(self) -> None:
        self._update_buttons()
        if not (self.document.typed or self._has_error):  # can be saved before the preview has confirmed it
            self._valid_text = self.document.text
        self._request_preview()

    def _selected(self) -> None:
        if self.viewer.stop.isChecked():
            self._request_preview()

    def _stop_path(self) -> Path | None:
        return max(self.document.selection, default=None) if self.viewer.stop.isChecked() else None

    def _request_preview(self) -> None:
        if self._revision and not self.content.isHidden():  # the first layout happens before the data is read
            viewer, folder = self.viewer, self.project.folder
            self.previewer.ask(
                Request(
                    folder,
                    self._revision,
                    self.document.text,
                    viewer.roll,
                    viewer.canvas.rows,
                    viewer.pinned,
                    self._stop_path(),
                )
            )

    def _show_preview(self, preview: Preview) -> None:
        self.preview = preview
        self.viewer.canvas.show_preview(preview, self.project.classes, self.project.details.get("skeleton", ()))
        if preview.request.text != self.document.text:
            return
        self._show_error(None)
        self.viewer.warn(preview.advice)
        self.editor.steps.annotate(preview.ms, dict(preview.advice), preview.request.stop)
        self.editor.inspector.set_descriptions(preview.descriptions, dict(walk(self.document.steps)))
        width, height = preview.size
        self.subtitle.setText(f"{width} × {height} px · {milliseconds(preview.total_ms)} an image")
        self._valid_text = preview.request.text
        self._save_timer.start(400 if self.isVisible() else 0)

    def _show_failure(self, request: Request, failure: Failure) -> None:
        if self._valid_text == request.text:
            self._valid_text = None
        if request.text == self.document.text:
            self._show_error(failure)
            self.viewer.canvas.stale = True
            self.viewer.canvas.update()
            self.viewer.warn([])
            self.editor.steps.annotate({}, self._step_errors(failure.error), None)

    def _step_errors(self, error: object) -> dict[Path, str]:
        """Map the step that contains the error to its message, if the text could be parsed."""
        if not isinstance(error, ChainError) or not self.document.parsed:
            return {}
        steps = walk(self.document.steps)
        before = [path for path, node in steps if isinstance(node, Step) and node.offset <= error.offset]
        return dict.fromkeys(before[-1:], error.reason)

    def _show_error(self, failure: Failure | None) -> None:
        error = failure.error if failure and isinstance(failure.error, ChainError) else None
        self.source.mark(error)
        self.fault.setText(f"Not saved. {error.place.capitalize()}: {error.reason}" if error else "")
        self.fault.setVisible(bool(error))
        if failure and isinstance(failure.error, trust.NotTrusted):
            message = "This chain names an op of the project's own, whose code runs only once you trust the project."
            self.banner.say(message, "warning", {"Trust…": self._ask_trust})
        elif failure and not error:
            self.banner.fail(failure)
        elif self._has_error:
            self.banner.hide()
        self._has_error = failure is not None

    def _ask_trust(self) -> None:
        if may_run_code(self, self.project):
            self.banner.hide()
            self._refresh()

    def _save(self) -> None:
        text, self._valid_text = self._valid_text, None
        if text is None or text == self._saved:
            return
        self._saving = True
        try:
            with self.reporting():
                # The default stays unset, so that training may still leave out a step that harms these classes.
                self.workspace.configure({"aug.chain": None if text == starting_chain(self.project) else text})
                self._saved = text
        finally:
            self._saving = False

    def _dragged(self, point: QPoint) -> None:
        self.editor.steps.hover(self.editor.steps.viewport().mapFromGlobal(point))

    def _dropped(self, step: Step) -> None:
        self.editor.steps.drop([step])
