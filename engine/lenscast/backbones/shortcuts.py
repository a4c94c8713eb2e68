"""Makes a transformer shallower without training, by putting a fitted linear layer in place of some of its blocks."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Backbone
from lenscast.backbones.dinov2 import Dinov2
from lenscast.core.errors import LenscastError

_RIDGE = 0.01  # for each token; the inputs have a variance of 1


class Shortcut(nn.Module):
    """Costs a twelfth of the block that it replaces. It passes its tokens on until it is fitted."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.linear = width, nn.Linear(width, width)
        for weights in self.linear.parameters():
            nn.init.zeros_(weights)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.linear(functional.layer_norm(tokens, (self.width,)))

    def fit(self, tokens: Tensor, wanted: Tensor) -> None:
        """Fits by least squares. Both are N, T, D."""
        inputs = functional.layer_norm(tokens, (self.width,)).flatten(0, 1).cpu().double()
        change = (wanted - tokens).flatten(0, 1).cpu().double()
        centred = inputs - inputs.mean(0)
        gram = centred.T @ centred
        gram.diagonal().add_(_RIDGE * len(inputs))
        weight = torch.linalg.solve(gram, centred.T @ change)
        self.linear.load_state_dict({"weight": weight.T, "bias": change.mean(0) - inputs.mean(0) @ weight})


def count_blocks(backbone: Backbone) -> int:
    """Gives 0 for a backbone whose blocks cannot be replaced."""
    return sum(not isinstance(each, Shortcut) for each in backbone.blocks) if isinstance(backbone, Dinov2) else 0


def keep_blocks(backbone: Backbone, count: int | None) -> Backbone:
    """Keeps the first block, the last, and others evenly between them. With None, it keeps all."""
    if count is None:
        return backbone
    if not isinstance(backbone, Dinov2):
        raise LenscastError("Only DINOv2 can do with fewer blocks. Unset core.student_blocks.")
    kept = np.linspace(0, len(backbone.blocks) - 1, count).round()
    for number in range(len(backbone.blocks)):
        if number not in kept:
            backbone.blocks[number] = Shortcut(backbone.width)
    return backbone


@torch.no_grad()
def fit_shortcuts(backbone: Dinov2, whole: Dinov2, inputs: Tensor) -> None:
    """Each shortcut aims at the tokens of the whole network, so it also makes up for the errors of those before it."""
    first: list[Tensor] = []
    with backbone.blocks[0].register_forward_pre_hook(lambda _, arguments: first.append(arguments[0])):
        backbone(inputs)
    tokens = wanted = first[0]
    for block, original in zip(backbone.blocks, whole.blocks, strict=True):
        wanted = original(wanted)
        if isinstance(block, Shortcut):
            block.fit(tokens, wanted)
        tokens = block(tokens)
