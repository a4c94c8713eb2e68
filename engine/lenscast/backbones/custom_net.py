"""The user's own `nn.Module` as a backbone."""

import copy

from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features
from lenscast.core.errors import LenscastError


class OwnNet(Backbone):
    lr = 1e-3

    def __init__(self, net: nn.Module, size: int | None) -> None:
        super().__init__()
        if not isinstance(net, nn.Module):
            raise LenscastError(f"backbones.net should be a torch.nn.Module, not {type(net).__name__}.")
        self.net, self.size = copy.deepcopy(net), size  # the same config then gives the same run again

    def forward(self, inputs: Tensor) -> Features:
        outputs = self.net(inputs)
        parts = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        if not all(isinstance(part, Tensor) and part.dim() in (2, 4) for part in parts):
            raise LenscastError("backbones.net should give a tensor of N, D or of N, C, H, W, or a list of such.")
        summary = parts[-1] if parts[-1].dim() == 2 else parts[-1].mean((2, 3))
        return Features(summary, [part for part in parts if part.dim() == 4])

    def load_published(self, weights: dict[str, Tensor]) -> None:
        self.net.load_state_dict(weights)
