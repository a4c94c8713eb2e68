"""TorchScript, in a PyTorch that still has it."""

import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from lenscast.core.errors import LenscastError
from lenscast.runtime.backends.availability import without_torchscript


class TorchScriptBackend:
    provider = "TorchScript on the CPU"

    def __init__(self, path: Path) -> None:
        if absent := without_torchscript():
            raise LenscastError(f"This bundle cannot be run here. {absent}")
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # deprecated, but working
            self._module = torch.jit.load(file, map_location="cpu").eval()

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return self._module(torch.from_numpy(batch)).numpy()
