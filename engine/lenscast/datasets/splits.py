"""The automatic split: stratified, seeded, and with duplicates, clips and named groups kept on one side.

A sample's `split_by` says who placed it: its `source`, the `user`, or this module, which marks it `auto`, or
`carved` when it came from the train split of a source that has no validation split.
"""

import hashlib
import json
import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lenscast.config.schema import Datasets
from lenscast.core.errors import BAD_REGEX, LenscastError
from lenscast.core.fingerprints import connect
from lenscast.core.progress import Progress, silent
from lenscast.datasets.clips import find_clips, store_clips
from lenscast.datasets.duplicates import find_copies
from lenscast.datasets.rendered import only_for_training
from lenscast.project import Project

LABELLED = "(label IS NOT NULL OR annotation IS NOT NULL)"
MOVABLE = "split_by IN ('auto', 'carved')"
WAITING = f"excluded = 0 AND split IS NULL AND {MOVABLE} AND {LABELLED}"

_AMONG = "id IN (SELECT value FROM json_each(?))"
_WHOLE = 0.9  # a clip that holds more of a class than this cannot be kept on one side
_STRETCHES = 10  # into which it is cut


@dataclass(slots=True)
class _Unit:
    """Samples that go to one split together."""

    key: bytes  # drawn from the seed and the files' content, so the same in any project
    ids: tuple[int, ...]
    classes: tuple[str, ...]  # once for each sample that has the class
    split: str = "train"


def assign_splits(project: Project, progress: Progress = silent) -> None:
    """Find the duplicates, and give a split to each labelled sample that has none. Placed samples stay put."""
    find_copies(project, progress)
    clips = find_clips(project.index.db, progress)
    progress("Splitting", 0, 0)
    with project.index.transaction() as db:
        store_clips(db, clips)
        if db.execute("SELECT 1 FROM samples WHERE split = 'val' AND split_by = 'source'").fetchone():
            db.execute("UPDATE samples SET split = 'train', split_by = 'source' WHERE split_by = 'carved'")
        else:
            db.execute(
                "UPDATE samples SET split = NULL, split_by = 'carved' WHERE split = 'train' AND split_by = 'source'"
            )
        db.execute(f"UPDATE samples SET split = NULL WHERE split IS NOT NULL AND {MOVABLE} AND NOT {LABELLED}")
        db.executemany("UPDATE samples SET split = ? WHERE id = ?", placements(db, project.config.datasets))


def apply_given_splits(db: sqlite3.Connection, condition: str = "1") -> None:
    """Honour the sources' splits, unless they would leave nothing to train on, as a lone test set does."""
    trainable = db.execute("SELECT 1 FROM samples WHERE coalesce(given_split, 'train') = 'train'").fetchone()
    given = "given_split" if trainable else "NULL"
    db.execute(
        f"""UPDATE samples SET split = {given}, split_by = iif({given} IS NULL, 'auto', 'source')
            WHERE {condition} AND ((split_by = 'source' AND split IS NOT {given})
            OR (split_by = 'auto' AND {given} IS NOT NULL) OR (split_by = 'carved' AND {given} IS NOT 'train'))"""
    )


def placements(db: sqlite3.Connection, settings: Datasets) -> list[tuple[str, int]]:
    """(split, id) for the samples that wait for a split, and for automatic ones that a tie pulls across."""
    rendered = only_for_training(db)
    apart = {sample for sample, *_ in rendered}
    ties = {sample: tie for sample, tie in tied_samples(db, settings.group).items() if sample not in apart}
    moves = _follow_ties(db, ties) + [("train", n) for n, _, split, free in rendered if free and split != "train"]
    have = _placed(db, rendered)
    units = _units(db, ties, settings.split_seed, {sample for _, sample in moves})
    _deal(units, have, settings)
    validated = any(counts["val"] for counts in have.values()) or any(split == "val" for split, _ in moves)
    if not validated and any(len(unit.ids) > 1 for unit in units):
        # Every class is one family or group. A leak, which Health reports, is better than nothing to validate on.
        units = _units(db, {}, settings.split_seed, {sample for _, sample in moves})
        _deal(units, _placed(db, rendered), settings)
    moves += sorted(((unit.split, sample) for unit in units for sample in unit.ids), key=lambda move: move[1])
    if settings.val_fraction and (rescued := _clips_for_validation(db, ties, moves)):
        moves = [move for move in moves if move[1] not in rescued] + [("val", sample) for sample in sorted(rescued)]
    return moves


def table_columns(db: sqlite3.Connection) -> list[str]:
    """The columns of a project of table rows; none for images."""
    query = "SELECT key FROM json_each((SELECT annotation FROM samples LIMIT 1), '$.values')"
    return [name for (name,) in db.execute(query)]


