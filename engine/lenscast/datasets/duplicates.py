"""Finds the copies among a project's pictures, and stores them in its index."""

from collections.abc import Iterator

import numpy as np

from lenscast.core.fingerprints import LOOK_BYTES, families
from lenscast.core.progress import Progress, silent
from lenscast.project import Project


def find_copies(project: Project, progress: Progress = silent) -> None:
    """Search the whole project and store its families of duplicates in the index."""
    ids, picture = [], []  # `picture` numbers the distinct files

    def distinct() -> Iterator[bytes]:
        last, number = None, -1
        # The order of the digests is the same in any project, and so the result is.
        query = "SELECT id, digest, fingerprint FROM samples WHERE length(fingerprint) >= ? ORDER BY digest"
        for sample, digest, look in project.index.db.execute(query, (LOOK_BYTES,)):
            if digest is None or digest != last:
                number += 1
                yield look
            last = digest
            ids.append(sample)
            picture.append(number)

    family = families(distinct(), progress)[np.array(picture, np.int64)]
    shared = np.bincount(family)[family] > 1
    numbers = np.unique(family[shared], return_inverse=True)[1] + 1  # 1, 2, 3..., for people to read
    with project.index.transaction() as db:
        db.execute("DELETE FROM copies")
        rows = zip(np.array(ids)[shared].tolist(), numbers.tolist(), strict=True)
        db.executemany("INSERT INTO copies VALUES (?, ?)", rows)
        if project.task == "regress":  # rows of a table are copies when all their cells agree
            db.execute(
                """INSERT INTO copies SELECT id, first FROM (
                       SELECT id, min(id) OVER alike AS first, count(*) OVER alike AS size FROM samples
                       WINDOW alike AS (PARTITION BY annotation)
                   ) WHERE size > 1"""
            )
