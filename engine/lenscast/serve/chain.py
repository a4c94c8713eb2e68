"""The pipeline that `--model` and `--op` describe: bundles in a row."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.serve.bundles import bundle_at
from lenscast.serve.definition import Definition, Step, unused_name
from lenscast.serve.ops import OPS


def chain(bundles: Sequence[str | PathLike[str]], ops: Sequence[str] = ()) -> Definition:
    """Each bundle's task is its op, unless `ops` are named. Crops and the reading order of text are implied."""
    waiting = [bundle_at(folder) for folder in bundles]
    ops = ops or [bundle.manifest.task for bundle in waiting]
    with_model = [op for op in ops if op not in OPS or OPS[op].uses_model == "always"]
    if len(with_model) != len(waiting):
        raise LenscastError(f"Name one op for each model: there are {len(waiting)} models and {len(with_model)} ops.")
    steps: list[Step] = []

    def add(op: str, model: Path | None = None, **settings: Any) -> None:
        after = [step.name for step in steps[-1:]]
        steps.append(Step(name=unused_name(op, steps), op=op, after=after, model=model, settings=settings))

    uncropped, reader = False, None
    for op in ops:
        if op not in with_model:
            add(op)
            uncropped &= op != "crop"
            continue
        if uncropped:
            add("crop")
        bundle = waiting.pop(0)
        add(op, bundle.source)
        uncropped = op in ("detect", "segment", "text-detect")
        reader = bundle if op == "text-recognize" else reader
    if reader and "text-detect" in ops and "reading-order" not in ops:
        add("reading-order", right_to_left=bool(reader.manifest.details.get("right_to_left")))
    return Definition(steps=steps)
