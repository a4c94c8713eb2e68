"""The model's latest predictions for a few validation images, during training."""

from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from PySide6.QtCore import QPointF, QRectF, QSize, QSizeF, Qt, Signal
from PySide6.QtGui import QFont, QImage, QPainter, QPaintEvent, QTransform
from PySide6.QtWidgets import QAbstractButton, QGridLayout, QSizePolicy, QWidget

from lenscast.core.errors import LenscastError
from lenscast.core.images import resize
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.project import Project
from lenscast.runs.run import Run, read_val_preview
from lenscast.runtime.metrics.review import answer_text, label_errors
from lenscast_ui.dataset.browse.cells import LEFT, elided, paint_thumbnail, set_font
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings, Drawing
from lenscast_ui.dataset.editor.image_loader import ImageLoader
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.icons import paint_icon
from lenscast_ui.jobs import LatestJob, in_thread
from lenscast_ui.outcomes.heat import HeatOverlay
from lenscast_ui.outcomes.mark_view import MarkView
from lenscast_ui.outcomes.marks import MarkStyle, OutcomeOverlay, drop_below_threshold, error_marks, error_summary
from lenscast_ui.theme import theme
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.text import Text, plain_tip

_COLUMNS = 4
_SIDE = 360  # of a picture: a cell on a screen at 200%
_CAPTION = 22


@dataclass(frozen=True, slots=True)
class PreviewSample:
    record: Record
    marked: OutcomeOverlay
    image: QImage  # with the marks; null if the file cannot be read
    heat: HeatOverlay | None = None  # is drawn in place of the marks

    @property
    def verdict(self) -> tuple[bool, str]:
        """Whether the prediction is correct, and a short description of it."""
        outcome = self.marked.outcome
        if self.heat:
            fails = outcome.unfamiliar or (outcome.score or 0) >= self.heat.threshold
            return fails == bool(
                outcome.labelled
            ), f"{'Fail' if fails else 'Pass'}, {outcome.score:.0%}: {outcome.truth}"
        if outcome.labelled or outcome.found or outcome.score is None:
            return not error_marks(outcome), error_summary(outcome)
        right = outcome.answer == outcome.truth
        error = label_errors(outcome) or f"{outcome.answer or 'Nothing'}, not {outcome.truth}"
        return right, answer_text(outcome) if right else error


class ValPreview(QWidget):
    changed = Signal()

    def __init__(self, project: Project) -> None:
        super().__init__()
        self._project = project
        self._loads = LatestJob(self, lambda failure: self._waiting.setText(failure.message))
        self.cells = [_PreviewCell() for _ in range(2 * _COLUMNS)]
        self._waiting = Text("", "caption", wrap=True, centred=True)
        self._waiting.setProperty("placeholder", True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(8)
        grid.addWidget(self._waiting, 0, 0, 1, _COLUMNS)
        for number, cell in enumerate(self.cells):
            grid.addWidget(cell, *divmod(number, _COLUMNS))
            grid.setColumnStretch(number % _COLUMNS, 1)
            cell.clicked.connect(partial(self._enlarge, cell))
        self.clear()

    def clear(self) -> None:
        self._loads.cancel()
        self._show([])
        self._waiting.setText("Appears after the first validation")

    def read(self, run: Run) -> None:
        self._loads.run(lambda: in_thread(self, _read, self._project, run), self._show)

    def _show(self, sample: list[PreviewSample]) -> None:
        lines = self._project.spec.answer == AnswerKind.TEXT
        shown = (
            sample if lines else sample[:: 2 if len(sample) == 2 * _COLUMNS else 1][:_COLUMNS]
        )  # texts fit in two rows
        self._waiting.setText("This run has saved no predictions, or their images are no longer in the project")
        self._waiting.setVisible(not shown)
        for number, cell in enumerate(self.cells):
            cell.show_sample(shown[number] if number < len(shown) else None)
        self.changed.emit()

    def _enlarge(self, cell: "_PreviewCell", checked: bool = False) -> None:
        def follow() -> None:
            if cell.sample:
                view.show_marks(cell.sample.marked)
                dialog.text.setText(cell.sample.verdict[1])

        assert cell.sample
        record, view = cell.sample.record, MarkView()
        dialog = Dialog(self, PurePath(record.path).name, cell.sample.verdict[1], (view, 1), answers=(), cancel="Close")
        dialog.resize(900, 660)
        loads = ImageLoader(dialog, lambda failure: dialog.text.setText(failure.message), masked=False)
        loads.get(
            record, DisplaySettings.of(self._project), lambda pixels: view.set_image(pixels.image, pixels.reduced)
        )
        follow()
        self.changed.connect(follow)
        dialog.ask()
        self.changed.disconnect(follow)


class _PreviewCell(QAbstractButton):
    def __init__(self) -> None:
        super().__init__()
        self.sample: PreviewSample | None = None
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def show_sample(self, sample: PreviewSample | None) -> None:
        self.sample = sample
        self.setVisible(sample is not None)
        if sample:
            self.setAccessibleName(f"{PurePath(sample.record.path).name}: {sample.verdict[1]}")
            self.setToolTip(plain_tip(f"{self.accessibleName()}\nClick to enlarge."))
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.sample:
            return
        (right, message), place = self.sample.verdict, QRectF(0, 0, self.width(), self.height() - _CAPTION)
        with QPainter(self) as painter:
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            paint_thumbnail(painter, place, self.sample.image)
            mark = QRectF(QPointF(1, place.bottom() + 5), QSizeF(14, 14))
            paint_icon(painter, "check" if right else "close", mark, "success" if right else "error")
            line = QRectF(19, place.bottom() + 3, self.width() - 19, _CAPTION - 4)
            set_font(painter, 12, QFont.Weight.Normal)
            painter.setPen(theme.colour("accent_text" if self.hasFocus() else "muted"))
            painter.drawText(line, LEFT, elided(painter, message, line.width()))


def _read(project: Project, run: Run) -> list[PreviewSample]:
    evaluation, look = read_val_preview(run), DisplaySettings.of(project)
    region, threshold = run.config.datasets.region, (evaluation and evaluation.threshold) or 0.5
    sample = []
    for outcome in drop_below_threshold(evaluation).outcomes[: 2 * _COLUMNS] if evaluation else ():
        for record in project.index.get([outcome.id]):
            if PurePath(record.path).name == PurePath(outcome.file).name and record.width:
                marked = OutcomeOverlay(outcome, MarkStyle(classes=look.overlay))
                heat = HeatOverlay(run, record.id, region, threshold) if TASKS[run.task].good_only else None
                sample.append(PreviewSample(record, marked, _thumbnail(record, heat or marked, look), heat))
    return sample


def _thumbnail(record: Record, marked: Drawing, look: DisplaySettings) -> QImage:
    try:
        pixels = thumbnail(record.path, look.cache, look.intensity)
    except LenscastError:
        return QImage()
    size = QSize(record.width, record.height).scaled(_SIDE, _SIDE, Qt.AspectRatioMode.KeepAspectRatio)
    image = to_qimage(resize(pixels, max(size.width(), 1), max(size.height(), 1)))
    with QPainter(image) as painter:
        marked.paint(painter, QTransform.fromScale(image.width() / record.width, image.height() / record.height), 2.4)
    return image
