"""One export's verification result, with its measurements."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from lenscast.cast.result import Exported
from lenscast.core.wording import counted
from lenscast.runtime.bundle import CARD
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.export.wording import VERDICTS, latency_text, score_text, title_of
from lenscast_ui.formatting import file_size
from lenscast_ui.setting_names import with_setting_titles
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import show_in_folder, show_message
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.panels import Card, Divider, Stat
from lenscast_ui.widgets.text import Badge, ElidedLabel, IconLabel, Text, plain_tip

_PYTHON = "Use it from Python"
_QAT = "Training further, with INT8's rounding in place, can win the accuracy back."


class VerificationCard(Card):
    """`metric` is the task's main metric. `table` means that the model reads rows and not images."""

    qat_requested = Signal()
    serve_requested = Signal(Path)

    def __init__(self, result: Exported, metric: str, table: bool, offer_qat: bool) -> None:
        verdict, tone = VERDICTS[result.status]
        self.badge = Badge(verdict, tone)
        self.message = Text(
            with_setting_titles(result.message), "error" if result.status == "failed" else "muted", wrap=True
        )
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        name = Text(title_of(result), "heading")
        header = row(
            IconLabel(tone, tone, 22), name, self.badge, (ElidedLabel(f"from {result.run}", "caption"), 1), gap=10
        )
        super().__init__(header, self.message, gap=8, margin=(20, 14, 20, 10))
        if result.agreement is not None:
            difference = f"Outputs differ by {result.max_abs_diff or 0:.1g} at most"
            before = f"The checkpoint: {score_text(result.checkpoint_metrics, metric)}"
            self.stats = [
                Stat(f"Agreement on {counted(result.samples, 'sample')}", f"{result.agreement:.1%}", difference),
                Stat(metric_title(metric), score_text(result.metrics, metric), before),
                Stat(f"From {'row' if table else 'file'} to answer", latency_text(result), result.computer),
                Stat("Size", file_size(result.bytes), "The model's files"),
            ]
            self.stats[2].setToolTip(plain_tip(f"{result.computer}\n{result.provider}"))
            self.body.addLayout(row(*((stat, 1) for stat in self.stats), gap=12))
        if result.status != "failed":
            self._add_use(result, "rows.csv" if table else "picture.jpg")
        elif offer_qat and result.precision == "int8" and result.metrics:  # without any, it never ran
            self.qat_button = Button("Train for INT8", "train", on_click=self.qat_requested.emit)
            self.body.addWidget(Divider())
            self.body.addLayout(row((Text(_QAT, wrap=True), 1), self.qat_button))

    def _add_use(self, result: Exported, example: str) -> None:
        folder = Path(result.path)
        place = ElidedLabel(result.path, "muted", Qt.TextElideMode.ElideLeft)
        copy = Button("", "copy", "quiet", partial(QApplication.clipboard().setText, result.path), "Copy the path")
        address = QUrl.fromLocalFile(folder / CARD)
        card = Button("Open the card", "file", "quiet", partial(QDesktopServices.openUrl, address))
        card.setEnabled((folder / CARD).is_file())
        show = Button("Show the files", "folder", on_click=partial(show_in_folder, folder))
        self.body.addWidget(Divider())
        self.body.addLayout(uses := row((place, 1), copy, card, show))
        if result.runs:
            self.serve_button = Button("Try and serve it", "serve", on_click=partial(self.serve_requested.emit, folder))
            uses.addWidget(self.serve_button)
            code = f"import lenscast\n\nprint(lenscast.predict({result.path!r}, {example!r}))"
            uses.insertWidget(
                2, Button("Python", "terminal", "quiet", partial(show_message, self, _PYTHON, "", code), _PYTHON)
            )
