"""A detector's head: each cell of the pyramid's finest level asks whether an object's centre lies in it.

One level answers for objects of every size, and "is something here" is asked apart from "what is it". So every box
trains the same few weights, which is what lets a few hundred pictures and a few thousand steps be enough.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.models.box_targets import STRIDE
from lenscast.models.network import Head, NetworkOutput
from lenscast.models.pyramid import NARROW, FeaturePyramid, conv_bn_relu
from lenscast.runtime.decoders.box_voting import SPREADS
from lenscast.runtime.decoders.outputs import OUTPUT


def output_layer(inputs: int, biases: list[float]) -> nn.Conv2d:
    """A 1×1 convolution whose outputs start near these values."""
    layer = nn.Conv2d(inputs, len(biases), 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor(biases, dtype=torch.float32))
    return layer


class BoxHead(Head):
    """A subclass adds outputs of its own to `boxes`, from the same `levels`, whose channels are `widths`."""

    def __init__(self, maps: list[Tensor], height: int, classes: int) -> None:
        super().__init__()
        self.pyramid, self.widths = FeaturePyramid(maps, height, STRIDE, NARROW, keep_finer=True), NARROW.widths
        width = self.widths[STRIDE]
        self.tower, self.centres = conv_bn_relu(width, width), output_layer(width, [-4])
        self.places, self.spreads = output_layer(width, [1.4] * 4), output_layer(width, [-1] * 4)
        self.classes = nn.ModuleList(nn.Conv2d(self.widths[stride], classes, 1) for stride in (STRIDE, 2 * STRIDE))

    def forward(self, features: Features, inputs: Tensor) -> NetworkOutput:
        return self.boxes(self.levels(features, inputs))

    def levels(self, features: Features, inputs: Tensor) -> dict[int, Tensor]:
        """By stride. That of 4 has only seen its own neighbourhood."""
        levels = self.pyramid(features.maps, inputs)
        return levels | {STRIDE: self.tower(levels[STRIDE])}

    def boxes(self, levels: dict[int, Tensor]) -> dict[str, Tensor]:
        fine, coarse = levels[STRIDE], functional.interpolate(self.classes[1](levels[2 * STRIDE]), scale_factor=2.0)
        main = torch.cat([self.centres(fine), self.classes[0](fine) + coarse, self.places(fine)], 1)
        return {OUTPUT: main, SPREADS: self.spreads(fine)}
