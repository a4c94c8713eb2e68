"""One image's result on the line, and the counts of all results."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any

import numpy as np
from pydantic_core import to_json

from lenscast.runtime.decoders.answers import instance_lists
from lenscast.runtime.decoders.multi_label import label_of
from lenscast.runtime.decoders.verdict import Verdict
from lenscast.runtime.frame_sources import Frame
from lenscast.serve.state import AnswerDict


class Fault(IntEnum):
    """Why an inspection has no answer. The numbers are those that a PLC reads."""

    NONE = 0
    UNREADABLE_IMAGE = 1
    SOURCE_LOST = 2
    TIMEOUT = 3
    FAILED_OP = 4
    NO_IMAGE = 5
    NOT_READY = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class Inspection:
    number: int  # from 1, and on from the last row of the records
    frame: Frame
    model: str  # its checksum
    answer: AnswerDict = field(default_factory=dict)
    skeleton: list[list[int]] = field(default_factory=list)  # of the model, to draw the answer's keypoints
    fault: Fault = Fault.NONE
    error: str = ""
    ms: float = 0
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())

    @property
    def unfamiliar(self) -> bool:
        return bool(self.answer.get("unfamiliar"))

    @property
    def verdict(self) -> Verdict | None:
        """None if the model neither passes nor rejects this image."""
        if self.fault:
            return Verdict("fail", self.error, self.fault.name.lower().replace("_", " "))
        if self.unfamiliar and self.answer.get("passes", True):
            return Verdict("fail", "The image is unlike those that the model was trained on", "unfamiliar")
        return Verdict.from_dict(self.answer) if "passes" in self.answer else None

    @property
    def passes(self) -> bool | None:
        return verdict.result == "pass" if (verdict := self.verdict) else None

    @property
    def text(self) -> str:
        """The verdict with its reason, or else what the model has found."""
        if verdict := self.verdict:
            return verdict.text
        found = [f"{len(items)} {key}" for key, items in instance_lists(self.answer).items()]
        words = label_of(self.answer), self.answer.get("text"), self.answer.get("code")
        return ", ".join([*map(str, filter(None, words)), *found])

    def summary(self) -> dict[str, Any]:
        """The values that a row of the records and a message have in common."""
        verdict = self.verdict
        return {
            "time": self.time.isoformat(timespec="milliseconds"),
            "number": self.number,
            "file": self.frame.file.encode(errors="backslashreplace").decode(),
            "frame": self.frame.number,
            "passes": self.passes,
            "verdict": "error" if self.fault else verdict and verdict.result,
            "cause": verdict and verdict.cause,
            "reasons": verdict and verdict.reason,
            "unfamiliar": self.unfamiliar,
            "ms": round(self.ms, 2),
            "model": self.model,
        }

    def to_json(self) -> bytes:
        """The summary with the answer, but without its masks and heat maps."""
        return plain_json(self.summary() | {"answer": self.answer})


@dataclass(slots=True)
class Counts:
    """`rejected` includes the unfamiliar images and those for review, but not the errors."""

    pictures: int = 0
    passed: int = 0
    rejected: int = 0
    unfamiliar: int = 0
    errors: int = 0
    dropped: int = 0

    def add(self, inspection: Inspection) -> None:
        passes = inspection.passes
        self.pictures += 1
        self.passed += passes is True
        self.rejected += passes is False and not inspection.fault
        self.unfamiliar += inspection.unfamiliar
        self.errors += bool(inspection.fault)


@dataclass(frozen=True, slots=True)
class Status:
    """What may change between inspections."""

    connected: bool  # to the source
    model: str
    drift: tuple[str, ...] = ()  # sentences
    problems: tuple[str, ...] = ()  # sentences, about a full disk, the broker, or a model that was not taken


def plain_json(values: dict[str, Any]) -> bytes:
    return to_json(_plain(values), inf_nan_mode="null", fallback=str)


def _plain(value: Any) -> Any:
    """Leave out arrays, which each crop may have too, and escape the bytes of names that are not UTF-8."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items() if not isinstance(item, np.ndarray)}
    if isinstance(value, list | tuple):
        return value if value and isinstance(value[0], float) else list(map(_plain, value))
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
