"""Which network to train, and from which weights."""

from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from lenscast.backbones.catalog import CATALOG, FROM_SCRATCH, known_latencies
from lenscast.config.schema import Backbones
from lenscast_ui import engine_calls
from lenscast_ui.jobs import job_progress
from lenscast_ui.widgets import Button, Dialog, Line, ProgressStrip, Segments, Table, Text, form, row
from lenscast_ui.worker import Worker

_HEADINGS = ("Network", "Good for", "Parameters", "Latency here", "Weights' licence")
_ROW = 28  # pixels; the dialog must fit a screen of 720


def choose_weights(parent: QWidget) -> str:
    return QFileDialog.getOpenFileName(
        parent, "Choose a weights file", filter="Weights (*.safetensors *.pt *.pth *.bin)"
    )[0]


def network_words(backbones: Backbones, automatic: str) -> tuple[str, str]:
    """A title and a note. `automatic` is the name that the preset would choose."""
    name = backbones.name or (automatic if backbones.pretrained else FROM_SCRATCH)
    entry = CATALOG.get(name)
    origin = Path(backbones.weights).name if backbones.weights else "" if backbones.pretrained else "from scratch"
    facts = [f"{entry.parameters:.0f}M weights", origin or entry.licence] if entry else ["From timm", origin]
    return entry.title if entry else name, " · ".join(filter(None, facts))


class NetworkDialog(Dialog):
    """`may_time` is false while a run would spoil the figures."""

    def __init__(self, parent: QWidget, backbones: Backbones, may_time: bool) -> None:
        self.table = Table("Networks", wide=1)
        self.table.verticalHeader().setDefaultSectionSize(_ROW)
        self.table.setMinimumSize(760, _ROW * (len(CATALOG) + 2) + 8)
        self.other = QLineEdit(placeholderText="Any timm name, such as mobilenetv4_conv_small")
        self.origin = Segments({"published": "Published", "file": "From a file", "none": "From scratch"})
        self._file, self._file_name = backbones.weights, Line("", "muted")
        self.progress = ProgressStrip()
        self.time_button = Button("Time them here", "refresh", "quiet", self._time)
        untested = "* Run by us from scratch only; its published weights have not been tried."
        super().__init__(
            parent,
            "Choose a network",
            "Latency is for one image of 224 pixels on this computer's processor. Weights are downloaded once.",
            self.table,
            row((Text(untested, "caption"), 1), self.time_button),
            self.progress,
            form(("Another", self.other), ("Weights", row(self.origin, (self._file_name, 1)))),
            answers=("Use this network",),
        )
        self._names = [None, *CATALOG]
        self._worker = Worker(self)
        self._fill(known_latencies())
        if backbones.name in self._names:
            self.table.selectRow(self._names.index(backbones.name))
        else:
            self.other.setText(backbones.name or "")
        self.origin.set_value("file" if backbones.weights else "published" if backbones.pretrained else "none")
        self._show_file()
        self.other.textEdited.connect(self.table.clearSelection)
        self.table.itemSelectionChanged.connect(lambda: self.other.clear() if self.table.selected_rows() else None)
        self.table.doubleClicked.connect(self.buttons["Use this network"].click)
        self.origin.chosen.connect(self._choose_origin)
        self.time_button.setEnabled(may_time)
        if may_time and not known_latencies():
            self._time()

    def settings(self) -> dict[str, Any]:
        rows, origin = self.table.selected_rows(), self.origin.value()
        return {
            "backbones.name": self._names[rows[0]] if rows else self.other.text().strip() or None,
            "backbones.pretrained": origin != "none",
            "backbones.weights": self._file if origin == "file" else None,
        }

    def _fill(self, latencies: dict[str, float]) -> None:
        rows = [("Automatic", "The preset decides", "", "", "")]
        for name, entry in CATALOG.items():
            latency = f"{latencies[name]:,.0f} ms" if name in latencies else "–"
            title = entry.title if entry.weights_tested else f"{entry.title} *"
            rows.append((title, entry.use, f"{entry.parameters:.1f} M", latency, entry.licence))
        self.table.fill(_HEADINGS, rows, numbers=(2, 3, 4))

    def _time(self) -> None:
        self.time_button.setEnabled(False)
        job = self._worker.call(engine_calls.measure_latencies, progress=job_progress)
        self.progress.follow(job, "Timing the networks").then(self._fill, lambda fault: self.text.setText(str(fault)))
        job.ended.connect(lambda: self.time_button.setEnabled(True))

    def _choose_origin(self, origin: str) -> None:
        if origin == "file":
            self._file = choose_weights(self) or self._file
            self.origin.set_value("file" if self._file else "published")
        self._show_file()

    def _show_file(self) -> None:
        self._file_name.setText(Path(self._file).name if self._file and self.origin.value() == "file" else "")
