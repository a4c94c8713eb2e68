"""Takes images for the project from a camera, a stream, a video or a folder."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QWidget

from lenscast.core.images import to_rgb
from lenscast.core.wording import counted
from lenscast.serve.line.collect import Capture
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.jobs import Job, in_thread, job_progress
from lenscast_ui.line.panels import ImagePanel
from lenscast_ui.line.source_picker import TRIGGERS, SourcePicker
from lenscast_ui.serve.worker_jobs import downscale
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, row
from lenscast_ui.widgets.text import Text
from lenscast_ui.workspace import Workspace

_PREVIEW_SIDE = 960


class CaptureDialog(Dialog):
    """However it is closed, what was taken is imported."""

    def __init__(self, parent: QWidget, workspace: Workspace) -> None:
        self.picker, self.banner = SourcePicker("camera"), Banner()
        self.trigger = Select({None: "When I press Space", **TRIGGERS}, "When to take an image")
        self.trigger.setMinimumContentsLength(16)
        self.image, self.count = ImagePanel("Choose a source, and press Start."), Text("", "muted")
        self.start = Button("Start", "play", on_click=self._start_or_stop)
        self.take = Button("Take an image", "camera", on_click=self._take, tip="Space")
        items = (
            row((self.picker, 1), self.trigger, self.start),
            self.banner,
            (self.image, 1),
            row(self.take, self.count, STRETCH),
        )
        super().__init__(parent, "Capture images", "", *items, answers=("Done",), cancel="")
        self.resize(860, 600)
        self.captures: list[Capture] = []
        self._workspace, self._shown = workspace, object()
        self._job: Job[None] | None = None
        QShortcut(QKeySequence(Qt.Key.Key_Space), self, self._take)
        self._show_state()

    def done(self, result: int) -> None:
        if self._job:
            self._job.ended.connect(partial(self.done, result))
            self._job.cancel()
            return
        if folders := [capture.folder for capture in self.captures if capture.saved]:
            self._workspace.import_requested.emit(folders, {"format": "images"})
        super().done(result)

    def _start_or_stop(self) -> None:
        if self._job:
            self._job.cancel()
            return
        self.banner.hide()
        self.captures.append(Capture(self._workspace.project.folder, self.picker.source(), self.trigger.value()))
        self._job = in_thread(self, self.captures[-1].run, progress=job_progress)
        self._job.progressed.connect(self._show_frame)
        self._job.failed.connect(self.banner.fail)
        self._job.ended.connect(self._end)
        self.image.show_image(None, "Waiting for the source")
        self._show_state()
        self.take.setFocus()

    def _take(self) -> None:
        if self._job:
            self.captures[-1].take_one()

    def _show_frame(self, problem: str) -> None:
        if problem:
            self.image.show_image(None, problem)
        elif (frame := self.captures[-1].latest) and frame is not self._shown and frame.pixels is not None:
            self._shown = frame
            step = max(max(frame.pixels.shape[:2]) // (2 * _PREVIEW_SIDE), 1)  # a large frame would stall the window
            self.image.show_image(to_qimage(downscale(to_rgb(frame.pixels[::step, ::step]), _PREVIEW_SIDE)))
        self._show_count()

    def _end(self) -> None:
        self._job = None
        self.image.show_image(self.image.image)
        self._show_state()

    def _show_state(self) -> None:
        self.start.set(*("Stop", "stop") if self._job else ("Start", "play"))
        self.take.setEnabled(bool(self._job))
        for control in (self.picker, self.trigger):
            control.setEnabled(not self._job)
        self._show_count()

    def _show_count(self) -> None:
        saved = sum(capture.saved for capture in self.captures)
        self.count.setText(f"{counted(saved, 'image')} taken. Done adds them to the project." if saved else "")
