"""What models propose, one row for each class, text or object, and the order in which to label."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record, Shape
from lenscast.project.index.database import Ids, Repository, as_json
from lenscast.project.index.schema import AMONG, PARTLY_REVIEWED

COLUMNS = "id", "kind", "status", "score", "model", "class", "x1", "y1", "x2", "y2", "details"  # and `sample`

_OF_SAMPLES = "sample IN (SELECT value FROM json_each(?))"
_IN_SET = "(details GLOB '{{\"labels\"*' AND {} IN (SELECT value FROM json_each(details, '$.labels')))"
_SHAPE_DETAILS = "polygons", "rle", "points", "text"


class Kind(StrEnum):
    LABEL = "label"  # for a sample that had no label
    MISLABELLED = "mislabelled"  # another class than the sample has
    MISSED = "missed"  # an object that a labelled image lacks


class Status(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"  # and the sample's labels hold nothing but what was proposed
    CORRECTED = "corrected"  # accepted, but the user has changed it or the sample's other labels
    REJECTED = "rejected"
    PARKED = "parked"  # pending, while its sample is parked


@dataclass(slots=True)
class Proposal:
    """A class, a set of labels, a text or one object. With none of them, it says that there is nothing in the image."""

    score: float
    label: str | None = None  # the class of the image, or of the shape
    shape: Shape | None = None  # an object, a line of text or a region of a mask
    text: str | None = None  # of the whole image
    kind: Kind = Kind.LABEL
    model: str = ""
    sample: int = 0
    key: int = 0  # its row in the index, which is never used again
    status: Status = Status.PENDING
    labels: list[str] | None = None  # all of a multi-label image's, sorted

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.label,) if self.label else tuple(self.labels or ())


class ProposalTable(NamedTuple):
    """Many proposals, as columns."""

    keys: Ids
    samples: Ids
    labels: NDArray[np.object_]  # None for a text, and for an image with nothing in it
    scores: NDArray[np.float32]
    boxes: NDArray[np.float32]  # N, 4; NaN for a proposal about the whole image


class Proposals(Repository):
    """Undo covers what is written here only after `SampleEditor.save_proposals`."""

    def of(self, ids: Iterable[int], status: Status | None = Status.PENDING) -> dict[int, list[Proposal]]:
        """The proposals of those samples that have any, the best first."""
        query = f"""SELECT sample, {", ".join(COLUMNS)} FROM proposals
                    WHERE {_OF_SAMPLES} AND coalesce(status = ?, 1) ORDER BY score DESC, id"""
        found = defaultdict(list)
        for row in self._db.execute(query, (as_json(ids), status)):
            found[row[0]].append(_proposal(row))
        return dict(found)

    def samples_of(self, keys: Iterable[int]) -> list[int]:
        return self._column(f"SELECT DISTINCT sample FROM proposals WHERE {AMONG}", as_json(keys))

    def samples_with_class(self, name: str) -> Ids:
        query = f"SELECT DISTINCT sample AS n FROM proposals WHERE class = ?1 OR {_IN_SET.format('?1')}"
        return self._integers(query, (name,))

    def samples_of_model(self, model: str) -> Ids:
        return self._integers("SELECT DISTINCT sample AS n FROM proposals WHERE model = ?", (model,))

    def table(self, kind: Kind, label: str | None, min_score: float, offset: int, limit: int) -> ProposalTable:
        parameters: dict[str, Any] = {"offset": offset, "limit": limit}
        query = f"""SELECT id, sample, class, score, x1, y1, x2, y2 FROM proposals
                    WHERE {pending(kind, label, min_score, parameters)}
                    ORDER BY class, score DESC, id LIMIT :limit OFFSET :offset"""
        names: dict[str | None, str | None] = {}  # one string for a million proposals of a class
        rows = np.fromiter(
            (
                (key, sample, names.setdefault(name, name), score, box)
                for key, sample, name, score, *box in self._db.execute(query, parameters)
            ),
            np.dtype("i8, i8, O, f4, (4,)f4"),
        )
        return ProposalTable(*(rows[f"f{column}"].copy() for column in range(5)))

    def class_counts(self, kind: Kind, min_score: float) -> dict[str | None, int]:
        parameters: dict[str, Any] = {}
        rows = pending(kind, None, min_score, parameters)
        counts = dict(self._db.execute(f"SELECT class, count(*) FROM proposals WHERE {rows} GROUP BY 1", parameters))
        in_sets = f"""SELECT value, count(*) FROM (SELECT details FROM proposals WHERE {rows} AND class IS NULL),
                      json_each(details, '$.labels') GROUP BY 1"""
        return counts | dict(self._db.execute(in_sets, parameters))

    def sample_count(self, kind: Kind) -> int:
        parameters: dict[str, Any] = {}
        query = f"SELECT count(DISTINCT sample) FROM proposals WHERE {pending(kind, None, 0, parameters)}"
        return self._db.execute(query, parameters).fetchone()[0]

    def accepted_unchanged(self, ids: Iterable[int]) -> Ids:
        query = f"SELECT DISTINCT sample AS n FROM proposals WHERE {_OF_SAMPLES} AND +status = 'accepted'"
        return self._integers(query, (as_json(ids),))

    def partly_reviewed(self) -> Ids:
        return self._integers(f"SELECT id AS n FROM samples WHERE {PARTLY_REVIEWED} AND NOT excluded")

    def replace(self, ids: Iterable[int], proposals: Iterable[Proposal]) -> None:
        """Replace the pending proposals of these samples."""
        self._db.execute(f"DELETE FROM proposals WHERE {_OF_SAMPLES} AND +status = 'pending'", (as_json(ids),))
        self.put(proposals)

    def put(self, proposals: Iterable[Proposal]) -> None:
        """Add proposals, or overwrite those with the same keys."""
        query = f"INSERT OR REPLACE INTO proposals (sample, {', '.join(COLUMNS)}) VALUES (?{', ?' * len(COLUMNS)})"
        self._db.executemany(query, map(_row, proposals))

    def take_parked(self, sample: int) -> list[Proposal]:
        """Remove the proposals that were parked with a sample, and return them as pending ones."""
        parked = self.of([sample], Status.PARKED).get(sample, [])
        self._db.execute("DELETE FROM proposals WHERE sample = ? AND status = 'parked'", (sample,))
        for proposal in parked:
            proposal.status = Status.PENDING
        return parked

    def rename_class(self, old: str, new: str | None) -> None:
        """With None, drop the proposals of the class, and take it out of each set of labels."""
        for key, details in self._rows(f"SELECT id, details FROM proposals WHERE {_IN_SET.format('?')}", old):
            names = {new if name == old else name for name in json.loads(details)["labels"]}
            renamed = Record("", labels=sorted(filter(None, names))).annotation()
            self._db.execute("UPDATE proposals SET details = ? WHERE id = ?", (renamed, key))
        if new is None:
            self._db.execute("DELETE FROM proposals WHERE class = ? AND status IN ('pending', 'parked')", (old,))
            return
        self._db.execute("UPDATE proposals SET class = ? WHERE class = ?", (new, old))
        self._db.execute(
            """DELETE FROM proposals WHERE status = 'pending' AND kind = 'mislabelled'
               AND coalesce(class, details) = (SELECT coalesce(label, annotation) FROM samples WHERE id = sample)"""
        )

    def drop_superseded(self, edit: int) -> None:
        """Drop what undoing an edit has brought back for samples that a source has labelled since."""
        self._db.execute(
            """DELETE FROM proposals WHERE +status = 'pending' AND kind = 'label' AND sample IN (
                    SELECT id FROM edit_rows AS was JOIN samples ON id = sample
                    WHERE edit = ? AND NOT samples.edited AND coalesce(samples.label, samples.annotation) NOT NULL)""",
            (edit,),
        )

    def clear(self) -> None:
        """For a change of task: forget all proposals, but for the record of which labels came from a model."""
        self._db.execute("DELETE FROM proposals WHERE status IN ('pending', 'parked', 'rejected')")
        self._db.execute("UPDATE edit_rows SET proposals = NULL WHERE proposals NOT NULL")
        self.set_order([])

    def set_order(self, ids: Iterable[int]) -> None:
        self._db.execute("DELETE FROM labelling_order")
        self._db.execute("INSERT OR IGNORE INTO labelling_order SELECT value, key FROM json_each(?)", (as_json(ids),))


def pending(kind: Kind, label: str | None, min_score: float, parameters: dict[str, Any]) -> str:
    """The condition for the pending proposals of the samples in use. Its parameters are added to `parameters`."""
    parameters.update(kind=kind, label=label, min_score=min_score)
    of_class = "1" if label is None else f"(class = :label OR class IS NULL AND {_IN_SET.format(':label')})"
    return f"""status = 'pending' AND kind = :kind AND {of_class}
               AND score >= :min_score AND sample NOT IN (SELECT id FROM samples WHERE excluded = 1)"""


def _row(proposal: Proposal) -> tuple:
    shape = proposal.shape
    whole_image = {"labels": proposal.labels, "text": proposal.text}
    details = {name: getattr(shape, name) for name in _SHAPE_DETAILS} if shape else whole_image
    details = {name: value for name, value in details.items() if value is not None}
    return (
        *(proposal.sample, proposal.key or None, proposal.kind, proposal.status, proposal.score, proposal.model),
        proposal.label,
        *(shape.box if shape else [None] * 4),
        json.dumps(details, separators=(",", ":")) if details else None,
    )


def _proposal(row: tuple) -> Proposal:
    sample, key, kind, status, score, model, label, *box, stored = row
    details = json.loads(stored) if stored else {}
    shape = None if box[0] is None else Shape(label, box, **details)
    text = None if shape else details.get("text")
    return Proposal(score, label, shape, text, Kind(kind), model, sample, key, Status(status), details.get("labels"))
