"""Draws labelled and predicted marks over an image. Everything here is safe to call from any thread."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPen, QTransform

from lenscast.runtime.decoders.verdict import Verdict
from lenscast.runtime.metrics.evaluation import Evaluation, Mark, Outcome
from lenscast.runtime.metrics.marks import ERRORS, VERDICT_COLOURS, above_threshold
from lenscast_ui.dataset.browse.cells import set_font
from lenscast_ui.dataset.overlay import ObjectStyle, Overlay, Skeleton, box_of, paint_object, paint_tags, tag_box
from lenscast_ui.theme import theme

_MAX_TAGS = 40
_MIN_ERROR_SIZE = 4  # line widths; a smaller error gets a ring, or nobody would see it


def verdict_colour(verdict: str) -> QColor:
    return QColor(VERDICT_COLOURS[verdict])


def drop_below_threshold(evaluation: Evaluation) -> Evaluation:
    """Return the evaluation without the predicted marks whose scores are below its threshold."""
    if evaluation.threshold is None:
        return evaluation
    outcomes = [
        o.model_copy(update={"found": above_threshold(o.found, evaluation.threshold)}) for o in evaluation.outcomes
    ]
    return evaluation.model_copy(update={"outcomes": outcomes})


def error_marks(outcome: Outcome) -> list[Mark]:
    """Return one mark for each error: the prediction if it is false or matched to a label, or else the label."""
    found = [m for m in outcome.found if m.verdict == "false" or (m.verdict in ERRORS and m.match is not None)]
    matched = {mark.match for mark in found}
    labels = [mark for number, mark in enumerate(outcome.labelled) if mark.verdict in ERRORS and number not in matched]
    return sorted(labels + found, key=_rank)


def error_summary(outcome: Outcome) -> str:
    counts = Counter(mark.verdict for mark in error_marks(outcome))
    return ", ".join(f"{count:,} {verdict}" for verdict, count in counts.items()) or "No mistakes"


def matched_label(outcome: Outcome, mark: Mark) -> Mark | None:
    """Return the label that a prediction is matched to, or the mark itself if it is a label."""
    if mark.match is not None:
        return outcome.labelled[mark.match]
    return next((label for label in outcome.labelled if label is mark), None)


def _tag(mark: Mark, named: bool) -> str:
    score = "" if mark.score is None else f"{mark.score:.0%}"
    return f"{mark.text or mark.label} {score}".strip() if named else score


def _rank(mark: Mark) -> tuple[int, float]:
    return ERRORS.index(mark.verdict), -(mark.score or 0)


@dataclass(frozen=True, slots=True)
class MarkStyle:
    labelled: bool = True
    found: bool = True
    classes: Overlay | None = None  # colours by class in place of those by verdict
    verdict: str | None = None  # with either of these, the other marks fade
    label: str | None = None
    skeleton: Skeleton = ()
    threshold: float | None = None  # of a heat map, in place of the model's own
    judge: Callable[[Outcome], Verdict] | None = field(default=None, compare=False)  # if pictures pass or fail

    def colour(self, mark: Mark) -> QColor:
        if self.classes is None or mark.verdict == "ignored":
            return verdict_colour(mark.verdict)
        return self.classes.colour(mark.label) if mark.label in self.classes.numbers else theme.class_colour(0)

    def emphasises(self, mark: Mark) -> bool:
        if self.verdict or self.label:
            return self.verdict in (None, mark.verdict) and self.label in (None, mark.label)
        return self.classes is not None or mark.verdict in ERRORS


@dataclass(frozen=True, slots=True)
class OutcomeOverlay:
    """Draws an outcome. As on the Data page, a label is solid and what a model gives is dashed."""

    outcome: Outcome
    style: MarkStyle

    def shown(self) -> Iterator[tuple[Mark, bool]]:
        """Each mark, and whether it is a label."""
        yield from ((mark, False) for mark in self.outcome.found if self.style.found)
        yield from ((mark, True) for mark in self.outcome.labelled if self.style.labelled)

    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        """Draw the marks on a thumbnail, with as many of their scores as fit. `line` is a label's line width."""
        self.paint_marks(painter, view, 1.5 * line)
        self.paint_tags(painter, view, round(7.7 * line), named=False)

    def paint_tags(
        self, painter: QPainter, view: QTransform, size: int, named: bool, marks: list[Mark] | None = None
    ) -> None:
        """Tag `marks`, or else the predictions, errors first. With `named`, a tag has the class beside the score."""
        if marks is None:  # the tag of what was found also stands for its label
            marks = [m for m, labelled in self.shown() if not (labelled and self.style.found) or m.verdict == "missed"]
            marks.sort(key=lambda mark: not self.style.emphasises(mark))
        tags = [
            (view.mapRect(tag_box(mark)), text, self.style.colour(mark).darker(135))
            for mark in marks[:_MAX_TAGS]
            if (text := _tag(mark, named))
        ]
        set_font(painter, size, QFont.Weight.DemiBold)
        paint_tags(painter, tags, 1, QRectF(painter.window()))

    def paint_marks(self, painter: QPainter, view: QTransform, line: float) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        opacity = painter.opacity()
        for mark, labelled in sorted(self.shown(), key=lambda shown: (not shown[1], self.style.emphasises(shown[0]))):
            emphasised = self.style.emphasises(mark)
            painter.setOpacity(opacity * (1 if emphasised else 0.85))
            self.paint_mark(painter, mark, labelled, view, line * (1.1 if emphasised else 0.9))
        painter.setOpacity(opacity)

    def paint_mark(self, painter: QPainter, mark: Mark, labelled: bool, view: QTransform, line: float) -> None:
        colour, box, emphasised = self.style.colour(mark), view.mapRect(box_of(mark)), self.style.emphasises(mark)
        beneath = labelled and self.style.found  # an answer may lie over it
        tinted = mark.polygons and (mark.verdict == "missed" or not beneath)
        under = QPen(QColor(0, 0, 0, 55), 1.7 * line) if emphasised else None
        style = ObjectStyle(colour, line, (0.3 if emphasised else 0.15) if tinted else 0, not labelled, under)
        if beneath and (self.style.classes or mark.verdict == "right"):  # in that answer's colour it would not show
            style = replace(style, colour=QColor("white"), line=0.7 * line, under=None)
        if beneath:  # a keypoint that is found in the right place lies on a larger one of its own colour
            style = replace(style, point_scale=1.5 * line / style.line)
        skeleton = self.style.classes.skeleton if self.style.classes else self.style.skeleton
        paint_object(painter, mark, (0, 0), view, style, skeleton)
        if mark.verdict in ERRORS and max(box.width(), box.height()) < _MIN_ERROR_SIZE * line:
            painter.setPen(QPen(colour, line))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawEllipse(box.center(), _MIN_ERROR_SIZE * line, _MIN_ERROR_SIZE * line)
