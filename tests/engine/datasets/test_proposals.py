import random

import numpy as np
import pytest

from lenscast import import_data
from lenscast.core.errors import LenscastError
from lenscast.datasets import edits, proposals
from lenscast.datasets.answer_proposals import NO_SCORE, answer_to_propose
from lenscast.datasets.proposals import Batch, Kind, Proposal
from lenscast.datasets.queries import Query, count, select
from lenscast.labels import masks
from lenscast.labels.records import Record, Shape
from lenscast.runtime.decoders.regions import connected_components
from support.data_files import files, picture, reimport
from support.drawn_projects import boxed, classified, make_project, scene, state

NEW = [Record(f"new/{number}.png") for number in range(3)]
NUT, BOLT = [10, 10, 30, 30], [45, 20, 70, 50]
OBJECTS = {"objects": [{"label": "nut", "score": 0.9, "box": NUT}, {"label": "bolt", "score": 0.4, "box": BOLT}]}


@pytest.fixture
def pets(tmp_path):
    project = make_project(tmp_path, [*NEW, *classified(cat=4, dog=4)])
    answers = {1: ("cat", 0.6), 2: ("dog", 0.9), 3: ("cat", 0.8), 4: ("dog", 1)}
    assert proposals.add(project, {n: {"label": name, "score": p} for n, (name, p) in answers.items()}, "run") == 3
    return project


@pytest.fixture
def parts(tmp_path):
    project = make_project(tmp_path, [*NEW, *boxed(5)], "detect")
    proposals.add(project, {1: OBJECTS, 2: OBJECTS, 3: {"objects": []}}, "run")
    return project


def proposed(project):
    return {n: [each.label for each in found] for n, found in proposals.pending(project, range(20)).items()}


def everything(project):
    return state(project), project.index.proposals.of(range(20), None)


def keys(project, sample):
    return [each.key for each in proposals.pending(project, [sample])[sample]]


def in_a_split(project, sample):
    by_record = any(record.id == sample and record.split for record in project.index.records())
    assert by_record == (sample in project.index.ids("train") + project.index.ids("val"))
    return by_record


def test_a_proposal_is_no_label(pets):
    assert [(each.label, each.split) for each in pets.index.get([1, 2, 3])] == [(None, None)] * 3
    assert pets.index.get([4])[0].label == "cat"
    counts = count(pets)
    assert (counts.classes["cat"].total(), counts.states["unlabelled"], counts.states["proposed"]) == (4, 3, 3)
    assert edits.undo(pets) is None


def test_proposals_are_found_by_class_and_score(pets):
    assert select(pets, Query(state="proposed", sort="score")).tolist() == [2, 3, 1]
    assert select(pets, Query(state="proposed", label="cat", min_score=0.7)).tolist() == [3]
    assert proposals.table(pets).samples.tolist() == [3, 1, 2]
    assert proposals.table(pets, offset=1, limit=1).labels.tolist() == ["cat"]
    edits.exclude(pets, [1])
    assert proposals.class_counts(pets) == {"cat": 1, "dog": 1}


def test_the_index_remembers_what_was_accepted_unchanged(pets):
    proposals.accept(pets, [1, 2, 3], min_score=0.7)
    assert [each.label for each in pets.index.get([1, 2, 3])] == [None, "dog", "cat"]
    assert in_a_split(pets, 2)
    edits.set_label(pets, [3], "dog")
    edits.rename_class(pets, "dog", "hound")
    assert proposals.accepted_unchanged(pets, range(20)).tolist() == [2]


def test_a_rejected_proposal_does_not_return(parts):
    proposals.reject_keys(parts, keys(parts, 1)[:1])
    moved = {"objects": [item | {"box": [edge + 1 for edge in item["box"]]} for item in OBJECTS["objects"]]}
    proposals.add(parts, {1: moved}, "a later run")
    assert proposed(parts)[1] == ["bolt"]


