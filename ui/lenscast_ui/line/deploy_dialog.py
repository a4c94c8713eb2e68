"""Compares a model with the deployed one, and changes which is deployed."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PySide6.QtWidgets import QWidget

from lenscast import compare_deployed
from lenscast.core.images import is_image, read_image
from lenscast.project import Project
from lenscast.runs.run import Run
from lenscast.runtime.bundle import Bundle
from lenscast.serve.deployed import deploy, deployed_models, roll_back
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.jobs import Job, LatestJob, in_thread, job_progress
from lenscast_ui.line.panels import ImagePanel
from lenscast_ui.serve.worker_jobs import downscale
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import boxed, column, row
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.worker import Worker

if TYPE_CHECKING:
    from lenscast.replacement import Comparison

_MAX_LISTED = 500


class DeployDialog(Dialog):
    """`bundles` has the captions of the project's exports, newest first."""

    def __init__(self, parent: QWidget, project: Project, bundles: dict[Path, str]) -> None:
        runs = {run.folder: f"Run {run.name} (not exported)" for run in reversed(Run.all(project)) if run.has_model}
        self.model = Select(bundles | runs, "New model")
        self.compare = Button("Compare with the deployed one", "evaluate", on_click=self._compare)
        self.deploy = Button("Deploy", "serve", on_click=lambda: self._change(deploy, self.model.value(), self._folder))
        self.back = Button("Go back", "undo", on_click=lambda: self._change(roll_back, self._folder))
        self.banner, self.progress = Banner(closable=False), ProgressStrip()
        self.figures, self.images = TableWidget("Figures", 2), TableWidget("Images on which they disagree")
        self.image = ImagePanel("")
        self.details = boxed(row((self.images, 3), (self.image, 2)))
        self.results = boxed(column(self.figures, (self.details, 1)))
        controls = row((self.model, 1), self.compare, self.deploy, self.back)
        items = controls, self.progress, self.banner, (self.results, 1)
        super().__init__(parent, "Replace the deployed model", " ", *items, answers=(), cancel="Close")
        self.setMinimumWidth(860)
        self._folder, self._worker = project.folder, Worker(self)
        self._loader = LatestJob(self, self.banner.fail)
        self._files: list[str] = []
        self.images.itemSelectionChanged.connect(self._load_image)
        self.model.chosen.connect(self._reset)
        self._reset()

    def _reset(self) -> None:
        self.results.hide()
        self.banner.hide()
        self._show_state()

    def _show_state(self, busy: bool = False) -> None:
        models, chosen = deployed_models(self._folder), self.model.value()
        follow = "A station or a server that was started on this project's folder changes at once."
        self.text.setText(f"{models[-1].name if models else 'Nothing'} is deployed. {follow}")
        is_new = bool(chosen) and not busy and models[-1:] != [chosen]
        self.model.setEnabled(not busy)
        self.compare.setEnabled(is_new and bool(models))
        self.deploy.setEnabled(is_new and Bundle.exists(chosen))
        self.back.setEnabled(len(models) > 1 and not busy)

    def _follow(self, job: Job, message: str) -> Job:
        self._reset()
        self._show_state(busy=True)
        job.failed.connect(self.banner.fail)
        job.ended.connect(self._show_state)
        return self.progress.follow(job, message)

    def _change(self, change: Callable[..., Path], *arguments: Path) -> None:
        self._follow(self._worker.call(change, *arguments), "Loading the model")

    def _compare(self) -> None:
        job = self._worker.call(compare_deployed, self._folder, self.model.value(), progress=job_progress)
        self._follow(job, "Loading both models").then(self._show_comparison)

    def _show_comparison(self, result: "Comparison") -> None:
        self.banner.say(result.message, {"candidate": "success", "deployed": "warning", None: "info"}[result.better])
        headings, *rows = result.table()
        self.figures.fill(headings, rows)
        self.figures.setFixedHeight(self.figures.whole_height())
        listed = result.disagreements[:_MAX_LISTED]
        self._files = [each.file for each in listed]
        rows = [[Path(each.file).name, each.truth, each.deployed, each.candidate] for each in listed]
        self.images.fill(["Image", "Label", "Deployed", "New"], rows)
        self.images.selectRow(0)
        self.details.setVisible(bool(listed))
        self.results.show()
        self.resize(self.width(), 620 if listed else self.sizeHint().height())

    def _load_image(self) -> None:
        for place in self.images.selected_rows():
            self._loader.run(lambda: in_thread(self, _preview, self._files[place]), self._show_image)  # noqa: B023

    def _show_image(self, pixels: NDArray[np.uint8] | None) -> None:
        self.image.show_image(None if pixels is None else to_qimage(pixels))


def _preview(file: str) -> NDArray[np.uint8] | None:
    return downscale(read_image(file, min_side=640), 640) if is_image(file) else None
