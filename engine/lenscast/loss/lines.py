"""The reader's loss. A target is the number of steps that its line's pixels cover, and then its symbols."""

import torch
from torch import Tensor

from lenscast.loss.functions import ctc

_GUIDANCE = 0.5
_SLACK, _SLACK_PER_SYMBOL = 0.6, 0.04  # how far, in symbols, a symbol may lie from where even spacing would put it


def line_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """CTC alone spends its first thousands of lines on finding out where the symbols are. So each step is also asked,
    the blank aside, to name one of the symbols that lie about there."""
    covered, symbols = targets[:, :1, None], targets[:, 1:]
    count = (symbols > 0).sum(1)[:, None, None]
    steps = torch.arange(logits.shape[2], device=logits.device) + 0.5
    places = torch.arange(symbols.shape[1], device=logits.device)[:, None] + 0.5
    off = (steps / covered.clamp(min=1) * count - places) / (_SLACK + _SLACK_PER_SYMBOL * count)  # N, symbols, steps
    nearness = -(off.abs() - 1).clamp(min=0).square() - 1e4 * (symbols == 0)[..., None]
    logs = logits[:, 1:].log_softmax(1).gather(1, (symbols - 1).clamp(min=0)[..., None].expand_as(off))
    asked = (steps < covered)[:, 0] & (count[:, 0] > 0)
    guidance = -((logs + nearness).logsumexp(1).clamp(max=0) * asked).sum() / asked.sum().clamp(min=1)
    return ctc(logits, symbols) + _GUIDANCE * guidance
