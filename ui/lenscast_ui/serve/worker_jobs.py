"""The jobs that the Serve page runs in a worker process. This module does not import Qt."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.images import resize
from lenscast.core.progress import Progress
from lenscast.labels.sample import Value
from lenscast.serve import Client
from lenscast.serve.context import StepError
from lenscast.serve.definition import Definition
from lenscast.serve.pipeline import OpTrace, Pipeline, trace

Example = Path | dict[str, Value]
"""An image's file, or a row of a table."""


CALLERS, SECONDS = 4, 10
_MAX_IMAGE_SIDE, _MAX_CROP_SIDE = 1400, 600  # the longest sides, in pixels, that the window is given


class TraceResult(NamedTuple):
    stages: list[OpTrace]
    errors: dict[str, str]  # by the op's name


def trace_example(definition: Definition, example: Example) -> TraceResult:
    try:
        pipeline = Pipeline(definition)
        pipeline.predict(example)  # a runtime's first call is slower than any that a server's caller would see
        return TraceResult(list(map(_downscale_trace, trace(pipeline, example))), {})
    except StepError as error:
        return TraceResult([], {error.step: str(error)})


def send_requests(url: str, example: Example, progress: Progress) -> None:
    """Load-test the server for `SECONDS`."""
    body, started = example.read_bytes() if isinstance(example, Path) else example, time.perf_counter()

    def call(_: int) -> None:
        with Client(url) as client:
            while (spent := time.perf_counter() - started) < SECONDS:
                client.predict(body)
                progress("Sending", round(spent * 1000), SECONDS * 1000)

    with ThreadPoolExecutor(CALLERS) as callers:
        list(callers.map(call, range(CALLERS)))


def _downscale_trace(stage: OpTrace) -> OpTrace:
    image = None if stage.image is None else downscale(stage.image, _MAX_IMAGE_SIDE)
    return replace(stage, image=image, crops=[downscale(crop, _MAX_CROP_SIDE) for crop in stage.crops])


def downscale(pixels: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    height, width = pixels.shape[:2]
    scale = min(1, side / max(height, width))
    return resize(pixels, max(1, round(width * scale)), max(1, round(height * scale)))
