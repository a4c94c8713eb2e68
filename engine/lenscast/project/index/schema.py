"""The tables, indexes and triggers of a new index, and the SQL expressions that several modules share."""

AMONG = "id IN (SELECT value FROM json_each(?))"  # its parameter comes from `as_json`
LABELLED = "(label IS NOT NULL OR annotation IS NOT NULL)"
UNLABELLED = "label IS NULL AND annotation IS NULL"
MAYBE_EMPTY = """(instr(annotation, '"shapes":[]') OR instr(annotation, '"areas":{}')
    OR instr(annotation, '"labels":[]'))"""
MOVABLE = "split_by IN ('auto', 'carved')"  # the automatic split may move the sample
UNASSIGNED = f"excluded = 0 AND split IS NULL AND {MOVABLE} AND {LABELLED}"  # it still needs a split
RENAMED_ALONE = "outdated GLOB '[[]*'"  # see SampleState
SOURCE_LABELS = "coalesce(given, iif(edited, NULL, json_array(label, annotation)))"  # as JSON
PARTLY_REVIEWED = """id IN (
    SELECT sample FROM proposals AS done WHERE status IN ('accepted', 'corrected') AND kind = 'label'
    AND EXISTS (SELECT 1 FROM proposals WHERE sample = done.sample AND status = 'pending' AND +kind = 'label'))"""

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

