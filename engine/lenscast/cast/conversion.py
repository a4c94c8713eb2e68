"""What a converter is given."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.cast.targets import Target
from lenscast.errors import Cancelled
from lenscast.runtime.backends import BACKENDS
from lenscast.tasks.network import Network

TOLERANCE = 1e-3
"""How far an fp32 export's raw outputs may lie from the checkpoint's, as a share of their range, or of 1 if less."""


class ConversionError(Exception):
    """A converter or a runtime refused the network."""


@dataclass
class Conversion:
    network: Network  # in evaluation mode, and folded
    example: Tensor  # a batch of real inputs
    opset: int
    precision: str = "fp32"
    calibration: Callable[[], Iterable[NDArray[np.float32]]] = tuple  # batches of training inputs

    @classmethod
    def of(cls, network: Network, example: Tensor, opset: int, device: torch.device | None = None) -> "Conversion":
        network = copy.deepcopy(network).to(device or "cpu").eval().requires_grad_(False)
        network.backbone.fold()
        for parameter in network.parameters():
            parameter.data = parameter.data.contiguous()
        return cls(network, example.to(device or "cpu").contiguous(), opset)

    def write(self, target: Target, path: Path) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):  # of tracing; running the result is the real test
                resolve_name(target.converter)(self, path)
        except (Cancelled, OSError):
            raise
        except Exception as error:  # converters raise whatever their insides do
            raise ConversionError(f"The converter said: {first_line(error)}") from error


def tolerance_for(reference: NDArray[np.float32]) -> float:
    return TOLERANCE * max(1.0, float(np.abs(reference).max()))


def first_line(error: BaseException) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip()), type(error).__name__)[:400]


def mismatch_on_example(target: Target, conversion: Conversion, folder: Path) -> str | None:
    """Convert and run once, on another batch size than the converter saw; gives what went wrong, if anything did."""
    batch = conversion.example[1:]
    with torch.no_grad():
        expected = conversion.network(batch).numpy()
    try:
        conversion.write(target, folder / target.file)
        outputs = BACKENDS[target.name](folder / target.file)(batch.numpy())
    except ConversionError as error:
        return str(error)
    except Exception as error:
        return f"Its runtime said: {first_line(error)}"
    if outputs.shape != expected.shape or not np.abs(outputs - expected).max() <= tolerance_for(expected):
        return "It converts, but then gives other outputs."
    return None
