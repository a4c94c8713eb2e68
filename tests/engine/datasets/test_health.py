import pickle
from pathlib import Path

import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, health
from lenscast.datasets.importing.importer import import_data
from lenscast.datasets.importing.verification import verify_samples
from lenscast.labels.records import Record, Shape
from support.drawn_projects import boxed, by_name, classified, make_project, scene, state, table


def faulty_classes(folder):
    records = classified(cat=20, dog=20, rare=3)
    for number, record in enumerate(records):
        record.split = "val" if number % 4 == 3 and record.label != "rare" else "train"
    pictures = {
        "cat/01.png": scene(0),
        "cat/04.png": scene(2, 160, 120),
        "cat/07.png": scene(5),
        "dog/00.png": scene(8),
        "dog/01.png": scene(100, 8, 6),
        "dog/02.png": scene(101, 300, 20),
    }
    return make_project(
        folder, [*records, Record("new.png")], classes=["cat", "dog", "rare", "none"], pictures=pictures
    )


def faulty_boxes(folder):
    records = boxed(6)
    records[1].shapes.append(Shape("nut", [5, 5, 6, 40]))
    records[2].shapes.append(records[2].shapes[0])
    return make_project(folder, records, "detect")


FOUND = [
    (faulty_classes, "conflicts", ["cat/08.png", "dog/00.png"]),
    (faulty_classes, "leaks", ["cat/05.png", "cat/07.png"]),
    (faulty_classes, "exact copies", ["cat/00.png", "cat/01.png", "cat/05.png", "cat/07.png"]),
    (faulty_classes, "near copies", ["cat/02.png", "cat/04.png"]),
    (faulty_classes, "imbalance", ["rare/00.png", "rare/01.png", "rare/02.png"]),
    (faulty_classes, "unvalidated classes", ["rare/00.png", "rare/01.png", "rare/02.png"]),
    (faulty_classes, "empty classes", []),
    (faulty_classes, "unlabelled", ["new.png"]),
    (faulty_classes, "small images", ["dog/01.png"]),
    (faulty_classes, "odd shapes", ["dog/02.png"]),
    (faulty_boxes, "tiny objects", ["01.png"]),
    (faulty_boxes, "repeated objects", ["02.png"]),
]


@pytest.mark.parametrize(("make", "name", "expected"), FOUND, ids=[name for _, name, _ in FOUND])
def test_each_fault_is_found_with_its_samples_and_its_fix_ends_it_and_can_be_undone(tmp_path, make, name, expected):
    project = make(tmp_path)
    before = state(project)
    finding = pickle.loads(pickle.dumps(health.examine(project))).findings[name]
    assert sorted(path for path, record in by_name(project).items() if record.id in finding.ids) == expected
    health.fix(project, name)
    assert name not in health.examine(project).findings
    project.index.db.execute("UPDATE sources SET checked = 0")
    fixed = by_name(project)
    verify_samples(project)  # as the next import does
    assert by_name(project) == fixed
    edits.undo(project)
    assert state(project) == before


def test_sound_data_has_no_findings(tmp_path):
    assert health.examine(make_project(tmp_path, classified(cat=8, dog=5))).findings == {}


def test_the_largest_copy_is_kept_and_errors_come_first(tmp_path):
    project = faulty_classes(tmp_path)
    assert list(health.examine(project).findings)[:2] == ["conflicts", "leaks"]
    health.fix(project, "near copies")
    assert [name for name, record in by_name(project).items() if record.excluded] == ["cat/02.png"]


def test_a_group_in_two_splits_is_a_leak(tmp_path):
    records = [Record(f"p{n // 2}_{n}.png", label="a", split=("train", "val")[n % 2]) for n in range(10)]
    project = make_project(tmp_path, records)
    project.configure({"datasets.group": r"p\d"})
    assert len(health.examine(project).findings["leaks"].ids) == 10
    health.fix(project, "leaks")
    assert health.examine(project).findings == {}
    assert project.index.split_counts() == {"train": 8, "val": 2}


def test_damaged_files_are_reported(tmp_path):
    project = make_project(tmp_path, classified(cat=4, dog=4))
    (tmp_path / "source/cat/00.png").write_bytes(b"")
    verify_samples(project)
    assert health.examine(project).findings["damaged"].title == "1 file was not imported"
    with pytest.raises(LenscastError, match="import again"):
        health.fix(project, "damaged")


def test_histograms_hold_every_image_and_object(tmp_path):
    images, objects = health.examine(faulty_boxes(tmp_path)).histograms
    assert ([(bar.low, bar.high, bar.count) for bar in images.bars], images.note) == (
        [(64, 96, 6)],
        "All are 80 × 60 pixels.",
    )
    assert [(bar.low, bar.high, bar.count) for bar in objects.bars if bar.count] == [
        (4, 6, 1),
        (16, 24, 7),
        (24, 32, 6),
    ]
    assert objects.bars[0].ids.tolist() == [2]


def test_a_table_has_blanks_repeats_and_a_chart_of_its_target(tmp_path):
    records = table(20)
    records[3].values["size"], records[5].values = None, records[4].values
    project = make_project(tmp_path, records, "regress", target="price")
    report = health.examine(project)
    assert {name: found.ids.tolist() for name, found in report.findings.items()} == {
        "exact copies": [5, 6],
        "blanks": [4],
    }
    assert sum(bar.count for bar in report.histograms[0].bars) == 20


@pytest.mark.parametrize(("price", "capped"), [(lambda n: min(n, 70), 30), (lambda n: n, 0), (lambda n: min(n, 4), 0)])
def test_a_target_that_was_cut_off_is_found_but_a_short_scale_is_not(tmp_path, price, capped):
    records = table(100)
    for number, record in enumerate(records):
        record.values["price"] = float(price(number))
    finding = health.examine(make_project(tmp_path, records, "regress", target="price")).findings.get("capped target")
    assert (len(finding.ids) if finding else 0) == capped


def test_the_balance_of_a_detection_set_is_that_of_its_objects(tmp_path):
    records = boxed(4)
    for record in records[:3]:
        record.shapes += [Shape("nut", [n, 40, n + 5, 50]) for n in range(8)]
    del records[3].shapes[0]
    report = health.examine(make_project(tmp_path, records, "detect"))
    unit, sizes = report.counts.balance()
    assert (unit, [(name, splits.total()) for name, splits in sizes.items()]) == ("objects", [("nut", 27), ("bolt", 4)])
    assert report.findings["imbalance"].title == "nut far outnumbers bolt"


@pytest.mark.full
def test_the_known_faults_of_public_sets_are_found(shared_data, tmp_path):
    flowers = import_data(shared_data / "flowers", tmp_path / "flowers")
    twins = flowers.index.get(health.examine(flowers).findings["conflicts"].ids)
    assert [(record.label, Path(record.path).stem) for record in twins] == [
        (label, "15922772266_1167a06620") for label in ("roses", "tulips")
    ]
    housing = import_data(shared_data / "housing", tmp_path / "housing", target="median_house_value")
    assert {name: len(found.ids) for name, found in health.examine(housing).findings.items()} == {
        "blanks": 207,
        "capped target": 965,
    }