def group_names(db: sqlite3.Connection, group: str, first: int = -1) -> Iterator[tuple[int, object]]:
    """Each sample in a group, with its name. `group` is a table's column, or else a pattern to find in paths.

    With `first`, only so many samples are looked at.
    """
    if group in table_columns(db):
        query = """SELECT row.id, atom FROM (SELECT id, annotation FROM samples LIMIT ?) AS row,
                   json_each(annotation, '$.values') WHERE key = ? AND atom NOT NULL"""
        return db.execute(query, (first, group))
    try:
        pattern = re.compile(group)
    except BAD_REGEX as error:
        raise LenscastError(f"The group '{group}' is not a regular expression: {error}.") from error
    paths = db.execute("SELECT id, path FROM samples LIMIT ?", (first,))
    matches = ((sample, pattern.search(path)) for sample, path in paths)
    return ((sample, " ".join(match.groups("")) or match[0]) for sample, match in matches if match)


def sample_groups(project: Project, group: str, limit: int = -1) -> Iterator[tuple[int, object]]:
    return group_names(project.index.db, group, limit)


def fixed_samples(project: Project) -> tuple[int, int]:
    """Of the samples that are in a split, how many a source or the user put there, and how many there are."""
    query = f"SELECT count(*) FILTER (WHERE NOT {MOVABLE}), count(*) FROM samples WHERE NOT excluded AND split NOT NULL"
    return project.index.db.execute(query).fetchone()


def tied_samples(db: sqlite3.Connection, group: str | None) -> dict[int, int]:
    """A number for each sample that has a duplicate, a clip or a named group; those that stay together share it."""
    links = db.execute("SELECT sample, min(sample) OVER (PARTITION BY family) FROM copies").fetchall()
    whole = set(whole_class_clips(db).values())
    query = f"""SELECT sample, clip, {WAITING} FROM clips CROSS JOIN samples ON id = sample
                WHERE clip IN (SELECT value FROM json_each(?)) ORDER BY frame"""
    cut = db.execute(query, (json.dumps(list(whole)),)).fetchall() if whole else []
    members, sizes = {sample for sample, _, _ in cut}, Counter(first for _, first in links)
    # A long chain of near duplicates would join the stretches again.
    links = [link for link in links if link[0] not in members or sizes[link[1]] <= _STRETCHES]
    for clip in whole:
        frames = np.array([sample for sample, its, waiting in cut if its == clip and waiting], np.int64)
        links += [(sample, part[0]) for part in np.array_split(frames, _STRETCHES) for sample in part.tolist()]
    links += [link for link in db.execute("SELECT sample, clip FROM clips") if link[1] not in whole]
    if group:
        firsts: dict[object, int] = {}
        links += [(sample, firsts.setdefault(name, sample)) for sample, name in group_names(db, group)]
    ids, pairs = np.unique(np.array(links, np.int64), return_inverse=True)
    return dict(zip(ids.tolist(), connect(len(ids), pairs.reshape(-1, 2)).tolist(), strict=True))


def whole_class_clips(db: sqlite3.Connection) -> dict[str, int]:
    """The classes that lie nearly all in one clip, with that clip. '' stands for samples that have no class."""
    query = f"""SELECT coalesce(class, label, ''), clip, count(*) FROM clips CROSS JOIN samples ON id = clips.sample
                LEFT JOIN members ON members.sample = id WHERE NOT excluded AND {LABELLED} GROUP BY 1, 2"""
    if not (parts := db.execute(query).fetchall()):
        return {}
    query = f"""SELECT coalesce(class, label, ''), count(*) FROM samples LEFT JOIN members ON sample = id
                WHERE excluded = 0 AND {LABELLED} GROUP BY 1"""
    totals = dict(db.execute(query))
    if any(totals):  # pictures that show nothing are no class
        parts = [part for part in parts if part[0]]
    return {name: clip for name, clip, count in parts if count > max(1, _WHOLE * totals[name])}


def _clips_for_validation(db: sqlite3.Connection, ties: dict[int, int], moves: list[tuple[str, int]]) -> set[int]:
    """Frames that are labelled one by one follow their clip's first, and so may leave a class nothing to validate on.

    These are the samples of the smallest clip of each such class.
    """
    if not db.execute("SELECT 1 FROM clips").fetchone():
        return set()
    query = f"""SELECT coalesce(label, ''), count(*) FROM samples WHERE excluded = 0 AND {LABELLED} GROUP BY 1
                HAVING NOT total({_AMONG} OR split IS 'val' AND NOT {_AMONG})"""
    joining, moving = [sample for split, sample in moves if split == "val"], [sample for _, sample in moves]
    lacking = dict(db.execute(query, (json.dumps(joining), json.dumps(moving))))
    members = defaultdict(list)
    query = f"""SELECT id, coalesce(label, ''), {MOVABLE} AND split IS NOT 'test', id IN (SELECT sample FROM clips)
                FROM samples WHERE {_AMONG} AND NOT excluded AND {LABELLED}"""
    for row in db.execute(query, (json.dumps(list(ties) if lacking else []),)):
        members[ties[row[0]]].append(row)
    rescued: set[int] = set()
    for rows in sorted(members.values(), key=len):
        samples, labels, movable, in_clip = zip(*rows, strict=True)
        sizes = Counter(labels)
        if all(movable) and any(in_clip) and all(2 * size <= lacking.get(name, 0) for name, size in sizes.items()):
            rescued.update(samples)
            lacking = {name: total for name, total in lacking.items() if name not in sizes}
    return rescued


