"""Runs a `config.py`, and provides DeepVAC's `new` and `fork`."""

import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from lenscast.config.layers import layer_of
from lenscast.config.schema import Config, Section, copy_or_empty, unknown_setting
from lenscast.core.errors import LenscastError

MODULE = "lenscast_script"  # the module name of a `config.py` while it runs


def new(trainer: str | None = None) -> Config:
    """Return a config with default values. After `new("MyTrain")`, `config.core.MyTrain.KEY` is `core.KEY`."""
    config = Config()
    config.core._trainer_name = trainer
    return config


def fork(config: Config, sections: str | Sequence[str] = ("aug", "datasets")) -> Config:
    """Return a new config with deep copies of the named sections."""
    forked = new()
    for name in [sections] if isinstance(sections, str) else sections:
        if name not in Config.model_fields:
            raise unknown_setting(name)
        section = getattr(config, name)
        setattr(forked, name, section.clone() if isinstance(section, Section) else copy_or_empty(section))
    return forked


def read_script(path: Path, imports_from: Path, origin: Path | None = None) -> dict[str, Any]:
    """Run a `config.py` and return the settings in its `config`. The caller must have checked that it is trusted.

    If `path` is a copy, it runs as if it were at `origin`.
    """
    origin = origin or path
    for folder in map(str, (origin.parent, imports_from)):
        if folder not in sys.path:
            sys.path.append(folder)
    source, module = path.read_bytes(), ModuleType(MODULE)
    module.__file__, sys.modules[module.__name__] = str(origin), module
    try:
        exec(compile(source, origin, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(origin)]
        cause = str(error) if isinstance(error, LenscastError) else f"{type(error).__name__}: {error}"
        raise LenscastError(f"{origin.name}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    if not isinstance(config := getattr(module, "config", None), Config):
        raise LenscastError(f"{origin.name} should set `config = lenscast.config.new()` and then change it.")
    return layer_of(config)
