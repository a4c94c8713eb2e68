"""The events that a training process writes to `events.jsonl`, one JSON object on each line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

Status = Literal["finished", "stopped", "failed"]
StepNumber = Annotated[int, Field(ge=0, lt=2**53)]  # curves hold it in 64 bits, and as a float


class _Event(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")
    seconds: float = 0  # of training so far, over all resumes


class Started(_Event):
    """Sent at the start and at each resume; steps after `step` that were logged before are void."""

    kind: Literal["started"] = "started"
    step: StepNumber = 0
    device: str  # in words
    precision: str
    backbone: str
    image_size: int | None
    metric: str  # the key of `Validated.metrics` that is shown first
    higher_is_better: bool
    train_samples: int
    val_samples: int


class Working(_Event):
    """Reports the current activity, a few times a second."""

    kind: Literal["working"] = "working"
    message: str
    fraction: float | None = None  # of the stage; with a time budget, of the whole run
    seconds_left: float | None = None
    images_per_s: float | None = None
    waiting: float | None = None  # share of the time that the network spends waiting for data


class Stepped(_Event):
    """Reports the training loss. `step` keeps increasing across stages."""

    kind: Literal["stepped"] = "stepped"
    stage: str  # 'head', 'detail' or 'fine-tune'
    step: StepNumber
    loss: float
    lr: float


class Validated(_Event):
    kind: Literal["validated"] = "validated"
    stage: str
    step: StepNumber
    loss: float
    metrics: dict[str, float]
    best: bool  # these weights are now the run's model


class Notice(_Event):
    """Something that the user should know, such as a smaller batch after running out of memory."""

    kind: Literal["notice"] = "notice"
    message: str


class Ended(_Event):
    kind: Literal["ended"] = "ended"
    status: Status
    message: str = ""
    details: str = ""  # a traceback, when the fault is the program's


Event = Started | Working | Stepped | Validated | Notice | Ended
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])


class EventReader:
    """Reads a log that may still be growing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def read(self) -> Iterator[Event]:
        """Yield the events that were added since the last call."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._offset += len(line)
                try:
                    yield _EVENT.validate_json(line)
                except ValidationError:
                    continue  # cut off by a kill or a full disk


def format_event(event: Event) -> str | None:
    """Format an event as a log line. Return None for frequent events that are not logged."""
    match event:
        case Started():
            size = f" at {event.image_size} px" if event.image_size else ""
            counts = f"{event.train_samples:,} samples to train on and {event.val_samples:,} to validate on"
            return f"{event.backbone}{size}, {event.precision} on {event.device}; {counts}"
        case Validated():
            figures = ", ".join(f"{name} {value:.5g}" for name, value in event.metrics.items())
            return f"{event.stage}, step {event.step}: {figures}{' (best)' if event.best else ''}"
        case Notice():
            return event.message
        case Ended():
            return f"{event.status.capitalize()}. {event.message}\n{event.details}".strip()
    return None
