"""The samples' splits, and what the automatic split reads. `datasets/splits.py` explains the values of `split_by`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from lenscast.project.index.database import Repository, as_json
from lenscast.project.index.journal import changed_by
from lenscast.project.index.schema import AMONG, LABELLED, MOVABLE, UNASSIGNED

CLASS_SEPARATOR = "\x1f"
RenderedSample = tuple[int, str, str | None, bool]  # its id, class and split, and whether it may be moved

_RENDERED = "path GLOB '*rendered-[0-9][0-9][0-9][0-9][0-9][0-9]*.jpg'"


class Splits(Repository):
    """Where a method takes `edit`, it works only on the samples that this edit changed."""

    def assign(self, assignments: Iterable[tuple[str, int]]) -> None:
        """Store pairs of a split and a sample."""
        self._db.executemany("UPDATE samples SET split = ? WHERE id = ?", assignments)

    @contextmanager
    def as_if_unassigned(self, ids: Iterable[int]) -> Iterator[None]:
        """For the length of the block, which must only read, these samples have no split."""
        self._db.execute("SAVEPOINT unassigned")
        try:
            self._db.execute(f"UPDATE samples SET split = NULL WHERE {AMONG}", (as_json(ids),))
            yield
        finally:
            self._db.execute("ROLLBACK TO unassigned")
            self._db.execute("RELEASE unassigned")

    def clear_automatic(self) -> None:
        """Of the training and validation samples. The test split stays."""
        self._db.execute(f"UPDATE samples SET split = NULL WHERE {MOVABLE} AND split != 'test'")

    def apply_source_splits(self, edit: int | None = None) -> None:
        """Use the sources' splits, unless they would leave nothing to train on, as a lone test set does."""
        trainable = self._exists("SELECT 1 FROM samples WHERE coalesce(given_split, 'train') = 'train'")
        given = "given_split" if trainable else "NULL"
        rows = "1" if edit is None else f"{changed_by(edit)} AND {LABELLED}"
        self._db.execute(
            f"""UPDATE samples SET split = {given}, split_by = iif({given} IS NULL, 'auto', 'source')
                WHERE {rows} AND ((split_by = 'source' AND split IS NOT {given})
                OR (split_by = 'auto' AND {given} IS NOT NULL) OR (split_by = 'carved' AND {given} IS NOT 'train'))"""
        )

    def release_source_train_split(self) -> None:
        """Let the automatic split take validation samples from the sources' train split, unless they have their own."""
        if self._exists("SELECT 1 FROM samples WHERE split = 'val' AND split_by = 'source'"):
            self._db.execute("UPDATE samples SET split = 'train', split_by = 'source' WHERE split_by = 'carved'")
        else:
            self._db.execute(
                "UPDATE samples SET split = NULL, split_by = 'carved' WHERE split = 'train' AND split_by = 'source'"
            )

    def clear_unlabelled(self, edit: int | None = None) -> None:
        """Take unlabelled samples out of their automatic splits."""
        rows = f"{changed_by(edit)} AND split NOT NULL AND {MOVABLE} AND NOT {LABELLED}"
        self._db.execute(f"UPDATE samples SET split = NULL WHERE {rows}")

    def any_unassigned(self) -> bool:
        return self._exists(f"SELECT 1 FROM samples WHERE {UNASSIGNED}")

    def unassigned_ids(self, edit: int) -> set[int]:
        return set(self._column(f"SELECT id FROM samples WHERE {changed_by(edit)} AND {UNASSIGNED}"))

    def unassigned(self) -> Iterator[tuple[int, bytes, str]]:
        """The id, a key for the content, and the classes joined by `CLASS_SEPARATOR`, in the order of the paths."""
        query = f"""SELECT id, coalesce(digest, CAST(path || ':' || part AS BLOB)),
                    coalesce((SELECT group_concat(class, ?) FROM members WHERE sample = id), label, '')
                    FROM samples WHERE {UNASSIGNED} ORDER BY source, path, part"""
        return self._db.execute(query, (CLASS_SEPARATOR,))

    def of(self, ids: Iterable[int]) -> Iterator[tuple[int, str | None, str]]:
        """The id, `split` and `split_by` of those samples that are labelled and in use."""
        query = f"SELECT id, split, split_by FROM samples WHERE {AMONG} AND NOT excluded AND {LABELLED}"
        return self._db.execute(query, (as_json(ids),))

    def class_counts(self) -> list[tuple[str, str, int]]:
        """Rows of a class, a split and a number of samples, to be summed. '' stands for no class."""
        return self._rows(
            """SELECT coalesce(label, ''), split, count(*) FROM samples WHERE excluded = 0 AND split IS NOT NULL
               AND NOT EXISTS (SELECT 1 FROM members WHERE sample = id) GROUP BY label, split
               UNION ALL SELECT class, split, samples FROM tallies WHERE split != '' """
        )

    def labels_without_validation(self, assignments: list[tuple[str, int]]) -> dict[str, int]:
        """The sample counts of the labels that would have no validation sample after these assignments."""
        query = f"""SELECT coalesce(label, ''), count(*) FROM samples WHERE excluded = 0 AND {LABELLED} GROUP BY 1
                    HAVING NOT total({AMONG} OR split IS 'val' AND NOT {AMONG})"""
        joining = as_json(sample for split, sample in assignments if split == "val")
        return dict(self._rows(query, joining, as_json(sample for _, sample in assignments)))

    def validation_candidates(self, ids: Iterable[int]) -> list[tuple[int, str, bool, bool]]:
        """The id and label of each, whether it may move to validation, and whether it is a frame of a clip."""
        query = f"""SELECT id, coalesce(label, ''), {MOVABLE} AND split IS NOT 'test', id IN (SELECT sample FROM clips)
                    FROM samples WHERE {AMONG} AND NOT excluded AND {LABELLED}"""
        return self._rows(query, as_json(ids))

    def rendered_samples(self) -> list[RenderedSample]:
        """The samples that Lenscast rendered, if there are at least two real ones to split."""
        in_use = "excluded = 0 AND annotation IS NOT NULL"
        rendered = self._rows(
            f"""SELECT id, coalesce(class, ''), split, {MOVABLE}
                FROM samples LEFT JOIN members ON sample = id WHERE {_RENDERED} AND {in_use}"""
        )
        second_real = f"SELECT 1 FROM samples WHERE NOT {_RENDERED} AND {in_use} LIMIT 1 OFFSET 1"
        return rendered if rendered and self._value(second_real) else []

    def fixed_count(self) -> tuple[int, int]:
        """How many samples a source or the user put in a split, and how many are in a split at all."""
        query = f"""SELECT count(*) FILTER (WHERE NOT {MOVABLE}), count(*) FROM samples
                    WHERE NOT excluded AND split NOT NULL"""
        return self._rows(query)[0]

    def any_automatic(self) -> bool:
        return self._exists("SELECT 1 FROM samples WHERE split_by = 'auto'")

    def source_splits_ignored(self) -> bool:
        """Whether a source's validation or test samples were split automatically."""
        return self._exists("SELECT 1 FROM samples WHERE given_split != 'train' AND split_by = 'auto'")

    def possibly_trained_on(self, same_test_split: bool) -> list[int]:
        """All samples but those that a source holds out and, if it has not changed, the automatic test split."""
        query = """SELECT id FROM samples WHERE NOT (coalesce(split, 'train') != 'train' AND (
                       split_by = 'source' OR (? AND split = 'test' AND split_by != 'user')))"""
        return self._column(query, same_test_split)
