"""What an export is compared with: the samples, the checkpoint's outputs for them, and synthetic test inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lenscast.cast import tolerances
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.datasets.loading.sampler import fixed_permutation
from lenscast.datasets.renames import with_training_names
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.backends import Backend
from lenscast.runtime.backends.base import Array
from lenscast.runtime.backends.coreml import denormalise
from lenscast.runtime.decoders.outputs import UNFAMILIARITY, Outputs, concatenate, take_rows
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.metrics.evaluator import Evaluator
from lenscast.runtime.model import Model, model_input
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.trained_on import TrainedOn

KEPT_BYTES = 256 << 20
_TRAINING_ROWS = 32
_SYNTHETIC_INPUTS, _RECTANGLES, _TABLE_ROWS = 3, 60, 64

RowCallback = Callable[[int, Outputs], None]
"""Gets the index of a row, and its outputs as a batch of one."""


@dataclass
class ExportSamples:
    """The samples that an export is calibrated and verified on. The test split is never among them."""

    train: Sequence[Record]  # includes the validation samples that the model was trained on
    val: Sequence[Record]
    unlabelled: Sequence[Record]
    left_out: int  # how many validation samples the model was trained on
    trained_on: TrainedOn | None

    @classmethod
    def of(
        cls, project: Project, classes: list[str], evaluator: Evaluator, trained_on: TrainedOn | None
    ) -> "ExportSamples":
        """`classes` are named as the model knows them."""
        records = [
            each for each in with_training_names(project, classes, project.index.records()) if each.split != "test"
        ]
        labelled = list(filter(evaluator.can_score, records))
        train, val = ([each for each in labelled if each.split == split] for split in ("train", "val"))
        unseen = trained_on.unseen(val) if trained_on and val else val
        ids = {record.id for record in unseen}
        seen = [record for record in val if record.id not in ids]
        unlabelled = [each for each in records if not evaluator.is_labelled(each)]
        if not labelled:  # the project's task has changed, so only the outputs can be compared
            return cls(unlabelled, [], [], 0, trained_on)
        return cls(train + seen, unseen, unlabelled, len(seen), trained_on)

    @property
    def for_metrics(self) -> Sequence[Record]:
        return self.val or self.train

    @property
    def for_calibration(self) -> Sequence[Record]:
        return self.train or self.val

    def extra_groups(self) -> list[list[Record]]:
        """Training and unlabelled samples to add to a small validation set, which would hide quantisation errors."""
        room, train = max(0, tolerances.WANTED_SAMPLES - len(self.for_metrics)), self.train if self.val else []
        unlabelled = _subset(self.unlabelled, max(room // 2, room - len(train)))
        return [group for group in (_subset(train, room - len(unlabelled)), unlabelled) if group]


def _subset(records: Sequence[Record], count: int) -> list[Record]:
    """Takes from the end of the shuffled order, since calibration takes from its start."""
    return [records[at] for at in fixed_permutation(len(records))[::-1][:count]]


@dataclass
class Reference:
    """The checkpoint's results on a group of samples."""

    records: Sequence[Record]
    metrics: dict[str, float]  # empty for unlabelled samples
    outputs: Outputs  # every `stride`-th row; the stride is 1 unless all rows would exceed `KEPT_BYTES`
    stride: int
    spreads: dict[str, float]  # by output; training rows count too, since a few samples of one class hardly vary
    blank_frames: Array | None = None  # their unfamiliarity, since the samples are nearly all familiar

    @classmethod
    def of(
        cls, checkpoint: Model, records: Sequence[Record], train: Sequence[Record], progress: Progress
    ) -> "Reference":
        kept: list[Outputs] = []
        stride = 1

        def keep(index: int, row: Outputs) -> None:
            nonlocal stride
            _require_finite(row)
            if index % stride == 0:
                kept.append({name: values.copy() for name, values in row.items()})  # a view would hold its whole batch
                if len(kept) * _nbytes(row) > KEPT_BYTES and len(kept) > 2:
                    kept[:], stride = kept[::2], 2 * stride

        evaluation = score(checkpoint, records, keep, "Scoring the checkpoint", progress)
        groups = [concatenate(kept)]
        if positions := list(
            fixed_permutation(len(train))[: min(_TRAINING_ROWS, max(2, KEPT_BYTES // _nbytes(kept[0])))]
        ):
            groups.append(concatenate([checkpoint.backend.run(_middle_row(checkpoint, train[at])) for at in positions]))
            _require_finite(groups[-1])
        spreads = {name: max(tolerances.spread(group[name]) for group in groups) for name in groups[0]}
        spec, frames = checkpoint.signature.input, None
        if spreads.pop(UNFAMILIARITY, None) and isinstance(spec, ImageInput) and train:  # it is judged by its flags
            frames = checkpoint.run(blank_frames(spec))[UNFAMILIARITY]
        return cls(records, evaluation.metrics, groups[0], stride, spreads, frames)


def blank_frames(spec: ImageInput) -> Array:
    return spec.normalised([np.full((spec.height, spec.width, 3), level, np.uint8) for level in (0, 160, 255)])


def score(model: Model, records: Sequence[Record], on_row: RowCallback, message: str, progress: Progress) -> Evaluation:
    """Runs the model on the samples. The result has no metrics if they have no labels."""
    observed = Model(model.signature, _ObservedBackend(model.backend, on_row))
    if not model.evaluator.can_score(records[0]):
        for index, record in enumerate(records):
            progress(message, index, len(records))
            observed.run(observed.prepare([model_input(record)]))
        return Evaluation(samples=len(records), metrics={})
    return observed.evaluate(records, lambda _, done, total: progress(message, done, total))


class _ObservedBackend:
    def __init__(self, backend: Backend, on_row: RowCallback) -> None:
        self.provider, self._backend, self._on_row, self._count = backend.provider, backend, on_row, 0

    def run(self, batch: Array) -> Outputs:
        outputs = self._backend.run(batch)
        for values in outputs.values():
            if len(values) != len(batch):
                raise ValueError(f"It gives {len(values)} rows of outputs for {len(batch)} inputs.")
        for row in range(len(batch)):
            self._on_row(self._count, take_rows(outputs, slice(row, row + 1)))
            self._count += 1
        return outputs


def synthetic_inputs(model: Model, records: Sequence[Record]) -> Array:
    """Inputs for the check on the device. A bundle is handed to others, so it must hold no real sample.

    Their values lie in the range of the records', since INT8 is calibrated for no other.
    """
    rng, spec, order = np.random.default_rng(0), model.signature.input, fixed_permutation(len(records))
    if isinstance(spec, ImageInput):
        images = (denormalise(_middle_row(model, records[at]), spec) for at in order[:_SYNTHETIC_INPUTS])
        return spec.normalised([_random_rectangles(image, rng) for image in images])
    rows = np.concatenate([_middle_row(model, records[at]) for at in order[:_TABLE_ROWS]])
    return rng.normal(rows.mean(0), rows.std(0), (_SYNTHETIC_INPUTS, rows.shape[1])).astype(np.float32)


def _random_rectangles(image: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Draws rectangles from large to small, in colours taken from the image, and adds a little noise."""
    colours = rng.choice(image.reshape(-1, 3), _RECTANGLES + 1)
    canvas, sides = np.full(image.shape, colours[0], np.int16), np.array(image.shape[:2])
    for index, colour in enumerate(colours[1:]):
        top, left = rng.integers(sides)
        height, width = 1 + rng.integers(1 + sides // (1 + index // 8))
        canvas[top : top + height, left : left + width] = colour
    return (canvas + rng.integers(-2, 3, canvas.shape)).clip(0, 255).astype(np.uint8)


def _middle_row(model: Model, record: Record) -> Array:
    """A sample's preprocessed input, or its middle tile, as a batch of one."""
    rows = model.prepare([model_input(record)])
    return rows[len(rows) // 2][None]


def _nbytes(outputs: Outputs) -> int:
    return sum(values.nbytes for values in outputs.values())


def _require_finite(outputs: Outputs) -> None:
    if not all(np.isfinite(values).all() for values in outputs.values()):
        raise LenscastError(
            "The model gives outputs that are NaN or infinite, so no export can be checked against it. "
            "Train it again, with a lower learning rate or core.precision=fp32."
        )
