"""What was chosen for a run where its config was silent. It is saved, so that a resumed run chooses the same."""

from pydantic import BaseModel


class Plan(BaseModel):
    backbone: str
    image_size: int | None = None
    precision: str
    batch_size: int  # for each process
    head_samples: int  # training samples whose frozen features the head is fitted on; 0 skips that stage
    val_samples: int
    gflops: float  # of one forward pass over one sample
    budget: float  # GFLOP that the preset allows for fine-tuning
    # The rest is settled once the head has been fitted.
    steps: int | None = None
    trainable: float = 1
    lr: float = 0
    chain: str = ""
