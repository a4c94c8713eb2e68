"""Tells how unlike the training pictures an input is, by its distance to the nearest of a few prototypes of them.

A prototype has two parts. The backbone's summary tells another scene, or one without the part. Four statistics of the
pixels tell what a pretrained network has learnt to ignore: a picture that is dark, washed out, flat or blurred. Only a
loss of light or detail counts in those, since a defect adds detail.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.core.images import resize
from lenscast.runtime.signature import PADDING, ImageInput

_CELLS = 56  # about how many cells across the statistics are measured on; averaging hides a sensor's noise
_OFFSETS = 0.02, 0.35, 0.004, 0.002  # added to each statistic, so that a change within the noise has a small logarithm
_STATISTICS = len(_OFFSETS)
_MIN_PROTOTYPES, _MAX_PROTOTYPES, _SIZE_SHARE = 16, 128, 0.02  # the last is of the backbone's weights
_FOLDS, _KMEANS_STEPS = 5, 4
_TEMPERATURE = 0.2  # as a fraction of the usual squared distance to the nearest prototype
_FLAG_RATES = 0.013, *[0.001] * _STATISTICS  # of held-out pictures, by each output
_SCENE_SHARE = 0.72  # of the distance to another scene; a large defect on a uniform part reaches about 0.65
_MIN_DISTANCE, _RESOLUTION = 0.1, 0.02  # between unit vectors; rounding to 8 bits moves them by less than the first
_MIN_SHORTFALL = math.log(2.2)  # a drift of light or focus may halve a statistic


class Picture(NamedTuple):
    inputs: Tensor  # N, 3, H, W: its windows, or some of them
    summary: Tensor | None = None  # N, D: the backbone's, if it has been computed already


class PixelStatistics(nn.Module):
    """Gives N, 4: the logarithms of brightness, darkness, contrast and fine detail, with any padding left out."""

    scale: Tensor
    shift: Tensor
    padding: Tensor
    laplacian: Tensor
    offsets: Tensor

    def __init__(self, spec: ImageInput) -> None:
        super().__init__()
        side = min(spec.width, spec.height)
        self.step = max(1, min(round(math.sqrt(spec.width * spec.height) / _CELLS), side // 8))
        self.padded = bool(spec.padding) or spec.fit == "line"
        mean, std = (torch.tensor(values).reshape(1, 3, 1, 1) for values in (spec.mean, spec.std))
        laplacian = torch.tensor([[0.0, -1, 0], [-1, 4, -1], [0, -1, 0]]) / 4
        constants = {
            "scale": std,
            "shift": mean,
            "padding": mean.clone() if spec.fit == "line" else torch.full_like(mean, PADDING / 255),
            "laplacian": laplacian.repeat(3, 1, 1, 1),
            "offsets": torch.tensor(_OFFSETS),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, inputs: Tensor) -> Tensor:
        cells = functional.avg_pool2d(inputs, self.step) * self.scale + self.shift
        detail = functional.conv2d(cells, self.laplacian, groups=3).abs()
        mean: Callable[[Tensor], Tensor] = _mean
        if self.padded:
            # The detail of a cell near the padding is that of the padding's edge.
            is_padding = (1.2 - 1500 * (cells - self.padding).abs().mean(1, keepdim=True)).clamp(0, 1)
            inside = 1 - functional.max_pool2d(is_padding, 5, 1, 1)
            cells, share = cells[:, :, 1:-1, 1:-1], _mean(inside) + 1e-3

            def mean(values: Tensor) -> Tensor:
                return _mean(values * inside) / share

        colour = mean(cells)
        brightness, contrast, sharpness = (
            each.flatten(1).mean(1, keepdim=True) for each in (colour, mean((cells - colour).abs()), mean(detail))
        )
        return (torch.cat([brightness, 1 - brightness, contrast, sharpness], 1).clamp(min=0) + self.offsets).log()


def _mean(maps: Tensor) -> Tensor:
    return functional.adaptive_avg_pool2d(maps, 1)


class Familiarity(nn.Module):
    """Gives N, 5 values, each scaled so that above 1 is unfamiliar: the distance to the nearest prototype, and how far
    each statistic falls short of that of the near prototypes."""

    centre: Tensor
    prototypes: Tensor  # K, D: centred, so that their products lose few digits
    expected: Tensor  # 4, K: their statistics
    sharpness: Tensor  # of the softmax that picks the near ones
    limits: Tensor

    def __init__(self, spec: ImageInput, prototypes: int, width: int) -> None:
        super().__init__()
        self.statistics = PixelStatistics(spec)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("prototypes", torch.zeros(prototypes, width))
        self.register_buffer("expected", torch.zeros(_STATISTICS, prototypes))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("limits", torch.ones(1 + _STATISTICS))

    @classmethod
    def from_state(cls, spec: ImageInput, state: dict[str, Tensor]) -> "Familiarity":
        familiarity = cls(spec, *state["prototypes"].shape)
        familiarity.load_state_dict(state)
        return familiarity

    def forward(self, summary: Tensor, inputs: Tensor) -> Tensor:
        return self.distances(_unit(summary.float()), self.statistics(inputs))

    def distances(self, directions: Tensor, statistics: Tensor) -> Tensor:
        points = directions - self.centre
        nearness = functional.linear(points, 2 * self.prototypes, -(self.prototypes * self.prototypes).sum(1))
        square = (points * points).sum(1, keepdim=True) - nearness.amax(1, keepdim=True)
        shortfall = functional.linear((nearness * self.sharpness).softmax(1), self.expected) - statistics
        return torch.cat([square.clamp(min=_RESOLUTION**2).sqrt(), shortfall], 1) / self.limits


def _unit(summary: Tensor) -> Tensor:
    return summary / ((summary * summary).sum(1, keepdim=True) + 1e-6).sqrt()


class _Rows(NamedTuple):
    """The windows of several pictures."""

    directions: Tensor  # N, D
    statistics: Tensor  # N, 4
    pictures: Tensor  # N: the number of each row's picture

    def take(self, rows: Tensor) -> "_Rows":
        return _Rows(*(each[rows] for each in self))

    def by_picture(self, values: Tensor) -> Tensor:
        """Averages N, K values over each picture's rows, as the decoder does."""
        counts = self.pictures.unique_consecutive(return_counts=True)[1].tolist()
        return torch.stack([each.mean(0) for each in values.split(counts)])


