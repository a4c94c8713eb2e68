"""Decoded samples, shrunk to what training can use: in memory first, then on disk, each within its bound."""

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
_ARRAYS = ("image", "mask", "boxes", "box_labels", "ignored", "points")
_PLAIN = ("label", "mirror", "texts", "text", "values")

Limit = tuple[float, float]
"""The greatest width and height at which a picture is kept."""


class Decoded(NamedTuple):
    sample: Sample  # possibly shrunk, by another factor on each axis, with its labels scaled to match
    frame: Size  # the picture's true size


class _Kept(NamedTuple):
    decoded: Decoded
    limit: Limit
    cost: int  # bytes


def decode(reader: SampleReader, record: Record, limit: Limit) -> Decoded:
    side = max(limit)
    sample = reader(record, math.ceil(side) if math.isfinite(side) else 0)
    height, width = sample.image.shape[:2]
    frame = (record.width, record.height) if record.width else (width, height)
    size = round(min(width, limit[0])), round(min(height, limit[1]))
    if size != (width, height):
        scale = np.array((size[0] / width, size[1] / height), np.float32)
        sample = replace(
            move_objects(sample, partial(np.multiply, scale), *size), image=images.resize(sample.image, *size)
        )
        if sample.mask is not None:
            sample.mask = masks.resized(sample.mask, *size)
    return Decoded(sample, frame)


class SampleCache:
    """Gives the same sample whether it comes from its file, memory or disk. Threads may share one.

    Memory holds each sample at the limit last asked for. One sample never evicts another: in a shuffled epoch every
    sample is as likely to come next.
    """

    def __init__(
        self, project: Project, records: Sequence[Record], config: Config, classes: list[str] | None = None
    ) -> None:
        self.records = records
        self.reader = SampleReader(project, classes)
        self.reader.intensity = config.datasets.intensity
        self.memory_left = min(config.datasets.memory_cache_mb * MB, psutil.virtual_memory().available // 2)
        self.disk = _Disk(project.cache / "decoded", config.datasets.disk_cache_mb * MB)
        self._settings = repr((FORMAT_VERSION, self.reader.intensity, self.reader.numbers, project.details))
        self._memory: dict[int, _Kept] = {}
        self._lock = threading.Lock()

    def get(self, position: int, limit: Limit) -> Decoded:
        kept = self._memory.get(position)
        if kept and kept.limit == limit:
            return kept.decoded
        record = self.records[position]
        key = self._key(record, limit)
        stored = self.disk.read(key)
        decoded = stored or decode(self.reader, record, limit)
        arrays = _arrays(decoded.sample)
        for array in arrays.values():
            array.flags.writeable = False  # an op that writes into its input fails at once, and spoils no later epoch
        cost = sum(array.nbytes for array in arrays.values()) + _OVERHEAD
        if not self._remember(position, _Kept(decoded, limit, cost)) and not stored:
            self.disk.write(key, decoded)
        return decoded

    def _remember(self, position: int, kept: _Kept) -> bool:
        with self._lock:
            if old := self._memory.pop(position, None):
                self.memory_left += old.cost
            if kept.cost > self.memory_left:
                return False
            self._memory[position] = kept
            self.memory_left -= kept.cost
            return True

    def _key(self, record: Record, limit: Limit) -> str:
        stamps = []
        for path in (record.path, *([record.mask.path] if record.mask else [])):
            with suppress(OSError):  # the reader has the words for a missing file
                stat = Path(path).stat()
                stamps.append((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
        facts = (record.path, record.part, record.label, record.annotation(), record.width, record.height, stamps)
        return hashlib.blake2b(f"{self._settings}{limit}{facts!a}".encode(), digest_size=16).hexdigest()


class _Disk:
    """One file a sample. Whatever goes wrong here only costs a decode."""

    def __init__(self, folder: Path, bound: int) -> None:
        self.folder, self.bound = folder, bound
        self._room: int | None = None  # measured at the first write
        self._older: dict[str, int] = {}  # sizes of the files that earlier runs left, newest first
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
        if self._room is not None and self._room < decoded.sample.image.nbytes and not self._older:
            return
        data = _pack(decoded)
        draft = self.folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
        try:
            if self._reserve(len(data)):
                self._used.add(key)
                draft.write_bytes(data)
                draft.replace(self.folder / key)
        except OSError:
            with self._lock:
                self._room, self._older = 0, {}
            with suppress(OSError):
                draft.unlink()

    def _reserve(self, size: int) -> bool:
        with self._lock:
            if self._room is None:
                self.folder.mkdir(parents=True, exist_ok=True)
                files = sorted(os.scandir(self.folder), key=lambda file: -file.stat().st_mtime)
                self._older = {file.name: file.stat().st_size for file in files if _is_entry(file.name)}
                free = psutil.disk_usage(str(self.folder)).free - SPARE_DISK
                self._room = min(self.bound - sum(self._older.values()), free)
            while self._room < size and self._older:
                name, freed = self._older.popitem()
                if name not in self._used:
                    (self.folder / name).unlink(missing_ok=True)
                    self._room += freed
            if self._room < size:
                return False
            self._room -= size
            return True


def _is_entry(name: str) -> bool:
    key = name.partition(".")[0]
    return len(key) == 32 and not key.strip("0123456789abcdef")


def _arrays(sample: Sample) -> dict[str, Any]:
    return {name: array for name in _ARRAYS if (array := getattr(sample, name)) is not None}


def _pack(decoded: Decoded) -> bytes:
    """Safetensors and JSON, never pickle: a cache may arrive inside somebody else's project."""
    sample = decoded.sample
    plain = {name: getattr(sample, name) for name in _PLAIN}
    plain["polygons"] = sample.polygons and [[part.tolist() for part in parts] for parts in sample.polygons]
    arrays = {name: np.ascontiguousarray(array) for name, array in _arrays(sample).items()}
    return safetensors.numpy.save({**arrays, "plain": np.frombuffer(json.dumps([decoded.frame, plain]).encode(), "u1")})


def _unpack(data: bytes) -> Decoded:
    arrays: dict[str, Any] = safetensors.numpy.load(data)
    (width, height), plain = json.loads(arrays.pop("plain").tobytes())
    sample = Sample(**arrays, **plain)
    sample.mirror = sample.mirror and tuple(sample.mirror)
    sample.polygons = sample.polygons and [[np.array(part, np.float32) for part in parts] for parts in sample.polygons]
    return Decoded(sample, (width, height))
