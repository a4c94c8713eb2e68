"""What `predict --out` writes is imported as proposals, and never as labels."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.datasets import proposals
from lenscast.labels import masks
from lenscast.runtime.answer_files import MaskWriter, write_answers
from support.data_files import picture
from support.drawn_projects import scene

MASK = np.zeros((60, 80), np.uint8)
MASK[10:30, 20:50] = 1
BOX = [20, 10, 50, 30]
CORNERS = [[20, 10], [50, 10], [50, 30], [20, 30]]
ANSWERS = {
    "classify": {"label": "dent", "score": 0.75},
    "detect": {"objects": [{"label": "dent", "score": 0.75, "box": BOX, "points": [[25, 15]]}]},
    "segment": {
        "mask": MASK,
        "areas": {"background": 4200, "dent": 600},
        "regions": [{"label": "dent", "score": 0.75, "area": 600, "box": BOX}],
    },
    "text-detect": {"lines": [{"polygon": CORNERS, "text": None, "score": 0.75}]},
    "text-recognize": {"text": "007", "score": 0.75},
}


def predicted(folder, answer):
    (folder / "new").mkdir()
    files, writer = [folder / "new" / f"{number}.png" for number in range(3)], MaskWriter(folder / "out", 3)
    for seed, file in enumerate(files):
        Image.fromarray(scene(seed)).save(file)
    write_answers(
        [writer.save({"file": str(file), **answer}) for file in files], folder / "out", ["background", "dent"]
    )
    return folder / "out"


def only_proposals(project):
    records = list(project.index.records())
    assert [(each.has_labels, each.split) for each in records] == [(False, None)] * 3
    found = proposals.pending(project, [each.id for each in records])
    assert [[each.score for each in own] for own in found.values()] == [[0.75]] * 3
    return next(iter(found.values()))[0]


@pytest.mark.parametrize("task", ANSWERS)
def test_predictions_become_proposals(tmp_path, task):
    project = lenscast.import_data(predicted(tmp_path, ANSWERS[task]), tmp_path / "project")
    assert project.task == task
    proposal = only_proposals(project)
    proposals.accept(project, [proposal.sample])
    (record,) = project.index.get([proposal.sample])
    assert (record.label or record.text or record.shapes[0].box) in ("dent", "007", BOX)
    if task == "segment":
        assert np.array_equal(masks.class_mask(record, {"dent": 1}), MASK)


@pytest.mark.parametrize("arrangement", ["alone", "beside the images", "inside their folder", "renamed"])
def test_however_they_are_brought(tmp_path, arrangement):
    out = predicted(tmp_path, ANSWERS["detect"])
    source = tmp_path / "new"
    if arrangement == "alone":
        source = out / "objects.csv"
    elif arrangement == "inside their folder":
        shutil.move(out, source)
    else:
        text = (out / "objects.csv").read_text("utf-8-sig").replace(",", ";")
        (source / ("labels.csv" if arrangement == "renamed" else "objects.csv")).write_text(text)
    assert only_proposals(lenscast.import_data(source, tmp_path / "project")).shape.points == [[25, 15, 2]]


def test_they_replace_no_label(tmp_path):
    out = predicted(tmp_path, ANSWERS["classify"])
    (tmp_path / "new" / "labels.csv").write_text("file,label,score\n0.png,good,0.5\n1.png,bad,0.25\n")
    lenscast.import_data(tmp_path / "new", tmp_path / "project", task="classify")
    project = lenscast.import_data(out, tmp_path / "project")
    assert [each.label for each in project.index.records()] == ["good", "bad", None]
    assert proposals.class_counts(project) == {"dent": 1}


@pytest.mark.parametrize(("row", "proposed"), [("0.png,,true,dent,0.5", 1), ("0.png,,true,,", 0), ("x.png,,,a,1", 0)])
def test_the_results_of_watch_are_no_labels(tmp_path, row, proposed):
    predicted(tmp_path, ANSWERS["classify"])
    (tmp_path / "new" / "results.csv").write_text(f"time,file,frame,passes,label,score\n12:00,{row}\n")
    project = lenscast.import_data(tmp_path / "new", tmp_path / "project", task="classify")
    assert [each.has_labels for each in project.index.records()] == [False] * 3
    assert len(proposals.pending(project, [1, 2, 3])) == proposed


JSON_ANSWERS = ANSWERS | {
    "segment": {
        "areas": {"background": 4200, "dent": 600},
        "regions": [{"label": "dent", "score": 0.75, "box": BOX, "polygons": [[20, 10, 49, 10, 49, 29, 20, 29]]}],
    },
    "rotated-detect": {"objects": [{"label": "dent", "score": 0.75, "box": BOX, "polygon": CORNERS, "angle": 0}]},
    "instance-segment": {
        "objects": [{"label": "dent", "score": 0.75, "box": BOX, "polygons": [np.ravel(CORNERS).tolist()]}]
    },
}


@pytest.mark.parametrize("task", JSON_ANSWERS)
def test_printed_json_becomes_proposals(tmp_path, task):
    names = [picture(tmp_path / "new" / f"{seed}.png", scene(seed)) for seed in range(3)]
    answers = [{"file": str(name), **JSON_ANSWERS[task]} for name in names]
    (tmp_path / "answers.json").write_text(json.dumps(answers, indent=2))
    project = lenscast.import_data(tmp_path / "answers.json", tmp_path / "project")
    proposal = only_proposals(project)
    assert project.task == task and (proposal.shape.box == BOX if proposal.shape else proposal.label or proposal.text)
