"""Brings the index of an earlier release up to date.

SQLite's `user_version` counts the steps that an index has been through. To change the schema, change it in `schema.py`,
and append a step that does the same to an old index. A released step is never changed, and
uses none of today's code.
"""

import sqlite3
from collections.abc import Iterator

_LABELS_FOLLOW_CONTENT = """
ALTER TABLE samples ADD COLUMN floor REAL;
ALTER TABLE samples ADD COLUMN thumbnail BLOB;
ALTER TABLE samples ADD COLUMN given TEXT;
ALTER TABLE samples ADD COLUMN outdated TEXT;
CREATE TABLE clips (sample INTEGER PRIMARY KEY, clip INTEGER NOT NULL, frame INTEGER NOT NULL);
CREATE TABLE claims (
    sample INTEGER NOT NULL, source INTEGER NOT NULL, path TEXT NOT NULL, given TEXT, given_split TEXT,
    UNIQUE (sample, source)
);
CREATE TABLE imports (id INTEGER PRIMARY KEY, last_sample INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE import_rows (
    import INTEGER NOT NULL, sample INTEGER NOT NULL, source INTEGER, path TEXT, given TEXT, outdated TEXT,
    given_split TEXT, split TEXT, split_by TEXT, PRIMARY KEY (import, sample)
) WITHOUT ROWID;

ALTER TABLE parked RENAME TO parked_before;
CREATE TABLE parked (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, path TEXT NOT NULL, part INTEGER NOT NULL,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT NOT NULL, edited INTEGER NOT NULL, excluded INTEGER NOT NULL,
    given TEXT, outdated TEXT, width INTEGER NOT NULL DEFAULT 0, height INTEGER NOT NULL DEFAULT 0,
    digest BLOB, fingerprint BLOB, thumbnail BLOB,
    since INTEGER NOT NULL DEFAULT 0
);
-- Their ids were not kept. A negative one tells so.
INSERT INTO parked (id, source, path, part, digest, label, annotation, split, split_by, edited, excluded)
SELECT -rowid, * FROM parked_before;
DROP TABLE parked_before;
INSERT INTO facts SELECT 'last checked', coalesce(max(id), 0) FROM samples WHERE stamp IS NOT NULL;

CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sample INTEGER NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL,
    score REAL NOT NULL, model TEXT NOT NULL, class TEXT, x1 REAL, y1 REAL, x2 REAL, y2 REAL, details TEXT
);
CREATE INDEX proposals_by_sample ON proposals (sample, status);
CREATE INDEX proposals_by_status ON proposals (status, kind, class, score, sample);
CREATE TRIGGER sample_relabelled AFTER UPDATE OF label, annotation ON samples
WHEN new.label IS NOT old.label OR new.annotation IS NOT old.annotation BEGIN
    DELETE FROM proposals WHERE sample = old.id AND status != 'rejected';
END;
CREATE TABLE labelling_order (sample INTEGER PRIMARY KEY, position INTEGER NOT NULL);

DROP TRIGGER sample_removed;
CREATE TRIGGER sample_removed AFTER DELETE ON samples BEGIN
    INSERT INTO tallies SELECT class, coalesce(old.split, ''), -(class IS NOT old.label), -objects
    FROM members WHERE sample = old.id AND NOT old.excluded
    ON CONFLICT DO UPDATE SET samples = samples + excluded.samples, objects = objects + excluded.objects;
    DELETE FROM members WHERE sample = old.id;
    DELETE FROM copies WHERE sample = old.id;
    DELETE FROM proposals WHERE sample = old.id AND status = 'pending';
END;

-- Only its title says what an old edit changed.
ALTER TABLE edit_rows ADD COLUMN changed INTEGER NOT NULL DEFAULT 7;
ALTER TABLE edit_rows ADD COLUMN proposals TEXT;
UPDATE edit_rows SET changed = (
    SELECT CASE
        WHEN title GLOB 'Split *' OR title GLOB 'Move *' OR title GLOB 'Put in *' THEN 2
        WHEN title GLOB 'Exclude *' THEN 4
        WHEN title GLOB 'Include *' THEN 6
        WHEN title GLOB 'Rename *' OR title GLOB 'Merge *' THEN 1
        ELSE 3
    END FROM edits WHERE id = edit
);
UPDATE samples SET given = json_array(first.label, first.annotation) FROM (
    SELECT sample, label, annotation, edited, min(edit) FROM edit_rows JOIN edits ON id = edit
    WHERE changed & 1 AND NOT undone GROUP BY sample
) AS first WHERE first.sample = samples.id AND NOT first.edited;
"""

_MEMBERS = """
    INSERT INTO members SELECT new.id, class, sum(objects) FROM (
        SELECT json_extract(value, '$.label') AS class, 1 AS objects FROM json_each(new.annotation, '$.shapes')
        UNION ALL SELECT value, 0 FROM json_each(new.annotation, '$.labels')
        UNION ALL SELECT key, 0 FROM json_each(new.annotation, '$.mask.areas') WHERE value > 0
        UNION ALL SELECT json_extract(new.annotation, '$.mask.label'), 0
                  WHERE json_type(new.annotation, '$.mask.areas') IS NULL
    ) WHERE class IS NOT NULL GROUP BY class;
"""
_TALLY = """
    INSERT INTO tallies SELECT class, coalesce({row}.split, ''), {sign}(class IS NOT {row}.label), {sign}objects
    FROM members WHERE sample = {row}.id AND NOT {row}.excluded
    ON CONFLICT DO UPDATE SET samples = samples + excluded.samples, objects = objects + excluded.objects;
"""
_ADD, _SUBTRACT = _TALLY.format(row="new", sign="+"), _TALLY.format(row="old", sign="-")
_HAS_MEMBERS = """(instr(new.annotation, '"shapes":') OR instr(new.annotation, '"mask":')
    OR instr(new.annotation, '"labels":'))"""
_SETS_OF_LABELS = f"""
DROP INDEX samples_blank;
CREATE INDEX samples_blank ON samples (excluded) WHERE (instr(annotation, '"shapes":[]')
    OR instr(annotation, '"areas":{{}}') OR instr(annotation, '"labels":[]'));
DROP TRIGGER sample_added;
DROP TRIGGER sample_annotated;
DROP TRIGGER sample_moved;
CREATE TRIGGER sample_added AFTER INSERT ON samples WHEN {_HAS_MEMBERS} BEGIN {_MEMBERS} {_ADD} END;
CREATE TRIGGER sample_annotated AFTER UPDATE OF annotation ON samples WHEN new.annotation IS NOT old.annotation BEGIN
    {_SUBTRACT} DELETE FROM members WHERE sample = old.id; {_MEMBERS} {_ADD}
END;
CREATE TRIGGER sample_moved AFTER UPDATE OF label, split, excluded ON samples
WHEN new.annotation = old.annotation AND {_HAS_MEMBERS} BEGIN {_SUBTRACT} {_ADD} END;
"""

STEPS = [_LABELS_FOLLOW_CONTENT + _SETS_OF_LABELS]
VERSION = len(STEPS)


def version(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA user_version").fetchone()[0]


def migrate(db: sqlite3.Connection) -> None:
    """Take the steps that are due, in the caller's transaction, so that all of them are saved or none is."""
    for number in range(version(db), len(STEPS)):
        for statement in _statements(STEPS[number]):
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {number + 1}")


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
