"""An element as bytes, without pickle: a line of JSON, then the arrays and bytes whose lengths it gives."""

import dataclasses
import io
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.datasets.stream.nests import is_tensor
from lenscast.labels.sample import Sample

_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple}


def pack(element: Any) -> bytes:
    blobs: list[bytes] = []

    def blob(kind: str, data: bytes) -> list[Any]:
        blobs.append(data)
        return [kind, len(data)]

    def describe(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            return blob("array" if isinstance(value, np.ndarray) else "scalar", file.getvalue())
        if value is None or type(value) in (bool, int, float, str):
            return value
        if type(value) in _SEQUENCES.values():
            return [type(value).__name__, [describe(part) for part in value]]
        if isinstance(value, dict):
            return ["dict", [[describe(key), describe(part)] for key, part in value.items()]]
        if isinstance(value, bytes):
            return blob("bytes", value)
        if isinstance(value, Path):
            return ["path", str(value)]
        if type(value) is Sample:
            return ["sample", describe({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})]
        if is_tensor(value):
            return blob("tensor", import_module("safetensors.torch").save({"": value.detach().contiguous()}))
        raise LenscastError(
            f"A cache file cannot hold a {type(value).__name__}. It holds numbers, text, bytes, paths, numeric arrays, "
            "tensors and samples, in plain tuples, lists and dicts. Convert the value first, or cache in memory."
        )

    return b"".join([json.dumps(describe(element)).encode(), b"\n", *blobs])


def unpack(data: bytes) -> Any:
    file = io.BytesIO(data)

    def build(described: Any) -> Any:
        match described:
            case ["list" | "tuple" as kind, parts]:
                return _SEQUENCES[kind](map(build, parts))
            case ["dict", pairs]:
                return {build(key): build(part) for key, part in pairs}
            case ["array" | "scalar" as kind, length]:
                array = np.load(io.BytesIO(file.read(length)), allow_pickle=False)
                return array if kind == "array" else array[()]
            case ["bytes", length]:
                return file.read(length)
            case ["path", text]:
                return Path(text)
            case ["sample", fields]:
                return Sample(**build(fields))
            case ["tensor", length]:
                return import_module("safetensors.torch").load(file.read(length))[""]
        return described

    return build(json.loads(file.readline()))
