"""Ends a run by fitting what tells its kept model that an input is unlike the training data."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from lenscast.core.tables.row_features import unfamiliarity_of
from lenscast.datasets.loading.sampler import fixed_permutation, in_batches, stratified_subset
from lenscast.labels.records import Record
from lenscast.labels.sample import Value
from lenscast.models.familiarity import Picture, PixelStatistics, fit_familiarity, spread_out
from lenscast.models.load import familiarity_path
from lenscast.models.state_file import save_state
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation
from lenscast.runtime.model import with_unfamiliar
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.tables.columns import fit_familiar_rows
from lenscast.runtime.tables.inputs import Familiar, TableInput
from lenscast.training.context import RunContext
from lenscast.training.data.sources import SplitData
from lenscast.training.inference import Inference

_MIN_ROWS, _MAX_ROWS = 32, 2000  # of training inputs
_MIN_GFLOP, _GFLOP_SHARE = 300, 0.05  # for the backbone's passes over them; the share is of the run's own steps
_MAX_BUDGET_SHARE = 0.2
_WINDOWS = 4  # of each training picture with tiles
_CANDIDATES = 4  # pictures that are looked at for each one that goes through the backbone
_BATCH_ROWS = 12


def set_familiar(run: Run, familiar: Familiar | None) -> None:
    """None says that an earlier fit no longer holds, since the weights are about to change."""
    if (signature := run.record.signature) and signature.familiar != familiar:
        run.update(signature=signature.model_copy(update={"familiar": familiar}))


def fit_unfamiliar(context: RunContext, inference: Inference) -> None:
    """Also marks the unfamiliar samples in the run's evaluation. The network must have the kept weights."""
    context.log.working("Learning what is unfamiliar")
    spec, evaluation = context.evaluator.signature.input, context.run.evaluation() or Evaluation(samples=0, metrics={})
    scored = {outcome.id for outcome in evaluation.outcomes} - {record.id for record in context.train.records}
    val = [at for at, record in enumerate(context.val.records) if record.id in scored]
    if isinstance(spec, TableInput):
        familiar, distances = _fit_rows(context, spec, val)
    else:
        familiar, distances = Familiar(), _fit_pictures(context, spec, val, inference)
    if val:
        flags = [not bool((each <= 1).all()) for each in distances]
        evaluation = with_unfamiliar(evaluation, [context.val.records[at] for at in val], flags)
        context.run.save_evaluation(evaluation)
    set_familiar(context.run, familiar)


def _fit_rows(context: RunContext, table: TableInput, val: Sequence[int]) -> tuple[Familiar, Sequence[Tensor]]:
    def rows_of(data: SplitData, positions: Sequence[int]) -> tuple[list[dict[str, Value]], Tensor]:
        with closing(data.inputs([positions or [0]])) as batches:
            return [data.records[at].values or {} for at in positions], next(batches)[:, : table.continuous].cpu()

    rows, inputs = rows_of(context.train, range(context.labelled_count))
    familiar = fit_familiar_rows(table, rows, inputs.numpy())
    rows, inputs = rows_of(context.val, val)
    pairs = zip(rows, inputs.tolist(), strict=False)
    return familiar, [torch.tensor(unfamiliarity_of(row, features, vars(familiar))) for row, features in pairs]


def _fit_pictures(context: RunContext, spec: ImageInput, val: Sequence[int], inference: Inference) -> Sequence[Tensor]:
    backbone = context.network.eval().backbone

    def summarise(inputs: Tensor) -> Tensor:
        return inference(lambda part: backbone(part).summary, inputs.to(context.device))

    def pictures(data: SplitData, positions: Sequence[int], most: int | None) -> Iterator[Picture]:
        with closing(data.inputs(([at] for at in positions), keep=False)) as loaded:
            for batch in in_batches(positions, _BATCH_ROWS if not spec.tiles else 1):
                inputs = [next(loaded) for _ in batch]
                if all(len(data.summaries.get(at, ())) == len(rows) for at, rows in zip(batch, inputs, strict=True)):
                    yield from map(Picture, inputs, (data.summaries[at] for at in batch))
                    continue
                inputs = [_some_rows(rows, most, at) for at, rows in zip(batch, inputs, strict=True)]
                summaries = torch.cat([summarise(part) for part in torch.cat(inputs).split(_BATCH_ROWS)])
                yield from map(Picture, inputs, summaries.split(list(map(len, inputs))))

    train = pictures(context.train, _training_positions(context, spec), _WINDOWS)
    familiarity, distances = fit_familiarity(backbone, spec, train, pictures(context.val, val, None), summarise)
    save_state(familiarity_path(context.run), familiarity.state_dict())
    return [rows.mean(0) for rows in distances]


def _some_rows(rows: Tensor, most: int | None, seed: int) -> Tensor:
    return (
        rows if most is None or len(rows) <= most else rows[np.random.default_rng(seed).permutation(len(rows))[:most]]
    )


def _training_positions(context: RunContext, spec: ImageInput) -> list[int]:
    """Chooses pictures of every label, and those that look least like the others, such as an empty conveyor."""
    data = context.train
    known = list(data.summaries) or list(range(context.labelled_count))
    labels = [_label_of(data.records[at]) for at in known]
    windows = math.ceil(data.rows / len(data))
    if data.summaries:
        return [known[at] for at in stratified_subset(labels, max(_MAX_ROWS // windows, _MIN_ROWS))]
    count = int(max(_affordable_rows(context) / min(windows, _WINDOWS), _MIN_ROWS // 2))
    if len(known) <= count:
        return fixed_permutation(len(known))
    candidates = [*stratified_subset(labels, count - count // 4), *stratified_subset(labels, _CANDIDATES * count)]
    candidates = list(dict.fromkeys(candidates))[:_MAX_ROWS]
    statistics = PixelStatistics(spec)
    with closing(data.inputs(([at] for at in candidates), keep=False)) as loaded:
        looks = torch.stack([statistics(inputs.cpu()).mean(0) for inputs in loaded])
    return [candidates[at] for at in spread_out(looks, count)]


def _affordable_rows(context: RunContext) -> float:
    plan, minutes = context.plan, context.config.core.minutes
    passes = 3 * sum(stage.steps * stage.trainable for stage in plan.stages.values()) * context.global_batch_size
    gflop = max(_MIN_GFLOP, _GFLOP_SHARE * passes * plan.seen * plan.gflop)
    if minutes:
        gflop = _GFLOP_SHARE * 60 * minutes * plan.speed
    return min(max(gflop / plan.gflop, _MIN_ROWS), _MAX_ROWS)


def budget_share(context: RunContext, validation_seconds: float) -> float:
    """Estimates the fraction of a time budget to leave for `fit_unfamiliar`."""
    plan, minutes = context.plan, context.config.core.minutes
    if not (minutes and plan.speed and isinstance(context.evaluator.signature.input, ImageInput)):
        return 0
    seconds = min(_affordable_rows(context), context.train.rows) * plan.gflop / plan.speed + validation_seconds
    return min(seconds / (60 * minutes), _MAX_BUDGET_SHARE)


def _label_of(record: Record) -> frozenset[str]:
    """A mask's legend names classes that the picture may lack, so its areas are used where they are known."""
    return frozenset(record.mask.areas if record.mask and record.mask.areas is not None else record.classes)
