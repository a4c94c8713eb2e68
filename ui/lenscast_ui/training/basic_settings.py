"""The settings that most runs need: the preset or time budget, the backbone and the device."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QApplication, QButtonGroup, QDoubleSpinBox

from lenscast.core.nvidia import UnusedGpu
from lenscast.core.wording import counted
from lenscast.runs.presets import load_preset
from lenscast_ui import engine_calls
from lenscast_ui.training.backbone_dialog import BackboneDialog, backbone_summary
from lenscast_ui.training.draft_config import DraftConfig
from lenscast_ui.training.input_settings import InputSettings
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import show_message
from lenscast_ui.widgets.layout import STRETCH, Item, boxed, column, row, scrolling
from lenscast_ui.widgets.panels import Card
from lenscast_ui.widgets.text import Text
from lenscast_ui.widgets.tile import Tile
from lenscast_ui.worker import Worker
from lenscast_ui.workspace import Workspace

if TYPE_CHECKING:
    from lenscast.doctor import Device

_PRESETS = {
    "fast": ("Fast", "A usable model, soonest"),
    "balanced": ("Balanced", "Right for most data"),
    "accurate": ("Accurate", "The best result, more slowly"),
    "budget": ("Time budget", "The best that fits your time"),
}
_BUDGETED_NOTES = {  # for presets with a compute budget, which take minutes on a CPU
    "fast": "A first look, in a few minutes",
    "balanced": "A coffee break on a CPU",
    "accurate": "The best result; up to an hour",
}
_SHOWN = {"core.preset", "core.minutes", "core.device", "backbones.name", "backbones.pretrained", "backbones.weights"}
_known_devices: dict[str, "Device"] = {}  # finding them loads torch in a worker, so it is done once


class BasicSettings(Card):
    def __init__(self, workspace: Workspace, draft: DraftConfig) -> None:
        super().__init__(gap=6, margin=(16, 16, 4, 12))
        self._workspace, self._draft = workspace, draft
        self._worker = Worker(self)
        budgeted = load_preset("balanced", workspace.project.task, on_gpu=False).tflop
        notes = _BUDGETED_NOTES if budgeted and not workspace.project.spec.good_only else {}
        self.presets = {key: Tile(title, notes.get(key, note), height=47) for key, (title, note) in _PRESETS.items()}
        self._group = QButtonGroup(self)
        for key, tile in self.presets.items():
            self._group.addButton(tile)
            tile.clicked.connect(partial(self._choose_preset, key))
        self.minutes = QDoubleSpinBox(suffix=" min", decimals=1, minimum=0.1, maximum=10_000, value=15 if notes else 5)
        self.minutes.setAccessibleName("Minutes")
        self.minutes.valueChanged.connect(lambda minutes: draft.set({"core.minutes": minutes}))
        self.network = Tile("", icon="layers", height=50, outlined=True)
        self.network.set_end_icon("chevron-right")
        self.network.clicked.connect(self._choose_network)
        self.device = Select(name="Device")
        self.device.chosen.connect(lambda device: draft.set({"core.device": device}))
        self._device_note = Text("", "caption", wrap=True)
        self._unused_gpu = Text("", "warning", wrap=True)
        self._gpu_command = ""
        self.gpu_button = Button("Copy the fix", "copy", on_click=self._copy_gpu_command)
        self.expert_button = Button("", "sliders", "quiet")
        self.input_settings = InputSettings(workspace, draft)
        self._has_network = workspace.project.spec.reads("backbones.name")
        model = boxed(column(Text("Model", "strong"), self.network, self.input_settings, gap=6, margin=(0, 8, 0, 0)))
        device = column(Text("Device", "strong"), self.device, self._device_note, gap=6, margin=(0, 6, 0, 0))
        parts: list[Item] = [self._unused_gpu, self.gpu_button, Text("Preset", "strong"), *self.presets.values()]
        parts += [self.minutes, model, device, STRETCH]
        self.body.addWidget(scrolling(column(*parts, gap=6, margin=(0, 0, 12, 0))), 1)
        self.body.addLayout(row(self.expert_button, STRETCH))
        model.setVisible(self._has_network)
        self.setFixedWidth(272)
        draft.changed.connect(self._show)
        workspace.training_changed.connect(self._find_devices)
        self._find_devices(workspace.training)
        self._show()

    def _show(self) -> None:
        config, task = self._draft.config, self._workspace.project.task
        self.presets["budget" if config.core.minutes else config.core.preset].setChecked(True)
        self.minutes.setVisible(bool(config.core.minutes))
        if config.core.minutes and config.core.minutes != self.minutes.value():
            self.minutes.blockSignals(True)
            self.minutes.setValue(config.core.minutes)
            self.minutes.blockSignals(False)
        device = config.core.device
        best = next(iter(_known_devices), "") if device == "auto" else device
        if self._has_network:
            automatic = load_preset(config.core.preset, task, best not in ("", "cpu")).backbone
            self.network.say(*backbone_summary(config.backbones, automatic))
        self.device.set_choices(
            {
                "auto": "Automatic",
                "cpu": "CPU",
                **{name: name.upper() for name in (*_known_devices, device) if name != "auto"},
            }
        )
        self.device.set_value(device)
        found = _known_devices.get(best)
        untested = ". We have not run Lenscast on such a device." if found and not found.tested else ""
        self._device_note.setText(found.description + untested if found else "")
        unused = (found and found.unused_gpu) or UnusedGpu("")
        self._gpu_command = unused.command or ""
        self._unused_gpu.setText(unused.reason)
        self._unused_gpu.setVisible(bool(unused.reason))
        self.gpu_button.setVisible(bool(self._gpu_command))
        others = len(self._draft.overrides.keys() - _SHOWN)
        self.expert_button.set(
            f"{counted(others, 'expert setting')} changed" if others else "Expert settings", "sliders"
        )

    def _copy_gpu_command(self) -> None:
        QApplication.clipboard().setText(self._gpu_command)
        advice = "Close Lenscast, and run this in a terminal:"
        show_message(self, "The command is copied", f"{advice}\n\n{self._gpu_command}")

    def _choose_preset(self, key: str, checked: bool = True) -> None:
        budget = {"core.minutes": self.minutes.value(), "core.preset": None}
        self._draft.set(budget if key == "budget" else {"core.preset": key, "core.minutes": None})

    def _choose_network(self) -> None:
        dialog = BackboneDialog(self, self._draft.config.backbones, may_measure=not self._workspace.training)
        if dialog.ask():
            self._draft.set(dialog.settings())

    def _find_devices(self, training: bool) -> None:
        if training:
            self._worker.stop()  # the run needs the processor more, and names its device itself
        elif not _known_devices:
            self._worker.call(engine_calls.devices).then(self._keep_devices)

    def _keep_devices(self, devices: list["Device"]) -> None:
        _known_devices.update({device.name: device for device in devices})
        self._show()
