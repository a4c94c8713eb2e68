import random
from collections import defaultdict

import pytest

from lenscast.datasets import edits
from lenscast.datasets.queries import count
from lenscast.labels.records import Record, Shape
from support.drawn_projects import by_name, classified, make_project, scene, table


def splits(project):
    return {name: record.split for name, record in by_name(project).items()}


def test_each_class_is_divided_in_the_shares_asked_for(tmp_path):
    project = make_project(tmp_path, classified(a=40, b=10, pair=2, lone=1))
    assert count(project).classes == {
        "a": {"train": 32, "val": 8},
        "b": {"train": 8, "val": 2},
        "pair": {"train": 1, "val": 1},
        "lone": {"train": 1},
    }
    edits.split_again(project, val_fraction=0.1, test_fraction=0.3)
    assert count(project).classes["a"] == {"train": 24, "val": 4, "test": 12}


def test_the_split_depends_on_the_files_and_the_seed_alone(tmp_path):
    records = classified(a=20, b=20)
    pictures = {
        record.path: scene(number // 2, 80 + number % 2 * 4, 60 + number % 2 * 3)
        for number, record in enumerate(records)
    }
    first = make_project(tmp_path / "here", records, pictures=pictures)
    random.Random(0).shuffle(records)
    second = make_project(tmp_path / "far" / "away", records, pictures=pictures)
    assert splits(first) == splits(second)
    edits.split_again(second, split_seed=1)
    assert splits(first) != splits(second)
    edits.split_again(second, split_seed=0)
    assert splits(first) == splits(second)


def test_exact_and_near_copies_stay_on_one_side_whatever_the_seed(tmp_path):
    records = classified(a=40)
    pictures = {f"a/{n:02}.png": scene(n) for n in range(20)}
    pictures |= {f"a/{n + 20}.png": scene(n) if n % 2 else scene(n, 160, 120) + 9 for n in range(20)}
    project = make_project(tmp_path, records, pictures=pictures)
    for seed in range(4):
        edits.split_again(project, split_seed=seed)
        found = splits(project)
        assert all(found[f"a/{n:02}.png"] == found[f"a/{n + 20}.png"] for n in range(20))
        assert project.index.split_counts() == {"train": 32, "val": 8}


def test_a_named_group_stays_on_one_side(tmp_path):
    records = [Record(f"{c}/patient{n}_{shot}.png", label=c) for c in "ab" for n in range(10) for shot in range(2)]
    project = make_project(tmp_path, records)
    edits.split_again(project, group=r"patient\d+")
    sides = defaultdict(set)
    for name, split in splits(project).items():
        sides[name[2:10]].add(split)
    assert sorted(map(tuple, sides.values())) == [("train",)] * 8 + [("val",)] * 2


def test_rows_are_grouped_by_a_column(tmp_path):
    project = make_project(tmp_path, table(50), "regress", target="price")
    edits.split_again(project, group="town")
    assert len({record.values["town"] for record in project.index.records("val")}) == 1
    assert project.index.split_counts() == {"train": 40, "val": 10}


def test_a_rare_kind_of_object_reaches_both_sides(tmp_path):
    shapes = [[Shape("common", [1, 1, 9, 9])] + [Shape("rare", [1, 1, 9, 9])] * (n < 2) for n in range(20)]
    project = make_project(tmp_path, [Record(f"{n}.png", shapes=s) for n, s in enumerate(shapes)], "detect")
    assert count(project).classes == {"common": {"train": 16, "val": 4}, "rare": {"train": 1, "val": 1}}


@pytest.mark.parametrize(
    ("other", "expected"), [("val", {"train": 10, "val": 3}), ("test", {"train": 8, "val": 2, "test": 3})]
)
def test_a_sources_splits_are_honoured_and_validation_is_carved_from_train(tmp_path, other, expected):
    records = [Record(f"{n}.png", label="a", split="train" if n < 10 else other) for n in range(13)]
    project = make_project(tmp_path, records)
    assert project.index.split_counts() == expected
    assert {splits(project)[f"{n}.png"] for n in (10, 11, 12)} == {other}


def test_what_the_user_placed_stays_unless_everything_is_split_again(tmp_path):
    project = make_project(tmp_path, classified(a=10))
    edits.move_to_split(project, [1, 2], "test")
    edits.split_again(project, split_seed=5)
    assert project.index.ids("test") == [1, 2]
    edits.split_again(project, everything=True)
    assert project.index.split_counts() == {"train": 8, "val": 2}
