"""Core ML, on macOS. It has not been run by us."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.runtime.backends.availability import require, why_no_coreml
from lenscast.runtime.backends.base import INPUT, Array, run_in_batches
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.signature import ImageInput

IMAGE = "image"


def denormalise(row: Array, spec: ImageInput) -> NDArray[np.uint8]:
    """Turns a normalised batch of one back into pixels, since a Core ML model normalises its own input."""
    return np.rint(255 * (row[0].transpose(1, 2, 0) * spec.std + spec.mean)).clip(0, 255).astype(np.uint8)


class CoreMlBackend:
    provider = "Core ML"

    def __init__(self, path: Path) -> None:
        require("coremltools", "coreml", why_no_coreml())
        import coremltools

        self._model = coremltools.models.MLModel(str(path))
        self._input_json = self._model.user_defined_metadata["input"]
        outputs = self._model.get_spec().description.output  # a classifier's label and scores are not arrays
        self._names = [output.name for output in outputs if output.type.HasField("multiArrayType")]

    def run(self, batch: Array) -> Outputs:
        return run_in_batches(1, self._run, batch)

    def _run(self, row: Array) -> Outputs:
        if row.ndim == 2:
            outputs = self._model.predict({INPUT: row})
        else:
            pixels = denormalise(row, ImageInput.model_validate_json(self._input_json))
            outputs = self._model.predict({IMAGE: Image.fromarray(pixels)})
        return {name: np.asarray(outputs[name], np.float32) for name in self._names}
