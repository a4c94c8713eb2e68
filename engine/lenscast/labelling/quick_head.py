"""A head on frozen maps that is small enough to train in seconds, and the projection that feeds it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.loss import Criterion
from lenscast.models.network import NetworkOutput, named_outputs
from lenscast.runtime.decoders.outputs import OUTPUT
from lenscast.training.optim.muon import USE_MUON, Muon

_COMPONENTS, _WIDTH = 192, 64  # channels of the maps after PCA, and of the head
_PCA_CELLS = 12_000
_WHITENING = 0.1  # 0.5 would give every component the same variance
_BATCH, _DROPOUT = 4, 0.1
_LR, _MUON_LR, _WARMUP = 8e-3, 5e-3, 10


class Projection:
    """The principal components of standardised maps, scaled to a mean variance of 1."""

    def __init__(self, maps: Sequence[Tensor]) -> None:
        cells = [each.flatten(0, 1) for each in maps]
        sample = torch.cat([each[torch.randperm(len(each))[: _PCA_CELLS // len(maps) + 1]] for each in cells]).float()
        self._mean, spread = sample.mean(0), sample.std(0) + 1e-3
        _, values, directions = torch.svd_lowrank((sample - self._mean) / spread, min(_COMPONENTS, *sample.shape))
        variances = values.square() / len(sample) + 1e-4
        gains = variances**-_WHITENING
        self._matrix = directions * gains / (variances * gains**2).mean().sqrt() / spread[:, None]

    def __call__(self, maps: Tensor) -> Tensor:
        """From H, W, C to components, H, W."""
        return ((maps.float() - self._mean) @ self._matrix).permute(2, 0, 1)


class _OutputLayer(nn.Module):
    def __init__(self, prior: Tensor, upscale: int) -> None:
        super().__init__()
        self.upscale, self.prior = upscale, prior[:, None, None]
        self.coarse, self.fine = nn.Conv2d(_WIDTH, len(prior), 1), nn.Conv2d(_WIDTH, len(prior) * upscale**2, 1)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, hidden: Tensor) -> Tensor:
        """From N, C, H, W to N, outputs, H * upscale, W * upscale."""
        coarse = functional.interpolate(self.coarse(hidden), scale_factor=float(self.upscale), mode="bilinear")
        return self.prior + coarse + functional.pixel_shuffle(self.fine(hidden), self.upscale)


class QuickHead(nn.Module):
    """It has the outputs of a task's own head, so the task's loss and decoder apply.

    `untrained` is what that head gives for maps of `shape` (C, H, W), and each output starts at its mean there. The
    means are rounded, so that planes which only random weights would tell apart stay unused, and heads can be averaged.
    """

    def __init__(self, shape: Sequence[int], untrained: NetworkOutput) -> None:
        super().__init__()
        self._named = not isinstance(untrained, Tensor)
        self.stem = nn.Conv2d(shape[0], _WIDTH, 1)
        self.blocks = nn.ModuleList(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in (1, 3))
        self.outputs = nn.ModuleDict(
            {
                name: _OutputLayer(maps.mean((0, 2, 3)).round(decimals=1), maps.shape[2] // shape[1])
                for name, maps in named_outputs(untrained).items()
            }
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, maps: Tensor) -> NetworkOutput:
        hidden = functional.gelu(self.stem(functional.dropout2d(maps, _DROPOUT, self.training)))
        for block in self.blocks:
            hidden = hidden + functional.gelu(block(functional.group_norm(hidden, 1)))
        outputs = {name: layer(hidden) for name, layer in self.outputs.items()}
        return outputs if self._named else outputs[OUTPUT]

    def fit(
        self, inputs: Tensor, targets: Tensor, criterion: Criterion, steps: int, on_step: Callable[[], object]
    ) -> None:
        hidden = [layer.weight for layer in (self.stem, *self.blocks)]
        others = [each for each in self.parameters() if all(each is not weight for weight in hidden)]
        groups: list[dict[str, Any]] = [{"params": hidden, USE_MUON: True}, {"params": others}]
        optimizer = Muon(groups, weight_decay=0)
        order = torch.cat([torch.randperm(len(inputs)) for _ in range(steps * _BATCH // len(inputs) + 1)])
        for step, batch in enumerate(order.split(_BATCH)[:steps]):
            on_step()
            optimizer.zero_grad()
            criterion(self(inputs[batch].contiguous(memory_format=torch.channels_last)), targets[batch]).backward()
            for group, peak in zip(optimizer.param_groups, (_MUON_LR, _LR), strict=True):
                group["lr"] = peak * min((step + 1) / _WARMUP, 1 - step / steps)
            optimizer.step()
        self.eval()
