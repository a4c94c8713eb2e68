"""The deep checks of an import: every new or changed file is decoded once."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lenscast.core import images
from lenscast.core.fingerprints import fingerprint
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.core.progress import Progress, silent
from lenscast.datasets.importing.identity import thumbnail
from lenscast.datasets.importing.intensity import measure, set_intensity
from lenscast.datasets.importing.parking import digest_of, has_changed, park, renew, restore_pictures, stamp_of
from lenscast.datasets.importing.relocation import require_sources
from lenscast.datasets.importing.sources import begin, survey
from lenscast.datasets.importing.store import store_labels_of_changed
from lenscast.datasets.importing.warnings import project_warnings
from lenscast.datasets.parsing.reading import Choices
from lenscast.datasets.splits import apply_given_splits, assign_splits
from lenscast.project import Project

_CHUNK = 250  # results a commit
_GLANCE = 2000  # files
_SMALL = 64  # a JPEG decodes faster at this size, and still shows all damage


class _Facts(NamedTuple):
    width: int
    height: int
    stamp: str | None
    digest: bytes
    fingerprint: bytes
    thumbnail: bytes
    floor: float | None
    peak: float | None


def check(project: Project, progress: Progress = silent) -> None:
    """Leave out what is damaged, measure the rest, and assign splits. It goes on where it was stopped."""
    project.reload()
    index = project.index
    pending = [] if project.task == "regress" else _pending(project, progress)
    if pending:
        index.db.execute("UPDATE sources SET checked = 0")
        _examine_all(project, pending, progress)
    elif not index.db.execute("SELECT 1 FROM sources WHERE NOT checked").fetchone():
        return
    if project.task != "regress":
        restore_pictures(project, progress)
    progress("Assigning splits", 0, 0)
    set_intensity(project)
    with index.transaction() as db:
        apply_given_splits(db)
    assign_splits(project)
    warnings = project_warnings(project)
    with project.transaction() as db:
        project.update(warnings=warnings)
        db.execute("UPDATE sources SET checked = 1 WHERE NOT partial")


def renew_changed(project: Project, progress: Progress, source: int | None = None) -> set[int]:
    """Make a new sample of each file whose bytes have changed, before any labels are read for it.

    Returns the sources of those files.
    """
    db, places = project.index.db, project.index.places()
    query = "SELECT id, source, path, stamp, digest FROM samples WHERE stamp NOT NULL AND coalesce(source = ?, 1)"
    suspects = []
    for done, (sample, its, path, stamp, digest) in enumerate(db.execute(query, (source,)), 1):
        if (now := stamp_of(path := places.absolute(its, path))) != stamp:
            suspects.append((sample, its, path, now, digest))
        if not done % 10_000:
            progress("Looking for changed files", done, 0)
    changed, touched = {}, []
    with iterating(ordered_map(lambda row: has_changed(row[2], row[4]), suspects, cores(), 8 * cores())) as results:
        for done, ((sample, its, _, now, _), differs) in enumerate(zip(suspects, results, strict=True)):
            progress("Looking for changed files", done, len(suspects))
            if differs:
                changed[sample] = its
            else:
                touched.append((now, sample))  # a missing file has no stamp, and so is examined
    if suspects:
        with project.transaction():
            db.executemany("UPDATE samples SET stamp = ? WHERE id = ?", touched)
            renew(project, list(changed))
    return set(changed.values())


def seems_changed(project: Project) -> bool:
    """Whether a picture has changed on disk. Of a large project, only some are looked at."""
    db, places = project.index.db, project.index.places()
    last = db.execute("SELECT coalesce(max(id), 0) FROM samples").fetchone()[0]
    query = "SELECT source, path, stamp, digest FROM samples WHERE id BETWEEN ? AND ? AND stamp NOT NULL LIMIT 1"
    step, hashed = last // _GLANCE + 1, 0
    for first in range(1, last + 1, step):
        for source, path, stamp, digest in db.execute(query, (first, first + step - 1)).fetchall():
            if stamp_of(path := places.absolute(source, path)) not in (stamp, None):
                if has_changed(path, digest):
                    return True
                if (hashed := hashed + 1) > _GLANCE // 20:  # they were copied, and have new times
                    return False
    return False


def _pending(project: Project, progress: Progress) -> list[tuple[int, int, str]]:
    """The id, source and path of each file that is new, changed or missing."""
    require_sources(project)
    db, places = project.index.db, project.index.places()
    changed = renew_changed(project, progress)
    # An import measures again what the first release measured in part.
    query = """SELECT samples.id, source, path, checked AND digest IS NULL FROM samples JOIN sources
               ON sources.id = source WHERE stamp IS NULL OR (peak NOT NULL AND floor IS NULL AND NOT checked)"""
    rows = db.execute(f"{query} ORDER BY samples.id").fetchall()
    for source in changed | {source for _, source, _, unread in rows if unread}:  # the latter after a kill
        _read_labels_again(project, source, progress)
    return [(sample, source, places.absolute(source, path)) for sample, source, path, _ in rows]


def _read_labels_again(project: Project, source: int, progress: Progress) -> None:
    """Files of labels may have changed together with the pictures."""
    query = "SELECT origin, format, choices FROM sources WHERE id = ?"
    origin, format, choices = project.index.db.execute(query, (source,)).fetchone()
    roots, media = project.index.roots(), project.folder / "media"
    if format not in ("folders", "images") and Path(origin).exists() and not Path(roots[source]).is_relative_to(media):
        chosen = Choices(**json.loads(choices) | {"format": format})
        found = survey(Path(origin), media, chosen, [*map(Path, roots.values())], progress)
        store_labels_of_changed(project, source, begin(found, project.task, media))


def _examine(path: str) -> _Facts | str:
    """What the file holds, or why it cannot be used."""
    stamp = stamp_of(path)
    try:
        header = images.read_header(path)  # first, so that a huge file that is no image is not read
        data = Path(path).read_bytes()
        pixels = images.read_native(data, _SMALL)
    except images.ImageError as error:
        return error.reason
    except OSError as error:
        return str(error.strerror).lower()
    floor, peak = measure(pixels) if pixels.dtype != np.uint8 else (None, None)
    rgb, size = images.to_rgb(pixels), (header.width, header.height)
    return _Facts(*size, stamp, digest_of(data), fingerprint(rgb, size), thumbnail(rgb), floor, peak)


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
                park(db, damaged)
