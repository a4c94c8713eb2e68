"""The tables of the index that browsing, editing and the split rely on."""

_MEMBERS = """
    INSERT INTO members SELECT new.id, class, sum(objects) FROM (
        SELECT json_extract(value, '$.label') AS class, 1 AS objects FROM json_each(new.annotation, '$.shapes')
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
_COUNT, _DISCOUNT = _TALLY.format(row="new", sign="+"), _TALLY.format(row="old", sign="-")
_DRAWN = """(instr({0}.annotation, '"shapes":') OR instr({0}.annotation, '"mask":'))"""

UNLABELLED = "label IS NULL AND annotation IS NULL"
BLANK = """(instr(annotation, '"shapes":[]') OR instr(annotation, '"areas":{}'))"""  # true of all that are empty

BROWSING = f"""
-- Small indexes, so that counting a million samples' states reads none of their rows.
CREATE INDEX samples_unlabelled ON samples (excluded, label, annotation) WHERE {UNLABELLED};
CREATE INDEX samples_blank ON samples (excluded) WHERE {BLANK};
CREATE INDEX samples_edited ON samples (excluded) WHERE edited;
-- The classes in each sample's objects and mask. Triggers keep it true, whoever writes the annotation.
CREATE TABLE members (
    sample INTEGER NOT NULL, class TEXT NOT NULL, objects INTEGER NOT NULL, PRIMARY KEY (sample, class)
) WITHOUT ROWID;
CREATE INDEX members_by_class ON members (class);
-- The members of the samples in use, summed up; '' is no split. A sample is not counted under its own label.
CREATE TABLE tallies (
    class TEXT NOT NULL, split TEXT NOT NULL, samples INTEGER NOT NULL, objects INTEGER NOT NULL,
    PRIMARY KEY (class, split)
) WITHOUT ROWID;
CREATE TRIGGER sample_added AFTER INSERT ON samples WHEN {_DRAWN.format("new")} BEGIN {_MEMBERS} {_COUNT} END;
CREATE TRIGGER sample_annotated AFTER UPDATE OF annotation ON samples WHEN new.annotation IS NOT old.annotation BEGIN
    {_DISCOUNT} DELETE FROM members WHERE sample = old.id; {_MEMBERS} {_COUNT}
END;
CREATE TRIGGER sample_moved AFTER UPDATE OF label, split, excluded ON samples
WHEN new.annotation = old.annotation AND {_DRAWN.format("new")} BEGIN {_DISCOUNT} {_COUNT} END;
-- Samples that have an exact or a near duplicate; those of one picture share a family.
CREATE TABLE copies (sample INTEGER PRIMARY KEY, family INTEGER NOT NULL);
CREATE INDEX copies_by_family ON copies (family);
-- Samples that an automatic split keeps together though they are no duplicates; see clips.py.
CREATE TABLE clips (sample INTEGER PRIMARY KEY, clip INTEGER NOT NULL, frame INTEGER NOT NULL);
-- The journal. An edit holds the state that undoing it, or redoing it once undone, brings back.
CREATE TABLE edits (
    id INTEGER PRIMARY KEY, title TEXT NOT NULL, undone INTEGER NOT NULL DEFAULT 0,
    project TEXT NOT NULL DEFAULT '{{}}'  -- JSON: classes, renames and split settings
);
CREATE TABLE edit_rows (
    edit INTEGER NOT NULL, sample INTEGER NOT NULL,
    label TEXT, annotation TEXT, split TEXT, split_by TEXT, edited INTEGER, excluded INTEGER,
    changed INTEGER NOT NULL DEFAULT 7,  -- the sum of 1 for its labels, 2 for its split and 4 for its exclusion
    PRIMARY KEY (edit, sample)
) WITHOUT ROWID;
CREATE TRIGGER sample_removed AFTER DELETE ON samples BEGIN
    {_DISCOUNT}
    DELETE FROM members WHERE sample = old.id;
    DELETE FROM copies WHERE sample = old.id;
END;
"""
