"""A multi-label project's splits, counts, filters, edits, proposals and health."""

import pytest

from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, health, proposals
from lenscast.datasets.queries import Query, count, select
from lenscast.labels.records import Record
from support.drawn_projects import make_project, state


def project_of(folder, *sets):
    return make_project(folder, [Record(f"{n:03}.png", labels=labels) for n, labels in enumerate(sets)], "multi-label")


def sets_in(project):
    return [record.labels for record in project.index.records()]


@pytest.fixture
def project(tmp_path):
    return project_of(tmp_path, ["dent"], ["dent", "rust"], ["rust"], [], None, None)


def test_every_label_and_the_empty_set_get_their_share_of_validation(tmp_path):
    project = project_of(tmp_path, *[["dent"]] * 40, *[["dent", "rust"]] * 5, *[["burr", "dent"]] * 5, *[[]] * 10)
    for seed in range(3):
        edits.split_again(project, split_seed=seed, val_fraction=0.2)
        assert {name: splits["val"] for name, splits in count(project).classes.items()} == {
            "burr": 1,
            "dent": 10,
            "rust": 1,
        }
        assert len(select(project, Query(state="empty", split="val"))) == 2


def test_the_empty_set_is_a_label(project):
    counts = count(project)
    assert (counts.states["empty"], counts.states["unlabelled"], counts.classes["dent"].total()) == (1, 2, 2)
    assert [bool(record.split) for record in project.index.records()] == [True] * 4 + [False] * 2
    found = [select(project, query).tolist() for query in (Query(label="rust"), Query("RUST"), Query("labels > 1"))]
    assert found == [[2, 3], [2, 3], [2]]


def test_a_toggle_adds_unless_all_have_the_label(project):
    edits.toggle_label(project, [1, 3, 5], "dent")
    assert sets_in(project) == [["dent"], ["dent", "rust"], ["dent", "rust"], [], ["dent"], None]
    edits.toggle_label(project, [1, 3, 5], "dent")
    assert sets_in(project) == [[], ["dent", "rust"], ["rust"], [], [], None]
    edits.set_labels(project, [1], None)
    assert project.index.get([1])[0].split is None


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda p: edits.rename_class(p, "dent", "scar"), [["scar"], ["rust", "scar"], ["rust"], []]),
        (lambda p: edits.rename_class(p, "dent", "rust"), [["rust"], ["rust"], ["rust"], []]),
        (
            lambda p: edits.set_labels(p, [1, 4], ["new", "dent"]),
            [["dent", "new"], ["dent", "rust"], ["rust"], ["dent", "new"]],
        ),
    ],
)
def test_an_edit_is_undone_and_redone(project, edit, expected):
    before = state(project)
    edit(project)
    assert sets_in(project)[:4] == expected
    assert {name: splits.total() for name, splits in count(project).classes.items()} == {
        name: sum(name in labels for labels in expected) for name in project.classes
    }
    edits.undo(project)
    assert state(project) == before
    edits.redo(project)
    assert sets_in(project)[:4] == expected


def test_a_proposal_is_a_whole_set(project):
    answers = {
        5: {"labels": ["rust", "dent"], "scores": {"dent": 0.9, "rust": 0.6}},
        6: {"labels": [], "scores": {"dent": 0.1, "rust": 0.2}},
    }
    proposals.add(project, answers, "model")
    assert [each.score for (each,) in proposals.pending(project, [5, 6]).values()] == [0.8, 0.6]
    edits.rename_class(project, "rust", "burr")
    assert select(project, Query(state="proposed", label="burr")).tolist() == [5]
    assert proposals.class_counts(project)["burr"] == 1
    proposals.accept(project, [5, 6], min_score=0.7)
    assert sets_in(project)[4:] == [None, []]
    edits.toggle_label(project, [5], "dent", min_score=0)
    assert sets_in(project)[4] == ["burr"]
    edits.undo(project)
    proposals.reject(project, [5])
    assert not proposals.add(project, {5: answers[5]}, "model")
    assert proposals.add(project, {5: {"labels": ["dent"]}}, "model") == 1


def test_health_names_labels_that_cannot_be_learnt(tmp_path):
    project = project_of(tmp_path, *[["person"]] * 14, *[["boot", "hat", "person"]] * 8, ["vest"])
    report = health.examine(project)
    assert report.findings["always present"].title == "Nearly every image has person"
    assert report.findings["always present"].ids.tolist() == [23]
    assert report.findings["inseparable labels"].title.startswith("boot and hat")
    assert [bar.count for bar in report.histograms[-1].bars] == [15, 0, 8]


def test_a_classifier_has_no_sets_and_no_binary_loss(tmp_path):
    project = make_project(tmp_path, [Record("1.png", label="a+b"), Record("2.png", label="a")])
    with pytest.raises(LenscastError, match="cannot have a set"):
        edits.set_labels(project, [1], ["a"])
    with pytest.raises(LenscastError, match="--task multi-label"):
        project.configure({"loss.name": "binary"})
    assert state(project)[1] == ["a", "a+b"]
