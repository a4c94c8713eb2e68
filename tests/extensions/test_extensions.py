"""A new format, op and target are each one file beside this one. `ui/shell/test_new_tasks.py` tests new tasks."""

import shutil
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import lenscast
from lenscast.aug import Chain
from lenscast.aug.catalog import REGISTERED
from lenscast.cast.targets import TARGETS
from lenscast.datasets.formats import FORMATS
from lenscast.runtime.backends import BACKENDS


@pytest.fixture
def add(monkeypatch):
    """Imports one of the files, and takes back what it registers."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    tables = [REGISTERED, *(registry._entries for registry in (FORMATS, TARGETS, BACKENDS))]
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


def test_a_target_is_exported_verified_and_run(add, fitted_run, shapes, tmp_path):
    add("new_target")
    (bundle,) = lenscast.export(fitted_run, "ort", out=tmp_path)
    assert bundle.status == "verified", bundle.message
    assert Path(bundle.path, "model.ort").read_bytes()[4:8] == b"ORTM"
    assert {answer["label"] for answer in lenscast.predict(bundle.path, shapes / "disc")} == {"disc"}
