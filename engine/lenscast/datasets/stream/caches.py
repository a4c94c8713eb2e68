"""Caches the items of one full pass, in memory or in a file.

A cached item uses no pickle: it is a line of JSON, followed by the arrays and bytes whose lengths that gives.
"""

import dataclasses
import io
import json
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating, quit_if_stopped
from lenscast.datasets.stream.graph import Item, Items, PassKey, StreamNode
from lenscast.datasets.stream.nests import copy_leaves, is_tensor
from lenscast.datasets.tfrecord import is_tfrecord, read_records, record_writer
from lenscast.labels.sample import Sample

FORMAT_VERSION = 1
_MAGIC = b"Lenscast stream cache\n"
_SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple}


class MemoryCache:
    def __init__(self) -> None:
        self.items: list[Item] | None = None

    def __call__(self, source: StreamNode, key: PassKey) -> Items:
        if self.items is not None:
            for element, origin in self.items:
                quit_if_stopped()
                yield copy_leaves(element), origin
            return
        seen = []
        with source.open(key) as items:
            for element, origin in items:
                seen.append((copy_leaves(element), origin))
                yield element, origin
        self.items = seen


def file_cache(source: StreamNode, key: PassKey, *, path: Path) -> Items:
    """The file is a TFRecord: a heading with the format version, then one record for each item."""
    if path.exists():
        yield from _replay(path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    finished = False
    try:
        with record_writer(path) as write, source.open(key) as items:
            write(_MAGIC + json.dumps({"format_version": FORMAT_VERSION}).encode())
            for item in items:
                write(_serialise(item))
                yield item
            finished = True
    except PermissionError:
        if not (finished and path.exists()):  # Windows cannot replace the copy that a quicker worker now reads
            raise


def _replay(path: Path) -> Items:
    with iterating(read_records(path)) as records:
        heading = next(records, b"") if path.is_file() and is_tfrecord(path) else b""
        if not heading.startswith(_MAGIC):
            raise LenscastError(f"{path} exists and is not a stream's cache. Give the cache another file name.")
        storage.check_version(json.loads(heading.removeprefix(_MAGIC)).get("format_version"), FORMAT_VERSION, path)
        for record in records:
            quit_if_stopped()
            yield _deserialise(record)


def _serialise(element: Any) -> bytes:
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


def _deserialise(data: bytes) -> Any:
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
