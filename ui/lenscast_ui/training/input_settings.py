"""The buttons for the model's input: its region and tiles, and the settings for reading text."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from lenscast.config import Config
from lenscast.datasets.loading.tiling import ObjectSize, choose_tile_size, measure_objects, sample_records
from lenscast.labels.records import Record
from lenscast.labels.task_spec import InputKind, LabelKind
from lenscast.project import Project
from lenscast.runs.presets import load_preset
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import LatestJob, in_thread
from lenscast_ui.training.draft_config import DraftConfig
from lenscast_ui.training.region import RegionDialog, region_summary
from lenscast_ui.training.text_settings import TextSettingsDialog, text_settings_summary
from lenscast_ui.widgets.layout import column
from lenscast_ui.widgets.text import Text
from lenscast_ui.widgets.tile import Tile
from lenscast_ui.workspace import Workspace


class InputSettings(QWidget):
    failed = Signal(Failure)

    def __init__(self, workspace: Workspace, draft: DraftConfig) -> None:
        super().__init__()
        self._project, self._draft = workspace.project, draft
        self._records: list[Record] = []
        self._objects: list[ObjectSize] = []
        self._side = 0.0  # of the network's input
        self._loads = LatestJob(self, self.failed.emit)
        self.tile, self.text_tile = (Tile("", icon=icon, height=50, outlined=True) for icon in ("region", "text"))
        for tile, ask in (self.tile, self._ask_region), (self.text_tile, self._ask_text):
            tile.set_end_icon("chevron-right")
            tile.setEnabled(False)
            tile.clicked.connect(ask)
        self.advice = Text(
            "Tiles are turned off, and the labelled objects are too small without them.", "warning", True
        )
        self.advice.hide()
        self.setLayout(column(self.tile, self.advice, self.text_tile, gap=6))
        self.tile.setVisible(self._project.spec.input != InputKind.TEXT_LINE)
        self.text_tile.setVisible(self._project.spec.reads("datasets.pattern"))
        draft.changed.connect(self._read_samples)
        workspace.data_changed.connect(self._read_samples)

    def showEvent(self, event: QShowEvent) -> None:
        self._read_samples()

    def _read_samples(self) -> None:
        if not self.isVisible():
            return
        config = self._draft.config
        self.tile.say(*region_summary(config.datasets))
        self._loads.run(lambda: in_thread(self, _read_samples, self._project, config), self._show_samples)

    def _show_samples(self, found: tuple[list[Record], list[ObjectSize], float]) -> None:
        self._records, self._objects, self._side = found
        datasets = self._draft.config.datasets
        self.tile.setEnabled(bool(self._records))
        self.text_tile.setEnabled(bool(self._records))
        self.text_tile.say(*text_settings_summary(self._project.spec, datasets, self._records))
        advice = choose_tile_size(self._objects, datasets.region, self._side)
        self.advice.setVisible(bool(advice) and datasets.tile == 0)
        if advice:
            self.tile.say(*region_summary(datasets, advice))

    def _ask_region(self) -> None:
        datasets = self._draft.config.datasets
        self._ask(RegionDialog(self, self._project, datasets, self._records, self._objects, self._side))

    def _ask_text(self) -> None:
        self._ask(TextSettingsDialog(self, self._project.spec, self._draft.config.datasets, self._records))

    def _ask(self, dialog: RegionDialog | TextSettingsDialog) -> None:
        if dialog.ask():
            try:
                self._draft.keep(dialog.settings())
            except OSError as error:
                self.failed.emit(Failure.of(error))


def _read_samples(project: Project, config: Config) -> tuple[list[Record], list[ObjectSize], float]:
    records, preset = sample_records(project), load_preset(config.core.preset, project.task, on_gpu=False)
    side = config.core.image_size or preset.size(config.backbones.name or preset.backbone, project.index.count())
    spec = project.spec
    has_objects = spec.reads("datasets.tile") and spec.label != LabelKind.CLASS
    return records, measure_objects(records, spec.label, config.datasets.ignore_classes) if has_objects else [], side