@torch.no_grad()
def fit_familiarity(
    backbone: nn.Module,
    spec: ImageInput,
    train: Iterable[Picture],
    held_out: Iterable[Picture] = (),
    summarise: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Familiarity, list[Tensor]]:
    """Returns the module to set as `Network.familiarity`, and its outputs for each held-out picture.

    The prototypes come from `train`. The limits come from the held-out pictures, and from the training pictures by
    cross-validation. `summarise` replaces a plain call of the backbone, which must be in evaluation mode.
    """
    summarise, statistics = summarise or (lambda inputs: backbone(inputs).summary), PixelStatistics(spec)

    def describe(pictures: Iterable[Picture]) -> list[_Rows]:
        parts = [
            (
                _unit((summarise(inputs) if summary is None else summary).float().cpu().nan_to_num(0, 0, 0)),
                statistics(inputs.cpu()),
                torch.full((len(inputs),), number),
            )
            for number, (inputs, summary) in enumerate(pictures)
        ]
        return [_Rows(*map(torch.cat, zip(*parts, strict=True)))] if parts else []

    (rows,), others, (scenes,) = describe(train), describe(held_out), describe([Picture(_other_scenes(spec))])
    width, weights = rows.directions.shape[1], sum(each.numel() for each in backbone.parameters())
    count = min(max(int(_SIZE_SHARE * weights / width), _MIN_PROTOTYPES), _MAX_PROTOTYPES)
    familiarity = _clustered(spec, rows, count)
    trials = [(familiarity, each) for each in others]
    for fold in range(_FOLDS):
        left_out = rows.pictures % _FOLDS == fold
        if left_out.any() and not left_out.all():
            trials.append((_clustered(spec, rows.take(~left_out), count), rows.take(left_out)))

    def tried() -> Tensor:
        return torch.cat([each.by_picture(fitted.distances(*each[:2])) for fitted, each in trials])

    scene = float(familiarity.distances(*scenes[:2])[:, 0].median())
    limits = torch.tensor([max(_SCENE_SHARE * scene, _MIN_DISTANCE), *[_MIN_SHORTFALL] * _STATISTICS])
    if trials:
        sharpness = 1 / (_TEMPERATURE * max(float(tried()[:, 0].median()), _MIN_DISTANCE) ** 2)
        for fitted in (familiarity, *(fitted for fitted, _ in trials)):
            fitted.sharpness.fill_(sharpness)
        limits = limits.maximum(torch.stack(list(map(_upper_limit, tried().T, _FLAG_RATES))))
    familiarity.limits.copy_(limits)
    outputs = (familiarity.distances(*each[:2]).split(each.pictures.bincount().tolist()) for each in others)
    return familiarity, list(next(outputs, ()))


