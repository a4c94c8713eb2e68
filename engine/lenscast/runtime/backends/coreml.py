"""Core ML, on macOS. It has not been run by us."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.runtime.backends.availability import require, without_coreml
from lenscast.runtime.backends.batches import Rows, in_batches_of
from lenscast.runtime.signature import ImageInput

IMAGE = "image"


def pixels_of(row: Rows, seen: ImageInput) -> NDArray[np.uint8]:
    """A prepared batch of one as the picture that the model takes, since it normalises for itself."""
    return np.rint(255 * (row[0].transpose(1, 2, 0) * seen.std + seen.mean)).clip(0, 255).astype(np.uint8)


class CoreMlBackend:
    provider = "Core ML"

    def __init__(self, path: Path) -> None:
        require("coremltools", "coreml", without_coreml())
        import coremltools

        self._model = coremltools.models.MLModel(str(path))
        self._described = self._model.user_defined_metadata["input"]

    def __call__(self, batch: Rows) -> Rows:
        return in_batches_of(1, self._run, batch)

    def _run(self, row: Rows) -> Rows:
        if row.ndim == 2:
            return np.asarray(self._model.predict({"input": row})["output"], np.float32)
        pixels = pixels_of(row, ImageInput.model_validate_json(self._described))
        return np.asarray(self._model.predict({IMAGE: Image.fromarray(pixels)})["output"], np.float32)
