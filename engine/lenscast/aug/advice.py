"""Warns about augmentation steps that are likely to harm training.

The warnings come from the task's kind of label, from the class names, and from profiled draws of the chain.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lenscast.aug.chain import Chain
from lenscast.aug.language.editing import node_at
from lenscast.aug.language.syntax import Path, Step
from lenscast.aug.op import ColourOp, GeometricOp, MixingOp, Op
from lenscast.aug.ops.colour import ColorJitter, Grey, Hue, Invert
from lenscast.aug.ops.conversions import RGB2BGR
from lenscast.aug.ops.crop import BoxCrop, Crop, ResizedCrop
from lenscast.aug.ops.geometry import FaceFlip, Flip, QuarterTurn, Rotate, VerticalFlip
from lenscast.aug.profiling import ProfiledDraw
from lenscast.labels.sample import IGNORE, Sample
from lenscast.labels.task_spec import LabelKind, TaskSpec

_ROTATION_PAIRS = {"cw", "ccw"}, {"clockwise", "anticlockwise"}, {"clockwise", "counterclockwise"}
HORIZONTAL_PAIRS = {"left", "right"}, {"east", "west"}, *_ROTATION_PAIRS
VERTICAL_PAIRS = {"up", "down"}, {"top", "bottom"}, {"upper", "lower"}, {"north", "south"}, *_ROTATION_PAIRS
"""Pairs of words in class names whose meanings a horizontal or a vertical flip swaps."""
_COLOUR_WORDS = {"red", "green", "blue", "yellow", "orange", "purple", "pink", "brown", "amber"}
_SLOW_MS = 1.0  # faster steps never get a speed warning


def are_characters(classes: Sequence[str]) -> bool:
    """Return whether the class names look like digits or letters."""
    return len(classes) >= 10 and all(len(name) == 1 for name in classes)


def class_words(classes: Iterable[str]) -> set[str]:
    """Return the lower-case words of class names such as `left_hand`, `Left hand` or `leftHand`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(classes))
    return set(re.findall(r"[^\W\d_]+", spaced.casefold()))


class Advice(NamedTuple):
    path: Path  # of the step at fault; () for the whole chain
    message: str


def advise(
    chain: Chain, task: TaskSpec, classes: Sequence[str], draws: Sequence[ProfiledDraw], mean_ms: Mapping[Path, float]
) -> list[Advice]:
    rng = np.random.default_rng(0)
    traces = [chain.trace(rng) for _ in range(40)]  # enough draws to include rare steps
    found: dict[Path, str] = {}
    for path, op in {(path, type(op)): (path, op) for trace in traces for path, op in trace}.values():
        if conflict := _label_conflict(op, task, classes, [draw.before for draw in draws]):
            found.setdefault(path, f"{op.title} {conflict}")
    for trace in traces:
        if len(swaps := [(path, op) for path, op in trace if isinstance(op, RGB2BGR)]) % 2:
            path, op = swaps[-1]
            found[path] = (
                f"{op.title} leaves red and blue swapped. Pictures are RGB already, here and in every runtime."
            )
    return [*map(Advice._make, found.items()), *_lost_label_warnings(chain, draws), *_speed_warnings(chain, mean_ms)]


def _label_conflict(op: Op, task: TaskSpec, classes: Sequence[str], samples: Sequence[Sample]) -> str | None:
    """Return the end of a sentence that says how the op would make labels wrong, or None if it is safe."""
    words = class_words(classes)
    mirrors = isinstance(op, Flip | VerticalFlip)
    if mirrors or isinstance(op, QuarterTurn) or (isinstance(op, Rotate) and op.degrees > 60):
        verb = "mirrors" if mirrors else "rotates"
        if task.label == LabelKind.TEXT or (task.label == LabelKind.TEXT_LINES and mirrors):
            return f"{verb} text, but the model will never see text that way."
        if task.label == LabelKind.CLASS and are_characters(classes):
            return f"{verb} what look like digits or letters, which can turn one class into another."
        if isinstance(op, Flip) and any(pair <= words for pair in HORIZONTAL_PAIRS):
            return "swaps left and right, which the class names tell apart."
        unpaired = any(s.points is not None and s.points.shape[1] > 1 and not s.mirror for s in samples)
        if mirrors and unpaired and not isinstance(op, FaceFlip):
            return "mirrors points, but the data does not say which of them are left and right pairs."
    if task.label == LabelKind.TEXT and isinstance(op, ResizedCrop | BoxCrop | Crop):
        return "cuts off letters that are still in the label."
    if task.label in (LabelKind.TEXT, LabelKind.VALUE) and isinstance(op, MixingOp):
        return "mixes pictures, but their texts or values cannot be mixed."
    shifts_hue = (isinstance(op, Hue) and op.degrees > 15) or (isinstance(op, ColorJitter) and op.hue > 0.04)
    if (shifts_hue or isinstance(op, Grey | Invert)) and len(words & _COLOUR_WORDS) > 1:
        return "changes colours, which the class names tell apart."
    return None


def _lost_label_warnings(chain: Chain, draws: Sequence[ProfiledDraw]) -> Iterator[Advice]:
    lost: Counter[Path] = sum((draw.lost for draw in draws), Counter())
    objects = sum(len(draw.before.boxes) for draw in draws if draw.before.boxes is not None)
    emptied = sum(_has_foreground(draw.before) and not _has_foreground(draw.after) for draw in draws)
    path = lost.most_common(1)[0][0] if lost else ()
    step_name = _title(chain, path)
    if emptied > len(draws) / 10:
        yield Advice(path, f"{step_name} cut away all that is labelled in {emptied} of these {len(draws)} draws.")
    elif objects and (share := lost.total() / objects) > 0.5:
        yield Advice(path, f"{step_name} cut away {min(share, 1):.0%} of the objects in these draws.")
    flat = sum(_contrast(draw.after) < 0.15 * _contrast(draw.before) for draw in draws)
    if flat > len(draws) / 10:
        yield Advice((), f"Almost nothing is left to see in {flat} of these {len(draws)} draws.")


def _speed_warnings(chain: Chain, mean_ms: Mapping[Path, float]) -> Iterator[Advice]:
    total = sum(mean_ms.values())
    for path, ms in mean_ms.items():
        fused = isinstance(chain.ops.get(path), GeometricOp | ColourOp)  # mostly the unavoidable resize
        if path and not fused and ms > _SLOW_MS and ms > 0.6 * total:
            share = f"{ms / total:.0%} of the chain's time"
            yield Advice(path, f"{_title(chain, path)} takes {share}. Lower its probability or strength.")


def _title(chain: Chain, path: Path) -> str:
    node = node_at(chain.steps, path)
    return node.name if isinstance(node, Step) else "The chain"


def _has_foreground(sample: Sample) -> bool:
    if sample.mask is not None:
        return bool(((sample.mask > 0) & (sample.mask != IGNORE)).any())
    return sample.boxes is not None and len(sample.boxes) > 0


def _contrast(sample: Sample) -> float:
    return float(cv2.meanStdDev(sample.image[::7])[1].mean())
