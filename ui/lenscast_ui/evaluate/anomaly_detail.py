"""The detail view of an anomaly model's answer: its heat map, and each finding beside the most similar good patch."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QFont, QImage, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QCheckBox, QWidget

from lenscast.core.errors import LenscastError
from lenscast.core.images import read_image, resize
from lenscast.core.intensity_range import Intensity
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runs.anomalies import Match
from lenscast.runtime.drawing import read_map
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui import engine_calls
from lenscast_ui.dataset.browse.cells import LEFT, elided, paint_thumbnail, set_font
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings
from lenscast_ui.dataset.editor.image_loader import ImageLoader, LoadedImage
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.evaluate.detail_views import DetailView
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import LatestJob, in_thread
from lenscast_ui.outcomes.heat import HeatOverlay, heat_image
from lenscast_ui.outcomes.mark_view import HeatView
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import ask
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.widgets.text import Text, plain_tip
from lenscast_ui.worker import Worker

_PATCH, _CAPTION, _GAP = 448, 18, 8  # pixels
_ASPECT = 1.5  # of a patch
_CONTEXT, _MIN_VIEW = 1.4, 0.15  # a patch shows this many times its finding, and at least this much of the picture
_MAX_FINDINGS = 12
_WIDE, _SIDE = 700, 420  # from that width on, the patches stand beside the picture
TEACH_TIP = "Teach the model that this is good. That makes a new run in seconds, and keeps this one"


class Finding(NamedTuple):
    box: QRectF
    patches: tuple[QImage, QImage]  # the finding, and the good patch; null if its file cannot be read
    captions: tuple[str, str]
    source: str  # the name of the good patch's file


class PatchPair(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.finding: Finding | None = None
        self.waiting = False  # for the model

    def show_finding(self, finding: Finding | None) -> None:
        self.finding = finding
        self.setAccessibleName(f"{finding.captions[0]}. The good patch is from {finding.source}." if finding else "")
        self.setToolTip(plain_tip(self.accessibleName()))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        size = QSizeF((self.width() - _GAP) / 2, self.height() - _CAPTION)
        empty = (None, None), ("Searching…" if self.waiting else "Finding", "Most similar good")
        patches, captions = self.finding[1:3] if self.finding else empty
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            set_font(painter, 12, QFont.Weight.Normal)
            for left, patch, caption in zip((0, size.width() + _GAP), patches, captions, strict=True):
                paint_thumbnail(painter, QRectF(QPointF(left, _CAPTION), size), patch)
                painter.setPen(theme.colour("muted"))
                text = elided(painter, caption, size.width(), Qt.TextElideMode.ElideRight)
                painter.drawText(QRectF(left, 0, size.width(), _CAPTION - 2), LEFT, text)


class AnomalyDetail(DetailView):
    is_wide = True

    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self._loader = ImageLoader(self, self.failed.emit, masked=False)
        self._outcome: Outcome | None = None  # None for a file that is being tried
        self._wanted: tuple[Any, ...] | None = None  # the arguments of the search for similar patches
        # A job that is no longer wanted runs to its end, since cancelling may kill the process with the model.
        self._searches, self._predictions = LatestJob(self, self._fail_search), LatestJob(self, self.failed.emit)
        self._predicted: tuple[Path, str, dict[str, Any]] | None = None  # the last run, file and answer
        self.findings: list[Finding] = []
        self._current, self._unfamiliar = 0, False
        self.view, self.pair, self.heat = HeatView(), PatchPair(), QCheckBox("Heat map")
        self.heat.setChecked(True)
        self.heat.toggled.connect(self.view.set_heat_shown)
        self.next = Button("", "chevron-right", "quiet", lambda: self._choose(self._current + 1), "Next finding")
        self.count = Text("", "caption")
        self.teach = Button("This one is good", "check", on_click=self._teach, tip=TEACH_TIP)
        tools = row(self.heat, STRETCH, self.teach)
        self._steps = boxed(row(self.count, self.next, gap=0))
        self._steps.setParent(self.view)
        self._steps.setAutoFillBackground(True)
        self._side = boxed(column(self.pair, tools, STRETCH))
        self._parts = column((self.view, 1), self._side, gap=6)
        self.setLayout(self._parts)

    def begin(self, result: RunEvaluation, file: str) -> None:
        super().begin(result, file)
        self._outcome = None
        self._loader.cancel()
        look = replace(DisplaySettings.of(self._project), intensity=result.intensity)
        self._loader.get(Record(file), look, self._set_pixels)
        self._set_pixels(LoadedImage())
        self.view.region = result.region
        self.view.show_heat(QImage())
        self.view.show_labels([])
        self.teach.setEnabled(False)
        self._show_findings([])

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        result, self._outcome, self._unfamiliar = self._result, outcome, outcome.unfamiliar
        threshold = result.threshold if style.threshold is None else style.threshold
        self.heading_changed.emit(f"Score {outcome.score or 0:.0%} · {outcome.truth}")
        self.teach.setEnabled(True)
        self.view.show_labels(outcome.labelled)
        if result.is_validation:
            overlay = HeatOverlay(result.run, outcome.id, result.region, threshold)
            self._start("heat", in_thread(self, overlay.image), self.view.show_heat)
        else:
            self._predict(threshold)
        self._search(threshold)

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.heading_changed.emit(f"Score {answers[0]['score']:.0%}")
        self.teach.setEnabled(True)
        self._predicted, self._unfamiliar = None, bool(answers[0].get("unfamiliar"))  # its heat file may be the same
        self._load_heat(answers[0], self._result.threshold)
        self._search(self._result.threshold)

    def end(self) -> None:
        super().end()
        self._wanted, self.pair.waiting = None, False

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide, direction = self.width() >= _WIDE, QBoxLayout.Direction
        self._parts.setDirection(direction.LeftToRight if wide else direction.TopToBottom)
        self._parts.setSpacing(16 if wide else 6)
        self._side.setMinimumWidth(_SIDE if wide else 0)
        filling = round(((_SIDE if wide else self.width()) - _GAP) / 2 / _ASPECT)
        self.pair.setFixedHeight(_CAPTION + (filling if wide else min(filling, self.height() // 4)))

    def _set_pixels(self, pixels: LoadedImage) -> None:
        if pixels.problem:
            self.failed.emit(Failure(pixels.problem))
        self.view.set_image(pixels.image, pixels.reduced)

    def _load_heat(self, answer: dict[str, Any], threshold: float) -> None:
        job = in_thread(self, lambda: heat_image(read_map(answer["heat"]).astype(np.float32) / 255, threshold))
        self._start("heat", job, partial(self.view.show_heat, whole=True))

    def _predict(self, threshold: float) -> None:
        """Show the heat of a sample for which the run has stored none. Another threshold needs no new answer."""

        def answered(answers: list[dict[str, Any]]) -> None:
            self._predicted = run, file, answers[0]
            if self._wanted == (run, file, threshold):
                self._load_heat(answers[0], threshold)

        run, file = self._result.run.folder, self._file
        if self._predicted and self._predicted[:2] == (run, file) and not self._predictions.busy:
            self._load_heat(self._predicted[2], threshold)
        else:
            masks = self._project.cache / "tried"
            self._predictions.run(partial(self._worker.call, engine_calls.predict, run, Path(file), masks), answered)

    def _search(self, threshold: float) -> None:
        def found(matches: list[Match]) -> None:
            if self._wanted == asked:
                job = in_thread(self, _findings, self._file, matches, self._result.intensity, threshold)
                self._start("findings", job, self._show_findings)

        self._wanted = asked = self._result.run.folder, self._file, threshold
        self.pair.waiting = True
        self._searches.run(partial(self._worker.call, engine_calls.similar_good, *asked), found)

    def _fail_search(self, failure: Failure) -> None:
        self._show_findings([])
        self.failed.emit(failure)

    def _show_findings(self, findings: list[Finding]) -> None:
        self.findings, self.pair.waiting = findings, False
        self._choose(0)

    def _choose(self, number: int) -> None:
        self._current = number % max(len(self.findings), 1)
        finding = self.findings[self._current] if self.findings else None
        self.pair.show_finding(finding)
        self.view.frame(finding and finding.box)
        self.count.setText(f"  Finding {self._current + 1} of {len(self.findings)}")
        self._steps.adjustSize()
        self._steps.setVisible(len(self.findings) > 1)

    def _teach(self) -> None:
        text = "It is unlike every good picture, as a blank frame is. The model will pass whatever looks like it."
        if not self._unfamiliar or ask(self, "Teach an unfamiliar picture as good?", text, "It is good"):
            self.teach_requested.emit([self._outcome or self._file])


def _findings(file: str, matches: list[Match], intensity: Intensity | None, threshold: float) -> list[Finding]:
    picture, findings = read_image(file, intensity), []
    for match in matches[:_MAX_FINDINGS]:
        try:
            good = _patch(read_image(match.file, intensity), match.good_box)
        except LenscastError:
            good = QImage()
        name = "Finding" if match.score >= threshold else "Least usual place"
        captions = f"{name}, {match.score:.0%}", "Most similar good"
        box = QRectF(QPointF(*match.box[:2]), QPointF(*match.box[2:]))
        findings.append(Finding(box, (_patch(picture, match.box), good), captions, Path(match.file).name))
    return findings


def _patch(picture: NDArray[np.uint8], box: list[float]) -> QImage:
    """Cut out the box with its surroundings, in the shape of a patch, and within the picture."""
    whole, corners = np.array(picture.shape[1::-1]), np.reshape(box, (2, 2))
    width, height = np.maximum(_CONTEXT * (corners[1] - corners[0]), _MIN_VIEW * whole.min())
    size = np.clip(np.array([_ASPECT, 1]) * max(width / _ASPECT, height), 1, whole).round().astype(int)
    left, top = np.clip(corners.mean(0) - size / 2, 0, whole - size).round().astype(int)
    shown = np.maximum(size * _PATCH // size.max(), 1)
    return to_qimage(resize(picture[top : top + size[1], left : left + size[0]], *shown.tolist()))