def _follow_ties(db: sqlite3.Connection, ties: dict[int, int]) -> list[tuple[str, int]]:
    """Where a tie has a placed member, the others join it: the user's choice first, then the source's, then train."""
    members: defaultdict[int, list[tuple[int, str, str]]] = defaultdict(list)
    query = f"SELECT id, split, split_by FROM samples WHERE {_AMONG} AND NOT excluded AND {LABELLED}"
    for row in db.execute(query, (json.dumps(list(ties)),)):
        members[ties[row[0]]].append(row)
    moves = []
    for rows in members.values():
        if len({split for _, split, _ in rows}) == 1:
            continue
        placed = [(by != "user", by != "source", split != "train", split) for _, split, by in rows if split]
        _, chosen_here, _, anchor = min(placed)
        for sample, split, by in rows:
            # What the source put in train never joins the source's own test split.
            goal = "train" if by == "carved" and not chosen_here else anchor
            if by in ("auto", "carved") and split != goal:
                moves.append((goal, sample))
    return moves


def _placed(
    db: sqlite3.Connection, rendered: list[tuple[int, str, str | None, bool]]
) -> defaultdict[str, Counter[str]]:
    """How many samples of each class are in each split already, other than rendered ones."""
    have: defaultdict[str, Counter[str]] = defaultdict(Counter)
    query = """SELECT coalesce(label, ''), split, count(*) FROM samples WHERE excluded = 0 AND split IS NOT NULL
               AND NOT EXISTS (SELECT 1 FROM members WHERE sample = id) GROUP BY label, split
               UNION ALL SELECT class, split, samples FROM tallies WHERE split != '' """
    for name, split, count in db.execute(query):
        have[name][split] += count
    for _, name, split, _ in rendered:
        if split:
            have[name][split] -= 1
    return have


def _units(db: sqlite3.Connection, ties: dict[int, int], seed: int, settled: set[int]) -> list[_Unit]:
    query = f"""SELECT id, coalesce(digest, CAST(path || ':' || part AS BLOB)),
                coalesce((SELECT group_concat(class, char(31)) FROM members WHERE sample = id), label, '')
                FROM samples WHERE {WAITING} ORDER BY source, path, part"""
    salt = f"{seed}:".encode()
    units: list[_Unit] = []
    together: defaultdict[int, list[_Unit]] = defaultdict(list)
    spelled: dict[str, tuple[str, ...]] = {}  # one tuple for a million samples of a class
    for sample, content, names in db.execute(query):
        if sample not in settled:
            classes = spelled.setdefault(names, tuple(names.split("\x1f")))
            unit = _Unit(hashlib.blake2b(salt + content, digest_size=8).digest(), (sample,), classes)
            (together[ties[sample]] if sample in ties else units).append(unit)
    return units + [_joined(parts) for parts in together.values()]


def _joined(parts: list[_Unit]) -> _Unit:
    # Hashed again, since the least of many keys would put large families first, and so all in validation.
    key = hashlib.blake2b(min(part.key for part in parts), digest_size=8).digest()
    return _Unit(key, tuple(part.ids[0] for part in parts), tuple(name for part in parts for name in part.classes))


def _deal(units: list[_Unit], have: defaultdict[str, Counter[str]], settings: Datasets) -> None:
    """Fill each class's share of validation and test, rarest class first, in the order of the keys."""
    left = Counter(name for unit in units for name in unit.classes)
    totals = {name: count + have[name].total() for name, count in left.items()}
    by_rarest = defaultdict(list)
    for unit in units:
        by_rarest[min((totals[name], name) for name in unit.classes)].append(unit)
    for (total, rarest), its_units in sorted(by_rarest.items()):
        counts = have[rarest]
        pool = total if settings.test_fraction else total - counts["test"]
        goals = [("val", pool * settings.val_fraction), ("test", pool * settings.test_fraction)]
        for unit in sorted(its_units, key=lambda unit: unit.key):
            size = unit.classes.count(rarest)
            for name in unit.classes:
                left[name] -= 1
            if all(left[name] or have[name]["train"] for name in unit.classes):
                for split, goal in goals:
                    first = goal and not counts[split] and 2 * size <= total
                    if first or counts[split] + size / 2 <= goal:
                        unit.split = split
                        break
            for name in unit.classes:
                have[name][unit.split] += 1
