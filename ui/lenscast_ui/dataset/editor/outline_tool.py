"""The tool that makes an object's outline from clicks or a rough box."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QEventLoop, QPointF, QRectF, Qt, QTimer
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPainterPath, QPen, QPolygonF

from lenscast.core.intensity_range import Intensity
from lenscast.labels.outlines import Click, Outline, Prompt, Region, ShapeKind, region_around
from lenscast.labels.records import Record
from lenscast.labels.rotated import RotatedBox
from lenscast_ui.dataset.editor import outline_worker
from lenscast_ui.dataset.editor.canvas import LabelCanvas, Tool
from lenscast_ui.dataset.editor.outline_worker import Answer, View, Waiting
from lenscast_ui.failure import Failure
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.progress import ProgressStrip
from lenscast_ui.worker import Worker

Key = Qt.Key
_Request = tuple[tuple[View, ...], Prompt | None]
_MIN_DRAG = 8  # pixels of the screen; less was a click
_MARGIN = 0.08  # around the visible part, so that a small pan needs no new embedding
_SETTLE_MS = 300  # after zooming or panning, before the visible part is embedded
_IDLE_MS = 180_000  # out of use, before the process ends and frees its memory
_QUIET_WAIT_MS = 500  # for an outline, before a dialog says so
_FIRST_HINT = "Click an object, or drag a box. Zoom in for a small one."
_NEXT_HINT = "Enter keeps it. Click adds, Shift+click cuts."
_WAITING_HINT = "The outline is on its way. Esc drops it."
_NOTHING = "Nothing was found there. Zoom in, or drag a box around the object."


@dataclass(eq=False)
class _Draft:
    """An outline that is not yet a label."""

    view: View
    prompt: Prompt
    label: str = ""  # set when the user keeps it, which may be before its answer has come
    answered: Prompt | None = None  # the prompt to which `outline` and `path` belong
    outline: Outline | None = None
    path: QPainterPath = field(default_factory=QPainterPath)
    box: QPolygonF = field(default_factory=QPolygonF)  # that it becomes, if it becomes one

    @property
    def waiting(self) -> bool:
        return self.answered != self.prompt


class OutlineTool(Tool):
    """With `fills`, an outline goes into the mask. Otherwise it becomes an object of the given `kind`."""

    hint = _FIRST_HINT
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, canvas: LabelCanvas) -> None:
        super().__init__(canvas)
        self.fills = False
        self.kind: ShapeKind = "box"
        self.banner = Banner()
        self.status = ""  # shown over the image
        self._fraction: float | None = None  # of the work that `status` names
        self._images: list[View] = []  # whole: the open image, and then its neighbours
        self._zoomed: Region | None = None  # the part that was last asked for
        self._drafts: list[_Draft] = []  # all but the last are kept, and wait for their answers
        self._deferred: Callable[[], object] | None = None  # until those have come
        self._worker = Worker(canvas, stay_alive=True)
        self._asking = self._failed = self._loaded = False
        self._done: _Request = (), None  # the last request that needs no repeating
        self._settled = QTimer(canvas, singleShot=True, interval=_SETTLE_MS)
        self._settled.timeout.connect(self._ask)
        self._idle = QTimer(canvas, singleShot=True, interval=_IDLE_MS)
        self._idle.timeout.connect(self._stop)
        canvas.zoomed.connect(lambda: self._settled.start() if canvas.tool is self else None)
        canvas.use_changed.connect(self._follow_use)

    def set_images(self, records: Sequence[Record], intensity: Intensity | None) -> None:
        """`records` are the image on the canvas, and then those that are likely to be opened next."""
        images = [View(each.path, each.digest, intensity, (0, 0, each.width, each.height)) for each in records]
        images[:1] = [view._replace(region=(0, 0, *self.canvas.image_size())) for view in images[:1]]
        if images[:1] != self._images[:1]:
            self.cancel()
        self._images = [view for view in images if view.region[2]]
        self._ask()

    def busy(self) -> bool:
        return self._asking

    def defer(self, action: Callable[[], object]) -> bool:
        """Keep the outlines. If some have yet to come, put off `action`, which would lose them, and return True."""
        self._keep()
        if waiting := bool(self._drafts):
            self._deferred = action
            self._show_hint()
        return waiting

    def pending(self) -> bool:
        return bool(self._drafts)

    def wait(self) -> None:
        """Keep the outlines, and return once they have all come or the user has dropped them."""
        self._keep()
        self._deferred, loop = None, QEventLoop()
        if self._drafts:
            self.canvas.hint_changed.connect(stop := lambda: None if self._drafts else loop.quit())
            QTimer.singleShot(_QUIET_WAIT_MS, loop, loop.quit)
            loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
            self.canvas.hint_changed.disconnect(stop)
        if self._drafts:
            self._wait_in_dialog()

    def _wait_in_dialog(self) -> None:
        def follow() -> None:
            progress.display(self.status or "Outlining…", self._fraction) if self._drafts else dialog.accept()

        progress, text = ProgressStrip(cancellable=False), "It becomes a label as soon as it is ready."
        dialog = Dialog(self.canvas, "Finishing your outline", text, progress, answers=(), cancel="Drop it")
        dialog.buttons["Drop it"].setDefault(False)  # the user may still be pressing Enter to keep it
        dialog.setFocus()
        self.canvas.hint_changed.connect(follow)
        follow()
        dialog.ask()
        self.canvas.hint_changed.disconnect(follow)
        self.cancel()
        self._follow_use()

    def press(self, point: QPointF, event: QMouseEvent) -> None:
        self.active, self._adds = True, not event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        self._start = self._end = point
        self._deferred = None

    def drag(self, point: QPointF, event: QMouseEvent) -> None:
        self._end = point

    def release(self, point: QPointF) -> None:
        canvas, was_active, self.active = self.canvas, self.active, False
        if not (was_active and self._images and canvas.ensure_class()):
            return
        box = QRectF(canvas.inside(self._start), canvas.inside(point)).normalized()
        if max(box.width(), box.height()) * canvas.scale >= _MIN_DRAG and not box.isEmpty():
            self._keep()
            self._begin(Prompt((box.left(), box.top(), box.right(), box.bottom())))
        elif canvas.inside(point) == point:
            click = Click(point.x(), point.y(), self._adds)
            if draft := self._open_draft():
                draft.prompt = replace(draft.prompt, clicks=(*draft.prompt.clicks, click))
                if not _holds(draft.view.region, draft.prompt.points()):
                    draft.view = self._visible_view(draft.prompt)
            elif click.on_object:
                self._begin(Prompt(clicks=(click,)))
        self._retry()

    def double_click(self, point: QPointF, event: QMouseEvent) -> None:
        self._keep()
        self._changed()

    def handle_key(self, key: int) -> bool:
        if self.active and key == Key.Key_Escape:
            self.active = False
            return True
        if not (draft := self._open_draft()):
            if not (self._drafts and key == Key.Key_Escape):
                return False
            self.cancel()
            return True
        if key in (Key.Key_Return, Key.Key_Enter):
            self._keep()
        elif key in (Key.Key_Backspace, Key.Key_Delete) and draft.prompt.steps > 1:
            draft.prompt = replace(draft.prompt, clicks=draft.prompt.clicks[:-1])
        elif key in (Key.Key_Backspace, Key.Key_Delete, Key.Key_Escape):
            self._drafts.remove(draft)
        elif key in (Key.Key_BracketLeft, Key.Key_BracketRight):
            if draft.outline and (size := draft.outline.size) is not None:
                size = size if draft.prompt.size is None else draft.prompt.size
                draft.prompt = replace(draft.prompt, size=min(size + 1, 2) if key == ord("]") else max(size - 1, 0))
        else:
            return False
        self._changed()
        return True

    def undoes(self, event: QKeyEvent) -> bool:
        return event.matches(QKeySequence.StandardKey.Undo) and self._open_draft() is not None

    def finish(self) -> None:
        """Keep every outline. Those that have yet to come are saved when they do, even if the editor is hidden."""
        self.active, self._deferred = False, None
        self._keep()
        self._show_hint()

    def cancel(self) -> None:
        self.active, self._drafts, self._deferred = False, [], None
        self._show_hint()

    def paint(self, painter: QPainter) -> None:
        canvas, view = self.canvas, self.canvas.view()
        for draft in self._drafts:
            colour = canvas.overlay.colour(draft.label or canvas.label)
            if canvas.labels_shown:
                self._paint_outline(painter, draft, colour)
            if draft.prompt.box and (draft.waiting or draft.path.isEmpty()):
                _paint_frame(painter, view.mapRect(_rectangle(draft.prompt.box)))
            for click in draft.prompt.clicks:
                _paint_click(painter, view.map(QPointF(click.x, click.y)), click.on_object)
        if self.active:
            _paint_frame(painter, view.mapRect(QRectF(self._start, self._end).normalized()))
        if self.status:
            canvas.paint_status(painter, self.status, self._fraction)

    def _paint_outline(self, painter: QPainter, draft: _Draft, colour: QColor) -> None:
        view = self.canvas.view()
        path, tint = view.map(draft.path), QColor(colour)
        tint.setAlphaF(0.35)
        painter.fillPath(path, tint)
        painter.strokePath(path, QPen(QColor("white"), 1.5))
        painter.setPen(QPen(colour, 2))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawPolygon(view.map(draft.box))

    def _box_around(self, answer: Answer) -> QPolygonF:
        if answer.contours and (self.canvas.rotates or self.kind == "rotated box"):
            return _polygon(RotatedBox.around(np.concatenate(answer.contours)).corners().tolist())
        return QPolygonF(_rectangle(answer.outline.patch.box)) if self.kind == "box" else QPolygonF()

    def _open_draft(self) -> _Draft | None:
        return next((draft for draft in self._drafts if not draft.label), None)

    def _begin(self, prompt: Prompt) -> None:
        self.canvas.select([])  # so that a class key names the new object, and changes no other
        self._drafts.append(_Draft(self._visible_view(prompt), prompt))

    def _keep(self) -> None:
        if draft := self._open_draft():
            draft.label = self.canvas.label
            self._save_kept()

    def _save_kept(self) -> None:
        canvas = self.canvas
        for draft in [draft for draft in self._drafts if draft.label and not draft.waiting]:
            self._drafts.remove(draft)
            if not (draft.outline and draft.outline.patch.inside.size):
                continue
            if self.fills:
                canvas.fill_mask(draft.outline.patch, draft.label)
            else:
                label = canvas.label
                canvas.add(draft.outline.shape(draft.label, self.kind, *canvas.image_size()), "Draw an outline")
                if self._drafts:  # the user has gone on to the next object
                    canvas.label = label
                    canvas.select([])

    def _visible_view(self, prompt: Prompt | None = None) -> View:
        """A view of the visible part and the prompt. One that is at hand serves, unless it is much larger."""
        whole, seen = self._images[0], self.canvas.visible_part()
        points = [(seen.left(), seen.top()), (seen.right(), seen.bottom()), *(prompt.points() if prompt else ())]
        fresh = region_around(points, _MARGIN, *whole.region[2:])
        for region in (whole.region, self._zoomed):
            if (
                region
                and _holds(region, points)
                and _holds(whole.region, [region[2:]])
                and _area(region) <= 2 * _area(fresh)
            ):
                return whole._replace(region=region)
        self._zoomed = fresh
        return whole._replace(region=fresh)

    def _in_use(self) -> bool:
        return bool(self._drafts) or (self.canvas.tool is self and self.canvas.isVisible())

    def _follow_use(self) -> None:
        if self._in_use():
            self._idle.stop()
            self._retry()
        elif self._loaded:
            self._idle.start()
            self._ask()
        else:
            self.banner.hide()
            self._stop()  # this is how a download is cancelled

    def _retry(self) -> None:
        self._failed = False
        self.banner.hide()
        self._changed()

    def _changed(self) -> None:
        if self.status == _NOTHING:
            self.status = ""
        self._show_hint()
        self._ask()

    def _show_hint(self) -> None:
        draft = self._open_draft()
        sizes = " [ and ] resize." if draft and draft.outline and draft.outline.size is not None else ""
        self.hint = _NEXT_HINT + sizes if draft else _WAITING_HINT if self._drafts else _FIRST_HINT
        self.canvas.hint_changed.emit()
        self.canvas.update()

    def _request(self, draft: _Draft | None) -> _Request:
        if not (self._in_use() and self._images):
            return (), None
        whole, *others = self._images
        seen = self._visible_view()
        # The zoom stays while the size of the images does.
        ahead = [view._replace(region=seen.region) if view.region == whole.region else view for view in others]
        drafts = [each.view for each in (draft, self._open_draft()) if each]
        return tuple(dict.fromkeys([*drafts, seen, *ahead])), draft.prompt if draft else None

    def _ask(self) -> None:
        draft = next((draft for draft in self._drafts if draft.waiting), None)
        if self._asking or self._failed or (self._settled.isActive() and self._loaded and not draft and self._in_use()):
            return
        if (request := self._request(draft)) != self._done or (draft and request[0]):
            self._asking = True
            if not (self._loaded or self.status):
                self.status, self._fraction = "Starting the outline tool…", None
            job = self._worker.call(outline_worker.ask, *request)
            job.then(partial(self._receive, request, draft), self._fail).ended.connect(self._ended)

    def _receive(self, request: _Request, draft: _Draft | None, reply: Waiting | Answer | None) -> None:
        if isinstance(reply, Waiting):
            self._done, self._loaded = ((), Prompt()), reply.loaded
            self.status, self._fraction = f"{reply.message}…", reply.done / reply.total if reply.total else None
        else:
            self._done, self._loaded, self.status, self._fraction = (request[0], None), True, "", None
        if isinstance(reply, Answer) and draft in self._drafts:
            draft.answered, draft.outline, draft.path = request[1], reply.outline, QPainterPath()
            for line in reply.contours:
                draft.path.addPolygon(_polygon(line.tolist()))
                draft.path.closeSubpath()
            draft.box, self.status = self._box_around(reply), "" if reply.contours else _NOTHING
            self._save_kept()
            if not self._in_use():
                self._idle.start()
        self._show_hint()
        if action := self._deferred:
            self._deferred = None
            if self.status != _NOTHING and not self.defer(action):
                action()

    def _ended(self) -> None:
        self._asking = False
        self._ask()

    def _fail(self, failure: Failure) -> None:
        self._failed = True
        self._stop()
        self.cancel()
        self.banner.say(failure.message, "error", {"Try again": self._retry}, failure.details)

    def _stop(self) -> None:
        self._worker.stop()
        self._done, self._loaded, self.status = ((), None), False, ""


def _rectangle(box: Sequence[float]) -> QRectF:
    return QRectF(QPointF(box[0], box[1]), QPointF(box[2], box[3]))


def _polygon(corners: list[list[float]]) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in corners])


def _area(region: Region) -> int:
    return (region[2] - region[0]) * (region[3] - region[1])


def _holds(region: Region, points: Sequence[tuple[float, float]]) -> bool:
    left, top, right, bottom = region
    return all(left <= round(x) <= right and top <= round(y) <= bottom for x, y in points)


def _paint_frame(painter: QPainter, box: QRectF) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for colour, width in ((QColor(0, 0, 0, 150), 3), (QColor("white"), 1.2)):  # shows on any picture
        painter.setPen(QPen(colour, width))
        painter.drawRect(box)


def _paint_click(painter: QPainter, at: QPointF, on_object: bool) -> None:
    """A plus or a minus in a disc."""
    painter.setPen(QPen(QColor("white"), 1.5))
    painter.setBrush(QColor("#15803d" if on_object else "#dc2626"))
    painter.drawEllipse(at, 7, 7)
    for arm in (QPointF(3, 0), QPointF(0, 3))[: 1 + on_object]:
        painter.drawLine(at - arm, at + arm)
