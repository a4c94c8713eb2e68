"""Any number of labels for each picture. Each label is a question of its own, answered yes or no."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lenscast.backbones.base import Backbone, Features
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.models.class_head import ClassHead
from lenscast.models.task import rare_class_warnings
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.signature import Signature
from lenscast.tasks.classify import Classify


class MultiLabel(Classify):
    losses = ("binary",)

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.labels is not None

    def check_data(self, train: Sequence[Record]) -> list[str]:
        if len({record.image_classes for record in train}) < 2:
            raise LenscastError(
                "All the training images have the same labels. A label is learnt from images that have it and images "
                "that do not, so add some of each."
            )
        counts = Counter(name for record in train for name in record.image_classes)
        without = {name: len(train) - counts[name] for name in self.classes}
        return [
            *rare_class_warnings("images", self.classes, counts),
            *rare_class_warnings("images without the label", self.classes, without),
        ]

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        backbone, signature = super().start(project, plan, train)
        return backbone, signature.model_copy(update={"thresholds": {"score": 0.5}})

    def head(self, features: Features, signature: Signature) -> ClassHead:
        return ClassHead(
            features, len(signature.classes), multi_label=True, cosine=False, words=signature.head_version > 1
        )

    def label_sample(self, record: Record) -> Sample:
        known = (self._indices[name] for name in record.image_classes if name in self._indices)
        return Sample(labels=None if record.labels is None else dict.fromkeys(known, 1.0))

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Samples, labels: 1, 0, or a share after mixing. The row of an unlabelled sample is NaN."""
        targets = torch.zeros(len(samples), len(self.classes))
        for row, sample in zip(targets.numpy(), samples, strict=True):
            if sample.labels is None:
                row[:] = torch.nan
            else:
                row[list(sample.labels)] = list(sample.labels.values())
        return targets

    def distillation_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        temperature = self.config.core.temperature
        soft = (teacher / temperature).sigmoid()
        return temperature**2 * functional.binary_cross_entropy_with_logits(outputs / temperature, soft)
