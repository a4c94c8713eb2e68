from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from lenscast.backbones.base import Backbone, Features
from lenscast.config import Config
from lenscast.datasets.records import Record
from lenscast.loss.choice import Criterion, choose_loss
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.signature import Signature
from lenscast.sample import Sample
from lenscast.tasks.network import Head


class Task(ABC):
    """All that differs between one kind of job and another; the trainer and the exporters know none of it."""

    losses: ClassVar[tuple[str, ...]]  # those that suit it, its default first
    batch_size: ClassVar[int]

    def __init__(self, config: Config, classes: list[str]) -> None:
        self.config = config
        self.classes = classes  # as samples number them

    @abstractmethod
    def is_labelled(self, project: Project, record: Record) -> bool: ...

    @abstractmethod
    def check(self, train: Sequence[Record]) -> list[str]:
        """Refuse training data that cannot work; give warnings about data that may work badly."""

    @abstractmethod
    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        """A new backbone, and what the model will take and give."""

    @abstractmethod
    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        """The same backbone again, to load saved weights into."""

    @abstractmethod
    def head(self, features: Features, signature: Signature) -> Head:
        """A new head for features like these."""

    @abstractmethod
    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor: ...

    @abstractmethod
    def label_only(self, record: Record) -> Sample:
        """A sample with all that `targets` needs, and no pixels."""

    @abstractmethod
    def imitation(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        """How far a student's outputs are from its teacher's."""

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, self.losses)
