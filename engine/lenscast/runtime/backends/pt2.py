"""A program saved by torch.export."""

import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray


class Pt2Backend:
    provider = "PyTorch on the CPU"

    def __init__(self, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # it warns of its own read-only buffers
            self._module = torch.export.load(file).module()

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return self._module(torch.from_numpy(batch)).numpy()
