"""A number from a row of a table."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone, CustomBackbone, Features, TableMlp
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.models.network import Head
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.signature import Details, Signature
from lenscast.runtime.tables.columns import fit_columns, unused_column_notes
from lenscast.runtime.tables.inputs import TableInput


class ValueHead(Head):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 1)

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        return self.linear(features.summary)


class Regress(Task):
    losses = ("mse", "huber")
    batch_size = 256

    def is_labelled(self, project: Project, record: Record) -> bool:
        return isinstance((record.values or {}).get(project.details.get("target", "")), int | float)

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        target, rows = project.details["target"], [record.values or {} for record in train]
        others = [record.values or {} for split in ("val", "test") for record in project.index.records(split)]
        table = fit_columns(project.details["columns"], rows, others)
        scale = table.numbers.pop(target)
        if not table.columns:
            raise LenscastError(f"The table has no column besides '{target}' to learn from.")
        details = Details(target=target, target_mean=scale.mean, target_std=scale.std)
        signature = Signature(task=project.task, input=table, details=details)
        return self.backbone(plan, signature), signature

    def filter_trainable(
        self, signature: Signature, train: list[Record], val: list[Record]
    ) -> tuple[list[Record], list[str]]:
        table = cast(TableInput, signature.input)
        return train, unused_column_notes(table, signature.details.target, [record.values or {} for record in train])

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        if self.config.backbones.net is not None:
            return CustomBackbone(self.config.backbones.net, None)
        table = cast(TableInput, signature.input)
        return TableMlp(table.continuous, table.shape[0])

    def head(self, features: Features, signature: Signature) -> ValueHead:
        return ValueHead(features.summary.shape[1])

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        details = signature.details
        values = np.array([(sample.values or {}).get(details.target) for sample in samples], np.float64)
        return torch.from_numpy((values - details.target_mean) / details.target_std).float()[:, None]

    def distillation_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        return functional.mse_loss(outputs, teacher)
