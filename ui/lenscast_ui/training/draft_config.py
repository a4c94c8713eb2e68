"""The settings of the next run."""

from typing import Any

from PySide6.QtCore import QObject, Signal

from lenscast.config import Config, Settings, merge, resolve
from lenscast.config.layers import KEYS
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from lenscast_ui.workspace import Workspace


class DraftConfig(QObject):
    """Holds the overrides of the project's settings, as `--set` gives them. None resets a key to its default."""

    changed = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.overrides: dict[str, Any] = {}
        self.config: Config = workspace.project.config
        workspace.settings_changed.connect(self._rebase)

    def value(self, key: str) -> Any:
        return _value(self.config, key)

    def set(self, settings: Settings) -> None:
        """A bad value raises `LenscastError` and changes nothing."""
        self._replace({**self.overrides, **settings})

    def reset(self) -> None:
        self._replace({})

    def copy_from(self, run: Run) -> None:
        """Copy a run's settings, even where the project's settings have changed since."""
        record = run.record
        theirs = _dotted(merge(record.settings, record.overrides))
        self._replace({**dict.fromkeys(_dotted(self._workspace.project.settings)), **theirs})

    def create_run(self) -> Run:
        return create_run(self._workspace.project, self.overrides)

    def save(self) -> None:
        """Save the overrides as the project's settings."""
        overrides, self.overrides = self.overrides, {}
        self._workspace.configure(overrides)

    def keep(self, settings: Settings) -> None:
        """Save some settings in the project, and have the next run use them."""
        self.overrides = {key: value for key, value in self.overrides.items() if key not in settings}
        self._workspace.configure(settings)

    def _rebase(self) -> None:
        self._replace(self.overrides)

    def _replace(self, overrides: dict[str, Any]) -> None:
        project = self._workspace.project
        defaults = {key: KEYS[key].default for key, value in overrides.items() if value is None and key in KEYS}
        overrides = overrides | defaults  # spelt out, so that they also win over config.py
        self.config, base = resolve(project.settings, overrides), project.config
        self.overrides = {
            key: value for key, value in overrides.items() if key not in KEYS or self.value(key) != _value(base, key)
        }
        self.changed.emit()


def _value(config: Config, key: str) -> Any:
    section, name = key.split(".")
    return getattr(getattr(config, section), name)


def _dotted(layer: Settings) -> dict[str, Any]:
    return {f"{section}.{key}": value for section, values in layer.items() for key, value in values.items()}
