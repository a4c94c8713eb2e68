"""A small network for the rows of a table."""

import torch
from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features

_WAVES, _WIDTH, _REACH = 8, 256, 6.0


class TableNet(Backbone):
    """Each number also enters as sines and cosines of learnt frequencies (Gorishniy et al., 2022), which lets
    two hidden layers follow sharp changes, such as those of a price along a coordinate."""

    lr = 3e-3

    def __init__(self, numbers: int, inputs: int) -> None:
        super().__init__()
        self.numbers = numbers
        self.frequencies = nn.Parameter(torch.randn(numbers, _WAVES))
        self.net = nn.Sequential(
            nn.Linear(inputs + 2 * _WAVES * numbers, _WIDTH),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(_WIDTH, _WIDTH),
            nn.ReLU(),
        )

    def forward(self, rows: Tensor) -> Features:
        rows = rows / torch.sqrt(1 + (rows / _REACH) ** 2)  # tames outliers smoothly
        angles = (rows[:, : self.numbers, None] * self.frequencies).flatten(1)
        return Features(self.net(torch.cat([rows, angles.sin(), angles.cos()], 1)), [])
