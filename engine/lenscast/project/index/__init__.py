"""`index.sqlite`: a project's samples, labels and splits. All of Lenscast's SQL is in this package."""

import json
from collections.abc import Iterable, Iterator

from lenscast.core.errors import Skipped
from lenscast.labels.records import SPLITS, Record
from lenscast.project.index.database import Database, Repository
from lenscast.project.index.duplicates import Duplicates
from lenscast.project.index.imports import Claims, Imports
from lenscast.project.index.journal import Journal
from lenscast.project.index.label_sets import LabelSetConversion
from lenscast.project.index.labels import Labels
from lenscast.project.index.parked import ParkedSamples
from lenscast.project.index.proposals import Proposals
from lenscast.project.index.samples import SampleRows
from lenscast.project.index.schema import PARTLY_REVIEWED
from lenscast.project.index.search import SampleSearch
from lenscast.project.index.sources import IN_PROJECT, PathResolver, Sources
from lenscast.project.index.splits import Splits
from lenscast.project.index.statistics import Statistics

_RECORD = "source, path, part, label, split, width, height, excluded, id, annotation, digest, fingerprint"
_IN_SPLIT = f"(?1 IS NULL OR (split = ?1 AND NOT {PARTLY_REVIEWED}))"


class Facts(Repository):
    """Values that are saved in the same transactions as the samples."""

    def intensity(self) -> list[float] | None:
        """The intensity range that an import measured. None if no image is deeper than 8 bits."""
        return json.loads(self._get("intensity") or "null")

    def set_intensity(self, intensity: list[float]) -> None:
        self._set("intensity", json.dumps(intensity))

    def draft_digest(self) -> str | None:
        """The digest of the last draft of `project.toml` that was committed."""
        return self._get("project.toml")

    def set_draft_digest(self, digest: str) -> None:
        self._set("project.toml", digest)

    def reserved_names(self) -> set[str]:
        """The names that runs and exports have had."""
        return set(self._column("SELECT value FROM facts WHERE name GLOB 'name:*'"))

    def reserve_names(self, names: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO facts VALUES ('name:' || ?1, ?1)", [(name,) for name in names])

    def release_name(self, name: str) -> None:
        self._db.execute("DELETE FROM facts WHERE name = 'name:' || ?", (name,))

    def _get(self, name: str) -> str | None:
        return self._value("SELECT value FROM facts WHERE name = ?", name)

    def _set(self, name: str, value: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, value))


class Index(Database):
    """Its methods read the samples as records, and its properties group the other queries by subject.

    A split leaves out the images with some proposed objects accepted and others pending: their labels are incomplete.
    """

    @property
    def sources(self) -> Sources:
        return Sources(self)

    @property
    def claims(self) -> Claims:
        return Claims(self)

    @property
    def imports(self) -> Imports:
        return Imports(self)

    @property
    def samples(self) -> SampleRows:
        return SampleRows(self)

    @property
    def labels(self) -> Labels:
        return Labels(self)

    @property
    def label_sets(self) -> LabelSetConversion:
        return LabelSetConversion(self)

    @property
    def proposals(self) -> Proposals:
        return Proposals(self)

    @property
    def splits(self) -> Splits:
        return Splits(self)

    @property
    def duplicates(self) -> Duplicates:
        return Duplicates(self)

    @property
    def parked(self) -> ParkedSamples:
        return ParkedSamples(self)

    @property
    def journal(self) -> Journal:
        return Journal(self)

    @property
    def search(self) -> SampleSearch:
        return SampleSearch(self)

    @property
    def statistics(self) -> Statistics:
        return Statistics(self)

    @property
    def facts(self) -> Facts:
        return Facts(self)

    def ids(self, split: str | None = None, label: str | None = None) -> list[int]:
        """The samples in use, in the order of their paths."""
        query = f"""SELECT id FROM samples WHERE NOT excluded AND {_IN_SPLIT}
                    AND (?2 IS NULL OR label = ?2) ORDER BY source, path, part"""
        return [row[0] for row in self.db.execute(query, (split, label))]

    def get(self, ids: Iterable[int]) -> list[Record]:
        """The records with these ids, in their order. An id that no longer exists is skipped."""
        paths, query = self.sources.resolver(), f"SELECT {_RECORD} FROM samples WHERE id = ?"
        return [_record(row, paths) for sample in ids for row in self.db.execute(query, (int(sample),))]

    def records(self, split: str | None = None) -> Iterator[Record]:
        """The samples in use, in the order of their paths."""
        paths = self.sources.resolver()
        columns = _RECORD.replace("split", f"iif({PARTLY_REVIEWED}, NULL, split)")
        query = f"SELECT {columns} FROM samples WHERE NOT excluded AND {_IN_SPLIT} ORDER BY source, path, part"
        return (_record(row, paths) for row in self.db.execute(query, (split,)))

    def count(self) -> int:
        return self.db.execute("SELECT count(*) FROM samples WHERE excluded = 0").fetchone()[0]

    def split_counts(self) -> dict[str, int]:
        query = f"SELECT split, count(*) FROM samples WHERE excluded = 0 AND NOT {PARTLY_REVIEWED} GROUP BY split"
        counts = dict(self.db.execute(query))
        return {split: counts[split] for split in SPLITS if split in counts}

    def skipped(self) -> list[Skipped]:
        return [Skipped(*row) for row in self.db.execute("SELECT path, reason FROM skipped ORDER BY path")]


def _record(row: tuple, paths: PathResolver) -> Record:
    source, path, part, label, split, width, height, excluded, sample, annotation, digest, fingerprint = row
    record = Record(paths.absolute(source, path), part, label, split, width=width, height=height, id=sample)
    record.excluded, record.digest, record.fingerprint = bool(excluded), digest, fingerprint
    if annotation:
        record.annotate(annotation)
        if mask := record.mask:
            mask.path = paths.absolute(source, IN_PROJECT * mask.painted + mask.path)
    return record
