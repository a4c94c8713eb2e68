"""The dialog in which a project's keypoints are named, and joined by bones."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QFont, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QLineEdit, QWidget

from lenscast.datasets.skeleton import MAX_KEYPOINTS, Skeleton, problem_with
from lenscast_ui.dataset.browse.cells import set_font
from lenscast_ui.dataset.editor.keyboard_pointer import ARROWS
from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, boxed, column, row, scrolling
from lenscast_ui.widgets.text import ElidedLabel, Text

_RADIUS = 10  # pixels
_TEXT = (
    "Name the points that each object has, in the order in which you will click them. "
    "Points named left and right swap when an image is flipped."
)
_LIMBS = {"eye": (1, -1), "ear": (2.3, -0.6), "shoulder": (2, 2), "elbow": (3.6, 3.8), "wrist": (4.6, 5.8)}
_LIMBS |= {"hip": (1.3, 6.4), "knee": (1.7, 9), "ankle": (1.9, 11.6)}
_PERSON = Skeleton(  # COCO's points and bones, in its order
    ["nose", *(f"{side}_{limb}" for limb in _LIMBS for side in ("left", "right"))],
    [
        *([0, 1], [0, 2], [1, 2], [1, 3], [2, 4], [3, 5], [4, 6], [5, 6], [5, 7], [6, 8], [7, 9], [8, 10]),
        *([5, 11], [6, 12], [11, 12], [11, 13], [12, 14], [13, 15], [14, 16]),
    ],
    pose=[(0, 0.3, 2), *((side * x, y, 2) for x, y in _LIMBS.values() for side in (1, -1))],
)


class BoneDiagram(QWidget):
    """Choosing two keypoints joins them, or parts them. The arrows and Space choose as a click does."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.count, self.bones = 0, set[tuple[int, int]]()
        self.pose: Sequence[Sequence[float]] = ()
        self._first: int | None = None
        self._current = 0
        self.setFixedSize(290, 290)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Bones. The arrows go to a keypoint, and Space on two joins or parts them")

    def set_count(self, count: int) -> None:
        self.count, self._first, self._current = count, None, 0
        self.update()

    def places(self) -> list[QPointF]:
        """As in a labelled object if that has every point and they lie apart, and otherwise on a circle."""
        pose = np.reshape(self.pose, (-1, 3))
        if len(pose) == self.count > 1 and pose[:, 2].all():
            spots = self._fitted(pose[:, :2])
            if (np.linalg.norm(spots - spots[:, None], axis=2) < 1.5 * _RADIUS).sum() == self.count:
                return [QPointF(*spot) for spot in spots.tolist()]
        angles = 2 * np.pi * np.arange(self.count) / max(self.count, 1)
        reach = min(self.width() / 2 - 2 * _RADIUS, 40 + 14 * self.count) * (self.count > 1)
        return [QRectF(self.rect()).center() + QPointF(np.sin(angle), -np.cos(angle)) * reach for angle in angles]

    def choose(self, number: int) -> None:
        first, self._current = self._first, number
        self._first = number if first is None else None
        if first is not None and first != number:
            self.bones ^= {(min(first, number), max(first, number))}
            self.changed.emit()
        self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        distances = [QLineF(place, event.position()).length() for place in self.places()]
        if min(distances, default=np.inf) <= 1.6 * _RADIUS:
            self.choose(int(np.argmin(distances)))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.count and event.key() in ARROWS:
            self._current = (self._current + sum(ARROWS[event.key()])) % self.count
            self.update()
        elif self.count and event.key() == Qt.Key.Key_Space:
            self.choose(self._current)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        places = self.places()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("sunken"))
            painter.drawRoundedRect(self.rect(), 8, 8)
            painter.setPen(QPen(theme.colour("muted"), 2))
            painter.drawLines([QLineF(places[one], places[other]) for one, other in self.bones if other < self.count])
            for number, place in enumerate(places):
                if number == self._first or (number == self._current and self.hasFocus()):
                    painter.setPen(QPen(theme.colour("accent_text"), 2.5 if number == self._first else 1))
                    painter.setBrush(Qt.BrushStyle.NoBrush)
                    painter.drawEllipse(place, _RADIUS + 3.5, _RADIUS + 3.5)
                _paint_number(painter, place, number)

    def _fitted(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        scale = (self.width() - 4 * _RADIUS) / max(float(np.ptp(points, axis=0).max()), 1e-6)
        return (points - (points.min(0) + points.max(0)) / 2) * scale + self.width() / 2


class _NameRow(QWidget):
    def __init__(self, number: int, name: str) -> None:
        super().__init__()
        self._number, self.field = number, QLineEdit(name, maxLength=60)
        self.field.setAccessibleName(f"Name of keypoint {number + 1}")
        self.remove_button = Button("", "close", "quiet", tip="Remove this keypoint")
        self.setLayout(row(2 * _RADIUS + 8, (self.field, 1), self.remove_button, gap=2))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            _paint_number(painter, QPointF(_RADIUS, self.height() / 2), self._number)


class SkeletonDialog(Dialog):
    """The list always ends in an empty field, in which the next keypoint is named."""

    def __init__(self, parent: QWidget, skeleton: Skeleton) -> None:
        self._used, self.rows, self._list = skeleton.used, list[_NameRow](), column(gap=4)
        self.diagram, self.problem = BoneDiagram(), ElidedLabel("", "error")
        self.person_button = Button("Use COCO's 17 points of a person", kind="quiet")
        self._area = scrolling(column(self._list, STRETCH, margin=(0, 0, 6, 0)))
        self._area.setFixedHeight(self.diagram.height())
        names = boxed(column(Text("Points", "caption"), self._area, gap=6), 280)
        bones = column(Text("Bones: click two points to join or part them", "caption"), self.diagram, gap=6)
        parts = row(names, bones, gap=16), row(self.person_button, (self.problem, 1))
        super().__init__(parent, "Keypoints (pose)", _TEXT, *parts, answers=("Save",))
        self.person_button.clicked.connect(lambda: self._show(_PERSON))
        self.person_button.setVisible(skeleton.used in (0, len(_PERSON.names)))
        self._show(skeleton)
        self.rows[-1].field.setFocus()

    def names(self) -> list[str]:
        names = [" ".join(each.field.text().split()) for each in self.rows]
        while len(names) > self._used and not names[-1]:
            names.pop()
        return names

    def ask_skeleton(self) -> Skeleton | None:
        if not self.ask():
            return None
        names = self.names()
        return Skeleton(names, [list(bone) for bone in sorted(self.diagram.bones) if bone[1] < len(names)])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter goes on to the next name, and in the empty last field it saves."""
        typing = [number for number, each in enumerate(self.rows[:-1]) if each.field.hasFocus()]
        if typing and event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.rows[typing[0] + 1].field.setFocus()
        else:
            super().keyPressEvent(event)

    def _show(self, skeleton: Skeleton) -> None:
        for each in self.rows:
            each.hide()
            each.deleteLater()
        self.rows = []
        for name in skeleton.names:
            self._add_row(name)
        self.diagram.bones, self.diagram.pose = {(min(bone), max(bone)) for bone in skeleton.bones}, skeleton.pose
        self._check()

    def _add_row(self, name: str) -> None:
        number = len(self.rows)
        self.rows.append(new := _NameRow(number, name))
        new.field.textEdited.connect(self._check)
        new.field.textEdited.connect(lambda: QTimer.singleShot(0, new, lambda: self._area.ensureWidgetVisible(new)))
        new.remove_button.clicked.connect(partial(self._remove, number))
        self._list.addWidget(new)
        new.show()

    def _remove(self, gone: int, checked: bool = False) -> None:
        names = [name for number, name in enumerate(self.names()) if number != gone]
        bones = [[end - (end > gone) for end in bone] for bone in self.diagram.bones if gone not in bone]
        self._show(Skeleton(names, bones, pose=[p for number, p in enumerate(self.diagram.pose) if number != gone]))
        self.rows[min(gone, len(names))].field.setFocus()

    def _check(self) -> None:
        names = self.names()
        if len(names) == len(self.rows) < MAX_KEYPOINTS:
            self._add_row("")
        for number, each in enumerate(self.rows):
            each.field.setPlaceholderText("Another point" if number else "Such as “tip” or “left eye”")
            each.remove_button.setEnabled(self._used <= number < len(names))
            each.remove_button.setToolTip("Objects have this keypoint" if number < self._used else "Remove it")
        self.diagram.set_count(len(names))
        self.problem.setText(problem_with(names) if names else "")
        self.buttons["Save"].setEnabled(not problem_with(names))


def _paint_number(painter: QPainter, place: QPointF, number: int) -> None:
    disc = QRectF(-_RADIUS, -_RADIUS, 2 * _RADIUS, 2 * _RADIUS).translated(place)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(theme.class_colour(number))
    painter.drawEllipse(disc)
    set_font(painter, 11, QFont.Weight.DemiBold)
    painter.setPen(Qt.GlobalColor.white)
    painter.drawText(disc, Qt.AlignmentFlag.AlignCenter, str(number + 1))
