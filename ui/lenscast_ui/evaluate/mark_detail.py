"""The detail view of an image's objects, regions or lines, with its errors to step through and correct."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QBoxLayout, QCheckBox

from lenscast.datasets import edits
from lenscast.datasets.answer_proposals import shape_from
from lenscast.datasets.proposals import SAME_OBJECT, shape_ious
from lenscast.labels.records import Record, Shape
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast.runtime.decoders.answers import Instance
from lenscast.runtime.metrics.evaluation import Mark, Outcome
from lenscast.runtime.metrics.marks import answer_marks, summarize_marks
from lenscast_ui.dataset.browse.choice_list import ROW, ChoiceItem, ChoiceList
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings
from lenscast_ui.dataset.editor.image_loader import ImageLoader, LoadedImage
from lenscast_ui.dataset.editor.zoom import ZOOM_STEP
from lenscast_ui.dataset.overlay import box_of, rect_iou
from lenscast_ui.evaluate.detail_views import DetailView
from lenscast_ui.evaluate.run_evaluation import RunEvaluation
from lenscast_ui.failure import Failure
from lenscast_ui.outcomes.mark_view import MarkView
from lenscast_ui.outcomes.marks import MarkStyle, OutcomeOverlay, error_marks, error_summary, matched_label
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row
from lenscast_ui.worker import Worker

_MIN_IOU = 0.9  # below 1, because a mark's box is rounded
_ROWS, _WIDE, _SIDE = 2, 700, 330  # from that width on, the list stands beside the picture


class Correction(NamedTuple):
    """A change to an image's labels that accepts one of the model's predictions."""

    title: str
    shapes: list[Shape]  # all that the picture then has


def correction(record: Record, outcome: Outcome, mark: Mark, kind: LabelKind) -> Correction | None:
    """Return None for masks and regions with holes, which need the brush, and if the labels have changed since."""
    if record.mask or record.shapes is None or (len(mark.polygons) > 1 and kind != LabelKind.INSTANCES):
        return None
    shapes, label, found = list(record.shapes), matched_label(outcome, mark), _as_shape(mark, record, kind)
    if mark.verdict == "false" and _shape_index(record, mark, kind) is None:
        return Correction("Add it as a label", [*shapes, found])
    if label is None or (index := _shape_index(record, label, kind)) is None:
        return None
    shape = shapes[index]
    if mark.verdict == "missed":
        return Correction("Remove the label", shapes[:index] + shapes[index + 1 :])
    if mark.verdict == "wrong class" and mark is not label:
        shapes[index] = replace(shape, label=mark.label)
        return Correction("Take the model's class", shapes)
    if mark.verdict == "misread" and mark is not label and mark.text:
        shapes[index] = replace(shape, text=mark.text)
        return Correction("Take the model's text", shapes)
    if mark.verdict == "badly placed" and mark is not label and (mark.polygons or not (shape.polygons or shape.rle)):
        shapes[index] = replace(
            shape, box=found.box, polygons=found.polygons, rle=found.rle, points=found.points or shape.points
        )
        return Correction("Take the model's keypoints" if found.points else "Take the model's outline", shapes)
    return None


def correct(project: Project, outcome: Outcome, mark: Mark) -> None:
    """Apply the correction to the current labels, since an earlier correction may only just have been saved."""
    for record in project.index.get([outcome.id]):
        if proposed := correction(record, outcome, mark, project.spec.label):
            edits.set_shapes(project, [record.id], proposed.shapes, proposed.title)


def _as_shape(mark: Mark, record: Record, kind: LabelKind) -> Shape:
    points = [[*point, 2][:3] for point in mark.points] or None  # older runs stored no visibility
    instance = Instance(box=mark.box, polygons=mark.polygons)
    outlined = shape_from(instance, mark.label, record, kind) if kind.has_objects else None
    return replace(
        outlined or Shape(mark.label, mark.box, mark.polygons or None), points=points, text=mark.text or None
    )


def _shape_index(record: Record, mark: Mark, kind: LabelKind) -> int | None:
    """Of the labels with the mark's class and box, the one that is most like it. Objects that cross may share a box."""
    shapes = record.shapes or []
    rows = [n for n, s in enumerate(shapes) if s.label == mark.label and rect_iou(box_of(s), box_of(mark)) >= _MIN_IOU]
    ious = shape_ious(_as_shape(mark, record, kind), [shapes[row] for row in rows], record, kind)
    return rows[int(ious.argmax())] if ious.max(initial=0) >= SAME_OBJECT else None


