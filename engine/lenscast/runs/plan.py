"""What was chosen for a run where its config was silent. It is saved, so that a resumed run chooses the same."""

from pydantic import BaseModel


class FineTuning(BaseModel):
    steps: int  # with a time budget, a first guess that the loop corrects
    trainable: float
    lr: float
    chain: str
    validate_every: int  # steps
    pretrained: bool = True


class Plan(BaseModel):
    backbone: str
    image_size: int | None = None
    precision: str
    batch_size: int  # for each process
    processes: int = 1  # that it began with; a step stays as large if it is resumed with fewer or more
    fitted: bool = False  # the head is fitted on frozen features first
    gflop: float = 0  # of one forward pass over one sample
    val_samples: int = 0  # of very many, or with a time budget, only some
    fine_tuning: FineTuning | None = None  # settled once the head has been fitted
