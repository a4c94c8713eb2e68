"""Opens bundles, and wraps their models for use in ops."""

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
from lenscast.core.filenames import user_path
from lenscast.core.images import to_rgb
from lenscast.runtime.bundle import Bundle
from lenscast.runtime.decoders.answers import Answer
from lenscast.runtime.decoders.outputs import concatenate
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.model import Model, run_prepared
from lenscast.runtime.reading import ReadingModel, read_lines, whole_image
from lenscast.runtime.signature import ImageInput
from lenscast.serve.apply_model import Predictor
from lenscast.serve.batching import DynamicBatcher
from lenscast.serve.context import RequestContext, RequestError

_TILES_PER_BATCH = 8


def open_bundle(source: str | PathLike[str]) -> Bundle:
    """Open a bundle. A zip is unpacked only once, until the file changes."""
    path = user_path(source)
    return _open_zip(path, path.stat().st_mtime_ns) if path.is_file() else Bundle(path)


@lru_cache(16)
def _open_zip(path: Path, mtime_ns: int) -> Bundle:
    return Bundle(path)


def bundle_predictor(bundle: Bundle, read: bool = True) -> Predictor:
    """Without `read`, a bundle's recogniser is not used."""
    model = bundle.load()
    if not (read and isinstance(model, ReadingModel)):
        return _predictor(model)
    find, recognize = _predictor(model), _predictor(model.recognizer)

    def find_and_read(contents: Sequence[Any], context: RequestContext) -> Sequence[Answer]:
        def read_in_time(crops: Sequence[Any]) -> Sequence[Answer]:
            context.check_deadline()
            return recognize(crops, context)

        images = [whole_image(pixels, model.signature) for pixels in contents]
        answers = find(images, context)
        for answer, image in zip(answers, images, strict=True):
            read_lines(answer, image, read_in_time)
        return answers

    return find_and_read


def _predictor(model: Model) -> Predictor:
    batcher, spec = DynamicBatcher(model.run), model.signature.input

    def predict(contents: Sequence[Any], context: RequestContext) -> Sequence[Answer]:
        try:
            prepared = list(map(model.prepared, contents))
        except LenscastError as error:  # such as a row without a column
            raise RequestError(str(error)) from error
        outputs = run_prepared(batcher, prepared)
        return model.decoder.typed_answers(outputs, [each.size for each in prepared], context.threshold)

    if not (isinstance(spec, ImageInput) and spec.tiles):
        return predict

    def predict_tiled(contents: Sequence[Any], context: RequestContext) -> Sequence[Answer]:
        sizes = [(pixels.shape[1], pixels.shape[0]) for pixels in contents]
        _check_tiles(spec, sizes, context)
        tiles, outputs = _tiles(spec, contents), []
        while chunk := list(islice(tiles, _TILES_PER_BATCH)):
            context.check_deadline()
            outputs.append(batcher(spec.normalised(chunk)))
        return model.decoder.typed_answers(concatenate(outputs), sizes, context.threshold)

    return predict_tiled


def _tiles(spec: ImageInput, contents: Sequence[Any]) -> Iterator[NDArray[np.uint8]]:
    for pixels in contents:
        image = to_rgb(pixels, spec.intensity)
        yield from (spec.pixels(image, window) for window in spec.windows((image.shape[1], image.shape[0])))


def _check_tiles(spec: ImageInput, sizes: Sequence[Size], context: RequestContext) -> None:
    """A long, thin image has few pixels but many tiles. Allow twice the tiles of the largest square image."""
    if context.max_pixels:
        side = math.isqrt(context.max_pixels)
        limit = 2 * len(spec.windows((side, side)))
        if any(len(spec.windows(size)) > limit for size in sizes):
            raise RequestError(f"The image would be cut into more than the limit of {limit:,} tiles.", 413)
