"""Fills a bundle's folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.bundle import Manifest, write_manifest


class Case(NamedTuple):
    inputs: NDArray[np.float32]  # one prepared row, with its batch axis
    expected: NDArray[np.float32]  # the checkpoint's raw outputs for it
    tolerance: float  # the largest difference allowed


def fill(folder: Path, manifest: Manifest, cases: Sequence[Case] = ()) -> None:
    write_manifest(folder, manifest)
