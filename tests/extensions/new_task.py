"""A task: a grade on a scale, from class folders such as 1, 2 and 3. A near miss is better than a far one."""

import numpy as np
import torch

from lenscast.backbones.build import build_backbone
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TASKS, AnswerKind, LabelKind, RecipeKind, TaskSpec
from lenscast.models.task import Task
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.signature import Signature
from lenscast.tasks.regress import ValueHead


class Grade(Task):
    losses = ("huber", "mse")
    batch_size = 8

    def is_labelled(self, project, record):
        return record.label in self.classes

    def check(self, train):
        return []

    def start(self, project, plan, train):
        backbone = self.backbone(plan, None)
        seen = self.image_input(backbone, backbone.size, backbone.size)
        return backbone, Signature(task="grade", classes=self.classes, input=seen)

    def backbone(self, plan, signature):
        return build_backbone(plan.backbone, plan.image_size)

    def head(self, features, signature):
        return ValueHead(features.summary.shape[1])

    def label_only(self, record):
        return Sample(label=self.classes.index(record.label))

    def targets(self, samples, signature):
        return torch.tensor([[float(sample.label)] for sample in samples])


class GradeDecoder(Decoder):
    metric, higher_is_better = "mae", False

    def is_labelled(self, record):
        return record.label in self.signature.classes

    def answers(self, outputs, sizes, threshold=None):
        return [{"value": value} for value in outputs[:, 0].tolist()]

    def agree(self, first, second):
        return np.abs(first - second)[:, 0] < 0.01

    def evaluate(self, records, outputs):
        outcomes = [
            Outcome(file=record.path, truth=self.signature.classes.index(record.label), answer=float(row[0]))
            for record, row in zip(records, outputs, strict=True)
        ]
        mae = np.mean([abs(each.answer - each.truth) for each in outcomes])
        return Evaluation(samples=len(records), metrics={"mae": mae}, outcomes=outcomes)


TASKS.add(
    "grade",
    TaskSpec(
        title="Grading",
        label=LabelKind.CLASS,
        answer=AnswerKind.VALUE,
        recipe=RecipeKind.LINEAR_PROBE,
        task_class=f"{__name__}:Grade",
        decoder_class=f"{__name__}:GradeDecoder",
    ),
)
