"""A program saved by torch.export."""

import warnings
from pathlib import Path

import torch

from lenscast.runtime.backends.base import Array, named_outputs
from lenscast.runtime.decoders.outputs import Outputs


class Pt2Backend:
    provider = "PyTorch on the CPU"

    def __init__(self, path: Path) -> None:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # it warns of its own read-only buffers
            self._module = torch.export.load(file).module()

    def run(self, batch: Array) -> Outputs:
        with torch.inference_mode():
            outputs = named_outputs(self._module(torch.from_numpy(batch)))
        return {name: values.numpy() for name, values in outputs.items()}
