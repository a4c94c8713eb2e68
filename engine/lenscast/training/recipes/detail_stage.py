"""For a head that does badly: a small network learns, from the pixels, what the frozen features leave unexplained."""

import itertools
from collections.abc import Iterator
from contextlib import closing

import torch
from torch import Tensor

from lenscast.datasets.loading.sampler import Order, in_batches
from lenscast.models.detail import Detail
from lenscast.training.hooks.schedule import Pace, Reporter
from lenscast.training.loop import Batch, Loop
from lenscast.training.recipes.head_stage import HeadStage
from lenscast.training.session import Rows, Session

WEAK = 0.9  # a held-out score under this calls for the stage
_BATCH, _RATE = 16, 1e-2
_EPOCHS, _MAX_STEPS = 24, 400


def fit_detail(session: Session, stage: HeadStage, detail: Detail, spare: float | None, fill: bool) -> None:
    """With a time budget it ends when `spare` seconds are left, or sooner unless it is to `fill` the time."""
    records = [session.train.records[at] for at in stage.positions]
    weights = session.task.shares(records)
    order = Order(len(records), _BATCH, session.config.core.seed, weights=weights)
    # The head has all but memorised the training samples, so its held-out outputs stand in for it.
    aims = torch.stack([stage.held_out, session.train.targets(stage.positions)], 1).to(session.device)

    def batches() -> Iterator[Batch]:
        ours, theirs = itertools.tee(rows for _, rows in order.steps())
        picks = ([stage.positions[at] for at in rows] for rows in theirs)
        with closing(session.train.plain(picks, stage.keeps_pixels)) as pictures:
            for rows, inputs in zip(ours, pictures, strict=False):
                session.check_stop()
                yield Batch(inputs, aims[rows])

    def loss(outputs: Tensor, aim: Tensor) -> Tensor:
        return session.criterion(outputs + aim[:, 0], aim[:, 1])

    pace = Pace(session, min(_EPOCHS * order.steps_per_epoch, _MAX_STEPS), "cosine", 0.1, spare, fill)
    hooks = [pace, Reporter(session, pace, "detail", "Learning fine detail", 4)]
    optimizer = torch.optim.AdamW(detail.requires_grad_().train().parameters(), _RATE, weight_decay=0.05)
    Loop(detail, optimizer, loss, session.device, hooks=hooks, notify=session.journal.notice).run(batches())
    detail.requires_grad_(False).eval()

    added = Rows(len(stage.val_positions))
    with torch.no_grad():
        for inputs in session.val.plain(in_batches(stage.val_positions, _BATCH), stage.keeps_pixels):
            added.add(detail(inputs))
    outputs = stage.val_outputs() + added.joined
    detail.active.fill_(True)
    kept = session.validate("detail", outputs, positions=stage.val_positions)
    detail.active.fill_(kept)
    stage.head.load_state_dict(stage.head.state_dict())  # lets it note the change
    if kept:
        (stage.score,) = session.decoder.fitness(session.metrics)
