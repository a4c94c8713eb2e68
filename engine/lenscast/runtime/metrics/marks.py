"""What an answer says of places in its picture, in one form whichever task gave it."""

from typing import Any

import numpy as np

from lenscast.runtime.metrics.evaluation import Mark


def marks_of(answer: dict[str, Any]) -> list[Mark]:
    """Its regions, objects and lines. One that was read is labelled with its text."""
    return [_mark(item) for key in ("regions", "objects", "lines") for item in answer.get(key, ())]


def _mark(item: dict[str, Any]) -> Mark:
    label = ": ".join(str(item[key]) for key in ("label", "text") if item.get(key))
    if "polygon" not in item:
        polygons, points = item.get("polygons", []), item.get("points", [])
        return Mark(label=label, box=item["box"], polygons=polygons, points=points, score=item.get("score"))
    corners = np.reshape(item["polygon"], (-1, 2))
    box = [*corners.min(0), *corners.max(0)]
    return Mark(label=label, box=box, polygons=[corners.ravel().tolist()], score=item.get("score"))
