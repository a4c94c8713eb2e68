"""One type for each kind of answer. `to_dict` gives the documented JSON, which leaves out fields that are None."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .verdict import Verdict

INSTANCE_KEYS = "objects", "regions", "lines", "codes"
"""The keys under which an answer lists instances."""

MAP_KEYS = "mask", "heat"
"""The keys under which an answer has a byte for each pixel."""

UNFAMILIAR = Verdict("fail", "The picture is unfamiliar", "unfamiliar")


@dataclass(kw_only=True)
class Instance:
    """An object, a region of a mask or a line of text, in pixels of the upright image."""

    label: str | None = None
    score: float | None = None
    area: int | None = None
    box: list[float] | None = None  # x1, y1, x2, y2
    points: list[list[float]] | None = None  # keypoints, each x, y
    point_scores: list[float] | None = None  # the confidence that each keypoint is visible
    polygons: list[list[float]] | None = None  # each outline and then its holes, each x1, y1, x2, y2, ...
    polygon: list[list[float]] | None = None  # corners, each x, y
    angle: float | None = None  # of a rotated box's first side, which is a long one: degrees, clockwise on the screen
    text: str | None = None
    text_score: float | None = None  # the recogniser's, where `score` is the detector's

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Instance":
        return cls(**{field.name: values.get(field.name) for field in fields(cls)})

    def to_dict(self) -> dict[str, Any]:
        return _present_fields(self)


@dataclass(kw_only=True)
class Answer:
    passes: bool | None = None  # only from a model that inspects
    verdict: str | None = None  # pass, fail or review
    reason: str | None = None  # why it does not pass, in words
    cause: str | None = None  # the same in a word or two, for counting
    unfamiliar: bool | None = None  # None from a model that cannot tell

    def set_verdict(self, verdict: Verdict) -> None:
        self.reason = self.cause = None
        vars(self).update(verdict.to_dict())

    def mark_unfamiliar(self) -> None:
        """Whatever the model found in an unfamiliar picture, it does not pass."""
        self.unfamiliar = True
        if self.passes is not None:
            self.set_verdict(UNFAMILIAR)

    def to_dict(self) -> dict[str, Any]:
        values = _present_fields(self)
        values |= {field.name: values.pop(field.name) for field in fields(Answer) if field.name in values}  # last
        return values | {key: [item.to_dict() for item in values[key]] for key in INSTANCE_KEYS if key in values}


@dataclass(kw_only=True)
class ClassAnswer(Answer):
    label: str
    score: float
    confident: bool | None = None  # only if a threshold was given
    scores: dict[str, float]


@dataclass(kw_only=True)
class LabelsAnswer(Answer):
    label: str | None = None  # this, `score` and `confident` come only from a head of version 1
    score: float | None = None
    labels: list[str]
    confident: bool | None = None
    scores: dict[str, float]


@dataclass(kw_only=True)
class ObjectsAnswer(Answer):
    objects: list[Instance]


@dataclass(kw_only=True)
class MaskAnswer(Answer):
    mask: NDArray[np.uint8]  # each pixel's class index
    areas: dict[str, int]
    regions: list[Instance]
    truncated: bool | None = None  # True if there are more regions than are listed


@dataclass(kw_only=True)
class LinesAnswer(Answer):
    lines: list[Instance]

    def to_dict(self) -> dict[str, Any]:
        """A line has its `text` key even before it has been read."""
        lines = [{"polygon": line.polygon, "text": None} | line.to_dict() for line in self.lines]
        return super().to_dict() | {"lines": lines}


@dataclass(kw_only=True)
class TextAnswer(Answer):
    text: str
    score: float
    confident: bool | None = None


@dataclass(kw_only=True)
class ValueAnswer(Answer):
    value: float | None  # None if the network gave no finite number

    def to_dict(self) -> dict[str, Any]:
        return {"value": self.value} | super().to_dict()


def instance_lists(answer: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Gives an answer's lists of instances. A user's op may give `codes` of its own, which have no place."""
    lists = {key: answer[key] for key in INSTANCE_KEYS if isinstance(answer.get(key), list)}
    return {
        key: items
        for key, items in lists.items()
        if key != "codes" or all(isinstance(item, dict) and "polygon" in item for item in items)
    }


def instances_in(answer: Mapping[str, Any]) -> list[Instance]:
    """Reads the instances back from an answer's JSON, which in a pipeline may hold several kinds of answer."""
    return [Instance.from_dict(item) for items in instance_lists(answer).values() for item in items]


def _present_fields(value: Instance | Answer) -> dict[str, Any]:
    return {name: field for name, field in vars(value).items() if field is not None}
