"""The choices made for a run where its config left them open. They are saved, so that a resumed run keeps them."""

from typing import Literal

from pydantic import BaseModel

StageName = Literal["head", "fine-tune"]
"""The stages that run in the training loop and can be resumed, as events and checkpoints name them."""


class StagePlan(BaseModel):
    steps: int  # with a time budget, this is an estimate that the loop corrects
    trainable: float  # the fraction of the backbone's layers that learn
    lr: float
    chain: str
    validate_every: int  # steps
    pretrained: bool = True
    optimizer: str = "adamw"
    head_lr: float | None = None  # if it differs from `lr`
    views: int = 0  # cached augmented views of each sample; with 0, every epoch has new ones
    samples: int | None = None  # the number of training samples used, if not all
    taught: int | None = None  # how many of them a teacher with pooled outputs sees, once each
    share: float = 1  # the stage ends when this fraction of a time budget is used


class Plan(BaseModel):
    backbone: str
    image_size: int | None = None
    blocks: int | None = None  # of the backbone that are kept, if not all
    precision: str
    batch_size: int  # for each process
    processes: int = 1  # at the start; the global batch size stays the same if the run is resumed with another number
    fitted: bool = False  # whether the head is fitted by linear probing first
    gflop: float = 0  # the cost of the backbone's forward pass for one sample
    head_gflop: float = 0  # the same for the head, if the recipe counts it
    maps_mb: float = 0  # the size of one sample's cached feature maps
    speed: float = 0  # GFLOP per second, measured only for a time budget
    crop: tuple[int, int] | None = None  # the width and height that a step trains on, if not the whole input
    seen: float = 1  # the fraction of an input's area that a step processes on average
    val_samples: int = 0  # the number of validation samples used
    head_training: StagePlan | None = None
    fine_tuning: StagePlan | None = None

    @property
    def stages(self) -> dict[StageName, StagePlan]:
        """The planned stages in order. There are none until the recipe has planned them."""
        stages: dict[StageName, StagePlan | None] = {"head": self.head_training, "fine-tune": self.fine_tuning}
        return {name: stage for name, stage in stages.items() if stage}

    def set_stages(self, stages: dict[StageName, StagePlan]) -> None:
        self.head_training, self.fine_tuning = stages.get("head"), stages.get("fine-tune")
