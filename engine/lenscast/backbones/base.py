"""The interface of a backbone, the wrapper for a user's own module, and the network for tables."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lenscast.core.errors import LenscastError

_FREQUENCIES, _WIDTH, _CLIP = 8, 256, 6.0


class Features(NamedTuple):
    summary: Tensor  # N, D: the whole sample in one vector
    maps: list[Tensor]  # each N, C, H, W, from shallow to deep; some backbones have none


class Backbone(nn.Module):
    """Its `forward` gives `Features`."""

    size: int | None = None  # the side of its input, once rounded
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    lr = 5e-4  # a good peak for fine-tuning it with AdamW
    min_finetune_epochs = 3  # fewer epochs of fine-tuning gain less than the same work on its frozen maps
    min_finetune_images = 0  # likewise in all, however few there are in an epoch
    folded_norms = False  # its batch norms are part of its weights, whose scale then differs from layer to layer
    source: str | None = None  # the repository of its published weights

    def layers(self) -> list[list[nn.Parameter]]:
        """Its parameters in groups from input to output, for freezing and for layer-wise rates."""
        groups = (list(module.parameters(recurse=False)) for module in self.modules())
        return [group for group in groups if group]

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Loads weights under their publisher's names. Raises KeyError or RuntimeError if they do not fit."""
        self.load_state_dict(weights)

    def halve_horizontal_stride(self) -> None:
        """Halves the horizontal stride of the deepest map if it can, without changing any weight."""

    def keep_local_features(self) -> None:
        """Drops any last layers whose maps describe the whole picture more than their own place in it."""

    def fold(self) -> None:
        """Reparameterises the network in place for inference, before an export."""


class CustomBackbone(Backbone):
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


class TableMlp(Backbone):
    """Each number also enters as sines and cosines of learnt frequencies (Gorishniy et al., 2022), which lets
    two hidden layers follow sharp changes, such as those of a price along a coordinate."""

    lr = 3e-3

    def __init__(self, numbers: int, inputs: int) -> None:
        super().__init__()
        self.numbers = numbers
        self.frequencies = nn.Parameter(torch.randn(numbers, _FREQUENCIES))
        self.net = nn.Sequential(
            nn.Linear(inputs + 2 * _FREQUENCIES * numbers, _WIDTH),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
        )

    def forward(self, rows: Tensor) -> Features:
        rows = rows / torch.sqrt(1 + (rows / _CLIP) ** 2)  # tames outliers smoothly
        angles = (rows[:, : self.numbers, None] * self.frequencies).flatten(1)
        return Features(self.net(torch.cat([rows, angles.sin(), angles.cos()], 1)), [])
