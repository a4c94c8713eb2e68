import random
from collections import Counter

import numpy as np
import pytest

from lenscast.core.errors import Cancelled
from lenscast.datasets import edits
from lenscast.datasets.queries import Query, count, select
from lenscast.labels.records import SPLITS, Record
from lenscast.project.index import search
from support.drawn_projects import boxed, make_project, scene, table


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    records = [
        Record("b/Żółw [1].png", label="turtle", split="val"),
        Record("a/100%_it's.png", label="zebra", split="train"),
        Record("c/star.png", label="ant", split="train"),
        Record("d/none.png"),
        Record("e/out.png", label="ant", split="train"),
    ]
    project = make_project(tmp_path_factory.mktemp("queries"), records, pictures={"c/star.png": scene(9, 40, 30)})
    edits.exclude(project, [5])
    return project


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (Query(), [2, 1, 3, 4]),
        (Query(descending=True), [4, 3, 1, 2]),
        (Query(label="ant"), [3]),
        (Query(split="train"), [2, 3]),
        (Query(state="unlabelled"), [4]),
        (Query(state="excluded", label="ant"), [5]),
        (Query(sort="class"), [4, 3, 1, 2]),
        (Query(sort="size"), [3, 2, 1, 4]),
        (Query(sort="split"), [2, 3, 1, 4]),
        (Query("żÓŁw"), [1]),
        (Query("[1]"), [1]),
        (Query("%_it's"), [2]),
        (Query("*"), []),
        (Query("ZEB png"), [2]),
        (Query("width < 50"), [3]),
        (Query(among=np.array([4, 5, 1, 99])), [4, 1]),
    ],
)
def test_select(project, query, expected):
    assert select(project, query).tolist() == expected


def test_numbers_in_names_sort_by_value_up_to_a_limit(tmp_path, monkeypatch):
    names = ["cam2/9.png", "cam2/10.png", "cam10/apple.png", "cam10/Part (2).png", "cam10/part (11).png"]
    project = make_project(tmp_path, [Record(name, label="good") for name in names])
    assert select(project).tolist() == select(project, Query(sort="class")).tolist() == [1, 2, 3, 4, 5]
    assert select(project, Query(limit=2)).tolist() == [1, 2]
    monkeypatch.setattr(search, "_MAX_NATURAL_ORDER", 4)
    assert select(project).tolist() == [4, 3, 5, 2, 1]


def test_count(project):
    counts = count(project)
    assert +counts.states == {"in use": 4, "unlabelled": 1, "excluded": 1}
    assert counts.classes == {"ant": {"train": 1}, "turtle": {"val": 1}, "zebra": {"train": 1}}


def test_objects_are_found_by_class_and_by_number(tmp_path):
    records = [*boxed(2), Record("empty.png", shapes=[]), Record("missing.png")]
    del records[0].shapes[0]
    project = make_project(tmp_path, records, "detect")
    assert select(project, Query(label="nut")).tolist() == select(project, Query("nut")).tolist() == [2]
    assert select(project, Query("objects >= 1", sort="objects", descending=True)).tolist() == [2, 1]
    assert select(project, Query(state="empty")).tolist() == [3]
    assert select(project, Query("label")).tolist() == []  # a key of the stored JSON is no match


def test_rows_are_searched_and_sorted_by_their_cells(tmp_path):
    project = make_project(tmp_path, table(12), "regress", target="price")
    assert select(project, Query("Size >= 9", column="price")).tolist() == [12, 11, 10]
    assert len(select(project, Query("TOWN"))) == 12
    assert count(project).states["empty"] == 0


def test_counts_agree_with_the_records_after_any_edits(tmp_path):
    project, chance = make_project(tmp_path, boxed(12), "detect"), random.Random(0)
    changes = [
        lambda ids: edits.exclude(project, ids),
        lambda ids: edits.include(project, ids),
        lambda ids: edits.move_to_split(project, ids, chance.choice(SPLITS)),
        lambda ids: edits.set_shapes(project, ids, chance.choices(boxed(1)[0].shapes, k=chance.randrange(4))),
        lambda ids: edits.relabel_objects(project, ids, "nut", "washer"),
        lambda ids: edits.undo(project),
        lambda ids: project.index.db.execute("DELETE FROM samples WHERE id = ? AND id % 3 = 0", ids[:1]),
    ]
    for _ in range(80):
        chance.choice(changes)(chance.sample(range(1, 13), 3))
        records, counts = list(project.index.records()), count(project)
        for name in project.classes:
            assert counts.classes[name] == Counter(r.split for r in records if name in r.classes)
            assert counts.objects.get(name, {}) == Counter(
                r.split for r in records for s in r.shapes if s.label == name
            )


def test_texts_are_found_however_json_spells_them(tmp_path):
    project = make_project(tmp_path, [Record("a.png", text='Öl "x"'), Record("b.png", text="Exit")], "text-recognize")
    assert [select(project, Query(word)).tolist() for word in ("öL", '"x"', "EXIT", "u00d6")] == [[1], [1], [2], []]


def test_a_long_search_can_be_cancelled(project, monkeypatch):
    def cancel(*_):
        raise Cancelled

    monkeypatch.setattr(search, "_PROGRESS_STEPS", 10)
    with pytest.raises(Cancelled):
        select(project, Query("png"), cancel)
    assert len(select(project, Query("png"))) == 4
