"""The interface of a quick model: a small head that is fitted in seconds, on cached features of a frozen backbone."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.datasets.proposals import Proposal
from lenscast.labelling.features import FrozenFeatures
from lenscast.labels.records import Record


class Prediction(NamedTuple):
    record: Record
    answer: dict[str, Any]  # as `predict` gives it
    embedding: NDArray[np.float16]


class QuickModel(ABC):
    features: FrozenFeatures

    @abstractmethod
    def predict(self, records: Sequence[Record]) -> Iterator[Prediction]:
        """An image that the model was fitted on gets an out-of-fold answer."""

    @abstractmethod
    def disagreements(self, record: Record, answer: dict[str, Any]) -> list[Proposal]:
        """Where the answer makes it probable that a labelled image's labels are wrong."""


def by_class_in_turn(records: Sequence[Record]) -> list[Record]:
    """The records, taking from each class in turn, so that the first few have them all.

    Within a class they are ordered by content, so that a few more labels change little of the selection.
    """
    counts, by_rarest = Counter(name for record in records for name in _classes(record)), defaultdict(list)
    for record in sorted(records, key=lambda record: record.digest or b""):
        by_rarest[min((counts[name], name) for name in _classes(record))].append(record)
    turns = zip_longest(*(by_rarest[key] for key in sorted(by_rarest)))
    return [record for record in chain.from_iterable(turns) if record]


def _classes(record: Record) -> set[str]:
    """'' stands for an image with nothing in it."""
    return (set(record.mask.areas or ()) if record.mask else record.classes) or {""}
