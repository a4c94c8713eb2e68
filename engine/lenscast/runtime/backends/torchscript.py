"""TorchScript: the one backend that loads torch."""

import warnings
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray


class TorchScriptBackend:
    provider = "TorchScript on the CPU"

    def __init__(self, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # deprecated, but working
            self._module = torch.jit.load(file, map_location="cpu").eval()

    def __call__(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.inference_mode():
            return self._module(torch.from_numpy(batch)).numpy()
