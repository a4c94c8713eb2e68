"""The samples that a model has learnt from, known by their content. A run keeps them, and each of its bundles."""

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
from lenscast.core.fingerprints import LOOK_BYTES
from lenscast.core.near_copies import copies_of
from lenscast.labels.records import Record
from lenscast.labels.sample import Value
from lenscast.runtime.tables.columns import common_categories, holds_dates
from lenscast.runtime.tables.row_features import category_of, meaning_of
from lenscast.runtime.tables.rows import rewrite_dates

FORMAT_VERSION = 1
FILE = "trained-on.npz"

Keys = NDArray[np.uint64]
_ARRAYS = "contents", "looks", "pictures", "train", "val"


class _Header(BaseModel):
    format_version: int = FORMAT_VERSION
    columns: list[list[list[str]]]
    estimated: bool


def _no_keys() -> Keys:
    return np.zeros(0, np.uint64)


@dataclass(frozen=True, eq=False)
class TrainedOn:
    contents: Keys = field(default_factory=_no_keys)  # of pictures' files, or of rows' cells
    looks: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, LOOK_BYTES), np.uint8))  # fingerprints
    pictures: Keys = field(default_factory=_no_keys)  # in the run's project, where they may be turned or retouched
    # For each table, the columns that identify a row: all of them, or else those that a model can use.
    columns: list[list[list[str]]] = field(default_factory=list)
    estimated: bool = False  # an earlier release trained it, and these are all that it may have learnt from
    train: Keys = field(default_factory=_no_keys)  # the run's own splits, for when it is resumed
    val: Keys = field(default_factory=_no_keys)

    @classmethod
    def of(cls, records: Sequence[Record], target: str = "") -> "TrainedOn":
        """`target` is a table's."""
        rows, pictures = _rows(records), [record for record in records if record.values is None]
        choices = _identifying(rows, target.casefold()) if rows else []
        prints = (each.fingerprint or b"" for each in pictures)
        looks = b"".join(each[:LOOK_BYTES] for each in prints if len(each) >= LOOK_BYTES)
        return cls(
            np.concatenate([_keys(each.digest or b"" for each in pictures), *(_row_keys(rows, c) for c in choices)]),
            np.frombuffer(looks, np.uint8).reshape(-1, LOOK_BYTES),
            sample_keys(pictures),
            [choices] if choices else [],
        )

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        """With the splits of the first."""
        return replace(
            self,
            contents=np.union1d(self.contents, other.contents),
            looks=np.unique(np.concatenate([self.looks, other.looks]).view(f"V{LOOK_BYTES}"))[:, None].view(np.uint8),
            pictures=np.union1d(self.pictures, other.pictures),
            columns=self.columns + [choices for choices in other.columns if choices not in self.columns],
            estimated=self.estimated or other.estimated,
        )

    def elsewhere(self) -> "TrainedOn":
        """As it applies to the samples of another project."""
        return replace(self, pictures=_no_keys())

    def for_bundle(self) -> "TrainedOn":
        """Only hashes: a bundle is handed to others, and a fingerprint is a blurred picture."""
        return TrainedOn(self.contents, columns=self.columns, estimated=self.estimated)

    def seen(self, records: Sequence[Record]) -> NDArray[np.bool_]:
        """For each record, whether it is one of these samples, or a copy at another size or quality."""
        if rows := _rows(records):
            seen = np.zeros(len(records), bool)
            for choices in self.columns:
                if columns := next((names for names in choices if rows[0].keys() >= set(names)), None):
                    seen |= np.isin(_row_keys(rows, columns), self.contents)
            return seen
        seen = np.isin(_keys(record.digest or b"-" for record in records), self.contents)
        seen |= np.isin(sample_keys(records), self.pictures)
        rest = [at for at in np.flatnonzero(~seen).tolist() if len(records[at].fingerprint or b"") >= LOOK_BYTES]
        seen[rest] = copies_of(self.looks, [records[at].fingerprint or b"" for at in rest])
        return seen

    def unseen(self, records: Sequence[Record]) -> list[Record]:
        return [record for record, seen in zip(records, self.seen(records), strict=True) if not seen]

    def save(self, folder: Path) -> None:
        header, stream = _Header(columns=self.columns, estimated=self.estimated).model_dump_json(), io.BytesIO()
        np.savez(stream, header=np.frombuffer(header.encode(), np.uint8), **{n: getattr(self, n) for n in _ARRAYS})
        storage.write_bytes(folder / FILE, stream.getvalue())

    @classmethod
    def load(cls, folder: Path) -> "TrainedOn | None":
        path = folder / FILE
        if not path.is_file():
            return None
        try:
            with np.load(io.BytesIO(storage.patiently(path.read_bytes))) as stored:
                text = stored["header"].tobytes()
                storage.check_version(json.loads(text)["format_version"], FORMAT_VERSION, path)
                header, arrays = _Header.model_validate_json(text), {name: stored[name] for name in _ARRAYS}
        except (ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile) as error:
            raise LenscastError(f"{path} is damaged. Restore it from a copy, or delete it.") from error
        return cls(columns=header.columns, estimated=header.estimated, **arrays)


def sample_keys(records: Iterable[Record]) -> Keys:
    """They tell the samples of one project apart. A project that is made anew uses the same ids for other files."""
    return _keys(ascii((record.id, PurePath(record.path).name)).encode() for record in records)


def _keys(contents: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in contents), "<u8")


def _rows(records: Sequence[Record]) -> list[dict[str, Value]]:
    """With their columns' names and their dates in one spelling."""
    rows = [{name.casefold(): cell for name, cell in record.values.items()} for record in records if record.values]
    for name in rows[0] if rows else ():
        if holds_dates([row.get(name) for row in rows]):
            with suppress(ValueError):
                rewrite_dates(rows, name)
    return rows


def _row_keys(rows: Sequence[dict[str, Value]], columns: Sequence[str]) -> Keys:
    def spelt(cell: Value) -> str:
        meaning = meaning_of(category_of(cell) or "") if isinstance(cell, str) else cell
        return f"{meaning + 0.0:.12g}" if isinstance(meaning, int | float) else meaning or ""

    return _keys(ascii([spelt(row.get(name)) for name in columns]).encode() for row in rows)


def _identifying(rows: Sequence[dict[str, Value]], target: str) -> list[list[str]]:
    """Without the target where the rest tells all rows apart, so that a row is known after its target is corrected."""

    def is_usable(name: str) -> bool:
        cells = [cell for row in rows if (cell := row.get(name)) is not None]
        return bool(cells) and (not isinstance(cells[0], str) or holds_dates(cells) or bool(common_categories(cells)))

    choices = []
    for names in dict.fromkeys([tuple(sorted(rows[0])), tuple(filter(is_usable, sorted(rows[0])))]):
        others = [name for name in names if name != target]
        unique = len(np.unique(_row_keys(rows, others))) == len(rows)
        choices.append(others if unique and others else list(names))
    return choices
