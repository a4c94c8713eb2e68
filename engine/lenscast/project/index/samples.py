"""The rows of the samples: what an import writes, and what is known about their files."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from lenscast.project.index.database import Repository
from lenscast.project.index.schema import RENAMED_ALONE

_NEW_LABEL, _NEW_ANNOTATION = "iif(?9 IS NULL, ?4, json_extract(?9, '$[0]'))", "coalesce(json_extract(?9, '$[1]'), ?5)"
_OUTDATED = f"""CASE WHEN outdated IS NULL THEN 0 WHEN {RENAMED_ALONE}
    THEN json_extract(outdated, '$[0]') IS {_NEW_LABEL} AND json_extract(outdated, '$[1]') IS {_NEW_ANNOTATION}
    ELSE outdated IS {_NEW_ANNOTATION} END"""
_UPSERT = f"""
INSERT INTO samples (source, path, part, label, annotation, given_split, split, split_by, width, height, given)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, iif(?6 IS NULL, 'auto', 'source'), ?7, ?8, ?9)
ON CONFLICT (source, path, part) DO UPDATE SET
    label = iif(edited OR {_OUTDATED}, label, ?4), annotation = iif(edited OR {_OUTDATED}, annotation, ?5),
    given_split = ?6,
    given = iif({_OUTDATED}, given, coalesce(?9, iif(edited, json_array(?4, ?5), NULL))),
    outdated = iif({_OUTDATED}, outdated, NULL)
"""

FileState = tuple[int, int, str, str, bytes | None]  # a sample's id, source, stored path, stamp and digest

ImportedRow = tuple[int, str, int, str | None, str | None, str | None, int, int, str | None]
"""A sample's source, stored path, part, label, annotation, split, width and height, and then its label and annotation
as JSON if class renames have changed them. It is a plain tuple, because SQLite binds those faster."""


class ImageInfo(NamedTuple):
    """What decoding a file has shown. The fields are named after their columns."""

    width: int
    height: int
    stamp: str | None
    digest: bytes
    fingerprint: bytes
    thumbnail: bytes
    floor: float | None
    peak: float | None


class SampleRows(Repository):
    def last_id(self) -> int:
        """The highest id, or 0 if there is no sample. It is also an instant estimate of their number."""
        return self._value("SELECT coalesce(max(id), 0) FROM samples")

    def first_ids(self, count: int) -> list[int]:
        """Of samples in use."""
        return self._column("SELECT id FROM samples WHERE NOT excluded LIMIT ?", count)

    def scattered_ids(self, count: int) -> list[int]:
        """A deterministic pseudo-random selection of the images in use, in ascending order."""
        query = "SELECT id FROM samples WHERE NOT excluded AND width ORDER BY id * 2654435761 % 4294967296 LIMIT ?"
        return sorted(self._column(query, count))

    def first_sizes(self, count: int) -> list[tuple[int, int]]:
        """The width and height of the first samples."""
        return self._rows("SELECT width, height FROM samples LIMIT ?", count)

    def size(self, sample: int) -> tuple[int, int] | None:
        """The width and height."""
        return self._db.execute("SELECT width, height FROM samples WHERE id = ?", (sample,)).fetchone()

    def source_of(self, sample: int) -> int:
        return self._value("SELECT source FROM samples WHERE id = ?", sample)

    def paths(self, limit: int = -1) -> Iterator[tuple[int, str]]:
        """The id and stored path of each sample, or of the first `limit`."""
        return self._db.execute("SELECT id, path FROM samples LIMIT ?", (limit,))

    def columns(self) -> list[str]:
        """The columns of a project of table rows. A project of images has none."""
        return self._column("SELECT key FROM json_each((SELECT annotation FROM samples LIMIT 1), '$.values')")

    def numeric_columns(self) -> list[str]:
        """The columns that hold a number in one of the first rows."""
        query = """SELECT key FROM (SELECT annotation FROM samples LIMIT 100), json_each(annotation, '$.values')
                   WHERE type IN ('integer', 'real')"""
        return list(dict.fromkeys(self._column(query)))

    def cells(self, column: str, limit: int = -1) -> Iterator[tuple[int, object]]:
        """The id and value of each row, or each of the first `limit`, in which the column is not blank."""
        query = """SELECT row.id, atom FROM (SELECT id, annotation FROM samples LIMIT ?) AS row,
                   json_each(annotation, '$.values') WHERE key = ? AND atom NOT NULL"""
        return self._db.execute(query, (limit, column))

    def ids_by_path(self, source: int) -> dict[tuple[str, int], int]:
        """The samples of a source, by stored path and part."""
        rows = self._db.execute("SELECT id, path, part FROM samples WHERE source = ?", (source,))
        return {row[1:]: row[0] for row in rows}

    def pages(self) -> list[tuple[int, int, str]]:
        """The id, source and stored path of each sample that is named like a page of a file, in page order."""
        query = "SELECT id, source, path FROM samples WHERE path GLOB '*_page[0-9][0-9][0-9][0-9]*.???'"
        return self._rows(f"{query} ORDER BY length(path), path")

    def in_other_sources(self, source: int) -> Iterator[tuple[int, int, str, int]]:
        """The id, source, stored path and part of each."""
        query = "SELECT id, source, path, part FROM samples WHERE source < ?1 OR source > ?1"  # != would use no index
        return self._db.execute(query, (source,))

    def move(self, sample: int, source: int, path: str) -> None:
        self._db.execute("UPDATE samples SET source = ?, path = ? WHERE id = ?", (source, path, sample))

    def upsert(self, rows: Iterable[ImportedRow]) -> None:
        """Add samples, or update those with the same paths. Labels that the user has edited are kept."""
        self._db.executemany(_UPSERT, rows)

    def verified_files(self, source: int | None = None) -> Iterator[FileState]:
        query = "SELECT id, source, path, stamp, digest FROM samples WHERE stamp NOT NULL AND coalesce(source = ?, 1)"
        return self._db.execute(query, (source,))

    def some_verified_files(self, count: int) -> Iterator[FileState]:
        """At most `count` files, evenly spread over the ids."""
        query = """SELECT id, source, path, stamp, digest FROM samples
                   WHERE id BETWEEN ? AND ? AND stamp NOT NULL LIMIT 1"""
        last = self.last_id()
        step = last // count + 1
        for first in range(1, last + 1, step):
            yield from self._rows(query, first, first + step - 1)

    def files_to_verify(self) -> list[tuple[int, int, str, bool]]:
        """The id, source and stored path of each, and whether its labels have to be read again first.

        An import also measures again the deep images that release 0.1.0 measured only in part.
        """
        return self._rows(
            """SELECT samples.id, source, path, checked AND digest IS NULL FROM samples JOIN sources
               ON sources.id = source WHERE stamp IS NULL OR (peak NOT NULL AND floor IS NULL AND NOT checked)
               ORDER BY samples.id"""
        )

    def unverified_in(self, source: int) -> list[tuple[str, int, str | None]]:
        """The stored path, the part and the source's split of each sample whose file has not been decoded."""
        return self._rows("SELECT path, part, given_split FROM samples WHERE source = ? AND stamp IS NULL", source)

    def set_stamps(self, stamps: Mapping[int, str | None]) -> None:
        self._db.executemany("UPDATE samples SET stamp = ?2 WHERE id = ?1", stamps.items())

    def set_image_info(self, infos: Mapping[int, ImageInfo]) -> None:
        query = f"UPDATE samples SET {' = ?, '.join(ImageInfo._fields)} = ? WHERE id = ?"
        self._db.executemany(query, [(*info, sample) for sample, info in infos.items()])
