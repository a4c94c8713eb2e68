"""Pretrained networks learn to overlook shades of colour, so the head is also given a histogram."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_BINS, _CELLS = 256, 40  # colours; and about how many cells across the picture is averaged into
_NEIGHBOUR, _NARROWEST = 4, 0.06  # a bin reaches to its fourth neighbour, and no less than some 3 grey levels


class Colours(nn.Module):
    """A soft histogram whose bins lie closest together where the data's own colours do."""

    width = _BINS
    centres: Tensor
    sharpness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(_BINS, 3))
        self.register_buffer("sharpness", torch.ones(_BINS))
        self._step = 0  # pixels of a cell; that of the first input stays, as it does in an export

    def place_bins(self, pixels: Tensor) -> None:
        cells = self._cells(pixels).flatten(0, 1)
        chosen = torch.randint(len(cells), (_BINS,), generator=torch.Generator().manual_seed(0))
        self.centres.copy_(cells[chosen])
        reach = torch.cdist(self.centres, self.centres).sort(1).values[:, _NEIGHBOUR].clamp(min=_NARROWEST)
        self.sharpness.copy_(0.5 / reach**2)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = self._cells(pixels)
        # -sharpness * |cell - centre|², multiplied out so that it is one product of matrices.
        terms = torch.cat([2 * self.centres, -torch.ones_like(self.centres)], 1) * self.sharpness[:, None]
        offset = -self.centres.square().sum(1) * self.sharpness
        with torch.autocast(pixels.device.type, enabled=False):
            nearness = functional.linear(torch.cat([cells, cells * cells], 2), terms, offset)
        # Below -30 the exponential is a denormal number, which is slow.
        return (nearness.clamp(min=-30).exp().mean(1) + 1e-4).sqrt()

    def _cells(self, pixels: Tensor) -> Tensor:
        self._step = self._step or max(1, round(int(pixels.shape[-1]) / _CELLS))
        return functional.avg_pool2d(pixels, self._step).flatten(2).transpose(1, 2)
