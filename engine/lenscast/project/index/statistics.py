"""Counts and measurements of the samples in use, for the browser, the health checks and the import's summary."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.project.index.database import Ids, Repository
from lenscast.project.index.samples import SampleRows
from lenscast.project.index.schema import LABELLED

Measurements = tuple[Ids, NDArray[np.float64]]  # values, and the sample that each belongs to

_OBJECTS = """samples, json_each(annotation, '$.shapes') WHERE samples.id IN (SELECT sample FROM members WHERE objects)
              AND NOT excluded AND json_extract(value, '$.ignore') IS NULL"""
_BOX_WIDTH = "(json_extract(value, '$.box[2]') - json_extract(value, '$.box[0]'))"
_BOX_HEIGHT = "(json_extract(value, '$.box[3]') - json_extract(value, '$.box[1]'))"
_BLANK_CELLS = "samples, json_each(annotation, '$.values') WHERE NOT excluded AND atom IS NULL"
_CHUNK = 50_000  # samples read at a time, which bounds the memory


class Statistics(Repository):
    def label_counts(self) -> list[tuple[str | None, str | None, int]]:
        """Rows of a whole-image label, a split and their number of samples."""
        return self._rows("SELECT label, split, count(*) FROM samples WHERE excluded = 0 GROUP BY 1, 2")

    def annotation_counts(self) -> list[tuple[str, str | None, int, int]]:
        """Rows of a class of objects or masks, a split, and their numbers of samples and of objects."""
        return self._rows("SELECT class, nullif(split, ''), samples, objects FROM tallies WHERE samples OR objects")

    def class_totals(self) -> dict[str, int]:
        """The number of labelled samples of each class. '' stands for no class."""
        query = f"""SELECT coalesce(class, label, ''), count(*) FROM samples LEFT JOIN members ON sample = id
                    WHERE excluded = 0 AND {LABELLED} GROUP BY 1"""
        return dict(self._rows(query))

    def object_count(self) -> int:
        return int(
            self._value("SELECT total(json_array_length(annotation, '$.shapes')) FROM samples WHERE NOT excluded")
        )

    def image_sizes(self) -> tuple[NDArray[Any], ...]:
        """The ids, widths and heights."""
        query = """SELECT id || ',' || width || ',' || height AS n FROM samples
                   WHERE id >= ?1 AND id < ?1 + ?2 AND NOT excluded AND width AND height"""
        starts = range(0, SampleRows(self._database).last_id() + 1, _CHUNK)
        chunks = [self._integers(query, (start, _CHUNK)).reshape(-1, 3) for start in starts]
        dtypes = enumerate((np.int64, np.float32, np.float32))
        return tuple(np.concatenate([chunk[:, column] for chunk in chunks], dtype=dtype) for column, dtype in dtypes)

    def object_areas(self) -> Measurements:
        """The area of each box, and of each class in each mask, in pixels."""
        return self._measurements(
            f"""SELECT samples.id, {_BOX_WIDTH} * {_BOX_HEIGHT} FROM {_OBJECTS} UNION ALL
                SELECT samples.id, value FROM samples, json_each(annotation, '$.mask.areas') WHERE NOT excluded"""
        )

    def text_lengths(self) -> Measurements:
        query = "SELECT id, length(json_extract(annotation, '$.text')) AS n FROM samples WHERE NOT excluded AND n"
        return self._measurements(query)

    def label_set_sizes(self) -> Measurements:
        size = "json_array_length(annotation, '$.labels')"
        return self._measurements(f"SELECT id, {size} AS n FROM samples WHERE NOT excluded AND n NOT NULL")

    def column_values(self, column: str) -> Measurements:
        query = """SELECT samples.id, atom FROM samples, json_each(annotation, '$.values')
                   WHERE NOT excluded AND key = ? AND type IN ('integer', 'real')"""
        return self._measurements(query, column)

    def objects_smaller_than(self, pixels: float) -> Ids:
        """The sample of each object whose shorter side is under this size."""
        query = f"SELECT samples.id AS n FROM {_OBJECTS} AND min({_BOX_WIDTH}, {_BOX_HEIGHT}) < ?"
        return self._integers(query, (pixels,))

    def repeated_objects(self) -> Ids:
        """The sample of each object that is labelled more than once."""
        return self._integers(f"SELECT samples.id AS n FROM {_OBJECTS} GROUP BY samples.id, value HAVING count(*) > 1")

    def rows_with_blanks(self) -> Ids:
        return self._integers(f"SELECT DISTINCT samples.id AS n FROM {_BLANK_CELLS}")

    def most_blank_column(self) -> str | None:
        return self._value(f"SELECT key FROM {_BLANK_CELLS} GROUP BY key ORDER BY count(*) DESC")

    def intensity_ranges(self) -> list[tuple[float, float]]:
        """The darkest and brightest value of each image deeper than 8 bits, excluded or not."""
        return self._rows("SELECT coalesce(floor, 0), peak FROM samples WHERE peak IS NOT NULL")

    def images_darker_than(self, value: float) -> tuple[int, str | None]:
        """The number of deep images that are not blank and never exceed a value, and the first of their paths."""
        query = "SELECT count(*), min(path) FROM samples WHERE peak > max(floor, 1) AND peak <= ? AND NOT excluded"
        return self._rows(query, value)[0]

    def _measurements(self, query: str, *parameters: object) -> Measurements:
        rows = np.fromiter(self._db.execute(query, parameters), (np.float64, 2))
        return rows[:, 0].astype(np.int64), rows[:, 1]
