"""Parked samples: those whose image has left its path. They keep their edits until the image is found again."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lenscast.project.index.database import Repository, as_json
from lenscast.project.index.journal import EXCLUSION_BIT, LABEL_BIT
from lenscast.project.index.schema import AMONG, RENAMED_ALONE, SOURCE_LABELS
from lenscast.project.index.sources import NO_SOURCE

LAST_CHECKED = "coalesce((SELECT CAST(value AS INTEGER) FROM facts WHERE name = 'last checked'), 0)"
"""The highest id that the last finished check has seen."""

_USER_CHANGED = f"""(edited OR excluded OR split_by = 'user'
                     OR id IN (SELECT sample FROM edit_rows WHERE changed & {LABEL_BIT | EXCLUSION_BIT}))"""
_KEPT = """id, source, path, part, label, annotation, split, split_by, edited, excluded, given, outdated, width, height,
           digest, fingerprint, thumbnail"""
_FILE_COLUMNS = "source, path, part, given_split, width, height, stamp, digest, fingerprint, peak, floor, thumbnail"
_STATE_COLUMNS = "id, label, annotation, split, split_by, edited, excluded, outdated"


class SampleFile(NamedTuple):
    id: int
    source: int
    path: str
    part: int
    content: bytes | str | None  # an image's digest, or a table row's cells

    @property
    def location(self) -> tuple[int, str, int]:
        return self.source, self.path, self.part


class Appearance(NamedTuple):
    width: int
    height: int
    fingerprint: bytes
    thumbnail: bytes | None  # None for images that release 0.1.0 indexed


@dataclass(slots=True)
class SampleState:
    """The part of a sample that belongs to its image, and not to its file.

    If an image changes and its label file does not, `source_label` and `source_annotation` follow the image, and
    `outdated` holds what the file says: its annotation if the image was resized or rotated, or a JSON array of its
    label and annotation if the image was renamed. Imports ignore the file's labels for as long as they equal that.
    """

    id: int  # negative for a sample that release 0.1.0 parked
    label: str | None
    annotation: str | None
    split: str | None
    split_by: str
    edited: bool
    excluded: bool
    outdated: str | None
    source_label: str | None
    source_annotation: str | None

    @property
    def source_labels(self) -> tuple[str | None, str | None]:
        return self.source_label, self.source_annotation

    @property
    def renamed_alone(self) -> bool:
        """Whether the image was renamed without its label file."""
        return bool(self.outdated and self.outdated.startswith("["))

    @property
    def file_labels(self) -> tuple[str | None, str | None]:
        """What the label file says for this path, even if that is out of date."""
        if self.outdated and self.renamed_alone:
            return tuple(json.loads(self.outdated))
        return self.source_label, self.outdated or self.source_annotation

    def without_labels(self) -> "SampleState":
        """For a new image at a path whose labels describe another image."""
        return SampleState(
            self.id,
            None,
            None,
            self.split,
            self.split_by,
            False,
            self.excluded,
            json.dumps(self.source_labels),
            None,
            None,
        )


class ParkedSamples(Repository):
    def park(self, ids: Iterable[int]) -> None:
        """Remove samples. Those that can be recognised again, or that the user changed, are kept as parked."""
        among = (as_json(ids),)
        self._db.execute(
            f"""INSERT OR REPLACE INTO parked ({_KEPT}, since) SELECT {_KEPT}, {LAST_CHECKED} FROM samples
                WHERE {AMONG} AND (digest IS NOT NULL OR {_USER_CHANGED})""",
            among,
        )
        self._set_proposals("pending", "parked", f"SELECT id FROM parked WHERE {AMONG}", among)
        self._db.execute(f"DELETE FROM samples WHERE {AMONG}", among)

    def unpark(self, ids: Iterable[int]) -> None:
        """Put samples back at their paths, if those are free, to be verified again."""
        among = (as_json(ids),)
        self._db.execute(
            f"""INSERT INTO samples ({_KEPT}) SELECT {_KEPT} FROM parked WHERE {AMONG} AND NOT EXISTS (
                    SELECT 1 FROM samples WHERE (source, path, part) = (parked.source, parked.path, parked.part))""",
            among,
        )
        self._set_proposals("parked", "pending", f"SELECT id FROM samples WHERE {AMONG}", among)
        self._db.execute(f"DELETE FROM parked WHERE {AMONG} AND id IN (SELECT id FROM samples)", among)

    def edited_labels(self) -> dict[int, tuple[str | None, str | None]]:
        """The label and the annotation of each parked sample that the user has labelled."""
        return {row[0]: row[1:] for row in self._db.execute("SELECT id, label, annotation FROM parked WHERE edited")}

    def park_user_changed(self, source: int) -> None:
        self.park(self._column(f"SELECT id FROM samples WHERE source = ? AND {_USER_CHANGED}", source))

    def park_and_replace(self, ids: list[int]) -> None:
        """Park samples, and add a new one for each path. It has the source's labels in `given` only."""
        query = f"SELECT source, path, part, {SOURCE_LABELS}, given_split FROM samples WHERE {AMONG}"
        rows = self._rows(query, as_json(ids))
        self.park(ids)
        self._db.executemany(
            "INSERT INTO samples (source, path, part, given, given_split) VALUES (?, ?, ?, ?, ?)", rows
        )

    def images(self) -> dict[int, SampleFile]:
        return self._files("parked", "digest", "1")

    def new_images(self) -> dict[int, SampleFile]:
        """The samples verified since the last check. An older copy must not inherit the edits of a deleted one."""
        return self._files("samples", "digest", f"id > {LAST_CHECKED} AND digest IS NOT NULL")

    def table_rows(self, source: int) -> dict[int, SampleFile]:
        return self._files("parked", "annotation", f"source IN ({source:d}, {NO_SOURCE})")

    def matching_table_rows(self, source: int) -> dict[int, SampleFile]:
        """The source's rows that have the cells of a parked one."""
        condition = f"source = {source:d} AND annotation IN (SELECT annotation FROM parked)"
        return self._files("samples", "annotation", condition)

    def recently_parked(self) -> dict[int, bool]:
        """The samples that were parked since the last check, and whether the user had changed each."""
        return dict(self._rows(f"SELECT id, {_USER_CHANGED} FROM parked WHERE since = {LAST_CHECKED}"))

    def appearances(self, ids: Iterable[int], parked: bool) -> dict[int, Appearance]:
        query = f"""SELECT id, width, height, fingerprint, thumbnail FROM {"parked" if parked else "samples"}
                    WHERE fingerprint IS NOT NULL AND {AMONG}"""
        return {row[0]: Appearance(*row[1:]) for row in self._db.execute(query, (as_json(ids),))}

    def state(self, sample: int, parked: bool) -> SampleState | None:
        query = f"SELECT {SOURCE_LABELS}, {_STATE_COLUMNS} FROM {'parked' if parked else 'samples'} WHERE id = ?"
        rows = self._rows(query, sample)
        return next((SampleState(*row, *json.loads(given or "[null, null]")) for given, *row in rows), None)

    def restore(self, parked: int | None, sample: int, state: SampleState) -> None:
        """Give `state`, with its id, to the file of `sample`, and drop the parked sample that it comes from."""
        (file,) = self._rows(f"SELECT {_FILE_COLUMNS} FROM samples WHERE id = ?", sample)
        original = state.source_labels
        given = json.dumps(original) if state.edited or (state.label, state.annotation) != original else None
        values = *file, *(getattr(state, column) for column in _STATE_COLUMNS.split(", ")), given
        self._db.execute("DELETE FROM parked WHERE id = ?", (parked,))
        self._db.execute("DELETE FROM samples WHERE id = ?", (sample,))
        placeholders = ", ".join("?" * len(values))
        self._db.execute(
            f"INSERT INTO samples ({_FILE_COLUMNS}, {_STATE_COLUMNS}, given) VALUES ({placeholders})", values
        )

    def mark_renamed_alone(self, ids: Iterable[int]) -> None:
        """Record that the source's labels for these samples' paths describe other images."""
        self._db.execute(f"UPDATE samples SET outdated = {SOURCE_LABELS} WHERE {AMONG}", (as_json(ids),))

    def outdated_labels(self, renamed: bool) -> tuple[int, str | None]:
        """The number of images that were renamed, or else transformed, without their label file, and the first path."""
        query = f"SELECT count(*), min(path) FROM samples WHERE ({RENAMED_ALONE}) = ? AND NOT edited"
        return self._rows(f"{query} AND coalesce(label, annotation) NOT NULL", renamed)[0]

    def withheld_labels(self) -> tuple[int, str | None]:
        """The number of images that have no labels because their file describes another image, and the first path."""
        query = f"SELECT count(*), min(path) FROM samples WHERE {RENAMED_ALONE} AND NOT edited"
        return self._rows(f"{query} AND coalesce(label, annotation) IS NULL")[0]

    def retouched(self) -> tuple[int, str | None]:
        """The number of paths whose image has changed and whose objects have not, and the first of them."""
        query = """SELECT count(DISTINCT samples.id), min(path)
                   FROM parked JOIN samples USING (source, path, part, annotation)
                   WHERE NOT samples.edited AND parked.digest != samples.digest
                   AND json_array_length(annotation, '$.shapes')"""
        return self._rows(query)[0]

    def mark_checked(self) -> None:
        """From now on, the samples that have been verified no longer count as new."""
        self._db.execute(
            f"""INSERT OR REPLACE INTO facts SELECT 'last checked', max({LAST_CHECKED}, coalesce(
                    (SELECT min(id) - 1 FROM samples WHERE id > {LAST_CHECKED} AND digest IS NULL),
                    (SELECT seq FROM sqlite_sequence WHERE name = 'samples'), 0))"""
        )

        self._db.execute("INSERT OR REPLACE INTO facts VALUES ('last check time', ?)", (time.time(),))

    def last_check_time(self) -> float:
        """When the last check finished, in seconds since the epoch, or 0 if that is not known."""
        return float(self._value("SELECT coalesce((SELECT value FROM facts WHERE name = 'last check time'), 0)"))

    def replaced_edits(self) -> tuple[int, str | None]:
        """The number of paths that hold another image than the one that the user labelled, and the first of them."""
        query = """SELECT count(*), min(path) FROM parked JOIN samples USING (source, path, part)
                   WHERE parked.edited AND NOT samples.edited"""
        return self._rows(query)[0]

    def _set_proposals(self, old: str, new: str, samples: str, parameters: tuple[str]) -> None:
        query = f"UPDATE proposals SET status = '{new}' WHERE +status = '{old}' AND sample IN ({samples})"
        self._db.execute(query, parameters)

    def _files(self, table: str, content: str, condition: str) -> dict[int, SampleFile]:
        """Of the parked copies of one image, the one that was last in use comes first."""
        order = "since DESC, excluded, edited DESC, id" if table == "parked" else "id"
        query = f"SELECT id, source, path, part, {content} FROM {table} WHERE {condition} ORDER BY {order}"
        return {row[0]: SampleFile(*row) for row in self._db.execute(query)}
