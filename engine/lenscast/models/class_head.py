"""The classification head: a linear layer over the groups of features that help on the data."""

from collections.abc import Callable
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.loss import COSINE_SCALE
from lenscast.models.network import DetailBranch, PooledHead, global_max_pool
from lenscast.models.solvers import SEARCH_SAMPLES, Adam, fit_ridge, weigh_groups
from lenscast.models.visual_words import VisualWords

_BINS, _CELLS = 256, 40  # colours; and about how many cells across the picture is averaged into
_NEIGHBOUR, _MIN_RADIUS = 4, 0.06  # a bin reaches to its fourth neighbour, and no less than some 3 grey levels


class ColourHistogram(nn.Module):
    """A soft histogram whose bins follow the data's colours. Pretrained networks learn to ignore shades of colour."""

    width = _BINS
    centres: Tensor
    sharpness: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(_BINS, 3))
        self.register_buffer("sharpness", torch.ones(_BINS))
        self._step = 0  # pixels of a cell; that of the first input stays, as it does in an export

    def fit_bins(self, pixels: Tensor) -> None:
        cells = self._cells(pixels).flatten(0, 1)
        chosen = torch.randint(len(cells), (_BINS,), generator=torch.Generator().manual_seed(0))
        self.centres.copy_(cells[chosen])
        radius = torch.cdist(self.centres, self.centres).sort(1).values[:, _NEIGHBOUR].clamp(min=_MIN_RADIUS)
        self.sharpness.copy_(0.5 / radius**2)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = self._cells(pixels)
        # -sharpness * |cell - centre|², multiplied out so that it is one product of matrices.
        terms = torch.cat([2 * self.centres, -torch.ones_like(self.centres)], 1) * self.sharpness[:, None]
        offset = -self.centres.square().sum(1) * self.sharpness
        with torch.autocast(pixels.device.type, enabled=False):
            log_weights = functional.linear(torch.cat([cells, cells * cells], 2), terms, offset)
        # Below -30 the exponential is a denormal number, which is slow.
        return (log_weights.clamp(min=-30).exp().mean(1) + 1e-4).sqrt()

    def _cells(self, pixels: Tensor) -> Tensor:
        self._step = self._step or max(1, round(int(pixels.shape[-1]) / _CELLS))
        return functional.avg_pool2d(pixels, self._step).flatten(2).transpose(1, 2)


