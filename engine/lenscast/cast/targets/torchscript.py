"""TorchScript, by tracing."""

import io
from pathlib import Path

import torch

from lenscast.cast.conversion import Conversion


def convert(conversion: Conversion, path: Path) -> None:
    with torch.no_grad():
        traced = torch.jit.trace(conversion.network, conversion.example, check_trace=False)
    written = io.BytesIO()  # so that a full disk is Python's plain error
    torch.jit.save(torch.jit.freeze(traced), written)
    path.write_bytes(written.getbuffer())
