"""Duplicate groups, whose samples show the same image, and clips, whose samples only have to share a split."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from lenscast.project.index.database import Ids, Repository, as_json
from lenscast.project.index.schema import LABELLED, MOVABLE

# Boxes on copies of different sizes never agree to the pixel, so objects are compared by their classes and number.
_LABELS = """coalesce(label, json_extract(annotation, '$.text'),
             (SELECT group_concat(class || ':' || objects) FROM members WHERE members.sample = id), '')"""
_COPIES = f"""SELECT id, family, coalesce(digest, annotation) AS content, width * height AS area, edited, split,
              iif({LABELLED}, {_LABELS}, NULL) AS labels FROM copies CROSS JOIN samples ON id = copies.sample
              WHERE NOT excluded"""
_CONFLICTING = f"SELECT family FROM ({_COPIES}) GROUP BY family HAVING count(DISTINCT labels) > 1"
_BEST_FIRST = "labels IS NULL, edited DESC, area DESC, split = 'train', id"


class ClipFrame(NamedTuple):
    sample: int
    position: int
    split: str | None
    movable: bool


class Duplicates(Repository):
    def fingerprints(self, size: int) -> Iterator[tuple[int, bytes | None, bytes]]:
        """The id, digest and fingerprint of each image, ordered by digest, so alike in any project."""
        query = "SELECT id, digest, fingerprint FROM samples WHERE length(fingerprint) >= ? ORDER BY digest"
        return self._db.execute(query, (size,))

    def set_groups(self, groups: Iterable[tuple[int, int]]) -> None:
        """Replace all groups by these pairs of a sample and its group."""
        self._db.execute("DELETE FROM copies")
        self._db.executemany("INSERT INTO copies VALUES (?, ?)", groups)

    def group_equal_rows(self) -> None:
        """Add a group for each set of table rows whose cells all agree."""
        self._db.execute(
            """INSERT INTO copies SELECT id, first FROM (
                   SELECT id, min(id) OVER equal AS first, count(*) OVER equal AS size FROM samples
                   WINDOW equal AS (PARTITION BY annotation)
               ) WHERE size > 1"""
        )

    def video_frames(self) -> dict[int, int]:
        """The clip of each sample that is named like the frames which an import takes from a video."""
        query = "SELECT id, clip FROM clips CROSS JOIN samples ON id = sample WHERE path GLOB ?"
        return dict(self._rows(query, f"*_frame{'[0-9]' * 6}*.jpg"))

    def groups_of(self, ids: Iterable[int]) -> dict[int, int]:
        """The group of each of these samples that has a duplicate."""
        query = "SELECT sample, family FROM copies WHERE sample IN (SELECT value FROM json_each(?))"
        return dict(self._rows(query, as_json(ids)))

    def links(self) -> list[tuple[int, int]]:
        """Each duplicate, with the first sample of its group."""
        return self._rows("SELECT sample, min(sample) OVER (PARTITION BY family) FROM copies")

    def conflicting(self) -> Ids:
        """The labelled samples of the groups whose labels disagree, group by group."""
        return self._integers(
            f"SELECT id AS n FROM ({_COPIES}) WHERE family IN ({_CONFLICTING}) AND labels NOT NULL ORDER BY family, id"
        )

    def exact(self) -> tuple[Ids, Ids]:
        """The samples that have an identical copy, and all of them but the best of each set. Conflicts are left out."""
        return self._ranked("content", "count(*) > 1")

    def near(self) -> tuple[Ids, Ids]:
        """As `exact`, for the groups whose files differ."""
        return self._ranked("family", "count(DISTINCT content) > 1")

    def identical_files_in_several(self, kind: Literal["class", "split"]) -> list[list[str]]:
        """The paths of each set of identical files that lie in more than one class, or fixed split."""
        column = "label" if kind == "class" else "iif(split_by = 'auto', NULL, coalesce(given_split, split))"
        query = f"""SELECT json_group_array(path) FROM copies CROSS JOIN samples ON id = sample
                    WHERE digest IS NOT NULL AND NOT excluded GROUP BY digest HAVING count(DISTINCT {column}) > 1"""
        return list(map(json.loads, self._column(query)))

    def named_fingerprints(self, size: int) -> Iterator[tuple[int, str, str | None, bytes]]:
        """The id, source and path, label, and first `size` fingerprint bytes of each image, in natural order."""
        query = """SELECT id, source || '/' || path, label, substr(fingerprint, 1, ?1) FROM samples
                   WHERE length(fingerprint) >= ?1 ORDER BY source, length(path), path, part"""
        return self._db.execute(query, (size,))

    def set_clips(self, frames: Iterable[tuple[int, int, int]]) -> None:
        """Replace all clips by these rows of a sample, its clip and its frame order."""
        self._db.execute("DELETE FROM clips")
        self._db.executemany("INSERT INTO clips VALUES (?, ?, ?)", frames)
        self._db.execute("INSERT OR REPLACE INTO facts VALUES ('clips', 'found')")

    def clips_searched(self) -> bool:
        """False for a project of release 0.1.0 until it is imported again."""
        return self._exists("SELECT 1 FROM facts WHERE name = 'clips'")

    def any_clip(self) -> bool:
        return self._exists("SELECT 1 FROM clips")

    def clip_links(self) -> Iterator[tuple[int, int]]:
        """Each frame, with its clip. A clip is known by the id of one of its samples."""
        return self._db.execute("SELECT sample, clip FROM clips")

    def frames(self, clips: Iterable[int]) -> list[list[ClipFrame]]:
        """The labelled frames in use, in order: a list for each whole-image class of each clip."""
        query = f"""SELECT clip, label, sample, frame, split, {MOVABLE} FROM clips CROSS JOIN samples ON id = sample
                    WHERE clip IN (SELECT value FROM json_each(?)) AND NOT excluded AND {LABELLED}
                    ORDER BY clip, label, frame"""
        series = itertools.groupby(self._db.execute(query, (as_json(clips),)), lambda row: row[:2])
        return [[ClipFrame(*row[2:]) for row in rows] for _, rows in series]

    def clip_class_counts(self) -> list[tuple[str, int, int]]:
        """Rows of a class, a clip and their number of labelled samples in use. '' stands for no class."""
        return self._rows(
            f"""SELECT coalesce(class, label, ''), clip, count(*) FROM clips CROSS JOIN samples ON id = clips.sample
                LEFT JOIN members ON members.sample = id WHERE NOT excluded AND {LABELLED} GROUP BY 1, 2"""
        )

    def _ranked(self, key: str, having: str) -> tuple[Ids, Ids]:
        ranked = f"""WITH agreed AS (SELECT * FROM ({_COPIES}) WHERE family NOT IN ({_CONFLICTING}))
                     SELECT id, family, row_number() OVER (PARTITION BY {key} ORDER BY {_BEST_FIRST}) AS rank, content
                     FROM agreed WHERE {key} IN (SELECT {key} FROM agreed GROUP BY {key} HAVING {having})"""
        ids = self._integers(f"SELECT id AS n FROM ({ranked}) ORDER BY family, {key}, rank")
        return ids, self._integers(f"SELECT id AS n FROM ({ranked}) WHERE rank > 1")