class ClassHead(PooledHead):
    """The groups of features are the backbone's summary; the mean and peak of each map, deepest first, which tell
    strokes and textures apart; a histogram of colours; and with `words`, visual words. Those that `fit` leaves out are
    never computed again."""

    mean: Tensor
    scale: Tensor  # 0 for a group that is left out
    columns: Tensor

    def __init__(self, features: Features, classes: int, multi_label: bool, cosine: bool, words: bool = False) -> None:
        super().__init__()
        self.multi_label, self.cosine = multi_label, cosine
        self.words = VisualWords(features.maps[-1].shape[1]) if words and features.maps else None
        widths = [
            features.summary.shape[1],
            *(2 * part.shape[1] for part in reversed(features.maps)),
            ColourHistogram.width,
            *([self.words.width] if self.words else []),
        ]
        self.spans = [slice(*ends) for ends in pairwise([0, *accumulate(widths)])]
        self.colours, self.detail = ColourHistogram(), DetailBranch(classes)
        self.weight = nn.Parameter(torch.randn(classes, sum(widths)) * 0.01)
        self.bias = nn.Parameter(torch.zeros(classes), requires_grad=not cosine)
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("scale", (torch.arange(sum(widths)) < widths[0]).float())
        self.refresh()
        self.register_load_state_dict_post_hook(_refresh)

    def refresh(self) -> None:
        """Reads from the buffers which groups of features are in use."""
        self.used = [number for number, span in enumerate(self.spans) if self.scale[span].any()]
        self.register_buffer("columns", self.scale.nonzero()[:, 0], persistent=False)
        self.with_detail = bool(self.detail and self.detail.active)

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):  # small differences between large means matter here
            outputs = self._linear(torch.cat([self._group(number, features, inputs) for number in self.used], 1))
            return outputs + self.detail(inputs) if self.detail and self.with_detail else outputs

    def init_from_batch(self, inputs: Tensor, deepest_map: Callable[[Tensor], Tensor]) -> None:
        self.colours.fit_bins(inputs)
        if self.words:
            self.words.fit(deepest_map(inputs[: self.words.pictures]))

    def pool(self, features: Features, inputs: Tensor) -> Tensor:
        return torch.cat([self._group(number, features, inputs) for number in range(len(self.spans))], 1)

    def summary_in(self, pooled: Tensor) -> Tensor:
        return pooled[:, self.spans[0]]

    def answer(self, pooled: Tensor) -> Tensor:
        return self._linear(pooled[:, self.columns])

    @torch.no_grad()
    def fit(self, pooled: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        mean, std = pooled.mean(0), pooled.std(0, correction=0)
        scale = torch.cat([_unit_scale(std[span]) for span in self.spans])
        standard = (pooled[:SEARCH_SAMPLES] - mean) * scale
        group_weights = weigh_groups([standard[:, span] for span in self.spans], targets, weights)
        column_weights = torch.cat(
            [
                torch.full_like(mean[span], group_weight**0.5)
                for span, group_weight in zip(self.spans, group_weights, strict=True)
            ]
        )
        used = column_weights > 0
        inputs = pooled[:, used].sub_(mean[used]).mul_((scale * column_weights)[used])
        ridge = fit_ridge(inputs, targets, weights, overwrite=True)
        gain, offset = _calibrate(ridge.held_out, targets, weights, self.multi_label)
        weight = torch.zeros(self.weight.shape)
        weight[:, used] = gain * ridge.weight
        # Inputs near 1 and small weights, as the optimiser's rates expect.
        norm = used.sum().sqrt()
        self.mean.copy_(mean)
        self.scale.copy_(scale * column_weights * norm)
        self.weight.copy_(weight / norm)
        self.bias.copy_(gain * ridge.bias + offset)
        self.refresh()
        return gain * ridge.held_out + offset

    def _group(self, number: int, features: Features, inputs: Tensor) -> Tensor:
        if number == 0:
            return features.summary.float()
        if self.words and number == len(self.spans) - 1:
            return self.words(features.maps[-1])
        if number > len(features.maps):
            return self.colours(inputs)
        maps = features.maps[-number].float()
        return torch.cat([maps.mean((2, 3)), global_max_pool(maps)], 1)

    def _linear(self, pooled: Tensor) -> Tensor:
        standard = (pooled - self.mean[self.columns]) * self.scale[self.columns]
        weight = self.weight.index_select(1, self.columns)
        if self.cosine:
            return COSINE_SCALE * functional.linear(functional.normalize(standard), functional.normalize(weight))
        return functional.linear(standard, weight, self.bias)


def _refresh(head: ClassHead, _: object) -> None:
    head.refresh()


def _unit_scale(std: Tensor) -> Tensor:
    """Gives a group a length of about 1, without blowing up the columns that hardly vary."""
    return 1 / ((std + 0.1 * std.mean() + 1e-3) * len(std) ** 0.5)


@torch.enable_grad()
def _calibrate(scores: Tensor, targets: Tensor, weights: Tensor, multi_label: bool) -> tuple[Tensor, Tensor]:
    """The gain and the offsets that turn held-out ridge scores into calibrated logits."""
    smoothing = 1 / (len(scores) + 2)  # so that a perfect fit stays finite
    targets = targets * (1 - smoothing) + smoothing / (2 if multi_label else targets.shape[1])
    log_gain, shift = torch.tensor(2.0, requires_grad=True), torch.zeros(targets.shape[1], requires_grad=True)
    middle = 0.5 if multi_label else 0
    loss_of = functional.binary_cross_entropy_with_logits if multi_label else functional.cross_entropy
    optimizer = Adam([log_gain, shift], 0)
    for rate in torch.linspace(0.3, 0, 80).tolist():
        optimizer.zero_grad()
        losses = loss_of(log_gain.exp() * (scores - middle) + shift, targets, reduction="none")
        penalty = smoothing * ((log_gain - 2).square() + shift.square().sum() / 2)
        ((losses.reshape(len(scores), -1).sum(1) * weights).mean() + penalty).backward()
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
    gain = log_gain.detach().exp()
    return gain, shift.detach() - gain * middle
