"""The live view: a station that runs the Serve page's pipeline on a source."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from lenscast.core import storage
from lenscast.core.filenames import safe_name
from lenscast.runtime.frame_sources import without_credentials
from lenscast.serve.line.collect import Collected, collect
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.jobs import Job, job_progress
from lenscast_ui.line.feed import Snapshot, run_station
from lenscast_ui.line.panels import CauseBars, ImagePanel, RejectStrip, VerdictPanel
from lenscast_ui.line.source_picker import TRIGGERS, SourcePicker
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.curves import CurvePlot
from lenscast_ui.widgets.dialogs import Dialog, show_in_folder
from lenscast_ui.widgets.layout import STRETCH, boxed, column, form, row
from lenscast_ui.widgets.panels import Card, Stat
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.text import Text
from lenscast_ui.worker import Worker
from lenscast_ui.worker_process import job_publish
from lenscast_ui.workspace import Workspace

_FIRST_HINT = "Choose a source above, and press Start watching."


class LiveView(QWidget):
    changed = Signal()  # it has started or stopped, or another source is chosen

    def __init__(self, workspace: Workspace, banner: Banner) -> None:
        super().__init__()
        self._workspace, self._banner = workspace, banner
        self._station, self._importer = Worker(self), Worker(self)
        self._job: Job[None] | None = None
        self._links = {"modbus": "", "mqtt": ""}
        self.records: Path | None = None
        self.picker, self.trigger = SourcePicker("folder"), Select(TRIGGERS | {"plc": "When the PLC asks"}, "Trigger")
        self.trigger.setMinimumContentsLength(15)
        self.connections = Button("PLC and MQTT…", "sliders", on_click=self._edit_links)
        self.image, self.verdict = ImagePanel(_FIRST_HINT), VerdictPanel()
        self.causes, self.rejects = CauseBars(), RejectStrip()
        self.yields = CurvePlot("Yield in %, by minute", "Shown once images pass or fail")
        self.yields.x_name = "minute"
        self.judged, self.passed, self.rejected = stats = [Stat(name) for name in ("Judged", "Yield", "Rejected")]
        self.notice, self.progress = Banner(closable=False), ProgressStrip()
        self.send_back = Button("Add kept images to the project", "plus", "quiet", self._send_back)
        self.send_back.setEnabled(False)
        self.controls = boxed(row((self.picker, 1), self.trigger, self.connections))
        strip = Card(
            row(Text("Last rejects", "strong"), STRETCH, self.send_back), self.rejects, gap=4, margin=(14, 6, 14, 8)
        )
        figures = Card(
            row(*((stat, 1) for stat in stats)),
            (self.yields, 3),
            Text("Reasons", "strong"),
            (self.causes, 2),
            gap=6,
            margin=(14, 10, 14, 8),
        )
        left, right = column((self.image, 1), strip, gap=12), column((self.verdict, 1), (figures, 2), gap=12)
        self.setLayout(
            column(self.controls, self.notice, self.progress, (row((left, 5), (right, 3), gap=12), 1), gap=12)
        )
        self.picker.changed.connect(self.changed)
        workspace.closed.connect(self._station.stop)

    @property
    def running(self) -> bool:
        return self._job is not None

    def arguments(self) -> list[str]:
        """The words after the model in the same `lenscast watch` command."""
        options = (word for name, value in self._options().items() for word in (f"--{name}", str(value)))
        return [self.picker.source() or "SOURCE", *options, "--out", str(self.records or "records")]

    def start(self, model: Path, identity: str) -> None:
        """The same `identity` of the pipeline and the same source go on with their records, except for a video."""
        source = self.picker.source()
        key = hashlib.sha256(f"{identity}{source}".encode(errors="replace")).hexdigest()[:6]
        name = safe_name(Path(without_credentials(source)).stem[:40])
        records = self._workspace.project.folder / "line" / f"{name}-{key}"
        self.records = storage.unused_path(records) if Path(source).is_file() else records
        options = self._options() | {"out": self.records}
        self._job = self._station.call(run_station, model, source, options, publish=job_publish)
        self._job.published.connect(self._show)
        self._job.then(partial(self._show_records, self.records), self._banner.fail)
        self._job.ended.connect(self._end)
        self.rejects.rejects.clear()
        self.yields.clear()
        self.verdict.say("Starting")
        self.image.show_image(None, "Loading the model")
        self._set_running(True)

    def stop(self) -> None:
        if self._job:
            self._job.cancel()

    def _options(self) -> dict[str, Any]:
        return {"trigger": self.trigger.value()} | {name: value for name, value in self._links.items() if value}

    def _show(self, snapshot: Snapshot) -> None:
        counts, status, latest = snapshot.counts, snapshot.status, snapshot.latest
        if latest:
            self.verdict.show_result(latest)
            self.image.show_image(*(None, latest.text) if latest.image is None else (to_qimage(latest.image), ""))
        elif status and self.verdict.word == "Starting":
            self.verdict.say("Waiting")
            self.image.show_image(None, "Waiting for a new image. Those judged before are in the records.")
        if warnings := status and " ".join([*status.problems, *(f"Drift: {each}" for each in status.drift)]):
            if self.notice.isHidden() or warnings != self.notice.message.text():
                self.notice.say(warnings, "warning")
        else:
            self.notice.hide()
        if not latest and counts.pictures:
            return
        verdicts = counts.passed + counts.rejected + counts.errors
        self.judged.set(f"{counts.pictures:,}")
        self.passed.set(f"{counts.passed / verdicts:.1%}" if verdicts else "–")
        self.rejected.set(f"{counts.rejected + counts.errors:,}")
        self.causes.show_causes(snapshot.causes)
        self.rejects.add(snapshot.rejects)
        if snapshot.yields:
            minutes, percentages = zip(*snapshot.yields, strict=True)
            self.yields.set_curve("last 50 images", minutes, percentages, colour=2)
        self.send_back.setEnabled(bool(status))

    def _show_records(self, records: Path, _: None) -> None:
        """Only a video ends by itself."""
        actions = {"Show the files": partial(show_in_folder, records)}
        self._banner.say("The video has ended. Each answer is a row in results.csv.", "success", actions)

    def _end(self) -> None:
        self._job = None
        self.verdict.say("Stopped")  # or the last verdict could be taken for a new part's
        if self.image.image.isNull():
            self.image.show_image(None, _FIRST_HINT)
        self._set_running(False)

    def _set_running(self, running: bool) -> None:
        self.controls.setEnabled(not running)
        self.changed.emit()

    def _edit_links(self) -> None:
        modbus, mqtt = QLineEdit(self._links["modbus"]), QLineEdit(self._links["mqtt"])
        modbus.setPlaceholderText("5020, or 0.0.0.0:5020 for other computers")
        mqtt.setPlaceholderText("mqtt://broker/line1")
        text = "Modbus has no authentication, so it listens on this computer only unless you name a host."
        fields = form(("Modbus TCP", modbus), ("MQTT", mqtt))
        if Dialog(self, "Report each verdict", text, fields, answers=("Save",)).ask():
            self._links = {"modbus": modbus.text().strip(), "mqtt": mqtt.text().strip()}

    def _send_back(self) -> None:
        assert self.records
        job = self._importer.call(collect, self.records, self._workspace.project.folder, progress=job_progress)
        self.progress.follow(job).then(self._show_collected, self._banner.fail)
        job.ended.connect(self._workspace.announce_data)

    def _show_collected(self, result: Collected) -> None:
        go = partial(self._workspace.go, "data")
        actions = {"Review": partial(go, state="proposed")} if result.proposed else {"Go to Data": go}
        self._banner.say(result.text, "success", actions)
