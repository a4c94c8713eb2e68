"""What an export found, with the figures that back it."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.runtime.review import metric_text, metric_title
from lenscast_ui.theme import theme
from lenscast_ui.widgets import Badge, Button, Card, Divider, Fold, Glyph, Line, Stat, Text, row, show_in_folder
from lenscast_ui.wording import counted, file_size

_VERDICTS = {
    "verified": ("Verified", "success"),
    "converted": ("Converted, not run here", "warning"),
    "failed": ("Failed", "error"),
}


def title_of(result: Exported) -> str:
    return f"{TARGETS[result.target].title if result.target in TARGETS else result.target}, {result.precision.upper()}"


def verdict_of(result: Exported) -> str:
    return _VERDICTS[result.status][0]


def score_text(metrics: dict[str, float], metric: str) -> str:
    return metric_text(metric, metrics[metric]) if metric in metrics else "–"


def latency_text(result: Exported) -> str:
    return "–" if result.latency_ms is None else f"{result.latency_ms:,.{2 if result.latency_ms < 1 else 1}f} ms"


class Proof(Card):
    """`metric` is the one that decides for the task; `table` says that the model reads rows and not images."""

    def __init__(self, result: Exported, metric: str, table: bool) -> None:
        verdict, tone = _VERDICTS[result.status]
        self.badge = Badge(verdict, tone)
        self.message = Text(result.message, "error" if result.status == "failed" else "muted", wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        name = Text(title_of(result), "heading")
        header = row(Glyph(tone, tone, 22), name, self.badge, (Line(f"from {result.run}", "caption"), 1), gap=10)
        super().__init__(header, self.message, gap=12, margin=20)
        if result.agreement is not None:
            difference = f"Outputs differ by {result.max_abs_diff or 0:.1g} at most"
            before = f"The checkpoint: {score_text(result.checkpoint_metrics, metric)}"
            self.stats = [
                Stat("Agreement", f"{result.agreement:.1%}", difference),
                Stat(metric_title(metric), score_text(result.metrics, metric), before),
                Stat("Latency", latency_text(result), f"From {'row' if table else 'file'} to answer"),
                Stat("Size", file_size(result.bytes), "On disk"),
            ]
            self.body.addLayout(row(*((stat, 1) for stat in self.stats), gap=12, margin=(0, 4, 0, 0)))
            where = f"{counted(result.samples, 'sample')} · {result.provider} · {result.computer}"
            self.body.addWidget(Line(where, "caption"))
        if result.status != "failed":
            self._add_use(result, "rows.csv" if table else "picture.jpg")

    def _add_use(self, result: Exported, example: str) -> None:
        folder = Path(result.path)
        place = Line(result.path, "muted", Qt.TextElideMode.ElideLeft)
        copy = Button("Copy the path", "copy", "quiet", partial(QApplication.clipboard().setText, result.path))
        show = Button("Show the files", "folder", on_click=partial(show_in_folder, folder))
        code = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        code.setPlainText(f"import lenscast\n\nprint(lenscast.predict({result.path!r}, {example!r}))")
        code.setAccessibleName("Python code that uses the model")
        code.setFont(theme.code_font())
        code.setFixedHeight(88)
        self.body.addWidget(Divider())
        self.body.addLayout(row((place, 1), copy, show))
        self.body.addWidget(Fold("Use it from Python", code, opened=True))
