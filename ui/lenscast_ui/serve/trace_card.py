"""The card that shows one op's result in the preview: its image or crops, its time, and the answer so far."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from PySide6.QtCore import QRectF, QSizeF, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QWidget

from lenscast.core.wording import counted
from lenscast.runtime.decoders.answers import instance_lists
from lenscast.runtime.decoders.multi_label import label_of
from lenscast.runtime.metrics.review import number_text
from lenscast.serve.pipeline import OpTrace
from lenscast.serve.schema import LISTS
from lenscast_ui.aug.steps import milliseconds
from lenscast_ui.dataset.overlay import to_qimage
from lenscast_ui.theme import theme
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import column, row
from lenscast_ui.widgets.text import ElidedLabel, Text, elide
from lenscast_ui.widgets.tile import Tile

_GAP, _CAPTION, _LEAST_CAPTIONED = 4, 15, 32  # pixels


def summarize_answer(answer: Mapping[str, Any]) -> str:
    if "passes" in answer:
        found = {key: value for key, value in answer.items() if key in (*LISTS, "label", "score")}
        why = answer.get("reason") or "; ".join(map(str, answer.get("reasons", ()))) or summarize_answer(found)
        word = "Review" if answer.get("verdict") == "review" else "Fails"
        return "Passes" if answer["passes"] else f"{word}: {why}".removesuffix(": ")
    lists = instance_lists(answer)
    if "text" in answer:
        codes = [_summarize_list("codes", lists["codes"])] if "codes" in lists else []
        return "; ".join([*codes, " ".join(str(answer["text"]).splitlines()) or "No text"])
    if "code" in answer and "codes" not in answer:  # of a crop
        return str(answer["code"] or "No code")
    parts = [_summarize_list(name, items) for name, items in lists.items()]
    score = f"{answer['score']:.0%}" if isinstance(answer.get("score"), float) else ""  # a user's op may give anything
    if verdict := f"{label_of(answer) or ''} {score}".strip():
        parts.append(verdict)
    if isinstance(answer.get("value"), int | float):
        parts.append(number_text(answer["value"]))
    return "; ".join(parts) or ", ".join(answer)


def format_answer(answer: Mapping[str, Any]) -> str:
    def shortened(array: np.ndarray) -> str:
        return f"({' × '.join(map(str, array.shape))} values)"

    text = json.dumps(answer, indent=2, ensure_ascii=False, default=shortened)
    return re.sub(r"\[\n([-+\d.e,\s]*)\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", text)  # a box a line


def _summarize_list(name: str, items: list[dict[str, Any]]) -> str:
    labels = Counter(str(item["label"]) for item in items if "label" in item)
    words = [str(item["text"]) for item in items if item.get("text")]
    words = words or [f"{number} {label}" for label, number in labels.most_common()]
    return ": ".join(filter(None, [counted(len(items), name.removesuffix("s")), ", ".join(words)]))


class ImageGrid(QWidget):
    """Captions are left out where they would take the images' room."""

    def __init__(self, images: Sequence[QImage], captions: Sequence[str] = ()) -> None:
        super().__init__()
        self.images, self.captions = images, captions[: len(images)]
        font = self.font()
        font.setPixelSize(11)
        self.setFont(font)

    def paintEvent(self, event: QPaintEvent) -> None:
        grids = map(self._grid, range(1, len(self.images) + 1))
        grid = max(grids, key=lambda grid: sum(area.width() * area.height() for area, _ in grid), default=[])
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("sunken"))
            painter.drawRoundedRect(QRectF(self.rect()), 6, 6)
            painter.setPen(theme.colour("text"))
            for image, (area, below), caption in zip_longest(self.images, grid, self.captions):
                size = (area.size() * self.devicePixelRatio()).toSize()  # painting alone would skip pixels
                painter.drawImage(area, image.scaled(size, mode=Qt.TransformationMode.SmoothTransformation))
                if caption and below.height():
                    shown = elide(self.fontMetrics(), caption, int(below.width()))
                    painter.drawText(below, Qt.AlignmentFlag.AlignCenter, shown)

    def _grid(self, columns: int) -> list[tuple[QRectF, QRectF]]:
        """The place of each image, and of its caption."""
        rows = math.ceil(len(self.images) / columns)
        width, height = (self.width() - _GAP) / columns - _GAP, (self.height() - _GAP) / rows - _GAP
        caption = _CAPTION if any(self.captions) and min(width, height) >= _LEAST_CAPTIONED else 0
        positions = []
        for number, image in enumerate(self.images):
            size = QSizeF(image.size()).scaled(
                max(width, 1), max(height - caption, 1), Qt.AspectRatioMode.KeepAspectRatio
            )
            left = _GAP + number % columns * (width + _GAP)
            top = _GAP + number // columns * (height + _GAP) + (height - caption - size.height()) / 2
            area = QRectF(left + (width - size.width()) / 2, top, size.width(), size.height())
            positions.append((area, QRectF(left, area.bottom(), width, caption)))
        return positions


class TraceCard(Tile):
    """A click shows the image enlarged, beside the whole answer. `items` names the list that was cropped."""

    def __init__(self, stage: OpTrace, items: str) -> None:
        super().__init__(f"{stage.name}, {milliseconds(stage.ms)}", summarize_answer(stage.answer), "image")
        self.stage = stage
        shown = stage.crops or ([] if stage.image is None else [stage.image])
        cropped = stage.answer[items][: len(shown)] if stage.crops and stage.op != "crop" else []
        self.grid_view = ImageGrid(list(map(to_qimage, shown)), list(map(summarize_answer, cropped)))
        tone = {True: "success", False: "error"}.get(stage.answer.get("passes", ""), "body")
        self.summarize_answer = ElidedLabel(self.note, tone)
        head = row((ElidedLabel(stage.name, "strong"), 1), Text(milliseconds(stage.ms), "muted"))
        self.setLayout(column(head, (self.grid_view, 1), self.summarize_answer, gap=6, margin=6))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        self.setMinimumWidth(136)
        self.clicked.connect(self._enlarge)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent_text", self.hasFocus())))
            painter.setBrush(theme.colour("hover", 0.6 * self.underMouse()))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)

    def _enlarge(self) -> None:
        grid_view = ImageGrid(self.grid_view.images, self.grid_view.captions)
        answer = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        answer.setPlainText(format_answer(self.stage.answer))
        answer.setAccessibleName("The answer so far")
        answer.setFont(theme.code_font())
        if not grid_view.images:
            grid_view.hide()
        dialog = Dialog(self, self.title, "", (row((grid_view, 2), (answer, 1), gap=12), 1), answers=(), cancel="Close")
        dialog.resize(self.window().size() * 0.86)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
