"""The image editor, with the open image's proposals and the commands that decide on them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter

from lenscast.core.wording import counted
from lenscast.datasets import proposals
from lenscast.datasets.proposals import Proposal
from lenscast.datasets.queries import Ids
from lenscast.labels import masks
from lenscast.labels.records import Shape
from lenscast_ui.dataset.browse.cells import paint_badge, set_font
from lenscast_ui.dataset.edit_queue import EditQueue
from lenscast_ui.dataset.editor.canvas import TURNS
from lenscast_ui.dataset.editor.draw_tools import BrushTool
from lenscast_ui.dataset.editor.handles import handle_at, handles_of, paint_handles
from lenscast_ui.dataset.editor.image_editor import ImageEditor
from lenscast_ui.dataset.editor.keyboard_pointer import ARROWS
from lenscast_ui.dataset.editor.select_tool import SelectTool
from lenscast_ui.dataset.overlay import box_area, box_of, paint_object, paint_tags, rect_iou
from lenscast_ui.dataset.proposals.bar import ReviewBar, ReviewState, is_plain
from lenscast_ui.dataset.proposals.drawing import name_of, proposed_style, scores, summary, tags_of
from lenscast_ui.failure import Failure
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.text import ElidedLabel, IconLabel, plain_tip

Key = Qt.Key
_TIP = "A click or J selects one proposal, to accept, correct or reject. Shift+Y accepts all and stays on the image."
_MAX_TAGS = 40  # with more proposals than this, only the selected one shows its score
_DRAG_THRESHOLD = 4  # pixels of the screen


class ReviewEditor(ImageEditor):
    """A command acts on the selected proposal, or else on all that are shown. Editing a proposal accepts it."""

    similar_requested = Signal(int, object)  # a sample, and the box of one of its objects or None

    def __init__(self, editor: EditQueue, review: ReviewState, failed: Callable[[Failure], object]) -> None:
        super().__init__(editor, failed)
        self._review = review
        self.labelling.min_score = lambda: review.min_score
        self._pending: list[Proposal] = []
        self._saving: set[int] = set()  # the keys of decided proposals that the index may still hold as pending
        self._sample, self._image_before = 0, 0  # the open sample, and the cache key of the image that it replaces
        self._trail: list[tuple[int, int]] = []  # the position of each image that a decision left, and a key of it
        self._pressed: QPointF | None = None  # where the selected proposal is held
        self._wanted: QRectF | None = None  # the box of the proposal to select
        self.selected: Proposal | None = None
        self.status = ElidedLabel("", "muted")
        self.bar = ReviewBar(review, IconLabel("spark", "accent_text", 16), (self.status, 1))
        self.status.setToolTip(plain_tip(_TIP if self._editing.tools else ""))
        self.card.body.addWidget(self.bar)
        self.similar_button = Button("", "similar", "quiet", self.find_similar, tip="Find similar (G)")
        self.foot.insertWidget(self.foot.indexOf(self.tone.button), self.similar_button)
        self.bar.decided.connect(self.decide)
        self.shown.connect(self._read)
        review.threshold_changed.connect(self._show_proposals)
        self.canvas.selection_changed.connect(lambda: self._select(None) if self.canvas.selected else None)
        self.canvas.layers.append(self._paint)
        self.canvas.installEventFilter(self)
        self.inspector.text.installEventFilter(self)

    def open(self, ids: Ids, position: int, place: QRectF | None = None) -> None:
        self._trail, self._wanted = [], place
        super().open(ids, position, place)

    def refresh(self) -> None:
        """Return to an image whose review was undone."""
        if self._trail and not self._editor.busy:
            position, key = self._trail[-1]
            sample = int(self._ids[position])
            if any(each.key == key for each in proposals.pending(self.project, [sample]).get(sample, ())):
                self._trail.pop()
                self.step(position - self._position)
        super().refresh()

    def watched(self) -> Ids:
        """The samples whose proposals must not change: the open one, and the one that a key is about to show."""
        return self._ids[self._position : self._position + 2]

    def proposals(self) -> list[Proposal]:
        """Those that are on show. There are none until the image is."""
        image = self.canvas.image
        return [] if image.isNull() or image.cacheKey() == self._image_before else self._review.shown(self._pending)

    def decide(self, accepted: bool, step: bool = True) -> None:
        if self.toolbox.outline.defer(partial(self.decide, accepted, step)):
            return
        self.commit_pending()
        objects, one = self._objects(), self.selected
        if not (chosen := [one] if one else self.proposals()):
            return
        self._settle(chosen, accepted)
        if one and (others := self._objects()):
            self._go_to(others[objects.index(one) % len(others)])
        elif step and self._position + 1 < len(self._ids):
            self._trail.append((self._position, chosen[0].key))
            self.step(1)

    def assign(self, name: str, step: bool = True) -> None:
        if not ((one := self.selected) and one.shape):
            super().assign(name, step)
            return
        place, shape = self._objects().index(one), replace(one.shape, label=name)
        self._editor.apply(proposals.correct, one.key, shape)
        self._forget([one])
        self._draw_as_label(shape)
        if others := self._objects():
            self._go_to(others[place % len(others)])

    def find_similar(self) -> None:
        """To the selected object, or else to the image."""
        shapes = [self.canvas.shapes[row] for row in self.canvas.selected]
        shape = self.selected.shape if self.selected else next(iter(shapes), None)
        if self.record:
            self.similar_requested.emit(self.record.id, shape and shape.box)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, shift = event.key(), bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if not is_plain(event):
            super().keyPressEvent(event)
        elif key == Key.Key_Y and shift and self.selected:
            self._take()
        elif key in (Key.Key_Y, Key.Key_R) and shift:
            self.decide(key == Key.Key_Y, step=False)
        elif key == Key.Key_J and (objects := self._objects()):
            place = objects.index(self.selected) if self.selected else 0 if shift else -1
            self._go_to(objects[(place + (-1 if shift else 1)) % len(objects)])
        elif key == Key.Key_G:
            self.find_similar()
        elif not self.bar.handle_key(event):
            super().keyPressEvent(event)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if watched is not self.canvas:
            if event.type() == QEvent.Type.FocusIn and self.selected:  # typing into a proposed line corrects it
                self._take()
                self.inspector.focus_text()  # it was disabled while nothing was selected
            elif event.type() == QEvent.Type.FocusIn:
                self._offer_text()
        elif isinstance(event, QMouseEvent):
            return self._handle_mouse(event)
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress and self.selected:
            return self._handle_selection_key(event)
        return False

    def _after_text(self) -> None:
        field = self.inspector.text
        if not field.isModified() and any(each.text == field.text() for each in self.proposals()):
            self.decide(True)
        else:
            super()._after_text()

    def _offer_text(self) -> None:
        """Put a proposed text in its field, where it can be corrected."""
        field, text = self.inspector.text, next((each.text for each in self.proposals()), None)
        if text and field.hasFocus() and not (field.text() or field.isModified()):
            field.setText(text)
            field.selectAll()

    def _handle_selection_key(self, event: QKeyEvent) -> bool:
        key = event.key()
        if self.canvas.tool.active or self.canvas.keys.place is not None:
            return False
        if key == Key.Key_Escape:
            self._select(None)
        elif key in (Key.Key_Delete, Key.Key_Backspace):
            self.decide(False, step=False)
        else:
            if key in ARROWS or (key in TURNS and self.canvas.rotates) or (key == Key.Key_F2 and self._editing.text):
                self._take()
            return False
        return True

    def _handle_mouse(self, event: QMouseEvent) -> bool:
        """A click selects a proposal. A drag accepts it, and leaves the rest of the gesture to the select tool."""
        canvas, point = self.canvas, self.canvas.to_image(event.position())
        if event.type() == QEvent.Type.MouseButtonPress and event.button() == Qt.MouseButton.LeftButton:
            selecting = isinstance(canvas.tool, SelectTool)
            if self._editing.paints_mask and canvas.ready and not selecting and (regions := self._objects()):
                self._settle(regions, True)  # a mask is one label, so painting corrects the proposed one
            elif isinstance(canvas.tool, BrushTool) and canvas.ready and (one := self.selected or self._under(point)):
                self._select(one)  # painting on a proposed object corrects it
                self._take()
            self._select(self._proposal_at(point) if selecting else None)
            self._pressed = point if self.selected else None
        elif self._pressed is None:
            return False
        elif event.type() != QEvent.Type.MouseMove:
            self._pressed = None
        elif canvas.ready and (point - self._pressed).manhattanLength() * canvas.scale > _DRAG_THRESHOLD:
            start, self._pressed = self._pressed, None
            self._take()
            canvas.tool.press(start, event)
        return self._pressed is not None

    def _proposal_at(self, point: QPointF) -> Proposal | None:
        """The selected object keeps its handles. Otherwise the smallest wins, whether it is a label or a proposal."""
        canvas = self.canvas
        chosen = self.selected.shape if self.selected else next((canvas.shapes[row] for row in canvas.selected), None)
        if canvas.labels_shown and chosen and handle_at(handles_of(canvas, chosen), point, canvas.scale):
            return self.selected
        return self._under(point)

    def _under(self, point: QPointF) -> Proposal | None:
        """A selected label keeps the pointer, and so does any label while it is being painted."""
        canvas = self.canvas
        held = (isinstance(canvas.tool, BrushTool) or canvas.is_on(canvas.shapes[n], point) for n in canvas.selected)
        if not canvas.labels_shown or any(held):
            return None
        objects = [(shape, None) for shape in canvas.shapes], [(each.shape, each) for each in self._objects()]
        hits = [(box_area(s), each) for part in objects for s, each in part if s and self._is_on(s, point)]
        return min(hits, key=lambda hit: hit[0])[1] if hits else None

    def _is_on(self, shape: Shape, point: QPointF) -> bool:
        """A region of a mask may be too thin to hit, so its box counts."""
        return box_of(shape).contains(point) if self._editing.paints_mask else self.canvas.is_on(shape, point)

    def _objects(self) -> list[Proposal]:
        """The proposed objects on show, the most doubtful first."""
        return [each for each in reversed(self.proposals()) if each.shape]

    def _take(self) -> None:
        """Accept the selected proposal, and select it as a label."""
        if self.selected:
            self._settle([self.selected], True)
            self.canvas.select([len(self.canvas.shapes) - 1])

    def _settle(self, chosen: list[Proposal], accepted: bool) -> None:
        edit = proposals.accept_keys if accepted else proposals.reject_keys
        self._editor.apply(edit, [each.key for each in chosen], self._review.min_score)
        self._forget(chosen)
        for each in chosen:
            if accepted and each.shape:
                self._draw_as_label(each.shape)

    def _forget(self, decided: list[Proposal]) -> None:
        self._saving.update(each.key for each in decided)
        self._pending = [each for each in self._pending if each.key not in self._saving]
        self._show_proposals()

    def _draw_as_label(self, shape: Shape) -> None:
        """The canvas must hold the object before the index does, or the next edit would be saved without it."""
        canvas = self.canvas
        canvas.set_shapes([*canvas.shapes, shape])
        if self._editing.paints_mask and (number := canvas.overlay.numbers.get(shape.label)):
            patch = masks.patch_of(shape, *canvas.image_size())
            canvas.draw_on_mask(
                box_of(shape), lambda mask: np.copyto(patch.of(mask), np.uint8(number), where=patch.inside)
            )

    def _read(self) -> None:
        sample = self.record.id if self.record else 0
        if sample != self._sample:
            self._sample, self._image_before = sample, self.canvas.image.cacheKey()
        if not self._editor.busy:
            self._saving.clear()
        pending = proposals.pending(self.project, [sample]).get(sample, [])
        self._pending = [each for each in pending if each.key not in self._saving]
        if self._wanted is not None and self.proposals():
            place, self._wanted = self._wanted, None
            self._select(
                next((p for p in self._objects() if p.shape and rect_iou(box_of(p.shape), place) > 0.95), None)
            )
        self._show_proposals()

    def _go_to(self, proposal: Proposal) -> None:
        """Select an object, and bring it into view."""
        self._select(proposal)
        canvas = self.canvas
        box = canvas.view().mapRect(box_of(proposal.shape)) if proposal.shape else QRectF()
        if not QRectF(canvas.rect()).contains(box):
            canvas.pan(QRectF(canvas.rect()).center() - box.center())

    def _select(self, proposal: Proposal | None) -> None:
        if proposal:
            self.canvas.select([])
        self.selected = proposal
        self._show_proposals()

    def _show_line_text(self) -> None:
        """The field shows the text of a selected proposal, as it does a label's."""
        if self._editing.text == "object" and self.selected and self.selected.shape:
            self.inspector.text.setEnabled(True)
            self.inspector.text.setText(self.selected.shape.text or "")
        elif self._editing.text == "object" and not self.canvas.selected:
            self.inspector.show_objects()

    def _show_proposals(self) -> None:
        shown = self.proposals()
        self.selected = next((each for each in shown if self.selected and each.key == self.selected.key), None)
        self.bar.allow(bool(shown))
        self.status.setText(self._describe())
        self._offer_text()
        self._show_line_text()
        self.canvas.update()

    def _describe(self) -> str:
        if one := self.selected:
            return f"{name_of(one)} {one.score:.0%}"
        total, strong = len(self._pending), len(self._review.shown(self._pending))
        if strong < total:
            return f"{strong:,} of {total:,} shown"
        return counted(total, "proposal") if total else "No proposal"

    def _paint(self, painter: QPainter) -> None:
        canvas, shown, one = self.canvas, self.proposals(), self.selected
        view, overlay, within = canvas.view(), canvas.overlay, QRectF(canvas.rect())
        if shown and self.record and not shown[0].shape:
            corner = (view.mapRect(QRectF(canvas.image.rect())) & within).topLeft() + QPointF(10, 10)
            corner.setY(max(corner.y() - 48, 8) if shown[0].text else corner.y())  # clear of the letters
            text = f"{summary(self.record, shown)}   {scores(shown)}"
            paint_badge(painter, corner, "spark", text, within.width() - corner.x() - 10, 16, "accent_text")
        others = [each for each in shown if each is not one]
        for each in [*others, *filter(None, [one])]:
            if each.shape:
                painter.setOpacity(0.55 if one and each is not one else 1)
                line = 2.6 if each is one and not each.shape.rle else 1.8  # a thin region must show through
                style = proposed_style(each.shape, overlay.colour(each.label), line)
                paint_object(painter, each.shape, canvas.image_size(), view, style, overlay.skeleton)
        painter.setOpacity(1)
        set_font(painter, 11, QFont.Weight.Medium)
        tagged = [one] if one else others if len(others) <= _MAX_TAGS else []
        paint_tags(painter, tags_of(tagged, overlay, canvas.image_size(), view), int(bool(one)), within, hollow=True)
        if one and one.shape and isinstance(canvas.tool, SelectTool):
            paint_handles(painter, canvas, handles_of(canvas, one.shape))
