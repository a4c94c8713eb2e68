"""The dialog that chooses the backbone and its initial weights."""

from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from lenscast.backbones.catalog import CATALOG, FROM_SCRATCH, PPOCR, PPOCR_TITLE, known_latencies
from lenscast.config.schema import Backbones
from lenscast_ui import engine_calls
from lenscast_ui.jobs import job_progress
from lenscast_ui.widgets.buttons import Button, SegmentedControl
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import form, row
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import ElidedLabel, Text
from lenscast_ui.worker import Worker

_HEADINGS = ("Backbone", "Good for", "Parameters", "Latency here", "Weights' licence")
_ROW = 28  # pixels; the dialog must fit a screen of 720


def choose_weights(parent: QWidget) -> str:
    return QFileDialog.getOpenFileName(
        parent, "Choose a weights file", filter="Weights (*.safetensors *.pt *.pth *.bin *.onnx)"
    )[0]


def backbone_summary(backbones: Backbones, automatic: str) -> tuple[str, str]:
    """Return a title and a note for the backbone. `automatic` is the one that the preset would choose."""
    name = backbones.name or (automatic if backbones.pretrained else FROM_SCRATCH)
    entry = CATALOG.get(name)
    weights_source = (
        Path(backbones.weights).name if backbones.weights else "" if backbones.pretrained else "from scratch"
    )
    if name == PPOCR:
        return PPOCR_TITLE, f"From PaddlePaddle · {weights_source or 'Apache-2.0'}"
    facts = (
        [f"{entry.parameters:.0f}M weights", weights_source or entry.licence]
        if entry
        else ["From timm", weights_source]
    )
    return entry.title if entry else name, " · ".join(filter(None, facts))


class BackboneDialog(Dialog):
    """`may_measure` is false during training, which would distort the latencies."""

    def __init__(self, parent: QWidget, backbones: Backbones, may_measure: bool) -> None:
        self.table = TableWidget("Backbones", wide=1)
        self.table.verticalHeader().setDefaultSectionSize(_ROW)
        self.table.setMinimumSize(760, _ROW * (len(CATALOG) + 2) + 8)
        self.other = QLineEdit(placeholderText="Any timm name, such as mobilenetv4_conv_small")
        self.weights_source = SegmentedControl(
            {"published": "Pretrained", "file": "From a file", "none": "From scratch"}
        )
        self._file, self._file_name = backbones.weights, ElidedLabel("", "muted")
        self.progress = ProgressStrip()
        self.measure_button = Button("Measure latency", "refresh", "quiet", self._measure)
        untested = "* Tested from scratch only, and not with its pretrained weights."
        super().__init__(
            parent,
            "Choose a backbone",
            "Latency is for one image of 224 pixels on this computer's processor. Weights are downloaded once.",
            self.table,
            row((Text(untested, "caption"), 1), self.measure_button),
            self.progress,
            form(("Other", self.other), ("Weights", row(self.weights_source, (self._file_name, 1)))),
            answers=("Use this backbone",),
        )
        self._names = [None, *CATALOG]
        self._worker = Worker(self)
        self._fill(known_latencies())
        if backbones.name in self._names:
            self.table.selectRow(self._names.index(backbones.name))
        else:
            self.other.setText(backbones.name or "")
        self.weights_source.set_value("file" if backbones.weights else "published" if backbones.pretrained else "none")
        self._show_file()
        self.other.textEdited.connect(self.table.clearSelection)
        self.table.itemSelectionChanged.connect(lambda: self.other.clear() if self.table.selected_rows() else None)
        self.table.doubleClicked.connect(self.buttons["Use this backbone"].click)
        self.weights_source.chosen.connect(self._choose_weights_source)
        self.measure_button.setEnabled(may_measure)
        if may_measure and not known_latencies():
            self._measure()

    def settings(self) -> dict[str, Any]:
        rows, weights_source = self.table.selected_rows(), self.weights_source.value()
        return {
            "backbones.name": self._names[rows[0]] if rows else self.other.text().strip() or None,
            "backbones.pretrained": weights_source != "none",
            "backbones.weights": self._file if weights_source == "file" else None,
        }

    def _fill(self, latencies: dict[str, float]) -> None:
        rows = [("Automatic", "The preset decides", "", "", "")]
        for name, entry in CATALOG.items():
            latency = f"{latencies[name]:,.0f} ms" if name in latencies else "–"
            title = entry.title if entry.weights_tested else f"{entry.title} *"
            rows.append((title, entry.use, f"{entry.parameters:.1f} M", latency, entry.licence))
        self.table.fill(_HEADINGS, rows, numbers=(2, 3, 4))

    def _measure(self) -> None:
        self.measure_button.setEnabled(False)
        job = self._worker.call(engine_calls.measure_latencies, progress=job_progress)
        self.progress.follow(job, "Measuring latency").then(self._fill, lambda failure: self.text.setText(str(failure)))
        job.ended.connect(lambda: self.measure_button.setEnabled(True))

    def _choose_weights_source(self, weights_source: str) -> None:
        if weights_source == "file":
            self._file = choose_weights(self) or self._file
            self.weights_source.set_value("file" if self._file else "published")
        self._show_file()

    def _show_file(self) -> None:
        self._file_name.setText(Path(self._file).name if self._file and self.weights_source.value() == "file" else "")
