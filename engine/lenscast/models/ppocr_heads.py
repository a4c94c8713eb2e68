"""The output layers of PP-OCR's two networks, which load a whole published model."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from lenscast.backbones.base import Features
from lenscast.backbones.catalog import PPOCR
from lenscast.backbones.ppocr import PublishedBackbone
from lenscast.backbones.ppocr_files import characters_of
from lenscast.backbones.ppocr_weights import Layer, load_onnx
from lenscast.core.errors import LenscastError
from lenscast.models.network import Head
from lenscast.runtime.signature import Signature

PPOCR_HEAD = 2
"""The `head_version` of a text model on PP-OCR. On any other backbone it is 1."""

_BLANK = ""
_OTHER_CASE_PENALTY = 2.0  # in logits, so that a doubtful 'l' is still read as '1' and not as 'L'


def text_head_version(backbone: str) -> int:
    return PPOCR_HEAD if backbone == PPOCR else 1


def check_head(backbone: str, signature: Signature) -> None:
    if (backbone == PPOCR) != (signature.head_version == PPOCR_HEAD):
        raise LenscastError(f"A copy of a text model cannot change its backbone to or from {PPOCR}.")


class PublishedHead(Head):
    def load_published(self, backbone: PublishedBackbone, path: Path) -> None:
        """Loads the backbone and this head from a published ONNX file."""
        raise NotImplementedError


class CharacterHead(PublishedHead):
    """Gives logits of N, 1 + characters, steps: the published ones, for the blank and the alphabet only.

    Each output is the larger of two rows. The second lets it stand for a published output that the alphabet lacks: a
    letter for its other case, and the blank for the space. Otherwise the two are the same.
    """

    def __init__(self, width: int, alphabet: Sequence[str], match_case: bool) -> None:
        super().__init__()
        self.symbols, self.match_case = [_BLANK, *alphabet], match_case
        self.classes = nn.Conv2d(width, 2 * len(self.symbols), 1)

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        return torch.maximum(*self.classes(features.maps[-1]).chunk(2, 1)).flatten(2)

    @torch.no_grad()
    def load_published(self, backbone: PublishedBackbone, path: Path) -> None:
        last = load_onnx(backbone, path, _step_logits)
        published = [_BLANK, *characters_of(path)]
        if last.bias is None or len(published) != len(last.weight):
            raise LenscastError(
                f"{path} reads {len(last.weight) - 2:,} characters, but its list has {len(published) - 2:,}. Use the "
                "list that was published with it."
            )
        rows = torch.cat([last.weight, last.bias[:, None]], 1)
        known, average = dict(zip(published, rows, strict=True)), rows[1:].mean(0)
        first = [known.get(symbol, average) for symbol in self.symbols]
        second, own = [row.clone() for row in first], set(self.symbols)
        for row, symbol in zip(second, self.symbols, strict=True):
            other = " " if symbol == _BLANK else symbol if self.match_case else symbol.swapcase()
            if other not in own and other in known:
                row.copy_(known[other])
                row[-1] -= 0 if symbol == _BLANK else _OTHER_CASE_PENALTY
        table = torch.stack(first + second)
        self.classes.load_state_dict({"weight": table[:, :-1, None, None], "bias": table[:, -1]})

    def adapted_weights(self, weights: Mapping[str, Tensor], alphabet: Sequence[str]) -> dict[str, Tensor]:
        """Returns a network's `weights` for another `alphabet`, with this head's own rows for what that lacks."""
        theirs, adapted = {symbol: at for at, symbol in enumerate([_BLANK, *alphabet])}, dict(weights)
        shared = {at: theirs[symbol] for at, symbol in enumerate(self.symbols) if symbol in theirs}
        for name, own in self.state_dict(prefix="head.").items():
            rows = own.unflatten(0, (2, -1)).clone()
            rows[:, list(shared)] = weights[name].unflatten(0, (2, -1))[:, list(shared.values())]
            adapted[name] = rows.flatten(0, 1)
        return adapted


def _step_logits(steps: Tensor, layer: Layer) -> Tensor:
    return functional.linear(steps.flatten(2).transpose(1, 2), layer.weight, layer.bias)


class KernelMapHead(PublishedHead):
    """Gives the logits of the lines' kernels, of N, 1, H, W, at the input's own resolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kernels = nn.ConvTranspose2d(width, 1, 2, 2)

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        return self.kernels(features.maps[-1])

    def load_published(self, backbone: PublishedBackbone, path: Path) -> None:
        last = load_onnx(backbone, path, lambda maps, own: functional.conv_transpose2d(maps, own.weight, own.bias, 2))
        self.kernels.load_state_dict(vars(last))
