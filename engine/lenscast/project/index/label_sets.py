"""Turns each sample's one class into a set of labels, wherever the index holds it, so that undo keeps working."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lenscast.labels.class_names import split_joined
from lenscast.labels.records import Record
from lenscast.project.index.database import Repository

_LABELLED = "samples", "parked", "edit_rows"
_FROM_SOURCES = {
    "samples": ("given", "outdated"),
    "parked": ("given", "outdated"),
    "import_rows": ("given", "outdated"),
    "claims": ("given",),
}
_DONE = "label sets"  # a fact


def split_classes(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(part for name in names for part in split_joined(name)))


class LabelSetConversion(Repository):
    def was_run(self) -> bool:
        return self._exists("SELECT 1 FROM facts WHERE name = ?", _DONE)

    def run(self, old_task: str, new_task: str) -> None:
        """The class 'a+b' becomes the labels a and b. It works in the caller's transaction."""
        db, renames = self._db, dict(self._rows("SELECT old, new FROM renames"))
        kept = _plain_renames(renames)
        db.create_function("label_set", 1, lambda name: name and _annotation(split_joined(name)), deterministic=True)
        db.create_function(
            "renamed_set", 1, lambda name: name and _annotation(kept.get(n, n) for n in split_joined(name))
        )
        proposals = self._rows(
            "SELECT id, sample, kind, status, score, model, class FROM proposals WHERE class NOT NULL"
        )
        for table in ("samples", "parked") if renames else ():
            # Where renaming the source's labels one by one would give others, the present ones count as the user's.
            db.execute(
                f"""UPDATE {table} SET edited = 1, given = coalesce(given, json_array(label, annotation))
                    WHERE NOT edited AND label NOT NULL
                    AND label_set(label) != renamed_set(coalesce(json_extract(given, '$[0]'), label))"""
            )
        for table in _LABELLED:
            db.execute(f"UPDATE {table} SET annotation = label_set(label), label = NULL WHERE label NOT NULL")
        for table, columns in _FROM_SOURCES.items():
            for column in columns:
                label = f"json_extract({column}, '$[0]')"
                db.execute(f"UPDATE {table} SET {column} = json_array(NULL, label_set({label})) WHERE {label} NOT NULL")
        db.execute("UPDATE edit_rows SET proposals = NULL WHERE proposals NOT NULL")
        db.executemany(
            "INSERT OR REPLACE INTO proposals (id, sample, kind, status, score, model, details) VALUES (?,?,?,?,?,?,?)",
            [(*row, _annotation(split_joined(name))) for *row, name in proposals],
        )
        db.executemany("DELETE FROM renames WHERE old = ?", [(old,) for old in renames.keys() - kept.keys()])
        self._convert_states({old_task: new_task})
        db.execute("INSERT OR REPLACE INTO facts VALUES (?, 'converted')", (_DONE,))

    def _convert_states(self, tasks: Mapping[str, str]) -> None:
        """The sources, and what undoing an edit or an import brings back, name classes and tasks too."""

        def converted(key: str, value: Any) -> Any:
            if key in ("classes", "classes left"):
                return split_classes(value)
            if key == "renames":
                return _plain_renames(value)
            if key == "task":
                return tasks.get(value, value)
            return {name: converted(name, part) for name, part in value.items()} if isinstance(value, dict) else value

        for table, column in ("sources", "classes"), ("sources", "choices"), ("edits", "project"), ("imports", "state"):
            rows = self._rows(f"SELECT id, {column} FROM {table}")
            changed = [(json.dumps(converted(column, json.loads(stored))), row) for row, stored in rows]
            self._db.executemany(f"UPDATE {table} SET {column} = ? WHERE id = ?", changed)


def _annotation(labels: Iterable[str | None]) -> str | None:
    return Record("", labels=sorted({name for name in labels if name})).annotation()


def _plain_renames(renames: Mapping[str, str | None]) -> dict[str, str | None]:
    """A removal is dropped too, since the class may live on as a part of another."""
    return {old: new for old, new in renames.items() if new and split_joined(old) + split_joined(new) == [old, new]}
