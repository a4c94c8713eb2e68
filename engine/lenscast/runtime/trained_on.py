"""Identifies a model's training samples by their content. A run and each of its bundles keep this record."""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.fingerprints import DCT_HASH_BYTES, copies_of
from lenscast.core.tables.row_features import category_of, meaning_of
from lenscast.labels.records import Record
from lenscast.labels.sample import Value
from lenscast.runtime.tables.columns import common_categories, holds_dates
from lenscast.runtime.tables.rows import rewrite_dates

FORMAT_VERSION = 1
FILE = "trained-on.npz"

Keys = NDArray[np.uint64]
_ARRAYS = "contents", "looks", "pictures", "train", "val"


class _TrainedOnHeader(BaseModel):
    format_version: int = FORMAT_VERSION
    columns: list[list[list[str]]]
    estimated: bool


def _no_keys() -> Keys:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True, eq=False)
class TrainedOn:
    contents: Keys = field(default_factory=_no_keys)  # of pictures' files, or of rows' cells
    looks: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, DCT_HASH_BYTES), np.uint8))  # fingerprints
    pictures: Keys = field(default_factory=_no_keys)  # in the run's project, where they may be turned or retouched
    # For each table, the columns that identify a row: all of them, or else those that a model can use.
    columns: list[list[list[str]]] = field(default_factory=list)
    estimated: bool = False  # an earlier release trained it, and these are all that it may have learnt from
    train: Keys = field(default_factory=_no_keys)  # the run's own splits, for when it is resumed
    val: Keys = field(default_factory=_no_keys)

    @classmethod
    def of(cls, records: Sequence[Record], target: str = "") -> "TrainedOn":
        """`target` is the target column of a table."""
        rows, pictures = _canonical_rows(records), [record for record in records if record.values is None]
        choices = _key_columns(rows, target.casefold()) if rows else []
        fingerprints = (each.fingerprint or b"" for each in pictures)
        looks = b"".join(each[:DCT_HASH_BYTES] for each in fingerprints if len(each) >= DCT_HASH_BYTES)
        return cls(
            np.concatenate([_keys(each.digest or b"" for each in pictures), *(_row_keys(rows, c) for c in choices)]),
            np.frombuffer(looks, np.uint8).reshape(-1, DCT_HASH_BYTES),
            sample_keys(pictures),
            [choices] if choices else [],
        )

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        """The union keeps the splits of the left operand."""
        return replace(
            self,
            contents=np.union1d(self.contents, other.contents),
            looks=np.unique(np.concatenate([self.looks, other.looks]).view(f"V{DCT_HASH_BYTES}"))[:, None].view(
                np.uint8
            ),
            pictures=np.union1d(self.pictures, other.pictures),
            columns=self.columns + [choices for choices in other.columns if choices not in self.columns],
            estimated=self.estimated or other.estimated,
        )

    def elsewhere(self) -> "TrainedOn":
        """Gives the part that applies to the samples of another project."""
        return replace(self, pictures=_no_keys())

    def for_bundle(self) -> "TrainedOn":
        """Keeps only the hashes, since a bundle is handed to others and a fingerprint is a blurred image."""
        return TrainedOn(self.contents, columns=self.columns, estimated=self.estimated)

    def seen(self, records: Sequence[Record]) -> NDArray[np.bool_]:
        """Tells for each record whether it is one of these samples, or a copy at another size or quality."""
        if rows := _canonical_rows(records):
            seen = np.zeros(len(records), bool)
            for choices in self.columns:
                if columns := next((names for names in choices if rows[0].keys() >= set(names)), None):
                    seen |= np.isin(_row_keys(rows, columns), self.contents)
            return seen
        seen = np.isin(_keys(record.digest or b"-" for record in records), self.contents)
        seen |= np.isin(sample_keys(records), self.pictures)
        rest = [at for at in np.flatnonzero(~seen).tolist() if len(records[at].fingerprint or b"") >= DCT_HASH_BYTES]
        seen[rest] = copies_of(self.looks, [records[at].fingerprint or b"" for at in rest])
        return seen

    def unseen(self, records: Sequence[Record]) -> list[Record]:
        return [record for record, seen in zip(records, self.seen(records), strict=True) if not seen]

    def save(self, folder: Path) -> None:
        header, stream = (
            _TrainedOnHeader(columns=self.columns, estimated=self.estimated).model_dump_json(),
            io.BytesIO(),
        )
        np.savez(stream, header=np.frombuffer(header.encode(), np.uint8), **{n: getattr(self, n) for n in _ARRAYS})
        storage.write_bytes(folder / FILE, stream.getvalue())

    @classmethod
    def load(cls, folder: Path) -> "TrainedOn | None":
        path = folder / FILE
        if not path.is_file():
            return None
        try:
            with np.load(io.BytesIO(storage.retry_if_locked(path.read_bytes))) as stored:
                text = stored["header"].tobytes()
                storage.check_version(json.loads(text)["format_version"], FORMAT_VERSION, path)
                header, arrays = _TrainedOnHeader.model_validate_json(text), {name: stored[name] for name in _ARRAYS}
        except (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise LenscastError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
        return cls(columns=header.columns, estimated=header.estimated, **arrays)


def sample_keys(records: Iterable[Record]) -> Keys:
    """These keys identify the samples of one project. A project that is made anew uses the same ids for other files."""
    return _keys(ascii((record.id, PurePath(record.path).name)).encode() for record in records)


def _keys(contents: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in contents), "<u8")


def _canonical_rows(records: Sequence[Record]) -> list[dict[str, Value]]:
    """Gives the rows with their column names and dates in a canonical form."""
    rows = [{name.casefold(): cell for name, cell in record.values.items()} for record in records if record.values]
    for name in rows[0] if rows else ():
        if holds_dates([row.get(name) for row in rows]):
            with suppress(ValueError):
                rewrite_dates(rows, name)
    return rows


def _row_keys(rows: Sequence[dict[str, Value]], columns: Sequence[str]) -> Keys:
    def canonical(cell: Value) -> str:
        meaning = meaning_of(category_of(cell) or "") if isinstance(cell, str) else cell
        return f"{meaning + 0.0:.12g}" if isinstance(meaning, int | float) else meaning or ""

    return _keys(ascii([canonical(row.get(name)) for name in columns]).encode() for row in rows)


def _key_columns(rows: Sequence[dict[str, Value]], target: str) -> list[list[str]]:
    """Omits the target if the other columns identify every row, so that a corrected row is still recognised."""

    def is_usable(name: str) -> bool:
        cells = [cell for row in rows if (cell := row.get(name)) is not None]
        return bool(cells) and (not isinstance(cells[0], str) or holds_dates(cells) or bool(common_categories(cells)))

    choices = []
    for names in dict.fromkeys([tuple(sorted(rows[0])), tuple(filter(is_usable, sorted(rows[0])))]):
        others = [name for name in names if name != target]
        unique = len(np.unique(_row_keys(rows, others))) == len(rows)
        choices.append(others if unique and others else list(names))
    return choices
