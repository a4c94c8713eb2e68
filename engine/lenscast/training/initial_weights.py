"""Where a new run's first weights come from: a publisher, a file, or an earlier run."""

import glob
import time
from pathlib import Path

from lenscast.backbones.download import download
from lenscast.backbones.weights import load_matching, load_published, read_weights
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.models.load import locate
from lenscast.models.network import Network
from lenscast.project import Project
from lenscast.runs.folders import from_project, run_places
from lenscast.runs.run import Run
from lenscast.runtime.signature import Signature
from lenscast.training.journal import Journal

_IN_CHECKPOINTS = {"lr", "weight_decay", "layer_decay", "optimizer", "precision"}


class Origin:
    def __init__(self, project: Project, config: Config) -> None:
        self.project, self.config = project, config
        self.checkpoint = _find_checkpoint(project, config) if config.core.checkpoint_suffix else None
        self.file = locate(config.core.model_path, project) if config.core.model_path else None
        self.run = Run(self.checkpoint.parents[1]) if self.checkpoint else None
        if self.file and self.file.is_dir():
            self.run = Run(self.file)
            self.file = self.run.model_path
        if self.checkpoint and self.run:
            _check_same_optimiser(self.run, config)
        self.pretrained = False  # the backbone has learnt something
        self.whole = bool(self.checkpoint)  # and so has the head

    def load(self, network: Network, name: str, signature: Signature, journal: Journal) -> None:
        backbone, settings = network.backbone, self.config.backbones
        if settings.weights:
            load_published(backbone, name, locate(settings.weights, self.project))
            self.pretrained = True
        elif settings.pretrained and backbone.source and not (self.run or self.file):
            load_published(backbone, name, _fetch(backbone.source, journal))
            self.pretrained = True
        if self.file:
            self._load_file(self.file, network, signature)
        self.pretrained = self.pretrained or bool(self.file or self.checkpoint)

    def _load_file(self, path: Path, network: Network, signature: Signature) -> None:
        weights, core = read_weights(path), self.config.core
        if not any(name.startswith("backbone.") for name in weights):  # a state_dict() of the user's own or of timm's
            load_matching(getattr(network.backbone, "net", network.backbone), weights, core, path)
            return
        earlier = self.run.record.signature if self.run else None
        self.whole = earlier is not None and _meaning(earlier) == _meaning(signature)
        if not self.whole:  # other classes need a new head, or at least a new last layer
            alike = earlier is not None and earlier.task == signature.task and hasattr(network.head, "classes")
            for name, value in network.head.state_dict(prefix="head.").items():
                fits = name in weights and weights[name].shape == value.shape
                if not (alike and fits) or name.startswith("head.classes."):
                    weights[name] = value
        load_matching(network, weights, core, path)


def _meaning(signature: Signature) -> object:
    """Of the outputs."""
    return signature.task, signature.classes, signature.details.get("alphabet"), signature.details.get("points")


def _fetch(source: str, journal: Journal) -> Path:
    began = time.monotonic()
    try:
        return download(source, journal.progress)
    finally:
        journal.discount(time.monotonic() - began)


def _find_checkpoint(project: Project, config: Config) -> Path:
    name = f"checkpoint__{config.core.checkpoint_suffix.removesuffix('.safetensors')}.safetensors"
    for place in run_places(project):
        if found := next(place.glob(f"*/checkpoints/{glob.escape(Path(name).name)}"), None):
            return found
    raise LenscastError(f"No run of {project.name} has a checkpoint named {name}. See core.checkpoint_suffix.")


def _check_same_optimiser(earlier: Run, config: Config) -> None:
    theirs = earlier.config.core
    for key in sorted(config.core.model_fields_set & _IN_CHECKPOINTS):
        if getattr(config.core, key) != getattr(theirs, key):
            raise LenscastError(
                f"A checkpoint brings its optimiser with it, so core.{key} cannot change. To take only the weights, "
                f"set core.model_path={earlier.name} in place of core.checkpoint_suffix."
            )


def pin_paths(project: Project, config: Config) -> None:
    """Spell the files that a config names so that they are found from any working folder."""
    for section, key in (config.core, "model_path"), (config.core, "teacher"), (config.backbones, "weights"):
        if name := getattr(section, key):
            setattr(section, key, from_project(project, locate(name, project)))
