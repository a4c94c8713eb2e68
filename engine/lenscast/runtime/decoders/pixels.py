"""What the decoders share that answer in a picture's pixels."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from lenscast.core.images import read_header
from lenscast.labels.records import Record
from lenscast.runtime.decoders.base import Decoder, Outputs
from lenscast.runtime.decoders.stitching import unpadded, whole_of
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import ImageInput
from lenscast.runtime.tiles import Window


class Seen(NamedTuple):
    """A model's outputs for one picture."""

    rows: Outputs  # one for each window, without its padding, and all finite
    windows: list[Window]
    size: Size

    @property
    def whole(self) -> Window:
        return whole_of(self.windows)


class PixelDecoder(Decoder):
    @property
    def input(self) -> ImageInput:
        return cast(ImageInput, self.signature.input)

    def by_picture(self, outputs: Iterable[Outputs], sizes: Iterable[Size]) -> Iterator[Seen]:
        """Takes from `outputs` only the rows of the picture at hand."""
        remaining = iter(outputs)
        for size in sizes:
            windows = self.input.windows(size)
            rows = np.array(list(islice(remaining, len(windows))), np.float32)
            if self.input.padding:
                rows = unpadded(rows, self.input.place(windows[0]), self.input.width)
            yield Seen(_finite(rows), windows, size)

    def alone(self, row: Outputs) -> Seen:
        """A row as if it were a whole picture of the input's size, for comparing two models."""
        size = self.input.width, self.input.height
        return Seen(_finite(row[None].astype(np.float32)), [Window(0, 0, *size)], size)


def kept_score(score: float) -> float:
    """Short enough to store, and yet on the same side as the score of any threshold with four decimals."""
    return math.floor(score * 1e4) / 1e4


def size_of(record: Record) -> Size:
    known = record if record.width else read_header(record.path)
    return known.width, known.height


def _finite(rows: Outputs) -> Outputs:
    return rows if np.isfinite(rows).all() else np.nan_to_num(rows, nan=-1e4, posinf=1e4, neginf=-1e4)
