import numpy as np
import pytest

from drawn_projects import boxed, make_project, scene, table
from lenscast.datasets import edits
from lenscast.datasets.queries import Query, count, select
from lenscast.datasets.records import Record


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
