"""The wizard's first page: the model, the default, and what has been exported before."""

from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal

from lenscast.cast.history import exports_of
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.project import Project
from lenscast.runs.compare import summarise
from lenscast.runs.run import Run
from lenscast.runtime.review import metric_title
from lenscast_ui.export.options import DEFAULT_TARGET
from lenscast_ui.export.proof import latency_text, score_text, title_of, verdict_of
from lenscast_ui.standing import score_of
from lenscast_ui.widgets import (
    STRETCH,
    Badge,
    Button,
    Card,
    Divider,
    EmptyState,
    Glyph,
    Select,
    Table,
    Text,
    column,
    row,
)
from lenscast_ui.wording import file_size


class Model(NamedTuple):
    words: str
    precision: str  # that it is exported in by default


def stock_of(folder: Path) -> tuple[dict[Path, Model], list[Exported]]:
    """The runs that have a model, and the exports, both newest first. It reads the disk."""
    project, models = Project(folder), {}
    runs = Run.all(project)
    best = {row.run for row in summarise(runs) if row.best}
    for run in reversed(runs):
        if score := score_of(run):
            plan = run.record.plan
            words = " · ".join(
                filter(None, [run.name, plan.backbone if plan else None, score, "best" * (run.folder in best)])
            )
            models[run.folder] = Model(words, "int8" if run.config.core.qat else "fp32")
    return models, exports_of(project)[::-1]


class Default(Card):
    def __init__(self) -> None:
        target = TARGETS[DEFAULT_TARGET]
        self.run = Select(name="Model")
        self.run.setMinimumWidth(420)
        self.name = Text("", "heading")
        self.options_button = Button("Other targets and precisions", "sliders")
        check = (
            "Lenscast reloads the file in that runtime and scores it on your validation data before it calls it done."
        )
        words = column(
            row(self.name, Badge("Recommended", "info"), STRETCH, gap=10),
            Text(f"{target.description} {check}", "muted", wrap=True),
            gap=4,
        )
        super().__init__(
            row(Text("Model", "heading"), 8, self.run, STRETCH),
            Divider(),
            row(Glyph("export", "accent_text", 36), (words, 1), 16, self.options_button, gap=16),
            gap=16,
            margin=20,
        )

    def show_precision(self, precision: str) -> None:
        self.name.setText(f"{TARGETS[DEFAULT_TARGET].title}, {precision.upper()}")


class Earlier(Card):
    chosen = Signal(Exported)

    def __init__(self, metric: str) -> None:
        self.table = Table("Earlier exports")
        self._none = EmptyState("file", "None yet", "Each export is listed here with its proof.")
        super().__init__((self.table, 1), (self._none, 1), title="Earlier exports", margin=20)
        self._metric = metric
        self._results: list[Exported] = []
        for signal in (self.table.activated, self.table.clicked):
            signal.connect(lambda index: self.chosen.emit(self._results[index.row()]))

    def fill(self, results: list[Exported]) -> None:
        self._results = results
        rows = [
            (
                r.run,
                title_of(r),
                verdict_of(r),
                score_text(r.metrics, self._metric),
                latency_text(r),
                file_size(r.bytes),
            )
            for r in results
        ]
        self.table.fill(("Run", "Target", "Result", metric_title(self._metric), "Latency", "Size"), rows, (3, 4, 5))
        self.table.setVisible(bool(results))
        self._none.setVisible(not results)
