"""What the Serve page has a worker process do. It loads no Qt."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.images import resize
from lenscast.core.progress import Progress
from lenscast.serve import Client
from lenscast.serve.call import StepError
from lenscast.serve.definition import Definition
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.tracing import Stage, trace
from lenscast_ui.serve.calls import Example

CALLERS, SECONDS = 4, 10
_PICTURE, _CROP = 1400, 600  # the longest sides, in pixels, that the window is given


class Outcome(NamedTuple):
    stages: list[Stage]
    faults: dict[str, str]  # by the op's name


def stages_of(definition: Definition, example: Example) -> Outcome:
    try:
        pipeline = Pipeline(definition)
        pipeline.predict(example)  # a runtime's first call is slower than any that a server's caller would see
        return Outcome(list(map(_lightened, trace(pipeline, example))), {})
    except StepError as error:
        return Outcome([], {error.step: str(error)})


def send_requests(url: str, example: Example, progress: Progress) -> None:
    """Keep the server busy for a while."""
    body, began = example.read_bytes() if isinstance(example, Path) else example, time.monotonic()

    def call(_: int) -> None:
        with Client(url) as client:
            while (spent := time.monotonic() - began) < SECONDS:
                client.predict(body)
                progress("Sending", round(spent * 1000), SECONDS * 1000)

    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(call, range(CALLERS)))


def _lightened(stage: Stage) -> Stage:
    picture = None if stage.picture is None else _within(stage.picture, _PICTURE)
    return replace(stage, picture=picture, crops=[_within(crop, _CROP) for crop in stage.crops])


def _within(pixels: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    height, width = pixels.shape[:2]
    scale = min(1, side / max(height, width))
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))
