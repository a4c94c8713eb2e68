"""From a folder of images to a model proven in its target runtime.

Each name is imported on first use, so that running a bundle loads neither torch nor Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenscast.backbones.offline import fetch_weights
    from lenscast.cast.custom_module import export_module
    from lenscast.cast.export import export
    from lenscast.config import Config
    from lenscast.core.errors import LenscastError
    from lenscast.datasets.importing.importer import import_data
    from lenscast.datasets.importing.removal import remove_source, undo_import
    from lenscast.datasets.importing.task_change import change_task
    from lenscast.datasets.synthetic.sets import render_lines, render_scenes
    from lenscast.inference import evaluate, heat_map, load, predict
    from lenscast.labelling.suggest import suggest
    from lenscast.labels.sample import Sample
    from lenscast.models.outline import outline
    from lenscast.project import Project
    from lenscast.replacement import compare_deployed
    from lenscast.runs.run import Run
    from lenscast.runs.threshold import choose_threshold, reset_threshold
    from lenscast.runtime.bundle import Bundle
    from lenscast.serve.deployed import deploy, roll_back
    from lenscast.serve.line.collect import collect
    from lenscast.serve.line.watch import watch
    from lenscast.serve.pipeline import Pipeline
    from lenscast.training.api import resume, train
    from lenscast.training.loop import Batch, Hook
    from lenscast.training.shrinking.api import choose_candidate, shrink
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
    "change_task",
    "choose_candidate",
    "choose_threshold",
    "collect",
    "compare_deployed",
    "deploy",
    "evaluate",
    "export",
    "export_module",
    "fetch_weights",
    "heat_map",
    "import_data",
    "load",
    "outline",
    "predict",
    "remove_source",
    "render_lines",
    "render_scenes",
    "reset_threshold",
    "resume",
    "roll_back",
    "shrink",
    "suggest",
    "train",
    "undo_import",
    "watch",
]

_HOMES = {
    "lenscast.backbones.offline": ("fetch_weights",),
    "lenscast.cast.custom_module": ("export_module",),
    "lenscast.cast.export": ("export",),
    "lenscast.config": ("Config",),
    "lenscast.core.errors": ("LenscastError",),
    "lenscast.datasets.importing.importer": ("import_data",),
    "lenscast.datasets.importing.removal": ("remove_source", "undo_import"),
    "lenscast.datasets.importing.task_change": ("change_task",),
    "lenscast.datasets.synthetic.sets": ("render_lines", "render_scenes"),
    "lenscast.inference": ("evaluate", "heat_map", "load", "predict"),
    "lenscast.labelling.suggest": ("suggest",),
    "lenscast.labels.sample": ("Sample",),
    "lenscast.models.outline": ("outline",),
    "lenscast.project": ("Project",),
    "lenscast.runs.run": ("Run",),
    "lenscast.runs.threshold": ("choose_threshold", "reset_threshold"),
    "lenscast.runtime.bundle": ("Bundle",),
    "lenscast.serve.deployed": ("deploy", "roll_back"),
    "lenscast.replacement": ("compare_deployed",),
    "lenscast.serve.line.collect": ("collect",),
    "lenscast.serve.line.watch": ("watch",),
    "lenscast.serve.pipeline": ("Pipeline",),
    "lenscast.training.api": ("resume", "train"),
    "lenscast.training.loop": ("Batch", "Hook"),
    "lenscast.training.shrinking.api": ("choose_candidate", "shrink"),
    "lenscast.training.trainer": ("Trainer",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'lenscast' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
