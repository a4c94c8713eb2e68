"""Anomaly detection from good pictures alone: frozen patch features against a memory of good ones."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lenscast.backbones.base import Backbone, Features
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.labels.class_names import ANOMALY, good_classes
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TaskSpec
from lenscast.loss import Criterion
from lenscast.models.dense import DenseTask, feature_maps
from lenscast.models.patch_memory import MemoryHead
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.signature import Details, ImageInput, Signature

_MEMORY = 8192  # patches, however many pictures there are
_MIN_PICTURES = 2  # each is compared with the others, to set the threshold


class Anomaly(DenseTask):
    deepest = 16

    def __init__(self, config: Config, classes: list[str], spec: TaskSpec) -> None:
        super().__init__(config, classes, spec)
        self.tile = self.tile or 0  # no label tells how small the defects will be
        self.good = good_classes(classes)

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.label is not None

    def may_learn_from(self, record: Record) -> bool:
        return record.label in self.good

    def check_data(self, train: Sequence[Record]) -> list[str]:
        if len(train) < _MIN_PICTURES:
            raise LenscastError(
                f"An anomaly model needs at least {_MIN_PICTURES} good pictures in the training split, and works well "
                f"from about 8. This project has {len(train)}. Their class should be called 'good' or 'ok'."
            )
        return []

    def output_classes(self) -> list[str]:
        return [self.good[0], ANOMALY]

    def signature_fields(self, project: Project, train: Sequence[Record]) -> dict[str, Any]:
        return {"thresholds": {"score": 0.5}, "details": Details(inspects=True)}

    def scale_needed(self, train: Sequence[Record], shape: Size) -> float:
        return math.inf

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        """A picture of another shape is stretched, since the edge of its padding would be an anomaly."""
        backbone, signature = super().start(project, plan, train)
        assert isinstance(signature.input, ImageInput)
        signature.input.padding = None
        backbone.keep_local_features()
        return backbone, signature

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        backbone = super().backbone(plan, signature)
        backbone.keep_local_features()
        return backbone

    def head(self, features: Features, signature: Signature) -> MemoryHead:
        feature_maps(features)
        return MemoryHead(features, signature.details.get("memory", _MEMORY), signature.details.get("neighbourhood", 1))

    def label_sample(self, record: Record) -> Sample:
        blank = np.broadcast_to(np.uint8(0), (record.height, record.width, 3))
        return Sample(blank, label=int(not self.may_learn_from(record)))

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """For each window, 1 if its picture is bad."""
        assert isinstance(signature.input, ImageInput)
        sizes = ((sample.image.shape[1], sample.image.shape[0]) for sample in samples)
        windows = [len(signature.input.windows(size)) for size in sizes]
        return torch.tensor([sample.label for sample in samples]).repeat_interleave(torch.tensor(windows))

    def criterion(self) -> Criterion:
        """Nothing is trained with it. Validation reports it: the mean distance of the good pictures' patches."""
        if self.config.loss.name or self.config.loss.criterion:
            raise LenscastError("An anomaly model takes no training steps, so it has no loss to choose. Unset it.")
        return lambda distances, bad: distances[bad == 0].sum() / max(distances[bad == 0].numel(), 1)
