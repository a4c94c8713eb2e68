"""What was chosen for a run where its config was silent. It is saved, so that a resumed run chooses the same."""

from pydantic import BaseModel


class FineTuning(BaseModel):
    steps: int  # with a time budget, a first guess that the loop corrects
    trainable: float
    lr: float
    chain: str
    validate_every: int  # steps
    pretrained: bool = True
    optimizer: str = "adamw"
    head_lr: float | None = None  # of a head that is trained in steps
    views: int = 0  # augmented pictures of each sample, whose frozen features are kept; 0 draws new ones for ever
    samples: int | None = None  # how many of the training samples there is time for, if not all
    share: float = 1  # of a time budget, by which it ends


class Plan(BaseModel):
    backbone: str
    image_size: int | None = None
    precision: str
    batch_size: int  # for each process
    processes: int = 1  # that it began with; a step stays as large if it is resumed with fewer or more
    fitted: bool = False  # the head is fitted on frozen features first
    gflop: float = 0  # of one forward pass over one sample
    head_gflop: float = 0  # the same for a head that is trained in steps
    maps_mb: float = 0  # of one sample's feature maps, as they are kept
    speed: float = 0  # GFLOP a second, measured only for a time budget
    crop: tuple[int, int] | None = None  # the width and height that a step learns from, if not the whole input
    seen: float = 1  # the share of an input's area that a step usually pays for
    val_samples: int = 0  # of very many, or with a time budget, only some
    head_training: FineTuning | None = None  # on frozen features, for a head that cannot be fitted at once
    fine_tuning: FineTuning | None = None  # settled once the head has been fitted

    @property
    def stages(self) -> dict[str, FineTuning]:
        """Those that are taken in steps and can be resumed, in order, by the name that their events bear."""
        stages = {"head": self.head_training, "fine-tune": self.fine_tuning}
        return {name: stage for name, stage in stages.items() if stage}
