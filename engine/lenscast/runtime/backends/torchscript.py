"""TorchScript, in a PyTorch that still has it."""

import warnings
from pathlib import Path

import torch

from lenscast.core.errors import LenscastError
from lenscast.runtime.backends.availability import why_no_torchscript
from lenscast.runtime.backends.base import Array, named_outputs
from lenscast.runtime.decoders.outputs import Outputs


class TorchScriptBackend:
    provider = "TorchScript on the CPU"

    def __init__(self, path: Path) -> None:
        if absent := why_no_torchscript():
            raise LenscastError(f"This bundle cannot be run here. {absent}")
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # deprecated, but working
            self._module = torch.jit.load(file, map_location="cpu").eval()

    def run(self, batch: Array) -> Outputs:
        with torch.inference_mode():
            outputs = named_outputs(self._module(torch.from_numpy(batch)))
        return {name: values.numpy() for name, values in outputs.items()}
