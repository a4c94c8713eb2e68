"""Builds the linear pipeline that `--model` and `--op` describe."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import TASKS, AnswerKind
from lenscast.runtime.bundle import Bundle
from lenscast.serve.bundles import open_bundle
from lenscast.serve.definition import Definition, PipelineStep, unused_name
from lenscast.serve.ops import OPS
from lenscast.serve.ops.models import MODEL_OPS


def chain(bundles: Sequence[str | PathLike[str]], ops: Sequence[str] = ()) -> Definition:
    """Each bundle's task is its op, unless `ops` are named. Crops and the reading order of text are implied."""
    remaining = [open_bundle(folder) for folder in bundles]
    ops = ops or [bundle.manifest.task for bundle in remaining]
    model_ops = [op for op in ops if op not in OPS or op in TASKS]
    if len(model_ops) != len(remaining):
        raise LenscastError(f"Name one op for each model: there are {len(remaining)} models and {len(model_ops)} ops.")
    steps: list[PipelineStep] = []

    def add(op: str, model: Path | None = None, **settings: Any) -> None:
        after = [step.name for step in steps[-1:]]
        steps.append(PipelineStep(name=unused_name(op, steps), op=op, after=after, model=model, settings=settings))

    needs_crop, recognizer = False, None
    for op in ops:
        if op not in model_ops:
            add(op)
            needs_crop &= op != "crop"
            continue
        if needs_crop:
            add("crop")
        bundle, kind = remaining.pop(0), answer_kind(op)
        own = bundle.recognizer()
        if own and any(TASKS[later.manifest.task].answer == AnswerKind.TEXT for later in remaining):
            add(op, bundle.source, read=False)  # the recogniser that was named takes its place
        else:
            add(op, bundle.source)
        needs_crop = bool(kind and MODEL_OPS[kind].outputs_for(()).list_name)
        recognizer = bundle if kind == AnswerKind.TEXT else own or recognizer
    if recognizer and AnswerKind.LINES in map(answer_kind, ops) and "reading-order" not in ops:
        add("reading-order", right_to_left=reads_right_to_left(recognizer))
    return Definition(steps=steps)


def answer_kind(op: str) -> AnswerKind | None:
    """Return the kind of answer of a task's op, or None for any other op."""
    return TASKS[op].answer if op in TASKS else None


def reads_right_to_left(recognizer: Bundle) -> bool:
    return recognizer.manifest.details.right_to_left
