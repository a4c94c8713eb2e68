"""From a folder of images to a model proven in its target runtime.

Each name is imported on first use, so that running a bundle loads neither torch nor Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenscast.cast.export import export
    from lenscast.cast.own_module import export_module
    from lenscast.config import Config
    from lenscast.datasets.importer import import_data
    from lenscast.errors import LenscastError
    from lenscast.inference import evaluate, heat_map, load, predict
    from lenscast.project import Project
    from lenscast.render.sets import render_lines, render_scenes
    from lenscast.runs.run import Run
    from lenscast.runs.threshold import choose_threshold, reset_threshold
    from lenscast.runtime.bundle import Bundle
    from lenscast.sample import Sample
    from lenscast.serve.pipeline import Pipeline
    from lenscast.training.api import resume, train
    from lenscast.training.loop import Batch, Hook
    from lenscast.training.trainer import Trainer

__all__ = [
    "Batch",
    "Bundle",
    "Config",
    "Hook",
    "LenscastError",
    "Pipeline",
    "Project",
    "Run",
    "Sample",
    "Trainer",
    "choose_threshold",
    "evaluate",
    "export",
    "export_module",
    "heat_map",
    "import_data",
    "load",
    "predict",
    "render_lines",
    "render_scenes",
    "reset_threshold",
    "resume",
    "train",
]

_HOMES = {
    "cast.export": ("export",),
    "cast.own_module": ("export_module",),
    "config": ("Config",),
    "datasets.importer": ("import_data",),
    "errors": ("LenscastError",),
    "inference": ("evaluate", "heat_map", "load", "predict"),
    "project": ("Project",),
    "render.sets": ("render_lines", "render_scenes"),
    "runs.run": ("Run",),
    "runs.threshold": ("choose_threshold", "reset_threshold"),
    "runtime.bundle": ("Bundle",),
    "sample": ("Sample",),
    "serve.pipeline": ("Pipeline",),
    "training.api": ("resume", "train"),
    "training.loop": ("Batch", "Hook"),
    "training.trainer": ("Trainer",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"lenscast.{module}"), name)
    raise AttributeError(f"module 'lenscast' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
