"""Rendered samples help a model to learn from photographs, but say nothing of how well it reads those."""

import sqlite3

NAME = "rendered-{:06}.jpg"
"""They are known by their names, which stay with them however they are copied, zipped or imported."""

_RENDERED = "path GLOB '*rendered-[0-9][0-9][0-9][0-9][0-9][0-9]*.jpg'"
_IN_USE = "excluded = 0 AND annotation IS NOT NULL"


def only_for_training(db: sqlite3.Connection) -> list[tuple[int, str, str | None, bool]]:
    """The id, class and split of each rendered sample, and whether it may be moved; none without real ones to split."""
    query = f"""SELECT id, coalesce(class, ''), split, split_by IN ('auto', 'carved')
                FROM samples LEFT JOIN members ON sample = id WHERE {_RENDERED} AND {_IN_USE}"""
    rendered = db.execute(query).fetchall()
    second_real = f"SELECT 1 FROM samples WHERE NOT {_RENDERED} AND {_IN_USE} LIMIT 1 OFFSET 1"
    return rendered if rendered and db.execute(second_real).fetchone() else []
