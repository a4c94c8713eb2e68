"""The Evaluate page for rotated boxes, instances and keypoints, scored by the real evaluators."""

import numpy as np
import pytest

import lenscast
from lenscast.labels import masks
from lenscast.labels.rotated import RotatedBox, is_rectangle
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import write_val_preview
from lenscast.runtime.metrics.evaluator import evaluator_for
from lenscast_ui.evaluate.page import EvaluatePage
from support import ideal_outputs
from support.data_gestures import click_cell
from support.drawn_objects import SIZE, draw_bars
from support.gestures import click, words

POINTS = {"points": ["head", "tail"], "skeleton": [[0, 1]], "sigmas": [0.05, 0.05]}


def found(task, shape, spoilt):
    """A spoilt object is turned, has lost most of its pixels, or has its ends swapped."""
    if task == "rotated-detect":
        box = RotatedBox.of(shape, *SIZE)
        return box._replace(angle=box.angle + 55 * spoilt)
    if task == "instance-segment":
        mask = masks.region(shape, *SIZE)
        return mask & (mask.cumsum().reshape(mask.shape) <= mask.sum() * (0.4 if spoilt else 1))
    return [point[:2] for point in shape.points][:: -1 if spoilt else 1]


def outputs(task, record, classes, spoilt):
    objects = [(found(task, s, spoilt and not n), classes.index(s.label), 0.9) for n, s in enumerate(record.shapes)]
    if task == "detect":
        boxed = [(shape.box, *rest, points) for shape, (points, *rest) in zip(record.shapes, objects, strict=True)]
        return ideal_outputs.keypoint_outputs(boxed, SIZE, 2)
    return (ideal_outputs.rotated_outputs if task == "rotated-detect" else ideal_outputs.instance_outputs)(
        objects, SIZE
    )


def scored(folder, task):
    """The first object of the first validation picture is badly placed."""
    for seed, split in enumerate(("train", "val")):
        draw_bars(folder / "data" / split, 4, seed, points=task == "detect")
    project = lenscast.import_data(folder / "data", folder / "project", task=task)
    signature = ideal_outputs.signature_of(task, SIZE, project.classes, POINTS if task == "detect" else None)
    signature.head_version, records, run = (
        project.spec.head_version,
        list(project.index.records("val")),
        create_run(project),
    )
    batches = (outputs(task, record, project.classes, not number) for number, record in enumerate(records))
    evaluation = evaluator_for(signature).evaluate(records, batches)
    run.evaluation_path.write_text(evaluation.model_dump_json())
    run.model_path.touch()
    write_val_preview(run, evaluation)
    run.update(status="finished", signature=signature, metrics=evaluation.metrics)
    return project, records[0]


@pytest.mark.parametrize(
    ("task", "metric"), [("rotated-detect", "mAP 50"), ("instance-segment", "Mask mAP 50"), ("detect", "OKS mAP 50")]
)
def test_a_badly_placed_object_is_listed_and_can_become_the_label(tmp_path, show_page, until, task, metric):
    project, record = scored(tmp_path, task)
    page = show_page(EvaluatePage, project)
    until(page.subtitle.text)
    results, close_up = page.results, page.results.inspector.close_up
    assert metric in words(results) and results.inspector.verdict.text() == "1 badly placed"
    assert list(close_up.view.marked.style.skeleton) == (POINTS["skeleton"] if task == "detect" else [])
    click_cell(close_up.list, 0)
    click(close_up.correct)
    until(lambda: "1 label changed" in words(results.figures))
    (new, *others), old = project.index.get([record.id])[0].shapes, record.shapes[0]
    assert others == record.shapes[1:]
    if task == "rotated-detect":
        turn = RotatedBox.of(new, *SIZE).angle - RotatedBox.of(old, *SIZE).angle
        assert is_rectangle(new) and turn % 180 == pytest.approx(55, abs=1)
    elif task == "instance-segment":
        assert masks.region(new, *SIZE).sum() / masks.region(old, *SIZE).sum() == pytest.approx(0.4, abs=0.08)
    else:
        assert np.array(new.points)[::-1, :2] == pytest.approx(np.array(old.points)[:, :2], abs=0.2)
