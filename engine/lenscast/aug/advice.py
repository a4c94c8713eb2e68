"""Warnings about a chain that is likely to harm, from what its steps are and from what they did to some draws."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lenscast.aug.chain import Chain
from lenscast.aug.class_hints import SIDED, are_characters, words_in
from lenscast.aug.language.editing import node_at
from lenscast.aug.language.syntax import Path, Step
from lenscast.aug.op import ColourOp, GeometricOp, MixingOp, Op
from lenscast.aug.ops.colour import ColorJitter, Grey, Hue, Invert
from lenscast.aug.ops.conversions import RGB2BGR
from lenscast.aug.ops.crop import BoxCrop, Crop, ResizedCrop
from lenscast.aug.ops.geometry import FaceFlip, Flip, QuarterTurn, Rotate, VerticalFlip
from lenscast.aug.profiling import Draw
from lenscast.labels.sample import IGNORE, Sample
from lenscast.labels.task_spec import LabelKind, TaskSpec

_COLOURS = {"red", "green", "blue", "yellow", "orange", "purple", "pink", "brown", "amber"}
_SLOW_MS = 1.0  # below this no step is worth a warning, whatever its share


class Advice(NamedTuple):
    path: Path  # of the step at fault; () for the whole chain
    message: str


def advise(
    chain: Chain, task: TaskSpec, classes: Sequence[str], draws: Sequence[Draw], mean_ms: Mapping[Path, float]
) -> list[Advice]:
    rng = np.random.default_rng(0)
    traces = [chain.trace(rng) for _ in range(40)]  # many more than were drawn, so that rare steps show up
    found: dict[Path, str] = {}
    for path, op in {(path, type(op)): (path, op) for trace in traces for path, op in trace}.values():
        if harm := _harm(op, task, classes, [draw.before for draw in draws]):
            found.setdefault(path, f"{op.title} {harm}")
    for trace in traces:
        if len(swaps := [(path, op) for path, op in trace if isinstance(op, RGB2BGR)]) % 2:
            path, op = swaps[-1]
            found[path] = (
                f"{op.title} leaves red and blue swapped. Pictures are RGB already, here and in every runtime."
            )
    return [*map(Advice._make, found.items()), *_losses(chain, draws), *_slowness(chain, mean_ms)]


def _harm(op: Op, task: TaskSpec, classes: Sequence[str], samples: Sequence[Sample]) -> str | None:
    words = words_in(classes)
    mirrors = isinstance(op, Flip | VerticalFlip)
    if mirrors or isinstance(op, QuarterTurn) or (isinstance(op, Rotate) and op.degrees > 60):
        verb = "mirrors" if mirrors else "overturns"
        if task.label == LabelKind.TEXT or (task.label == LabelKind.TEXT_LINES and mirrors):
            return f"{verb} text, which the model will not meet that way."
        if task.label == LabelKind.CLASS and are_characters(classes):
            return f"{verb} what look like digits or letters, which can turn one class into another."
        if isinstance(op, Flip) and any(pair <= words for pair in SIDED):
            return "swaps left and right, which the class names tell apart."
        unpaired = any(s.points is not None and s.points.shape[1] > 1 and not s.mirror for s in samples)
        if mirrors and unpaired and not isinstance(op, FaceFlip):
            return "mirrors points, but the data does not say which of them are left and right pairs."
    if task.label == LabelKind.TEXT and isinstance(op, ResizedCrop | BoxCrop | Crop):
        return "cuts off letters that the label still holds."
    if task.label in (LabelKind.TEXT, LabelKind.VALUE) and isinstance(op, MixingOp):
        return "mixes pictures, but their texts or values cannot be mixed."
    shifts_hue = (isinstance(op, Hue) and op.degrees > 15) or (isinstance(op, ColorJitter) and op.hue > 0.04)
    if (shifts_hue or isinstance(op, Grey | Invert)) and len(words & _COLOURS) > 1:
        return "changes colours, which the class names tell apart."
    return None


def _losses(chain: Chain, draws: Sequence[Draw]) -> Iterator[Advice]:
    lost: Counter[Path] = sum((draw.lost for draw in draws), Counter())
    objects = sum(len(draw.before.boxes) for draw in draws if draw.before.boxes is not None)
    emptied = sum(_shows_something(draw.before) and not _shows_something(draw.after) for draw in draws)
    path = lost.most_common(1)[0][0] if lost else ()
    culprit = _title(chain, path)
    if emptied > len(draws) / 10:
        yield Advice(path, f"{culprit} cut away all that is labelled in {emptied} of these {len(draws)} draws.")
    elif objects and (share := lost.total() / objects) > 0.5:
        yield Advice(path, f"{culprit} cut away {min(share, 1):.0%} of the objects in these draws.")
    flat = sum(_spread(draw.after) < 0.15 * _spread(draw.before) for draw in draws)
    if flat > len(draws) / 10:
        yield Advice((), f"Almost nothing is left to see in {flat} of these {len(draws)} draws.")


def _slowness(chain: Chain, mean_ms: Mapping[Path, float]) -> Iterator[Advice]:
    total = sum(mean_ms.values())
    for path, ms in mean_ms.items():
        fused = isinstance(chain.ops.get(path), GeometricOp | ColourOp)  # its time is mostly the resize, which stays
        if path and not fused and ms > _SLOW_MS and ms > 0.6 * total:
            share = f"{ms / total:.0%} of the chain's time"
            yield Advice(path, f"{_title(chain, path)} takes {share}. A lower chance or strength loads faster.")


def _title(chain: Chain, path: Path) -> str:
    node = node_at(chain.steps, path)
    return node.name if isinstance(node, Step) else "The chain"


def _shows_something(sample: Sample) -> bool:
    if sample.mask is not None:
        return bool(((sample.mask > 0) & (sample.mask != IGNORE)).any())
    return sample.boxes is not None and len(sample.boxes) > 0


def _spread(sample: Sample) -> float:
    return float(cv2.meanStdDev(sample.image[::7])[1].mean())
