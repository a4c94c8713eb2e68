"""The samples' labels, the labels that their sources gave, and the classes that the user renamed."""

import json
from collections.abc import Callable, Mapping

from lenscast.project.index.database import Repository
from lenscast.project.index.journal import LABEL_BIT, changed_by
from lenscast.project.index.parked import LAST_CHECKED
from lenscast.project.index.schema import LABELLED, SOURCE_LABELS

StoredLabels = tuple[str | None, str | None]  # a label and an annotation
Relabel = Callable[[StoredLabels], StoredLabels]  # applies the class renames


class Labels(Repository):
    def annotation(self, sample: int) -> list[str | None]:
        """The sample's annotation, in a list that is empty if the sample no longer exists."""
        return self._column("SELECT annotation FROM samples WHERE id = ?", sample)

    def any(self) -> bool:
        return self._exists(f"SELECT 1 FROM samples WHERE {LABELLED}")

    def distinct(self) -> set[str]:
        """The whole-image labels of the samples in use."""
        return set(self._column("SELECT DISTINCT label FROM samples WHERE excluded = 0")) - {None}

    def class_in_use(self, name: str) -> bool:
        """Whether any sample, excluded or not, has the class."""
        query = """SELECT 1 FROM samples WHERE excluded IN (0, 1) AND label = ?1
                   UNION ALL SELECT 1 FROM members WHERE class = ?1"""
        return self._exists(query, name)

    def ids_mentioning(self, name: str) -> list[int]:
        """The samples whose annotation contains this string."""
        query = "SELECT id FROM samples WHERE instr(annotation, ?) OR instr(annotation, ?)"
        return self._column(query, json.dumps(name), json.dumps(name, ensure_ascii=False))

    def overridden_ids(self) -> list[int]:
        """The samples that do not have their source's labels, because of an edit or because those are out of date."""
        return self._column("SELECT id FROM samples WHERE edited OR outdated NOT NULL")

    def renames(self) -> dict[str, str | None]:
        """The new name of each class that the user renamed or merged, or None for one that was removed."""
        return dict(self._rows("SELECT old, new FROM renames"))

    def set_renames(self, renames: Mapping[str, str | None]) -> None:
        self._db.execute("DELETE FROM renames")
        self._db.executemany("INSERT INTO renames VALUES (?, ?)", renames.items())

    def reset_all(self, relabel: Relabel) -> None:
        """Derive the labels of every unedited sample from its source's again, after the renames have changed."""
        self._db.execute(
            f"""UPDATE samples SET given = {SOURCE_LABELS} WHERE given IS NULL AND (label IN (SELECT old FROM renames)
                OR id IN (SELECT sample FROM members WHERE class IN (SELECT old FROM renames)))"""
        )
        self._reset("1", relabel)

    def reset_changed_by(self, edit: int, relabel: Relabel) -> None:
        """As `reset_all`, for the samples whose labels an edit changed."""
        self._reset(changed_by(edit, LABEL_BIT), relabel)

    def reset_unverified(self, relabel: Relabel) -> None:
        """As `reset_all`, for the new samples whose files have not been decoded yet."""
        self._reset(f"id > {LAST_CHECKED} AND stamp IS NULL", relabel)

    def _reset(self, condition: str, relabel: Relabel) -> None:
        rows = f"given IS NOT NULL AND NOT edited AND {condition}"
        label, annotation = "json_extract(given, '$[0]')", "json_extract(given, '$[1]')"
        in_sql = f"{annotation} IS NULL" if self.renames() else "1"  # many times faster than `relabel`
        name = f"iif({label} IN (SELECT old FROM renames), (SELECT new FROM renames WHERE old = {label}), {label})"
        self._db.execute(
            f"""UPDATE samples SET label = {name}, annotation = {annotation},
                given = iif({name} IS {label}, NULL, given)
                WHERE {rows} AND {in_sql}"""
        )
        for sample, given in self._rows(f"SELECT id, given FROM samples WHERE {rows} AND NOT {in_sql}"):
            labels = relabel(original := tuple(json.loads(given)))
            values = *labels, None if labels == original else given, sample
            self._db.execute("UPDATE samples SET label = ?, annotation = ?, given = ? WHERE id = ?", values)