def _clustered(spec: ImageInput, rows: _Rows, count: int) -> Familiarity:
    """Finds prototypes by k-means. Some clusters start at the outlying rows, so that a rare scene keeps its own."""
    points, statistics = rows.directions, rows.statistics
    if len(points) > count:
        centres = points[spread_out(points, count)]
        for _ in range(_KMEANS_STEPS):
            _, clusters, sizes = torch.cdist(points, centres).argmin(1).unique(return_inverse=True, return_counts=True)
            members = functional.one_hot(clusters).T / sizes[:, None]
            centres = members @ points
        points, statistics = centres, members @ statistics
    familiarity, repeated = Familiarity(spec, count, points.shape[1]), torch.arange(count) % len(points)
    familiarity.centre.copy_(points.mean(0))
    familiarity.prototypes.copy_(points[repeated] - familiarity.centre)
    familiarity.expected.copy_(statistics[repeated].T)
    return familiarity


def spread_out(points: Tensor, count: int) -> list[int]:
    """Picks the first points for three quarters of `count`, and then each time the one farthest from those picked."""
    picked = list(range(min(count - count // 4, len(points))))
    squares = points.square().sum(1)
    nearest = torch.cdist(points, points[picked]).amin(1).square()
    nearest[picked] = -math.inf
    while len(picked) < min(count, len(points)):
        picked.append(at := int(nearest.argmax()))
        nearest = torch.minimum(nearest, squares + squares[at] - 2 * (points @ points[at]))
        nearest[at] = -math.inf
    return picked


def _upper_limit(values: Tensor, rate: float) -> Tensor:
    """Gives the value that about this share of new pictures will exceed.

    A few stray pictures, such as a black frame among the samples, do not raise it. With too few pictures to show so
    small a share, it lies further beyond the largest.
    """
    values = values.sort().values
    median, quartile = values.quantile(0.5), values.quantile(0.75)
    ceiling = torch.maximum(median + 8 * (quartile - median), values[-min(2 + len(values) // 20, len(values))])
    limit = values.clamp(max=ceiling).quantile(1 - rate)
    return limit + (limit - median) * max(0, min(5 / len(values), 1) - 2 * rate)


def _other_scenes(spec: ImageInput) -> Tensor:
    """Gives random colours, from coarse to fine. Their distance shows what another scene is to this backbone."""
    rng = np.random.default_rng(0)
    noise = (rng.integers(256, size=(side, side, 3), dtype=np.uint8) for side in (4, 12, 40))
    return torch.from_numpy(spec.normalised([resize(each, spec.width, spec.height) for each in noise]))
