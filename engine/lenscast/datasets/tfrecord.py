"""TFRecord files and the tf.train.Example messages in them, without TensorFlow.

A record is its length (8 bytes), a checksum of the length, its data, and a checksum of the data; all little-endian.
"""

import gzip
import io
import itertools
import struct
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.parallel import iterating

__all__ = ["decode_example", "encode_example", "read_records", "write_records"]

MAX_RECORD = 2**30  # bytes

Example = dict[str, list[Any]]
"""Maps each feature to its values, which are all bytes, all floats or all ints."""

_HEADER_BYTES = 12
_DECOMPRESSION_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _is_header(head: bytes) -> bool:
    return head[8:] == _checksum(head[:8])


class _ZlibFile(io.RawIOBase):
    """What TensorFlow's compression type ZLIB writes: one bare stream, for which Python has no file class."""

    def __init__(self, path: Path) -> None:
        self._file, self._inflater = path.open("rb"), zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(2**16)
            if not (data := self._inflater.decompress(packed, len(buffer))) and not packed:
                raise EOFError("it is cut short")
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    # The length of a first record can begin like a compressed file, so the checksum decides.
    if len(head) > 1 and not _is_header(head):
        if head.startswith(b"\x1f\x8b"):
            return gzip.open(path)
        if head[0] & 0x8F == 8 and not int.from_bytes(head[:2]) % 31:  # RFC 1950
            return io.BufferedReader(_ZlibFile(path))
    return path.open("rb")


def is_tfrecord(path: str | PathLike[str]) -> bool:
    """Whether the file, compressed or not, begins with a record."""
    try:
        with _open(Path(path)) as file:
            return _is_header(file.read(_HEADER_BYTES))
    except _DECOMPRESSION_ERRORS:
        return False


def read_records(path: str | PathLike[str]) -> Generator[bytes, None, None]:
    """Yield the data of each record, with both checksums verified. The file may be compressed by GZIP or ZLIB."""

    def damaged(reason: str) -> LenscastError:
        return LenscastError(f"{path}, record {number} {reason}. Copy the file again from its source.")

    with _open(Path(path)) as file:
        for number in itertools.count(1):
            try:
                if not (head := file.read(_HEADER_BYTES)):
                    return
                if not _is_header(head):
                    if number == 1:
                        raise LenscastError(f"{path} is not a TFRecord file, or its start is damaged.")
                    raise damaged("is cut short" if len(head) < _HEADER_BYTES else "has a damaged length")
                length = int.from_bytes(head[:8], "little")
                _check_length(length, path, number)
                data, checksum = file.read(length), file.read(4)
            except _DECOMPRESSION_ERRORS as error:
                raise damaged(f"cannot be unpacked ({error})") from None
            if checksum != _checksum(data):
                raise damaged("is cut short" if len(checksum) < 4 else "does not match its checksum")
            yield data


@contextmanager
def record_writer(path: str | PathLike[str]) -> Iterator[Callable[[bytes], None]]:
    """Yield the function that adds a record. The file appears if the block ends well; a name in .gz is gzipped."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    numbers = itertools.count(1)
    with storage.atomic_file(Path(path)) as draft, opener(draft, "wb") as file:

        def write(data: bytes) -> None:
            _check_length(len(data), path, next(numbers))
            length = struct.pack("<Q", len(data))
            file.writelines([length, _checksum(length), data, _checksum(data)])

        yield write


def write_records(path: str | PathLike[str], records: Iterable[bytes]) -> int:
    """Write the file whole or not at all, gzipped if its name ends in .gz. Returns the number of records."""
    with record_writer(path) as write:
        return sum(1 for _ in map(write, records))


def _check_length(length: int, path: str | PathLike[str], number: int) -> None:
    if length > MAX_RECORD:
        raise LenscastError(f"{path}, record {number} is {length:,} bytes long; the limit is {MAX_RECORD:,}.")


def read_examples(path: str | PathLike[str]) -> Generator[Example, None, None]:
    with iterating(read_records(path)) as records:
        for number, data in enumerate(records, 1):
            yield decode_example(data, f"{path}, record {number}")


def decode_example(data: bytes, place: str = "The record") -> Example:
    """Parse a tf.train.Example. `place` names the data's origin in an error message."""
    try:
        example = _example_class().FromString(data)
    except message.DecodeError:
        example = None
    if example is None or (data and not example.HasField("features")):
        raise LenscastError(f"{place} does not hold a tf.train.Example.")
    return {
        name: list(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else []
        for name, feature in sorted(example.features.feature.items())
    }


def encode_example(features: Mapping[str, Any]) -> bytes:
    """A feature is a number, bytes, text (stored as UTF-8), or a list or array of one of these (stored flat)."""
    example = _example_class()()
    for name, given in features.items():
        feature = example.features.feature[name]
        values = [given] if isinstance(given, str | bytes) else given
        if isinstance(values, list | tuple) and all(isinstance(value, str | bytes) for value in values):
            if values:  # an empty list has no type; an empty array has
                feature.bytes_list.value.extend(text.encode() if isinstance(text, str) else text for text in values)
            continue
        array = np.asarray(values).ravel()
        if array.dtype.kind == "f":
            feature.float_list.value.extend(array.tolist())
        elif array.dtype.kind in "biu" and int(array.max(initial=0)) < 2**63:
            feature.int64_list.value.extend(array.astype(np.int64).tolist())
        else:
            raise LenscastError(
                f"Feature '{name}' must be all floats, all 64-bit integers, or a list of text or bytes."
            )
    return example.SerializeToString(deterministic=True)


@cache
def _example_class() -> Any:
    """tf.train.Example, in a pool of its own so that TensorFlow can be loaded beside it."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    lists = {"bytes": field.TYPE_BYTES, "float": field.TYPE_FLOAT, "int64": field.TYPE_INT64}
    for number, (name, kind) in enumerate(lists.items(), 1):
        values = file.message_type.add(name=f"{name.title()}List")
        values.field.add(name="value", number=1, type=kind, label=field.LABEL_REPEATED)
        feature.field.add(name=f"{name}_list", number=number, type_name=values.name, oneof_index=0)
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry", options={"map_entry": True})
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type_name="Feature")
    features.field.add(name="feature", number=1, type_name="FeatureEntry", label=field.LABEL_REPEATED)
    file.message_type.add(name="Example").field.add(name="features", number=1, type_name="Features")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))
