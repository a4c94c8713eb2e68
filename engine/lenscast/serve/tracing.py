"""One request, stage by stage, for a person to look at."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.core.images import to_rgb
from lenscast.runtime.drawing import draw_answer
from lenscast.runtime.model import Input
from lenscast.serve.call import Call
from lenscast.serve.findings import Answer, content_of
from lenscast.serve.pipeline import Pipeline

_MOST_CROPS = 48


@dataclass(frozen=True)
class Stage:
    name: str
    op: str
    ms: float
    answer: Answer  # all that is known after it
    picture: NDArray[np.uint8] | None  # RGB, with the answer drawn on it; None for a row of a table
    crops: list[NDArray[np.uint8]]  # the first of those that it passes on


def trace(pipeline: Pipeline, item: Input) -> list[Stage]:
    call, classes, intensity = Call(), pipeline.classes, pipeline.intensity
    outputs = list(pipeline.stages(item, call))  # drawing in between would chill the caches, and swell the times
    stages = []
    for (step, _, _, flow), findings in zip(pipeline.nodes, outputs, strict=True):
        answer, picture = findings.answer(), None
        if not pipeline.takes_rows:
            picture = np.asarray(draw_answer(to_rgb(findings.picture, intensity), answer, classes))
        items = findings.lists[flow.items][:_MOST_CROPS] if flow.kind == "crops" else []
        crops = [to_rgb(content_of(crop), intensity) for crop in items]
        stages.append(Stage(step.name, step.op, call.times_ms[step.name], answer, picture, crops))
    return stages