SCHEMA = f"""
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    root TEXT NOT NULL,              -- the folder that paths start from; relative when it is inside the project
    beside TEXT,                     -- the root relative to the project, for when both are moved together
    origin TEXT NOT NULL UNIQUE,     -- the folder, zip or file that the user gave
    format TEXT NOT NULL,
    choices TEXT NOT NULL DEFAULT '{{}}',   -- JSON: the format, task and so on that the user chose for it
    classes TEXT NOT NULL DEFAULT '[]',   -- JSON: the classes that it contains
    warnings TEXT NOT NULL DEFAULT '[]',  -- JSON: from reading it
    partial INTEGER NOT NULL DEFAULT 0,   -- reading it has started and not finished
    checked INTEGER NOT NULL DEFAULT 0    -- its images have been verified since it was read
);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used again, so that undo cannot reach another sample
    source INTEGER NOT NULL REFERENCES sources,
    path TEXT NOT NULL,              -- from the source's root, with forward slashes; see `PathResolver`
    part INTEGER NOT NULL DEFAULT 0, -- the row, in a table
    label TEXT,
    annotation TEXT,                 -- JSON; see Record.annotation
    split TEXT,
    split_by TEXT NOT NULL DEFAULT 'auto',  -- auto, carved, source or user; see datasets/splits.py
    given_split TEXT,                       -- the split in the source
    edited INTEGER NOT NULL DEFAULT 0,      -- the user changed its labels, so importing again leaves them
    excluded INTEGER NOT NULL DEFAULT 0,
    width INTEGER NOT NULL DEFAULT 0,
    height INTEGER NOT NULL DEFAULT 0,
    stamp TEXT,                      -- the file's size and time when it was last decoded; NULL until then
    digest BLOB,                     -- of the file's bytes
    fingerprint BLOB,                -- a perceptual hash, for near duplicates
    peak INTEGER,                    -- the brightest value of an image deeper than 8 bits
    floor REAL,                      -- and its darkest
    thumbnail BLOB,                  -- 8 x 8 greys, to tell a re-encoded picture from another one
    given TEXT,                      -- JSON: the source's label and annotation, if edits or renames have changed them
    outdated TEXT,                   -- the source's labels, if they are ignored as out of date; see SampleState
    UNIQUE (source, path, part)
);
CREATE INDEX samples_by_label ON samples (excluded, label, split);
CREATE TABLE skipped (path TEXT PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, reason TEXT NOT NULL);
-- Classes that the user renamed, merged or (with NULL) removed; importing again applies them.
CREATE TABLE renames (old TEXT PRIMARY KEY, new TEXT);
-- Samples whose picture has gone from its path, until it is found again. The columns are those of `samples`.
CREATE TABLE parked (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources, path TEXT NOT NULL, part INTEGER NOT NULL,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT NOT NULL, edited INTEGER NOT NULL, excluded INTEGER NOT NULL,
    given TEXT, outdated TEXT, width INTEGER NOT NULL DEFAULT 0, height INTEGER NOT NULL DEFAULT 0,
    digest BLOB, fingerprint BLOB, thumbnail BLOB,
    since INTEGER NOT NULL DEFAULT 0  -- the fact 'last checked', the highest id checked, when it was parked
);
-- What it takes to remove a source and to undo an import; see imports.py.
CREATE TABLE claims (
    sample INTEGER NOT NULL, source INTEGER NOT NULL, path TEXT NOT NULL, given TEXT, given_split TEXT,
    UNIQUE (sample, source)
);
CREATE TABLE imports (id INTEGER PRIMARY KEY, last_sample INTEGER NOT NULL, state TEXT NOT NULL);
CREATE TABLE import_rows (
    import INTEGER NOT NULL, sample INTEGER NOT NULL, source INTEGER, path TEXT, given TEXT, outdated TEXT,
    given_split TEXT, split TEXT, split_by TEXT, PRIMARY KEY (import, sample)
) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
-- Small indexes, so that counting a million samples' states reads none of their rows.
CREATE INDEX samples_unlabelled ON samples (excluded, label, annotation) WHERE {UNLABELLED};
CREATE INDEX samples_edited ON samples (excluded) WHERE edited;
CREATE INDEX samples_blank ON samples (excluded) WHERE {MAYBE_EMPTY};
-- The classes in each sample's set of labels, objects and mask. Triggers keep it up to date, whoever writes them.
CREATE TABLE members (
    sample INTEGER NOT NULL, class TEXT NOT NULL, objects INTEGER NOT NULL, PRIMARY KEY (sample, class)
) WITHOUT ROWID;
CREATE INDEX members_by_class ON members (class);
-- The members of the samples in use, summed up; '' is no split. A sample is not counted under its own label.
CREATE TABLE tallies (
    class TEXT NOT NULL, split TEXT NOT NULL, samples INTEGER NOT NULL, objects INTEGER NOT NULL,
    PRIMARY KEY (class, split)
) WITHOUT ROWID;
CREATE TRIGGER sample_added AFTER INSERT ON samples WHEN {_HAS_MEMBERS} BEGIN {_MEMBERS} {_ADD} END;
CREATE TRIGGER sample_annotated AFTER UPDATE OF annotation ON samples WHEN new.annotation IS NOT old.annotation BEGIN
    {_SUBTRACT} DELETE FROM members WHERE sample = old.id; {_MEMBERS} {_ADD}
END;
CREATE TRIGGER sample_moved AFTER UPDATE OF label, split, excluded ON samples
WHEN new.annotation = old.annotation AND {_HAS_MEMBERS} BEGIN {_SUBTRACT} {_ADD} END;
-- Samples that have an exact or a near duplicate; `family` numbers the duplicate groups.
CREATE TABLE copies (sample INTEGER PRIMARY KEY, family INTEGER NOT NULL);
CREATE INDEX copies_by_family ON copies (family);
-- Samples that an automatic split keeps together although they are not duplicates; see datasets/duplicates.py.
CREATE TABLE clips (sample INTEGER PRIMARY KEY, clip INTEGER NOT NULL, frame INTEGER NOT NULL);
-- What models propose for the samples; see proposals.py. A proposal holds only for the labels that it was made for.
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
-- The unlabelled samples that would teach a model the most.
CREATE TABLE labelling_order (sample INTEGER PRIMARY KEY, position INTEGER NOT NULL);
-- The journal. An edit holds the state that undoing it, or redoing it once undone, brings back.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0,
    project TEXT NOT NULL DEFAULT '{{}}'  -- JSON: classes, renames and split settings
);
CREATE TABLE edit_rows (
    edit INTEGER NOT NULL, sample INTEGER NOT NULL,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT, edited INTEGER, excluded INTEGER,
    changed INTEGER NOT NULL DEFAULT 7,  -- the sum of 1 for labels, 2 for split, 4 for exclusion and 8 for proposals
    proposals TEXT,                      -- JSON: its rows of `proposals`
    PRIMARY KEY (edit, sample)
) WITHOUT ROWID;
CREATE TRIGGER sample_removed AFTER DELETE ON samples BEGIN
    {_SUBTRACT}
    DELETE FROM members WHERE sample = old.id;
    DELETE FROM copies WHERE sample = old.id;
    DELETE FROM proposals WHERE sample = old.id AND status = 'pending';
END;
"""
