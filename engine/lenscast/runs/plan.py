"""What was chosen for a run where its config was silent. It is saved, so that a resumed run chooses the same."""

from pydantic import BaseModel


class FineTuning(BaseModel):
    steps: int  # with a time budget, a first guess that the loop corrects
    trainable: float
    lr: float
    chain: str
    validate_every: int  # steps


class Plan(BaseModel):
    backbone: str
    image_size: int | None = None
    precision: str
    batch_size: int  # for each process
    fitted: bool = False  # the head is fitted on frozen features first
    gflop: float = 0  # of one forward pass over one sample
    val_samples: int = 0  # a time budget may not allow them all
    fine_tuning: FineTuning | None = None  # settled once the head has been fitted