def test_an_edit_wins_a_race_with_a_model(pets):
    seen = {record.id: record for record in pets.index.get([4, 5])}
    doubts = {sample: [Proposal(0.9, "dog", kind=Kind.MISLABELLED)] for sample in seen}
    batch = Batch("quick", list(pets.classes), {1: [Proposal(0.9, "cat")], 2: [Proposal(0.9, "cat")], **doubts}, seen)
    edits.set_label(pets, [1, 4], "fox")
    edits.rename_class(pets, "dog", "hound")
    assert proposals.store(pets, batch, keep=[2]) == [5]
    assert proposed(pets) == {2: ["hound"], 3: ["cat"], 5: ["hound"]}
    proposals.accept(pets, [1, 4])
    assert [each.label for each in pets.index.get([1, 4])] == ["fox", "fox"]


def test_an_image_is_not_trained_on_until_its_review_is_finished(parts):
    nut, bolt = keys(parts, 1)
    proposals.accept_keys(parts, [nut])
    assert parts.index.get([1])[0].shapes == [Shape("nut", NUT)]
    assert not in_a_split(parts, 1)
    proposals.correct(parts, bolt, Shape("screw", BOLT))
    assert in_a_split(parts, 1)
    proposals.accept_keys(parts, keys(parts, 2)[:1], min_score=0.5)
    proposals.accept(parts, [3])
    assert in_a_split(parts, 2)
    assert parts.index.get([3])[0].shapes == []
    assert proposals.accepted_unchanged(parts, range(20)).tolist() == [2, 3]


def test_a_drawn_box_replaces_only_the_proposal_under_it(parts):
    edits.set_shapes(parts, [1, 3], [Shape("nut", [11, 11, 30, 30])])
    assert proposed(parts) == {1: ["bolt"], 2: ["nut", "bolt"]}
    assert in_a_split(parts, 1)
    proposals.accept(parts, [1])
    assert [shape.label for shape in parts.index.get([1])[0].shapes] == ["nut", "bolt"]
    assert not len(proposals.accepted_unchanged(parts, [1]))


def test_proposals_follow_their_classes(parts):
    edits.rename_class(parts, "nut", "washer")
    proposals.add(parts, {3: OBJECTS}, "a run from before")
    assert proposed(parts)[1] == proposed(parts)[3] == ["washer", "bolt"]
    edits.undo(parts)
    assert proposed(parts)[1] == proposed(parts)[3] == ["nut", "bolt"]
    edits.set_shapes(parts, range(4, 9), [Shape("nut", NUT)])
    edits.remove_class(parts, "bolt")
    assert proposed(parts)[1] == ["nut"]


def test_new_proposals_do_not_break_redo(pets):
    proposals.accept(pets, [1])
    edits.undo(pets)
    proposals.add(pets, {1: {"label": "dog", "score": 0.7}}, "quick")
    edits.redo(pets)
    assert (pets.index.get([1])[0].label, proposals.accepted_unchanged(pets, [1]).tolist()) == ("cat", [1])
    assert 1 not in proposed(pets)


@pytest.mark.parametrize("seed", range(3))
def test_any_review_undoes_and_redoes_exactly(parts, seed):
    chance, states = random.Random(seed), [everything(parts)]
    for _ in range(10):
        ids, some = [chance.randint(1, 3)], chance.sample(range(1, 6), 2)
        edit, *arguments = chance.choice(
            [
                (proposals.accept, ids, 0.5),
                (proposals.reject, ids),
                (proposals.accept_keys, some),
                (proposals.reject_keys, some),
                (proposals.correct, some[0], Shape("pin", NUT)),
                (edits.set_shapes, ids, [Shape("nut", BOLT)]),
                (edits.rename_class, chance.choice(parts.classes), chance.choice(["nut", "peg"])),
            ]
        )
        edit(parts, *arguments)
        if everything(parts) != states[-1]:
            states.append(everything(parts))
    for expected in states[-2::-1]:
        edits.undo(parts)
        assert everything(parts) == expected
    for expected in states[1:]:
        edits.redo(parts)
        assert everything(parts) == expected


def test_an_accepted_region_keeps_its_hole(tmp_path):
    project = make_project(tmp_path, NEW, "segment", ["background", "ring"])
    mask = np.zeros((60, 80), np.uint8)
    mask[10:50, 20:70], mask[20:40, 30:50] = 1, 0
    (ring,) = connected_components(mask, [1], 9)
    region = {"label": "ring", "score": 0.9, "box": ring.box(0, 0), "polygons": ring.polygons(0, 0)}
    proposals.add(project, {1: {"regions": [region]}}, "run")
    proposals.accept(project, [1])
    assert (masks.class_mask(project.index.get([1])[0], {"ring": 1}) != mask).mean() < 0.01


