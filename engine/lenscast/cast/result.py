"""What an export found."""

from typing import Literal

from pydantic import BaseModel


class Exported(BaseModel):
    target: str
    precision: str
    path: str  # the bundle's folder
    run: str = ""  # the name of the run that it was made from
    status: Literal["verified", "converted", "failed"]
    message: str  # the verdict in plain words
    samples: int = 0  # that went through the real runtime, or its stand-in, from their files
    split: Literal["val", "train"] = "val"  # of those samples; train where no validation sample can be scored
    max_abs_diff: float | None = None  # of raw outputs, against the checkpoint
    relative_error: float | None = None  # the RMS of those differences, over the spread of the checkpoint's outputs
    tolerance: float | None = None  # for fp32 the largest max_abs_diff allowed, else the largest relative_error
    agreement: float | None = None  # share of samples, or of tiles, with the checkpoint's answer
    metric: str = ""  # the one of `metrics` that decides
    metrics: dict[str, float] = {}
    checkpoint_metrics: dict[str, float] = {}
    float_layers: list[str] = []  # INT8: the sensitive layers that had to stay in float
    latency_ms: float | None = None  # median from file to answer, one at a time; None where it cannot run here
    bytes: int = 0  # of the model's files
    provider: str = ""  # what really ran it, such as CPUExecutionProvider
    computer: str = ""  # where the latency was measured
