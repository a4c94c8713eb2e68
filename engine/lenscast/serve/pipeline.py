"""A graph of ops, loaded and ready to answer."""

import logging
import time
from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.images import Intensity, read_native, require_single_page, to_rgb
from lenscast.runtime.model import Input
from lenscast.serve.apply_model import Runner
from lenscast.serve.call import Call, OpFailed, Refusal
from lenscast.serve.definition import Definition
from lenscast.serve.findings import Answer, Findings, merged
from lenscast.serve.graph import Node, check, fault_in
from lenscast.serve.ops.models import bundle_of, is_onnx_file

_log = logging.getLogger("lenscast.serve")


class Pipeline:
    """Several models as one. Threads may share it, and then share its batches.

    Ops in Python run only if their files have been trusted, or with `trust`.
    """

    def __init__(self, source: str | PathLike[str] | Definition, *, trust: bool = False) -> None:
        self.definition = source if isinstance(source, Definition) else Definition.load(source)
        self.nodes = check(self.definition)
        if not trust:
            _require_trust(self.definition)
        self._runners = list(map(_started, self.nodes))
        steps = [node.step for node in self.nodes if node.step.model and not is_onnx_file(node.step.model)]
        self.signatures = [bundle_of(step).manifest for step in steps]

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def takes_rows(self) -> bool:
        return self.nodes[0].inflow.kind == "row"

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for signature in self.signatures for name in signature.classes))

    @property
    def intensity(self) -> Intensity | None:
        """The first model's range for deep samples, by which a picture is shown."""
        return next((getattr(signature.input, "intensity", None) for signature in self.signatures), None)

    def predict(self, item: Input, threshold: float | None = None) -> Answer:
        """The answer for one image or row, in the upright image's pixels. `threshold` replaces every model's own."""
        return self.answer(item, Call(threshold))

    def answer(self, item: Input, call: Call) -> Answer:
        *_, last = self.stages(item, call)
        return last.answer()

    def stages(self, item: Input, call: Call) -> Iterator[Findings]:
        """Each node's output. Its time is noted in `call`."""
        if isinstance(item, dict) != self.takes_rows:
            raise Refusal(f"This pipeline takes {'a row of a table' if self.takes_rows else 'an image'}.")
        call.intensity = self.intensity
        start = Findings.of(item if isinstance(item, dict) else self._workable(read_native(item)))
        if not isinstance(item, dict):
            require_single_page(item)
        outputs: dict[str, Findings] = {}
        for node, run in zip(self.nodes, self._runners, strict=True):
            call.check_time()
            name, began = node.step.name, time.perf_counter()
            try:
                outputs[name] = run(merged([outputs[each] for each in node.step.after] or [start]), call)
            except Refusal:
                raise
            except (Exception, SystemExit) as error:
                cause = str(error) if isinstance(error, LenscastError) else f"{type(error).__name__}: {error}"
                raise OpFailed(f"The op '{name}' failed: {cause}", name) from error
            ms = 1000 * (time.perf_counter() - began)
            call.times_ms[name] = round(call.times_ms.get(name, 0) + ms, 3)  # a call may bring several pictures
            _log.debug("%s took %.1f ms", name, ms)
            yield outputs[name]

    def _workable(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """RGB; but if a model has its own range for deep samples they are kept, in a type that OpenCV can warp."""
        ranged = any(getattr(signature.input, "intensity", None) for signature in self.signatures)
        deep = pixels.dtype.kind in "uif" and pixels.dtype != np.uint8 and pixels.ndim in (2, 3) and pixels.size
        if not (ranged and deep):
            return to_rgb(pixels)  # whole, so that a dark crop is not taken for a picture of fewer bits
        return pixels if pixels.dtype == np.uint16 else pixels.astype(np.float32)


def _started(node: Node) -> Runner:
    try:
        return node.op.start(node.step, node.inflow)
    except LenscastError as error:
        raise fault_in(node.step, error) from error


def _require_trust(definition: Definition) -> None:
    if files := definition.code_files():
        from lenscast.project.trust import NotTrusted, vouches_for

        if unknown := [str(path) for path in files if not vouches_for(path)]:
            raise NotTrusted(
                f"The pipeline's own Python code ({', '.join(unknown)}) is new or has changed, and runs only once "
                "you trust it. Read the code, then run `lenscast trust` on the pipeline's file."
            )