def test_an_answer_of_another_kind_is_refused(pets):
    with pytest.raises(LenscastError, match="cannot become labels"):
        proposals.add(pets, {1: OBJECTS}, "run")


def test_proposals_follow_a_moved_or_resized_file_until_it_gets_a_label(tmp_path):
    source = tmp_path / "source"
    for seed, name in enumerate("abc"):
        picture(source / f"{name}.png", scene(seed))
    project = import_data(source, tmp_path / "project", task="detect")
    proposals.add(project, dict.fromkeys((1, 2, 3), OBJECTS), "run")
    proposals.accept_keys(project, keys(project, 3)[:1])
    (source / "a.png").rename(tmp_path / "a.png")
    reimport(project)
    assert proposals.table(project).samples.tolist().count(1) == 0
    (tmp_path / "a.png").rename(source / "back.png")
    picture(source / "b.png", scene(1, 160, 120))
    (source / "c.png").rename(source / "renamed.png")
    reimport(project)
    boxes = {n: [each.shape.box for each in found] for n, found in proposals.pending(project, range(9)).items()}
    assert boxes == {1: [NUT, BOLT], 2: [[2 * edge for edge in box] for box in (NUT, BOLT)], 3: [BOLT]}
    assert project.index.proposals.partly_reviewed().tolist() == [3]

    files(tmp_path / "pets", ["cat/a.png", "dog/b.png", "new.png"])
    pets = import_data(tmp_path / "pets", tmp_path / "pets.lenscast", format="folders")
    (new,) = (record.id for record in pets.index.records() if not record.label)
    proposals.add(pets, {new: {"label": "cat", "score": 0.9}}, "run")
    (tmp_path / "pets/new.png").rename(tmp_path / "pets/dog/new.png")
    assert reimport(pets).index.get([new])[0].label == "dog" and not proposed(pets)


def test_nothing_in_the_image_is_as_sure_as_the_best_rejected_object_is_weak(parts):
    def decode(threshold):
        return {"objects": [each for each in OBJECTS["objects"][1:] if each["score"] >= (threshold or 0.5)]}

    proposals.add(parts, {1: answer_to_propose(decode), 2: answer_to_propose(decode, 0.3)}, "run")
    assert [found[0].score for found in map(proposals.pending(parts, [1, 2, 3]).get, [1, 2, 3])] == [0.6, 0.4, NO_SCORE]
    proposals.accept(parts, [1, 3], min_score=0.3)
    assert [record.shapes for record in parts.index.get([1, 3])] == [[], None]


def test_doubtful_keypoints_are_proposed_as_hidden_and_those_outside_as_unlabelled(parts):
    found = OBJECTS["objects"][0] | {"points": [[12, 12], [20, 20], [-3, 20]], "point_scores": [0.9, 0.2, 0.9]}
    proposals.add(parts, {1: {"objects": [found]}}, "run")
    proposals.accept(parts, [1])
    assert parts.index.get([1])[0].shapes[0].points == [[12, 12, 2], [20, 20, 1], [0, 0, 0]]


def test_an_instance_keeps_its_hole_and_its_parts(tmp_path):
    project, ring = make_project(tmp_path, NEW, "instance-segment", ["nut"]), np.zeros((60, 80), np.uint8)
    ring[10:40, 10:40] = ring[45:55, 50:70] = 1
    solid = ring.copy()
    ring[20:30, 20:30] = 0
    pinhole = solid.copy()
    pinhole[20, 20] = 0
    for sample, given, mask in ((1, ring, ring), (2, pinhole, solid)):
        polygons = [line for part in connected_components(given, [1], 9) for line in part.polygons(0, 0)]
        found = {"label": "nut", "score": 0.9, "box": [10, 10, 70, 55], "polygons": polygons}
        proposals.add(project, {sample: {"objects": [found]}}, "run")
        proposals.accept(project, [sample])
        (shape,) = project.index.get([sample])[0].shapes
        assert (masks.region(shape, 80, 60) != mask).sum() <= (12 if mask is ring else 0)
        assert bool(shape.polygons) == (mask is solid)
