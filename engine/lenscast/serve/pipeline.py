"""A loaded graph of ops that answers requests."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.image_pages import require_single_page
from lenscast.core.images import read_native, to_rgb
from lenscast.core.intensity_range import Intensity
from lenscast.runtime.drawing import draw_answer
from lenscast.runtime.model import Input
from lenscast.serve.apply_model import Runner
from lenscast.serve.context import OpError, RequestContext, RequestError
from lenscast.serve.definition import Definition
from lenscast.serve.graph import PipelineNode, step_error, validate
from lenscast.serve.ops.models import bundle_of, is_onnx_file
from lenscast.serve.state import AnswerDict, RequestState, content_of, merge_branches

_MAX_TRACED_CROPS = 48
_log = logging.getLogger("lenscast.serve")


class Pipeline:
    """Runs several models as one. Threads may share an instance, and then share its batches.

    Python ops run only if their files have been trusted, or with `trust`.
    """

    def __init__(self, source: str | PathLike[str] | Definition, *, trust: bool = False) -> None:
        self.definition = source if isinstance(source, Definition) else Definition.load(source)
        self.nodes = validate(self.definition)
        if not trust:
            _require_trust(self.definition)
        self._runners = list(map(_build_runner, self.nodes))
        steps = [node.step for node in self.nodes if node.step.model and not is_onnx_file(node.step.model)]
        self.signatures = [bundle_of(step).manifest for step in steps]

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def takes_rows(self) -> bool:
        return self.nodes[0].input_schema.kind == "row"

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for signature in self.signatures for name in signature.classes))

    @property
    def skeleton(self) -> list[list[int]]:
        """The bones that are drawn between keypoints: those of the last model that finds any."""
        return next((each.details.skeleton for each in reversed(self.signatures) if each.details.points), [])

    @property
    def intensity(self) -> Intensity | None:
        """The first model's range for high bit-depth pixels, which is used to display an image."""
        return next((getattr(signature.input, "intensity", None) for signature in self.signatures), None)

    def predict(self, item: Input, threshold: float | None = None) -> AnswerDict:
        """Return the answer for an image or a row, in the upright image's pixels. `threshold` applies to all models."""
        return self.answer(item, RequestContext(threshold))

    def answer(self, item: Input, context: RequestContext) -> AnswerDict:
        *_, last = self.stages(item, context)
        return last.answer()

    def stages(self, item: Input, context: RequestContext) -> Iterator[RequestState]:
        """Yield each node's output, and record its time in `context`."""
        if isinstance(item, dict) != self.takes_rows:
            raise RequestError(f"This pipeline takes {'a row of a table' if self.takes_rows else 'an image'}.")
        context.intensity = self.intensity
        start = RequestState.of(item if isinstance(item, dict) else self._prepare_pixels(read_native(item)))
        if not isinstance(item, dict):
            require_single_page(item)
        outputs: dict[str, RequestState] = {}
        for node, run in zip(self.nodes, self._runners, strict=True):
            context.check_deadline()
            name, started = node.step.name, time.perf_counter()
            try:
                outputs[name] = run(merge_branches([outputs[each] for each in node.step.after] or [start]), context)
            except RequestError:
                raise
            except (Exception, SystemExit) as error:
                cause = str(error) if isinstance(error, LenscastError) else f"{type(error).__name__}: {error}"
                raise OpError(f"The op '{name}' failed: {cause}", name) from error
            ms = 1000 * (time.perf_counter() - started)
            context.times_ms[name] = round(context.times_ms.get(name, 0) + ms, 3)  # a request may hold several images
            _log.debug("%s took %.1f ms", name, ms)
            yield outputs[name]

    def _prepare_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Convert to RGB, unless a model has its own intensity range. Then keep the depth, in a type OpenCV warps."""
        has_range = any(getattr(signature.input, "intensity", None) for signature in self.signatures)
        deep = pixels.dtype.kind in "uif" and pixels.dtype != np.uint8 and pixels.ndim in (2, 3) and pixels.size
        if not (has_range and deep):
            return to_rgb(pixels)  # before cropping, or a dark crop would seem to have fewer bits
        return pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32)


@dataclass(frozen=True)
class OpTrace:
    name: str
    op: str
    ms: float
    answer: AnswerDict  # the answer so far
    image: NDArray[np.uint8] | None  # RGB, with the answer drawn on it; None for a row of a table
    crops: list[NDArray[np.uint8]]  # at most _MAX_TRACED_CROPS of them


def trace(pipeline: Pipeline, item: Input) -> list[OpTrace]:
    """Run one request, and return each op's result for display."""
    context, classes, intensity = RequestContext(), pipeline.classes, pipeline.intensity
    outputs = list(pipeline.stages(item, context))  # drawing between ops would inflate their times
    stages = []
    for (step, _, _, schema), state in zip(pipeline.nodes, outputs, strict=True):
        answer, image = state.answer(), None
        if not pipeline.takes_rows:
            image = np.asarray(draw_answer(to_rgb(state.image, intensity), answer, classes, pipeline.skeleton))
        items = state.lists[schema.list_name][:_MAX_TRACED_CROPS] if schema.kind == "crops" else []
        crops = [to_rgb(content_of(crop), intensity) for crop in items]
        stages.append(OpTrace(step.name, step.op, context.times_ms[step.name], answer, image, crops))
    return stages


def _build_runner(node: PipelineNode) -> Runner:
    try:
        return node.op.build(node.step, node.input_schema)
    except LenscastError as error:
        raise step_error(node.step, error) from error


def _require_trust(definition: Definition) -> None:
    if files := definition.code_files():
        from lenscast.project.trust import NotTrusted, is_script_trusted

        if unknown := [str(path) for path in files if not is_script_trusted(path)]:
            raise NotTrusted(
                f"The pipeline's own Python code ({', '.join(unknown)}) is new or has changed, and runs only once "
                "you trust it. Read the code, then run `lenscast trust` on the pipeline's file."
            )
