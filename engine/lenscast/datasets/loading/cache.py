"""Caches decoded and downscaled samples in memory, and on disk once the memory budget is used up."""

import hashlib
import json
import math
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import safetensors.numpy
from safetensors import SafetensorError

from lenscast.config import Config
from lenscast.core import images
from lenscast.datasets.loading.samples import SampleReader
from lenscast.labels import masks
from lenscast.labels.geometry import Size, move_objects
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.project import Project

FORMAT_VERSION = 2
MB = 2**20
SPARE_DISK = 512 * MB  # checkpoints matter more than a cache

_OVERHEAD = 1024  # bytes: the objects around the pixels, which count when pictures are tiny
_ARRAY_FIELDS = ("image", "mask", "boxes", "box_labels", "ignored", "points")
_JSON_FIELDS = ("label", "mirror", "texts", "text", "values", "polygon_kind")

MaxSize = tuple[float, float]
"""The largest width and height at which an image is cached."""


class Decoded(NamedTuple):
    sample: Sample  # possibly shrunk, by another factor on each axis, with its labels scaled to match
    full_size: Size  # the picture's true size


class _Entry(NamedTuple):
    decoded: Decoded
    limit: MaxSize
    cost: int  # bytes


def decode(reader: SampleReader, record: Record, limit: MaxSize) -> Decoded:
    side = max(limit)
    sample = reader(record, math.ceil(side) if math.isfinite(side) else 0)
    height, width = sample.image.shape[:2]
    full_size = (record.width, record.height) if record.width else (width, height)
    size = round(min(width, limit[0])), round(min(height, limit[1]))
    if size != (width, height):
        scale = np.array((size[0] / width, size[1] / height), np.float32)
        sample = replace(
            move_objects(sample, partial(np.multiply, scale), *size), image=images.resize(sample.image, *size)
        )
        if sample.mask is not None:
            sample.mask = masks.resize_mask(sample.mask, *size)
    return Decoded(sample, full_size)


