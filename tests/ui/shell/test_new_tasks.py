"""A task that reuses existing kinds of label and answer works everywhere, from one file and one registration."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtTest import QTest

import lenscast
from lenscast.datasets import writing
from lenscast.labels.task_spec import TASKS
from lenscast.runtime.metrics.evaluator import evaluator_class
from lenscast.runtime.metrics.review import metric_text
from lenscast.serve import Client
from support.data_gestures import LEFT, drag, press
from support.drawing import QUICK, draw_boxes
from support.gestures import click, words
from support.servers import running

EXTENSIONS = Path(__file__).parents[2] / "extensions"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(TASKS, "_entries", dict(TASKS._entries))
    monkeypatch.syspath_prepend(EXTENSIONS)
    for folder in EXTENSIONS, EXTENSIONS / "registration":
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    runpy.run_path(EXTENSIONS / "registration" / "sitecustomize.py")


@pytest.fixture
def edit_first_image(window, open_page, until):
    """Opens the first image on the Data page, makes the gestures, and gives the record before and after."""

    def edit(project, gestures):
        (before,) = project.index.get([1])
        page = open_page(window, project, "data")
        window.activateWindow()
        until(lambda: window.isActiveWindow() and not page.busy())
        grid = page.browser.view
        QTest.mouseDClick(grid.viewport(), LEFT, pos=grid.cell_rect(0).center())
        until(lambda: not page.busy())
        gestures(page.viewer.canvas)
        until(lambda: not page.busy())
        return before, *project.index.get([1])

    return edit


@pytest.fixture
def deploy(window, until):
    """Takes a run through the Evaluate, Export and Serve pages, and gives its bundle and the served answer."""

    def evaluate_export_and_serve(run, image):
        metric = evaluator_class(run.record.signature.task).metric
        window.view.workspace.runs_changed.emit()
        page = window.view.go("evaluate")
        until(lambda: metric_text(metric, run.metrics[metric]) in words(page))

        page = window.view.go("export")
        until(page.primary.isEnabled)
        click(page.primary)
        until(lambda: page.step != "working")
        assert page.results.proof and page.results.proof.badge.text() == "Verified", words(page)
        (bundle,) = run.project_folder.glob("exports/*/")

        page = window.view.go("serve")
        until(page.primary.isEnabled)
        page.monitor.port.setValue(0)
        click(page.primary)
        until(lambda: page.server.state != "starting")
        assert page.server.state == "running", words(page)
        with Client(page.server.url) as client:
            return bundle, client.predict(image)

    return evaluate_export_and_serve


def run_example(bundle, image):
    return json.loads(subprocess.check_output([sys.executable, "-E", bundle / "example.py", image], timeout=120))


def test_class_labels_with_a_value_as_the_answer(edit_first_image, deploy, tmp_path):
    data, rng = tmp_path / "data", np.random.default_rng(0)
    for grade in range(3):
        (data / str(grade)).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(0, 60, (32, 32, 3), np.uint8) + 90 * (grade if grade or number else 2)
            Image.fromarray(pixels).save(data / str(grade) / f"{number:02}.png")  # the very first is misfiled
    assert lenscast.import_data(data, tmp_path / "unasked").task == "classify"
    project = lenscast.import_data(data, tmp_path / "project", task="grade")

    before, after = edit_first_image(project, lambda canvas: press("2"))
    assert (before.label, after.label) == ("0", "2")
    writing.write(project, tmp_path / "written", "folders")
    assert len(list((tmp_path / "written").glob("**/2/*.png"))) == 21

    run = lenscast.train(project, settings=QUICK | {"core.epoch_num": 10})
    assert (run.folder / "report.html").is_file()
    assert lenscast.evaluate(run).metrics["mae"] < 0.4, "the middle grade for all would give 0.67"

    low, high = data / "0" / "01.png", data / "2" / "01.png"
    bundle, served = deploy(run, high)
    assert served["value"] - lenscast.predict(bundle, low)[0]["value"] > 1
    assert run_example(bundle, high)["value"] == pytest.approx(served["value"], abs=1e-3)


@pytest.mark.full
def test_boxes_with_objects_as_the_answer(edit_first_image, deploy, tmp_path):
    data = draw_boxes(tmp_path / "data")
    project = lenscast.import_data(data, tmp_path / "project", task="find-parts")

    before, after = edit_first_image(project, lambda canvas: (press("B"), drag(canvas, (2, 2), (14, 14))))
    assert after.shapes[:-1] == before.shapes and after.shapes[-1].box == pytest.approx([2, 2, 14, 14], abs=0.3)
    writing.write(project, tmp_path / "written", "coco")
    reimported = lenscast.import_data(tmp_path / "written", tmp_path / "reimported", task="find-parts")
    labelled = len(json.loads((data / "annotations.json").read_text())["annotations"])
    assert sum(len(record.shapes) for record in reimported.index.records()) == labelled + 1

    run = lenscast.train(project, settings=QUICK | {"core.image_size": 96, "core.epoch_num": 30})
    assert lenscast.evaluate(run).metrics["map50"] > 0.3

    image = data / "images" / "0-001.png"
    bundle, served = deploy(run, image)
    boxes = np.array([each["box"] for each in served["objects"]])
    assert len(boxes)
    assert np.array([each["box"] for each in run_example(bundle, image)["objects"]]) == pytest.approx(boxes, abs=0.1)
    with running("--model", bundle, bundle) as server:  # a chain crops after any model that finds objects
        reply = server.send("/predict", image.read_bytes()).json
    assert list(reply["times_ms"]) == ["find-parts", "crop", "find-parts-2"]
