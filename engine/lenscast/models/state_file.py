"""Nested state in a safetensors file: written whole or not at all, checked when read, and never unpickled."""

import errno
import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from lenscast.core import storage
from lenscast.core.errors import LenscastError

FORMAT_VERSION = 1


class DamagedStateError(LenscastError):
    """A file of weights that does not read back as it was written."""


def save_state(path: Path, state: Mapping[str, Any]) -> None:
    """`state` holds tensors and JSON values, in dicts and lists. A flat dict of tensors keeps its names."""
    tensors: dict[str, Tensor] = {}
    layout = json.dumps(_pack(state, "", tensors))
    metadata = {"format_version": str(FORMAT_VERSION), "layout": layout, "crc32": str(tensor_checksum(tensors, layout))}
    with storage.atomic_file(path) as draft:
        try:
            safetensors.torch.save_file(tensors, draft, metadata)
        except safetensors.SafetensorError as error:  # it gives the system's error as text alone
            code = str(error).partition("os error ")[2].partition(")")[0]
            number = int(code) if code.isdecimal() else errno.EIO
            raise OSError(number, os.strerror(number), None, number) from error  # the last is read on Windows alone


def load_state(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata()
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        storage.check_version(int(metadata["format_version"]), FORMAT_VERSION, path)
        if tensor_checksum(tensors, metadata["layout"]) == int(metadata["crc32"]):
            return _unpack(json.loads(metadata["layout"]), tensors)
    except (safetensors.SafetensorError, FileNotFoundError, KeyError, TypeError, ValueError):
        pass
    raise DamagedStateError(f"{path} is missing or damaged.")


def tensor_checksum(tensors: Mapping[str, Tensor], text: str = "") -> int:
    total = zlib.crc32(text.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].detach().cpu().reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def _pack(value: Any, name: str, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, Tensor):
        tensors[name] = value.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        return {"tensor": name}
    prefix = f"{name}/" if name else ""
    if isinstance(value, Mapping):  # as pairs, since an optimiser's keys are numbers
        return {"dict": [[key, _pack(item, f"{prefix}{key}", tensors)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_pack(item, f"{prefix}{number}", tensors) for number, item in enumerate(value)]
    return value


def _unpack(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    return {key: _unpack(item, tensors) for key, item in value["dict"]}
