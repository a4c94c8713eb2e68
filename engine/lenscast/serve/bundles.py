"""A bundle as an op's model."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.core.images import to_rgb
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.outputs import concatenate, named
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import ImageInput
from lenscast.serve.apply_model import Answers
from lenscast.serve.batches import SharedBatches
from lenscast.serve.call import Call, Refusal
from lenscast.serve.findings import Answer

_TILES_AT_ONCE = 8


def bundle_at(source: str | PathLike[str]) -> Bundle:
    """A zip is unpacked once, for as long as it stays the same."""
    path = Path(source).expanduser().resolve()
    return _unpacked(path, path.stat().st_mtime_ns) if path.is_file() else Bundle(path)


@lru_cache(16)
def _unpacked(path: Path, stamp: int) -> Bundle:
    return Bundle(path)


def bundle_answers(bundle: Bundle) -> Answers:
    model = bundle.load()
    batches, given = SharedBatches(lambda inputs: named(model.run(inputs))), model.signature.input

    def whole(contents: Sequence[Any], call: Call) -> list[Answer]:
        try:
            prepared = list(map(model.prepared, contents))
        except LenscastError as error:  # such as a row without a column
            raise Refusal(str(error)) from error
        outputs = batches(np.concatenate([each.inputs for each in prepared]))
        return model.decoder.answers(outputs, [each.size for each in prepared], call.threshold)

    if not (isinstance(given, ImageInput) and given.tiles):
        return whole

    def tiled(contents: Sequence[Any], call: Call) -> list[Answer]:
        sizes = [(pixels.shape[1], pixels.shape[0]) for pixels in contents]
        _check_tiles(given, sizes, call)
        tiles, outputs = _tiles(given, contents), []
        while some := list(islice(tiles, _TILES_AT_ONCE)):
            call.check_time()
            outputs.append(batches(given.normalised(some)))
        return model.decoder.answers(concatenate(outputs), sizes, call.threshold)

    return tiled


def _tiles(given: ImageInput, contents: Sequence[Any]) -> Iterator[NDArray[np.uint8]]:
    for pixels in contents:
        image = to_rgb(pixels, given.intensity)
        yield from (given.pixels(image, window) for window in given.windows((image.shape[1], image.shape[0])))


def _check_tiles(given: ImageInput, sizes: Sequence[Size], call: Call) -> None:
    """A sliver has few pixels, and yet any number of tiles. It may have twice those of the largest square."""
    if call.most_pixels:
        side = math.isqrt(call.most_pixels)
        most = 2 * len(given.windows((side, side)))
        if any(len(given.windows(size)) > most for size in sizes):
            raise Refusal(f"The image would be cut into more than the limit of {most:,} tiles.", 413)
