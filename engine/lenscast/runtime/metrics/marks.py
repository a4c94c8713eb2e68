"""Turns the instances of an answer into marks, which can be drawn and listed whichever task gave them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lenscast.runtime.decoders.answers import Instance, instances_in
from lenscast.runtime.metrics.evaluation import Mark


def marks_of(answer: Mapping[str, Any]) -> list[Mark]:
    return list(map(instance_mark, instances_in(answer)))


def instance_mark(instance: Instance) -> Mark:
    """An instance whose text has been read is labelled with it."""
    label = ": ".join(str(part) for part in (instance.label, instance.text) if part)
    box, polygons = instance.box or [], instance.polygons or []
    if instance.polygon is not None:
        corners = np.reshape(instance.polygon, (-1, 2))
        box, polygons = [*corners.min(0), *corners.max(0)], [corners.ravel().tolist()]
    return Mark(label=label, box=box, polygons=polygons, points=instance.points or [], score=instance.score)
