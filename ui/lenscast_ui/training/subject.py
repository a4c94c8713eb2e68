"""What the model is to look at: a region and tiles, or for a reader the text to expect."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from lenscast.config import Config
from lenscast.datasets.loading.tiling import Thing, some_records, things_in, tile_for
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runs.presets import load_preset
from lenscast_ui.dataset.work import Latest
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import in_thread
from lenscast_ui.training.draft import Draft
from lenscast_ui.training.reading import ReadingDialog, reading_words
from lenscast_ui.training.region import RegionDialog, region_words
from lenscast_ui.widgets import Text, Tile, column
from lenscast_ui.workspace import Workspace


class Subject(QWidget):
    failed = Signal(Failure)

    def __init__(self, workspace: Workspace, draft: Draft) -> None:
        super().__init__()
        self._project, self._draft = workspace.project, draft
        self._reads = TASKS[self._project.task].reads("datasets.pattern")
        self._records: list[Record] = []
        self._things: list[Thing] = []
        self._side = 0.0  # of the network's input
        self._surveys = Latest(self, self.failed.emit)
        self.tile = Tile("", icon="text" if self._reads else "region", height=50, outlined=True)
        self.tile.set_end_icon("chevron-right")
        self.tile.setEnabled(False)
        self.tile.clicked.connect(self._ask)
        self.advice = Text("Tiles are turned off, and the labelled things are too small without them.", "warning", True)
        self.advice.hide()
        self.setLayout(column(self.tile, self.advice, gap=6))
        draft.changed.connect(self._survey)
        workspace.data_changed.connect(self._survey)

    def showEvent(self, event: QShowEvent) -> None:
        self._survey()

    def _survey(self) -> None:
        if not self.isVisible():
            return
        config = self._draft.config
        self.tile.say(*(reading_words if self._reads else region_words)(config.datasets))
        self._surveys.run(lambda: in_thread(self, _survey, self._project, config), self._keep)

    def _keep(self, found: tuple[list[Record], list[Thing], float]) -> None:
        self._records, self._things, self._side = found
        datasets = self._draft.config.datasets
        self.tile.setEnabled(bool(self._records))
        advice = tile_for(self._things, datasets.region, self._side)
        self.advice.setVisible(bool(advice) and datasets.tile == 0)
        if advice:
            self.tile.say(*region_words(datasets, advice))

    def _ask(self) -> None:
        datasets = self._draft.config.datasets
        dialog = (
            ReadingDialog(self, datasets, self._records)
            if self._reads
            else RegionDialog(self, self._project, datasets, self._records, self._things, self._side)
        )
        if dialog.ask():
            try:
                self._draft.keep(dialog.settings())
            except OSError as error:
                self.failed.emit(Failure.of(error))


def _survey(project: Project, config: Config) -> tuple[list[Record], list[Thing], float]:
    records, preset = some_records(project), load_preset(config.core.preset, project.task, on_gpu=False)
    side = config.core.image_size or preset.size(config.backbones.name or preset.backbone, project.index.count())
    spec = TASKS[project.task]
    may_tile = spec.reads("datasets.tile")
    return records, things_in(records, spec.label, config.datasets.ignore_classes) if may_tile else [], side
