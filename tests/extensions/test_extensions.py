"""A new format, op, task and target are each one file: those beside this one, of which Lenscast knows nothing."""

import shutil
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.aug import Chain
from lenscast.aug.catalog import REGISTERED
from lenscast.cast.targets import TARGETS
from lenscast.datasets.formats import FORMATS
from lenscast.labels.task_spec import TASKS
from lenscast.runtime.backends import BACKENDS
from support.drawing import QUICK


@pytest.fixture
def add(monkeypatch):
    """Imports one of the files, and takes back what it registers."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    tables = [REGISTERED, *(registry._entries for registry in (FORMATS, TASKS, TARGETS, BACKENDS))]
    before = [dict(table) for table in tables]
    yield import_module
    for table, entries in zip(tables, before, strict=True):
        table.clear()
        table.update(entries)
    for path in Path(__file__).parent.glob("new_*.py"):
        sys.modules.pop(path.stem, None)


def test_a_format_is_recognised_and_imported(add, shapes, tmp_path):
    add("new_format")
    (data := tmp_path / "data").mkdir()
    for number, path in enumerate(sorted(shapes.glob("*/*"))):
        shutil.copy(path, data / f"{number}.png")
        (data / f"{number}.png.tag").write_text(f"{path.parent.name}\n")
    project = lenscast.import_data(data, tmp_path / "project")
    labels = [record.label for record in project.index.records()]
    assert {name: labels.count(name) for name in project.classes} == {"bar": 20, "dash": 20, "disc": 20}


def test_an_op_joins_chains_and_moves_every_label(add):
    add("new_op")
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    sample = lenscast.Sample(image, boxes=np.float32([[1, 2, 11, 8]]), mask=image[..., 0] // 128)
    result = Chain("Transpose => Flip@0")(sample)
    assert np.array_equal(result.image, image.swapaxes(0, 1))
    assert np.array_equal(result.mask, sample.mask.T)
    assert result.boxes.tolist() == [[2, 1, 8, 11]]


def test_a_task_is_imported_trained_exported_and_used(add, tmp_path):
    add("new_task")
    TARGETS.add("onnx", replace(TARGETS["onnx"], place="here"))  # a child knows only what the engine registers
    data, rng = tmp_path / "data", np.random.default_rng(0)
    for grade in range(3):
        (data / str(grade)).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(0, 60, (32, 32, 3), np.uint8) + 90 * grade
            Image.fromarray(pixels).save(data / str(grade) / f"{number}.png")
    assert lenscast.import_data(data, tmp_path / "unasked").task == "classify"
    project = lenscast.import_data(data, tmp_path / "project", task="grade")
    run = lenscast.train(project, settings=QUICK | {"core.epoch_num": 10})
    (bundle,) = lenscast.export(run, "onnx")
    assert (bundle.status, (run.folder / "report.html").is_file()) == ("verified", True)
    assert lenscast.evaluate(bundle.path, data).metrics["mae"] < 0.4, "the middle grade for all would give 0.67"
    low, high = lenscast.predict(bundle.path, [data / "0" / "0.png", data / "2" / "0.png"])
    assert high["value"] - low["value"] > 1


def test_a_target_is_exported_verified_and_run(add, fitted_run, shapes, tmp_path):
    add("new_target")
    (bundle,) = lenscast.export(fitted_run, "ort", out=tmp_path)
    assert bundle.status == "verified", bundle.message
    assert Path(bundle.path, "model.ort").read_bytes()[4:8] == b"ORTM"
    assert {answer["label"] for answer in lenscast.predict(bundle.path, shapes / "disc")} == {"disc"}
