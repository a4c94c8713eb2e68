"""The deep checks of an import: every new or changed file is decoded once."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lenscast import images
from lenscast.datasets.duplicates import fingerprint
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.import_warnings import project_warnings
from lenscast.datasets.intensity import measure, set_intensity
from lenscast.datasets.parallel import cores, iterating, ordered_map
from lenscast.datasets.relocation import require_sources
from lenscast.datasets.splits import assign_splits
from lenscast.datasets.storing import remove, restore_edits
from lenscast.progress import Progress, silent
from lenscast.project import Project

_CHUNK = 250  # results a commit
_SMALL = 64  # a JPEG decodes faster at this size, and still shows all damage


class _Facts(NamedTuple):
    width: int
    height: int
    stamp: str | None
    digest: bytes
    fingerprint: bytes
    floor: float | None
    peak: float | None


def check(project: Project, progress: Progress = silent) -> None:
    """Leave out what is damaged, measure the rest, and assign splits. It goes on where it was stopped."""
    project.reload()
    index = project.index
    pending = [] if project.task == "regress" else list(_pending(project, progress))
    if pending:
        index.db.execute("UPDATE sources SET checked = 0")
        _examine_all(project, pending, progress)
    elif not index.db.execute("SELECT 1 FROM sources WHERE NOT checked").fetchone():
        return
    progress("Assigning splits", 0, 0)
    set_intensity(project)
    _apply_given_splits(project)
    assign_splits(project)
    warnings = project_warnings(project)
    with project.transaction() as db:
        project.update(warnings=warnings)
        db.execute("UPDATE sources SET checked = 1 WHERE NOT partial")


def _stamp(path: str) -> str | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - twice as fast, and it runs for every file
    except OSError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}"


def _pending(project: Project, progress: Progress) -> Iterator[tuple[int, int, str]]:
    require_sources(project)
    trees = {source: Tree(Path(root)) for source, root in project.index.roots().items()}
    rows = project.index.db.execute(
        """SELECT id, source, path,  -- an import measures again what an earlier release measured in part
           iif(peak IS NOT NULL AND floor IS NULL AND source IN (SELECT id FROM sources WHERE NOT checked), NULL, stamp)
           FROM samples"""
    )
    for done, (sample, source, path, stamp) in enumerate(rows, 1):
        path = trees[source].absolute(path)
        if stamp is None or stamp != _stamp(path):
            yield sample, source, path
        if not done % 10_000:
            progress("Looking for changed files", done, 0)


def _examine(path: str) -> _Facts | str:
    """What the file holds, or why it cannot be used."""
    stamp = _stamp(path)
    try:
        header = images.read_header(path)  # first, so that a huge file that is no image is not read
        data = Path(path).read_bytes()
        pixels = images.read_native(data, _SMALL)
    except images.ImageError as error:
        return error.reason
    except OSError as error:
        return str(error.strerror).lower()
    digest = hashlib.sha256(data).digest()[:16]
    floor, peak = measure(pixels) if pixels.dtype != np.uint8 else (None, None)
    look = fingerprint(images.to_rgb(pixels), (header.width, header.height))
    return _Facts(header.width, header.height, stamp, digest, look, floor, peak)


def _examine_all(project: Project, pending: list[tuple[int, int, str]], progress: Progress) -> None:
    save = f"UPDATE samples SET {' = ?, '.join(_Facts._fields)} = ? WHERE id = ?"
    with iterating(ordered_map(_examine, (path for _, _, path in pending), cores(), 8 * cores())) as results:
        for start in range(0, len(pending), _CHUNK):
            sound: dict[int, _Facts] = {}
            damaged: dict[int, tuple[str, int, str]] = {}
            for (sample, source, path), found in zip(
                pending[start : start + _CHUNK], itertools.islice(results, _CHUNK), strict=True
            ):
                progress("Checking images", start + len(sound) + len(damaged), len(pending))
                if isinstance(found, str):
                    damaged[sample] = path, source, found
                else:
                    sound[sample] = found
            with project.transaction() as db:
                db.executemany(save, [(*facts, sample) for sample, facts in sound.items()])
                db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?)", damaged.values())
                remove(db, damaged)
                restore_edits(project, "digest, part", sound)  # files that were moved or renamed
    with project.transaction():  # a file's old name may have been found missing after its new one was seen
        restore_edits(project, "digest, part", (sample for sample, _, _ in pending))


def _apply_given_splits(project: Project) -> None:
    """Honour the sources' splits, unless they would leave nothing to train on, as a lone test set does."""
    with project.index.transaction() as db:
        trainable = db.execute("SELECT 1 FROM samples WHERE coalesce(given_split, 'train') = 'train'").fetchone()
        given = "given_split" if trainable else "NULL"
        db.execute(
            f"""UPDATE samples SET split = {given}, split_by = iif({given} IS NULL, 'auto', 'source')
                WHERE (split_by = 'source' AND split IS NOT {given}) OR (split_by = 'auto' AND {given} IS NOT NULL)
                   OR (split_by = 'carved' AND {given} IS NOT 'train')"""
        )