class MarkDetail(DetailView):
    is_wide = True

    def __init__(self, project: Project, worker: Worker) -> None:
        super().__init__(project, worker)
        self._loader = ImageLoader(self, self.failed.emit, masked=False)
        self._outcome: Outcome | None = None
        self._record: Record | None = None  # None for a file that is being tried
        self._style = MarkStyle()
        self._listed: list[Mark] = []
        self.view, self.list = MarkView(), ChoiceList("Mistakes", optional=True)
        self.labelled, self.found, self.by_class = map(QCheckBox, ("Labels", "Found", "By class"))
        tips = "What is labelled, in solid lines", "What the model found, in dashes", "Colour by class, not by verdict"
        for box, tip in zip((self.labelled, self.found, self.by_class), tips, strict=True):
            box.setToolTip(tip)
            box.setChecked(box is not self.by_class)
            box.toggled.connect(self._draw)
        zoom_in = Button("", "zoom-in", "quiet", partial(self.view.zoom, ZOOM_STEP**2), tip="Zoom in (+, or the wheel)")
        fit = Button("", "fit", "quiet", self.view.fit, tip="Show all (F)")
        self.correct = Button("", on_click=self._correct, tip="The model is right, and the labels are not")
        self.edit = Button("Edit the labels", "box", "quiet", self._edit, tip="Open this place on the Data page")
        self._zoom = boxed(row(zoom_in, fit, gap=0))
        tools = row(self.labelled, 10, self.found, 10, self.by_class, STRETCH, self._zoom, gap=0)
        self._side = boxed(column(tools, (self.list, 1), row(self.correct, STRETCH, self.edit, gap=0), gap=4))
        self._parts = column((self.view, 1), self._side)
        self.setLayout(self._parts)
        self.list.picked.connect(self._go_to_listed)
        self.view.picked.connect(self._choose)

    def begin(self, result: RunEvaluation, file: str) -> None:
        super().begin(result, file)
        self._look = replace(DisplaySettings.of(self._project), intensity=result.intensity)
        self._loader.cancel()
        self._loader.get(Record(file), self._look, self._set_pixels)
        self.view.region = result.region
        self._set_pixels(LoadedImage())
        self._show(None, None, MarkStyle(), [])

    def show_outcome(self, outcome: Outcome, record: Record, style: MarkStyle) -> None:
        self.heading_changed.emit(error_summary(outcome))
        self._show(outcome, record, style, sorted(error_marks(outcome), key=lambda mark: not style.emphasises(mark)))

    def show_answers(self, answers: list[dict[str, Any]]) -> None:
        found = [mark.model_copy(update={"label": mark.label or "text"}) for mark in answer_marks(answers[0])]
        self.heading_changed.emit(f"Found {summarize_marks(found)}")
        self._show(Outcome(file=self._file, truth="", answer="", found=found), None, MarkStyle(), found)

    def show_record(self, record: Record) -> None:
        self._record = record
        self._choose(self.view.chosen)

    def resizeEvent(self, event: QResizeEvent) -> None:
        wide, direction = self.width() >= _WIDE, QBoxLayout.Direction
        self._parts.setDirection(direction.LeftToRight if wide else direction.TopToBottom)
        self._parts.setSpacing(16 if wide else 4)
        self._side.setMinimumWidth(_SIDE if wide else 1)
        self._zoom.setVisible(self.width() >= _SIDE)  # the wheel and the keys zoom too
        self.edit.set("Edit the labels" if self.width() >= _SIDE else "Edit", "box")
        self.list.setMaximumHeight(self.height() if wide else max(_ROWS, self.height() // 6 // ROW) * ROW)
        self.list.setMinimumHeight(_ROWS * ROW)

    def _set_pixels(self, pixels: LoadedImage) -> None:
        if pixels.problem:
            self.failed.emit(Failure(pixels.problem))
        self.view.set_image(pixels.image, pixels.reduced)
        if self.view.chosen:
            self.view.show_part(box_of(self.view.chosen))

    def _show(self, outcome: Outcome | None, record: Record | None, style: MarkStyle, listed: list[Mark]) -> None:
        self._outcome, self._record, self._style, self._listed = outcome, record, style, listed
        for part in (self.labelled, self.by_class, self.edit):
            part.setEnabled(record is not None)
        self._draw()
        self._choose(None)

    def _draw(self) -> None:
        classes = self._look.overlay if self.by_class.isChecked() or not self._record else None
        style = replace(self._style, labelled=self.labelled.isChecked(), found=self.found.isChecked(), classes=classes)
        self.view.show_marks(OutcomeOverlay(self._outcome, style) if self._outcome else None)
        choices = [
            ChoiceItem(
                number, self._describe(mark), "" if mark.score is None else f"{mark.score:.0%}", style.colour(mark)
            )
            for number, mark in enumerate(self._listed)
        ]
        self.list.set_choices(choices, *self.list.values())

    def _describe(self, mark: Mark) -> str:
        if not (self._record and self._outcome):
            return mark.label
        label = matched_label(self._outcome, mark)
        if mark.verdict == "misread" and label and label is not mark:
            return f"“{label.text}” read as “{mark.text}”"
        other = f" is labelled {label.label}" if label and label.label != mark.label else ""
        return f"{mark.verdict.capitalize()}: {mark.text or mark.label}{other}"

    def _go_to_listed(self) -> None:
        self._choose(next((self._listed[number] for number in self.list.values()), None))
        self.view.show_part(box_of(self.view.chosen)) if self.view.chosen else self.view.fit()

    def _choose(self, mark: Mark | None) -> None:
        self.view.choose(mark)
        self.list.set_values(*(number for number, listed in enumerate(self._listed) if listed is mark))
        self.list.scroll_to(self.list.current)
        record, outcome = self._record, self._outcome
        offered = correction(record, outcome, mark, self._project.spec.label) if mark and record and outcome else None
        self.correct.setVisible(offered is not None)
        if offered:
            self.correct.set(offered.title, "check")

    def _correct(self) -> None:
        assert self._record and self._outcome and self.view.chosen
        self.fix_requested.emit(partial(correct, self._project, self._outcome, self.view.chosen))
        if self.list.values():
            self.list.go_to(self.list.current + 1)

    def _edit(self) -> None:
        assert self._record and self._outcome
        mark = self.view.chosen
        self.open_requested.emit(self._record.id, mark and box_of(matched_label(self._outcome, mark) or mark))
