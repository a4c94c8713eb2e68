"""The inspector's detail views of one sample: its class scores, its text, or its table row."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QPainterPath, QPaintEvent
from PySide6.QtWidgets import QLineEdit, QWidget

from lenscast.datasets import edits
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.decoders.multi_label import labels_text
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast.runtime.metrics.multi_label import label_limits
from lenscast.runtime.metrics.review import label_errors, number_text
from lenscast_ui import engine_calls
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.evaluate.text_lines import TextComparison
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, in_thread
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import SegmentedControl
from lenscast_ui.widgets.layout import STRETCH, boxed, column
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import Text, elide, plain_tip
from lenscast_ui.worker import Worker

_BAR_HEIGHT, _MAX_BARS, _MAX_LABEL_BARS = 28, 4, 5
_MAX_ROWS = 500


def overlay_heat_map(pixels: NDArray[np.uint8], heat: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the image in grey, tinted from blue where `heat` is 0 to red where it is 1."""
    smooth = cv2.resize(np.asarray(heat, np.float32), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((smooth * 235).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]  # its own colours would read as heat
    return (0.52 * grey + 0.48 * colours).astype(np.uint8)


class ImageView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image = QImage()
        self.setMinimumHeight(100)

    def show_pixels(self, pixels: NDArray[np.uint8] | None) -> None:
        self.image = QImage() if pixels is None else to_qimage(pixels)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        outline = QPainterPath()
        outline.addRoundedRect(QRectF(self.rect()), 8, 8)
        size = QSizeF(self.image.size()).scaled(QSizeF(self.size()), Qt.AspectRatioMode.KeepAspectRatio)
        corner = QPointF(self.width() - size.width(), self.height() - size.height()) / 2
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.fillPath(outline, theme.colour("sunken"))
            painter.setClipPath(outline)
            painter.drawImage(QRectF(corner, size), self.image)


class ScoreBars(QWidget):
    """Bars for the top-scoring classes. The sample's labels are always included."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: list[tuple[str, float]] = []
        self._labels: Collection[str] = ()
        self._named: Collection[str] = ()
        self._limits: Mapping[str, float] = {}

    def show_scores(
        self,
        scores: dict[str, float],
        labels: Collection[str] = (),
        named: Collection[str] | None = None,
        limits: Mapping[str, float] | None = None,
    ) -> None:
        """`named` are the classes of the answer, by default the best. `limits` are marked on the bars."""
        ranked = sorted(scores, key=lambda name: -scores[name])
        self._labels, self._named, self._limits = labels, ranked[:1] if named is None else named, limits or {}
        wanted = sorted(ranked, key=lambda name: name not in labels and name not in self._named)
        shown = wanted[: _MAX_BARS if named is None else _MAX_LABEL_BARS]
        self.bars = [(name, scores[name]) for name in ranked if name in shown]
        self.setAccessibleName(", ".join(f"{name} {score:.0%}" for name, score in self.bars))
        if self.bars:  # keep the previous height while an answer is loading
            self.setFixedHeight(_BAR_HEIGHT * len(self.bars))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for number, (name, score) in enumerate(self.bars):
                line = QRectF(0, number * _BAR_HEIGHT, self.width(), _BAR_HEIGHT - 10)
                mark = " (label)" if name in self._labels else ""
                room = self.width() - self.fontMetrics().horizontalAdvance(f"{mark} 100.0%")
                painter.setPen(theme.colour("text" if name in self._named else "muted"))
                painter.drawText(line, elide(self.fontMetrics(), name, room) + mark)
                painter.drawText(line, Qt.AlignmentFlag.AlignRight, f"{score:.1%}")
                painter.setPen(Qt.PenStyle.NoPen)
                for share, colour in ((1, "border"), (score, "accent" if name in self._named else "faint")):
                    painter.setBrush(theme.colour(colour))
                    painter.drawRoundedRect(QRectF(0, line.bottom() + 1, self.width() * share, 4), 2, 2)
                if name in self._limits:
                    tick = QRectF((self.width() - 2) * self._limits[name], line.bottom() - 1, 2, 8)
                    painter.fillRect(tick, theme.colour("text"))


class DetailView(QWidget):
    """`begin` is followed by `show_outcome` for a sample, or by `show_answers` for a dropped file."""

    heading_changed = Signal(str)
    job_started = Signal(Job)  # a job that runs the model
    failed = Signal(Failure)
    fix_requested = Signal(object)  # an edit of the project, to be called
    teach_requested = Signal(object)  # outcomes, or paths of files, that are good
    open_requested = Signal(int, object)  # a sample, and the rectangle in it or None, to show on the Data page
    is_wide: ClassVar[bool] = False  # whether it benefits from a wider panel

    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__()
        self._project, self._worker = project, worker
        self._jobs: dict[str, Job] = {}

    def begin(self, result: RunEvaluation, file: str) -> None:
        self._result, self._file = result, file

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        raise NotImplementedError

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        raise NotImplementedError

    def show_record(self, record: Record) -> None:
        """Update the view, because the sample's labels may have changed."""

    def end(self) -> None:
        for job in self._jobs.values():
            job.cancel()
        self._jobs = {}

    def _start(self, what: str, job: Job, succeeded: Callable[[Any], object]) -> None:
        self._jobs[what] = job.then(succeeded, self.failed.emit)

    def _load_thumbnail(self, then: Callable[[NDArray[np.uint8]], object]) -> None:
        self._start("pixels", in_thread(self, thumbnail, self._file, self._project.cache, self._result.intensity), then)


class ClassDetail(DetailView):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.picture, self.scores = ImageView(), ScoreBars()
        self.view = SegmentedControl({"picture": "Picture", "heat": "Where it looked"})
        self.view.chosen.connect(self._show_view)
        self.setLayout(column((self.picture, 1), self.view, 2, self.scores))

    def begin(self, result: RunEvaluation, file: str) -> None:
        super().begin(result, file)
        self._pixels: NDArray[np.uint8] | None = None
        self._heat: NDArray[np.float32] | None = None
        self._heat_label: str | None = None  # by default, the best class
        self.scores.show_scores({})
        self._load_thumbnail(self._keep_pixels)
        self._show_view()

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self.heading_changed.emit(f"Answer: {outcome.answer}")
        self.scores.show_scores(outcome.scores, record.image_classes)

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.heading_changed.emit(f"Answer: {answers[0]['label']}")
        self.scores.show_scores(answers[0]["scores"])

    def _show_view(self) -> None:
        wanted = self.view.value() == "heat"
        if wanted and "heat" not in self._jobs:
            job = self._worker.call(engine_calls.heat_map, self._result.run.folder, self._file, self._heat_label)
            self._start("heat", job, self._keep_heat)
            self.job_started.emit(job)
        pixels, heat = self._pixels, self._heat if wanted else None
        self.picture.show_pixels(pixels if pixels is None or heat is None else overlay_heat_map(pixels, heat))

    def _keep_pixels(self, pixels: NDArray[np.uint8]) -> None:
        self._pixels = pixels
        self._show_view()

    def _keep_heat(self, heat: NDArray[np.float32]) -> None:
        self._heat = heat
        self._show_view()


class LabelsDetail(ClassDetail):
    """Each bar has a mark at its label's threshold. The heat map is of the label that the model got most wrong."""

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self.heading_changed.emit(label_errors(outcome) or f"Answer: {outcome.answer}")
        wrong = outcome.scores.keys() & (set(outcome.labels or ()) ^ set(outcome.named or ()))
        self._show_scores(outcome.scores, record.image_classes, outcome.named or [])
        label = style.label or max(sorted(wrong), key=lambda name: abs(outcome.scores[name] - 0.5), default=None)
        self._look_for(label or self.scores.bars[0][0])

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.heading_changed.emit(f"Answer: {labels_text(answers[0]['labels'])}")
        self._show_scores(answers[0]["scores"], (), answers[0]["labels"])
        self._look_for(self.scores.bars[0][0])

    def _show_scores(self, scores: dict[str, float], labels: Collection[str], named: Collection[str]) -> None:
        self.scores.show_scores(scores, labels, named, label_limits(self._result.signature))

    def _look_for(self, label: str) -> None:
        if job := self._jobs.pop("heat", None):
            job.cancel()
        self._heat, self._heat_label = None, label
        self.view.setToolTip(plain_tip(f"The heat map shows where the model looked for {label}"))
        self._show_view()


class TextDetail(DetailView):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.picture, self.reading, self.label = ImageView(), TextComparison(), QLineEdit()
        self.picture.setFixedHeight(130)
        self.label.setAccessibleName("Label")
        self.label.returnPressed.connect(self._save)
        note = Text("If the label is wrong, type the right one and press Enter.", "caption", wrap=True)
        self._fix = boxed(column(note, self.label, gap=6))
        self.setLayout(column(self.picture, self.reading, 4, self._fix, STRETCH))

    def begin(self, result: RunEvaluation, file: str) -> None:
        super().begin(result, file)
        self.picture.show_pixels(None)
        self.reading.hide()
        self._fix.hide()
        self._load_thumbnail(self.picture.show_pixels)

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self.heading_changed.emit(f"{'Misread' if outcome.loss else 'Read correctly'}, {outcome.score:.0%} sure")
        self.reading.show_texts(str(outcome.truth), str(outcome.answer), self._result.match_case)
        self._fix.show()
        self.label.setModified(False)
        self.show_record(record)

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        self.heading_changed.emit(f"Read, {answers[0]['score']:.0%} sure")
        self.reading.show_texts(None, answers[0]["text"], self._result.match_case)

    def show_record(self, record: Record) -> None:
        self._id = record.id
        if not self.label.isModified():
            self.label.setText(record.text or "")

    def _save(self) -> None:
        self.label.setModified(False)
        self.fix_requested.emit(partial(edits.set_text, self._project, [self._id], self.label.text()))


class RowDetail(DetailView):
    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self.values = TableWidget("Values")
        self.setLayout(column(self.values))

    def begin(self, result: RunEvaluation, file: str) -> None:
        self.values.fill([], [])

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self.heading_changed.emit(f"Answer: {number_text(outcome.answer)}")
        cells = [[name, "" if value is None else number_text(value)] for name, value in (record.values or {}).items()]
        self.values.fill(["Column", "Value"], cells, [1])

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        values = ["None" if each.get("value") is None else number_text(each["value"]) for each in answers[:_MAX_ROWS]]
        many = f"{len(values):,} of {len(answers):,} answers" if answers[_MAX_ROWS:] else "Answers"
        self.heading_changed.emit(many if answers[1:] else f"Answer: {values[0]}")
        rows = [
            f"{number}, unfamiliar" if each.get("unfamiliar") else str(number) for number, each in enumerate(answers, 1)
        ]
        self.values.fill(["Row", "Predicted"], list(zip(rows, values, strict=False)), [1])
