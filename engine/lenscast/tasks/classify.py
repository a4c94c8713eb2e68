"""One class for each picture."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.backbones.base import Backbone, CustomBackbone, Features
from lenscast.backbones.build import build_backbone
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TaskSpec
from lenscast.models.class_head import ClassHead
from lenscast.models.task import Task, rare_class_warnings
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.signature import Signature


class Classify(Task):
    losses: ClassVar[tuple[str, ...]] = ("cross-entropy", "focal", "arcface", "dice", "iou")
    batch_size = 32

    def __init__(self, config: Config, classes: list[str], spec: TaskSpec) -> None:
        super().__init__(config, classes, spec)
        self._indices = {name: index for index, name in enumerate(classes)}

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.label in self._indices

    def check_data(self, train: Sequence[Record]) -> list[str]:
        counts = Counter(record.label or "" for record in train)
        if len(counts) < 2:
            raise LenscastError(
                f"All the training images are of one class, '{train[0].label}'. A classifier needs at least two: add "
                "a folder of images that are not of that class, and import again."
            )
        return rare_class_warnings("images", self.classes, counts)

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        backbone = self._build(plan)
        side = backbone.size or 224
        return backbone, Signature(
            task=project.task, classes=self.classes, input=self.padded_input(backbone, side, side, train)
        )

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        return self._build(plan)

    def head(self, features: Features, signature: Signature) -> ClassHead:
        return ClassHead(features, len(signature.classes), multi_label=False, cosine=self.config.loss.name == "arcface")

    def label_sample(self, record: Record) -> Sample:
        return Sample(label=self._indices.get(record.label or ""))

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Soft labels: each class's share of the sample, or NaN for an unlabelled sample."""
        targets = torch.zeros(len(samples), len(self.classes))
        rows = targets.numpy()
        for row, sample in zip(rows, samples, strict=True):
            if sample.label is None:
                row[:] = torch.nan
                continue
            for label, share in (sample.shares or {sample.label: 1}).items():
                row[label] += share
        return targets

    def distillation_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        temperature = self.config.core.temperature
        student_log_probs, teacher_log_probs = (
            (outputs / temperature).log_softmax(1),
            (teacher / temperature).log_softmax(1),
        )
        return temperature**2 * functional.kl_div(
            student_log_probs, teacher_log_probs, reduction="batchmean", log_target=True
        )

    def _build(self, plan: Plan) -> Backbone:
        if self.config.backbones.net is not None:
            return CustomBackbone(self.config.backbones.net, plan.image_size)
        return build_backbone(plan.backbone, plan.image_size or 224)
