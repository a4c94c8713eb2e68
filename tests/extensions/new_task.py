"""A task: a grade on a scale, from class folders such as 1, 2 and 3. A near miss is better than a far one."""

from dataclasses import replace

import torch

from lenscast.backbones.build import build_backbone
from lenscast.labels.sample import Sample
from lenscast.models.task import Task
from lenscast.runtime.metrics.regression import ValueEvaluator
from lenscast.runtime.signature import Details, Signature
from lenscast.tasks.regress import ValueHead


class Grade(Task):
    losses = ("huber", "mse")
    batch_size = 8

    def is_labelled(self, project, record):
        return record.label in self.classes

    def start(self, project, plan, train):
        backbone = self.backbone(plan, None)
        image = self.image_input(backbone, backbone.size, backbone.size)
        return backbone, Signature(
            task=project.task, classes=self.classes, input=image, details=Details(target="grade")
        )

    def backbone(self, plan, signature):
        return build_backbone(plan.backbone, plan.image_size)

    def head(self, features, signature):
        return ValueHead(features.summary.shape[1])

    def label_sample(self, record):
        return Sample(label=self.classes.index(record.label))

    def targets(self, samples, signature):
        return torch.tensor([[float(sample.label)] for sample in samples])


class GradeEvaluator(ValueEvaluator):
    """Scores a value against the position of the image's class on the scale."""

    def is_labelled(self, record):
        return record.label in self.signature.classes

    def evaluate(self, records, batches):
        graded = [replace(record, values={"grade": self.signature.classes.index(record.label)}) for record in records]
        return super().evaluate(graded, batches)
