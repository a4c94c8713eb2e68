"""The samples that an export is calibrated on and checked on. Those of the test split are never among them."""

from collections.abc import Sequence
from dataclasses import dataclass

from lenscast.cast.tolerances import COMPARED
from lenscast.datasets.loading.sampler import mixed
from lenscast.datasets.old_names import under_old_names
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.trained_on import TrainedOn


@dataclass
class Samples:
    train: Sequence[Record]  # with those of the validation split that the model has learnt from
    val: Sequence[Record]  # only those that it has not
    unlabelled: Sequence[Record]
    left_out: int  # how many of the validation split it has learnt from
    learnt: TrainedOn | None

    @classmethod
    def of(cls, project: Project, classes: list[str], decoder: Decoder, learnt: TrainedOn | None) -> "Samples":
        """`classes` are named as the model knows them."""
        records = [each for each in under_old_names(project, classes, project.index.records()) if each.split != "test"]
        train, val = (
            [each for each in records if each.split == split and decoder.can_score(each)] for split in ("train", "val")
        )
        unseen = learnt.unseen(val) if learnt and val else val
        ids = {record.id for record in unseen}
        seen = [record for record in val if record.id not in ids]
        return cls(train + seen, unseen, [each for each in records if not decoder.is_labelled(each)], len(seen), learnt)

    @property
    def scored(self) -> Sequence[Record]:
        """Those that give the metrics."""
        return self.val or self.train

    @property
    def calibrating(self) -> Sequence[Record]:
        return self.train or self.val

    def further(self) -> list[list[Record]]:
        """Training samples and unlabelled ones, to make up for few scored: what rounding does shows only on many."""
        room, train = max(0, COMPARED - len(self.scored)), self.train if self.val else []
        unlabelled = _some(self.unlabelled, max(room // 2, room - len(train)))
        return [group for group in (_some(train, room - len(unlabelled)), unlabelled) if group]


def _some(records: Sequence[Record], count: int) -> list[Record]:
    """From the end of the order whose start calibrates."""
    return [records[at] for at in mixed(len(records))[::-1][:count]]
