"""Batches for the tasks whose labels lie at places in the picture."""

from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor

from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.datasets.loading.samples import SampleReader
from lenscast.labels.geometry import place
from lenscast.training.data.sources import ImageData, at_size


class DenseData(ImageData):
    @cached_property
    def _targets(self) -> dict[int, Tensor]:
        return {}

    def targets(self, positions: Iterable[int]) -> Tensor:
        """A row for each window."""
        return torch.cat([self._targets_of(position) for position in positions])

    def _targets_of(self, position: int) -> Tensor:
        if position not in self._targets:
            record, size = self.records[position], (self.input.width, self.input.height)
            sample, samples = SampleReader(self.project, self.task.classes)(record, max(size)), []
            for window in self.input.windows((record.width, record.height)):
                draft = Draft(sample, (record.width, record.height))
                draft.move(place(-window.left, -window.top), window.width, window.height)
                filled = self.input.place(window)
                draft = Draft(at_size(draft.labels((filled.width, filled.height)), (filled.width, filled.height)))
                draft.move(place(filled.left, filled.top), *size)
                samples.append(at_size(draft.labels(size), size))
            self._targets[position] = self.task.targets(samples, self.signature)
        return self._targets[position]