class SampleCache:
    """Returns the same sample whether it comes from its file, from memory or from disk. It is thread-safe.

    Memory holds each sample at the size last requested. Nothing is evicted, because in a shuffled epoch every sample is
    equally likely to come next.
    """

    def __init__(
        self, project: Project, records: Sequence[Record], config: Config, classes: list[str] | None = None
    ) -> None:
        self.records = records
        self.reader = SampleReader(project, classes)
        self.reader.intensity = config.datasets.intensity
        self.memory_left = min(config.datasets.memory_cache_mb * MB, psutil.virtual_memory().available // 2)
        self.disk = _DiskCache(project.cache / "decoded", config.datasets.disk_cache_mb * MB)
        self._settings = repr((FORMAT_VERSION, self.reader.intensity, self.reader.numbers, project.details))
        self._settings += project.spec.label  # which decides what becomes of a shape
        self._memory: dict[int, _Entry] = {}
        self._lock = threading.Lock()

    def get(self, position: int, limit: MaxSize) -> Decoded:
        entry = self._memory.get(position)
        if entry and entry.limit == limit:
            return entry.decoded
        record = self.records[position]
        key = self._key(record, limit)
        stored = self.disk.read(key)
        decoded = stored or decode(self.reader, record, limit)
        arrays = _arrays(decoded.sample)
        for array in arrays.values():
            array.flags.writeable = False  # an op that modifies its input must fail, not corrupt the cache
        cost = sum(array.nbytes for array in arrays.values()) + _OVERHEAD
        if not self._store_in_memory(position, _Entry(decoded, limit, cost)) and not stored:
            self.disk.write(key, decoded)
        return decoded

    def _store_in_memory(self, position: int, entry: _Entry) -> bool:
        with self._lock:
            if old := self._memory.pop(position, None):
                self.memory_left += old.cost
            if entry.cost > self.memory_left:
                return False
            self._memory[position] = entry
            self.memory_left -= entry.cost
            return True

    def _key(self, record: Record, limit: MaxSize) -> str:
        file_stats = []
        for path in (record.path, *([record.mask.path] if record.mask else [])):
            with suppress(OSError):  # the reader reports a missing file
                stat = Path(path).stat()
                file_stats.append((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        identity = (
            record.path,
            record.part,
            record.label,
            record.annotation(),
            record.width,
            record.height,
            file_stats,
        )
        return hashlib.blake2b(f"{self._settings}{limit}{identity!a}".encode(), digest_size=16).hexdigest()


class _DiskCache:
    """Stores one file for each sample. Errors are ignored, because the sample can be decoded again."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self.folder, self.capacity = folder, capacity
        self._free: int | None = None  # measured at the first write
        self._evictable: dict[str, int] = {}  # sizes of the files that earlier runs left, newest first
        self._used: set[str] = set()
        self._lock = threading.Lock()

    def read(self, key: str) -> Decoded | None:
        try:
            decoded = _unpack((self.folder / key).read_bytes())
        except (OSError, SafetensorError, ValueError, KeyError, TypeError):
            return None
        self._used.add(key)
        return decoded

    def write(self, key: str, decoded: Decoded) -> None:
        if self._free is not None and self._free < decoded.sample.image.nbytes and not self._evictable:
            return
        data = _pack(decoded)
        temporary = self.folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
        try:
            if self._reserve(len(data)):
                self._used.add(key)
                temporary.write_bytes(data)
                temporary.replace(self.folder / key)
        except OSError:
            with self._lock:
                self._free, self._evictable = 0, {}
            with suppress(OSError):
                temporary.unlink()

    def _reserve(self, size: int) -> bool:
        with self._lock:
            if self._free is None:
                self.folder.mkdir(parents=True, exist_ok=True)
                files = sorted(os.scandir(self.folder), key=lambda file: -file.stat().st_mtime)
                self._evictable = {file.name: file.stat().st_size for file in files if _is_entry(file.name)}
                free = psutil.disk_usage(str(self.folder)).free - SPARE_DISK
                self._free = min(self.capacity - sum(self._evictable.values()), free)
            while self._free < size and self._evictable:
                name, freed = self._evictable.popitem()
                if name not in self._used:
                    (self.folder / name).unlink(missing_ok=True)
                    self._free += freed
            if self._free < size:
                return False
            self._free -= size
            return True


def _is_entry(name: str) -> bool:
    key = name.partition(".")[0]
    return len(key) == 32 and not key.strip("0123456789abcdef")


def _arrays(sample: Sample) -> dict[str, Any]:
    return {name: array for name in _ARRAY_FIELDS if (array := getattr(sample, name)) is not None}


def _pack(decoded: Decoded) -> bytes:
    """Serialise with safetensors and JSON.

    Pickle would be unsafe, because a cache can arrive in somebody else's project.
    """
    sample = decoded.sample
    plain = {name: getattr(sample, name) for name in _JSON_FIELDS}
    plain["labels"] = None if sample.labels is None else list(sample.labels)
    plain["polygons"] = sample.polygons and [[part.tolist() for part in parts] for parts in sample.polygons]
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(sample).items()}
    return safetensors.numpy.save(
        {**arrays, "plain": np.frombuffer(json.dumps([decoded.full_size, plain]).encode(), "u1")}
    )


def _unpack(data: bytes) -> Decoded:
    arrays: dict[str, Any] = safetensors.numpy.load(data)
    (width, height), plain = json.loads(arrays.pop("plain").tobytes())
    sample = Sample(**arrays, **plain)
    sample.labels = None if sample.labels is None else dict.fromkeys(sample.labels, 1.0)
    sample.mirror = sample.mirror and tuple(sample.mirror)
    sample.polygons = sample.polygons and [[np.array(part, np.float32) for part in parts] for parts in sample.polygons]
    return Decoded(sample, (width, height))
