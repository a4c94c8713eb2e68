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
    samples: int = 0  # validation samples that went through the real runtime from their files
    max_abs_diff: float | None = None  # of raw outputs, against the checkpoint
    agreement: float | None = None  # share of samples with the checkpoint's answer
    metrics: dict[str, float] = {}
    checkpoint_metrics: dict[str, float] = {}
    latency_ms: float | None = None  # median from file to answer, one at a time
    bytes: int = 0
    provider: str = ""  # what really ran it, such as CPUExecutionProvider
    computer: str = ""  # where the latency was measured
