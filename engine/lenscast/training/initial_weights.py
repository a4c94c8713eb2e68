"""Finds and loads a new run's initial weights, from a model hub, a file or an earlier run."""

import glob
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from lenscast.backbones.catalog import FROM_SCRATCH, PPOCR
from lenscast.backbones.download import DownloadError, cached_weights, download
from lenscast.backbones.ppocr import PublishedBackbone, is_ppocr_state
from lenscast.backbones.ppocr_files import DETECTOR, MODEL_FILE, RECOGNIZER, published_model
from lenscast.backbones.weights import load_matching, load_published, read_weights
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.labels.task_spec import InputKind
from lenscast.models.load import resolve_model_path
from lenscast.models.network import Network
from lenscast.models.ppocr_heads import CharacterHead, PublishedHead
from lenscast.project import Project
from lenscast.runs.folders import from_project, output_dirs
from lenscast.runs.run import Run
from lenscast.runtime.signature import Signature
from lenscast.training.run_log import RunLog

_OPTIMIZER_SETTINGS = {"lr", "weight_decay", "layer_decay", "optimizer", "precision"}
_ADVICE = "Or set backbones.weights to a file of them, or backbones.pretrained=false to train from scratch."


class InitialWeights:
    def __init__(self, project: Project, config: Config) -> None:
        self.project, self.config = project, config
        self.checkpoint = _find_checkpoint(project, config) if config.core.checkpoint_suffix else None
        self.file = resolve_model_path(config.core.model_path, project) if config.core.model_path else None
        self.run = Run(self.checkpoint.parents[1]) if self.checkpoint else None
        if self.file and self.file.is_dir():
            self.run = Run(self.file)
            self.file = self.run.model_path
        weights = config.backbones.weights
        self.backbone_file = resolve_model_path(weights, project) if weights else None
        self.onnx_file = next((path for path in (self.file, self.backbone_file) if path and _is_onnx(path)), None)
        self.file, self.backbone_file = (None if _is_onnx(path) else path for path in (self.file, self.backbone_file))
        if self.checkpoint and self.run:
            _check_same_optimizer(self.run, config)
        self.pretrained = False  # whether the backbone has been trained before
        self.includes_head = bool(self.checkpoint)  # whether the head has too

    def usable_backbone(self, name: str, default: str, log: RunLog) -> str:
        """Returns the backbone to train, given the one that was chosen and the preset's `default`.

        PP-OCR gives way to ResNet-18 if the user has not asked for it, and its weights are not those to be had.
        """
        settings = self.config.backbones
        if self.onnx_file:
            if default != PPOCR or settings.name not in (None, PPOCR) or settings.net is not None:
                raise LenscastError(
                    f"{self.onnx_file} is an ONNX file. Only the text tasks can start from one, and it has to be "
                    f"{PPOCR}, with no other backbone chosen."
                )
            return PPOCR
        if name == PPOCR != default:
            raise LenscastError(f"{PPOCR} only finds and reads text. Choose another backbone for this task.")
        if name != PPOCR or settings.name or self.run:
            return name
        if file := self.file or self.backbone_file:
            return PPOCR if is_ppocr_state(read_weights(file)) else FROM_SCRATCH
        source = RECOGNIZER if self.project.spec.input == InputKind.TEXT_LINE else DETECTOR
        try:
            _fetch(partial(published_model, source), log)
        except DownloadError as error:
            log.notice(f"Training {FROM_SCRATCH} in place of PP-OCR, which would be far more accurate. {error}")
            return FROM_SCRATCH
        return PPOCR

    def table_signature(self) -> Signature | None:
        """The weights of a table's model only make sense with its own columns and standardisation."""
        if not (self.run and (earlier := self.run.record.signature) and earlier.input.kind == "table"):
            return None
        if (earlier.task, earlier.details.target) != (self.project.task, self.project.details.get("target")):
            raise LenscastError(
                f"{self.run.name} predicts the column '{earlier.details.target}', which is not this project's target, "
                "so a run cannot start from its weights."
            )
        return earlier

    def load(self, network: Network, name: str, signature: Signature, log: RunLog) -> None:
        backbone, head = network.backbone, network.head
        downloads = self.config.backbones.pretrained and not (self.run or self.file)
        if self.backbone_file:
            load_published(backbone, name, self.backbone_file)
            self.pretrained = True
        elif isinstance(backbone, PublishedBackbone) and isinstance(head, PublishedHead):
            if self.onnx_file or downloads:
                head.load_published(backbone, self.onnx_file or _fetch(partial(published_model, backbone.source), log))
                self.pretrained = self.includes_head = True
            elif self.file and (path := cached_weights(backbone.source, MODEL_FILE)):
                with suppress(LenscastError):  # it only lends the characters that the earlier run lacks
                    head.load_published(backbone, path)
        elif downloads and backbone.source:
            load_published(backbone, name, _fetch(partial(download, backbone.source, advice=_ADVICE), log))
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
        self.includes_head = earlier is not None and _output_meaning(earlier) == _output_meaning(signature)
        if earlier and isinstance(network.head, CharacterHead) and _head_type(earlier) == _head_type(signature):
            weights, self.includes_head = network.head.adapted_weights(weights, earlier.details.alphabet), True
        if not self.includes_head:  # other classes need a new head, or at least a new last layer
            same_architecture = (
                earlier is not None
                and _head_type(earlier) == _head_type(signature)
                and hasattr(network.head, "classes")
            )
            for name, value in network.head.state_dict(prefix="head.").items():
                fits = name in weights and weights[name].shape == value.shape
                if not (same_architecture and fits) or name.startswith("head.classes."):
                    weights[name] = value
        load_matching(network, weights, core, path)


def _head_type(signature: Signature) -> tuple[str, int]:
    return signature.task, signature.head_version


def _output_meaning(signature: Signature) -> object:
    return _head_type(signature), signature.classes, signature.details.alphabet, signature.details.points


def _is_onnx(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".onnx"


def _fetch(get: Callable[[Progress], Path], log: RunLog) -> Path:
    started_at = time.perf_counter()
    try:
        return get(log.progress)
    finally:
        log.exclude_time(time.perf_counter() - started_at)


def _find_checkpoint(project: Project, config: Config) -> Path:
    name = f"checkpoint__{config.core.checkpoint_suffix.removesuffix('.safetensors')}.safetensors"
    for place in output_dirs(project):
        if found := next(place.glob(f"*/checkpoints/{glob.escape(Path(name).name)}"), None):
            return found
    raise LenscastError(f"No run of {project.name} has a checkpoint named {name}. See core.checkpoint_suffix.")


def _check_same_optimizer(earlier: Run, config: Config) -> None:
    theirs = earlier.config.core
    for key in sorted(config.core.model_fields_set & _OPTIMIZER_SETTINGS):
        if getattr(config.core, key) != getattr(theirs, key):
            raise LenscastError(
                f"A checkpoint brings its optimiser with it, so core.{key} cannot change. To take only the weights, "
                f"set core.model_path={earlier.name} in place of core.checkpoint_suffix."
            )


def pin_paths(project: Project, config: Config) -> None:
    """Rewrites the paths in a config so that they are found from any working folder."""
    for section, key in (config.core, "model_path"), (config.core, "teacher"), (config.backbones, "weights"):
        if name := getattr(section, key):
            setattr(section, key, from_project(project, resolve_model_path(name, project)))
