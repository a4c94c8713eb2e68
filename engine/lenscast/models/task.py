"""The interface between a task and training: its input, head, targets and loss."""

import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from lenscast.backbones.base import Backbone, Features
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.datasets.loading.framing import padded_aspect
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import TaskSpec
from lenscast.loss import Criterion, choose_loss
from lenscast.models.network import Head
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.decoders.tiles import roi_window
from lenscast.runtime.signature import ImageInput, Padding, Signature, Tiles

_MIN_EXAMPLES = 5  # training examples of a class
_MIN_SIDE = 112  # tiny pictures are enlarged to this, so that a backbone's patches are smaller than their strokes


class Task(ABC):
    """The part of a task that needs torch. Its `TaskSpec` holds the rest."""

    losses: ClassVar[tuple[str, ...]] = ()  # the allowed values of `loss.name`; the first is the default
    batch_size: ClassVar[int]

    def __init__(self, config: Config, classes: list[str], spec: TaskSpec) -> None:
        self.config, self.spec = config, spec
        self.classes = classes  # as samples number them
        self.tile = config.datasets.tile  # None until it is chosen, and 0 for no tiles
        if config.core.teacher and not (config.core.student or spec.reads("core.teacher")):
            raise LenscastError("Only classifiers and models of tables can learn from a teacher. Unset core.teacher.")
        if config.datasets.tile and not spec.reads("datasets.tile"):
            raise LenscastError("Tiles are for tasks that say where things are. Unset datasets.tile.")

    @abstractmethod
    def is_labelled(self, project: Project, record: Record) -> bool: ...

    def may_learn_from(self, record: Record) -> bool:
        """A labelled sample for which this is false is validated on, even if it is in the training split."""
        return True

    def check_data(self, train: Sequence[Record]) -> list[str]:
        """Refuses training data that cannot work, and returns warnings about data that may work badly."""
        return []

    def seen_share(self, records: Sequence[Record]) -> float:
        """The share of an input's area that a step needs to see. A budget pays for a larger input if this is small."""
        return 1

    def choose_size(self, records: Sequence[Record], affordable: int, earlier: Plan | None) -> int:
        """The default of `core.image_size`, if the compute budget allows a square with a side of `affordable`."""
        return (earlier and earlier.image_size) or min(affordable, max_useful_size(records))

    def new_model(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        """The backbone and the signature of a new run, which records the current version of the head."""
        backbone, signature = self.start(project, plan, train)
        return backbone, signature.model_copy(update={"head_version": self.head_version_on(plan.backbone)})

    def head_version_on(self, backbone: str) -> int:
        """The version of the head that a new model on this backbone gets."""
        return self.spec.head_version

    @abstractmethod
    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        """Builds a new backbone, and the signature that suits the training data."""

    def filter_trainable(
        self, signature: Signature, train: list[Record], val: list[Record]
    ) -> tuple[list[Record], list[str]]:
        """Returns the training records that this model can learn, and warnings about the others."""
        return train, []

    @abstractmethod
    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        """Builds a stored run's backbone again, to load its weights into."""

    def build_head(self, features: Features, signature: Signature) -> Head:
        signature.check_head_version()
        return self.head(features, signature)

    @abstractmethod
    def head(self, features: Features, signature: Signature) -> Head:
        """An untrained head of version `signature.head_version`, for features of these shapes.

        To change a head, raise `TaskSpec.head_version`, and keep building the older versions for stored runs.
        """

    @abstractmethod
    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor: ...

    def label_sample(self, record: Record) -> Sample:
        """A sample without pixels, which is enough for `targets` if the labels have no coordinates."""
        return Sample(text=record.text, values=record.values)

    def sample_weights(self, records: Sequence[Record]) -> NDArray[np.float64] | None:
        """How often each record is sampled, with a mean of 1. None means equally often."""
        if not self.config.datasets.balance:
            return None
        return balancing_weights(records)

    def aspect_ratios(self, records: Sequence[Record]) -> NDArray[np.float64] | None:
        """Each record's width over its height, if batches are padded and so should group similar widths."""
        return None

    def distillation_loss(self, outputs: Tensor, teacher: Tensor) -> Tensor:
        """The loss between a student's outputs and its teacher's, for a task that reads `core.teacher`."""
        raise NotImplementedError

    def criterion(self) -> Criterion:
        return choose_loss(self.config.loss, self.losses)

    def image_input(self, backbone: Backbone, width: int, height: int) -> ImageInput:
        settings = self.config.datasets
        return ImageInput(
            width=width,
            height=height,
            mean=backbone.mean,
            std=backbone.std,
            intensity=settings.intensity,
            region=settings.region,
            tiles=Tiles(side=self.tile, overlap=settings.tile_overlap) if self.tile else None,
        )

    def padded_input(self, backbone: Backbone, width: int, height: int, train: Sequence[Record]) -> ImageInput:
        """An input that images of the typical shape fill. Others are padded, if their proportions may matter."""
        sized = [record for record in train if record.width]
        windows = (roi_window(self.config.datasets.region, record.width, record.height) for record in sized)
        labels = ["\n".join(each.image_classes) for each in sized]
        aspect = padded_aspect([window.width / window.height for window in windows], labels)
        padding = Padding(aspect=aspect) if aspect else None
        return self.image_input(backbone, width, height).model_copy(update={"padding": padding})


def balancing_weights(records: Sequence[Record], power: float = 1) -> NDArray[np.float64]:
    """Weights with a mean of 1, which are inverse to the size of each image's rarest class. No class is one too."""
    classes = [record.image_classes or ("",) for record in records]
    counts = Counter(name for names in classes for name in names)
    weights = np.array([min(counts[name] for name in names) for names in classes], np.float64) ** -power
    return weights / weights.mean()


def max_useful_size(records: Sequence[Record]) -> int:
    sides = [max(record.width, record.height) for record in records if record.width]
    return max(_MIN_SIDE, 2 * int(statistics.median(sides))) if sides else 4096


def rare_class_warnings(things: str, classes: Sequence[str], counts: Mapping[str, int]) -> list[str]:
    few = [f"'{name}' ({counts.get(name, 0)})" for name in classes if counts.get(name, 0) < _MIN_EXAMPLES]
    more = f" and {len(few) - 5} more" if len(few) > 5 else ""
    return [f"Too few training {things} to learn well: {', '.join(few[:5])}{more}."] if few else []
