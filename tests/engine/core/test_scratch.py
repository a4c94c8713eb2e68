"""Temporary folders do not pile up, however their processes end."""

import gc
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import lenscast
from lenscast.core import storage
from support import tiny_bundles as tiny


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "tmp"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_scratch_folder_lasts_as_long_as_its_owner(temporary):
    kept = storage.Scratch()
    with storage.Scratch() as folder:
        (folder / "file").touch()
    assert kept.path.is_dir() and not folder.exists()
    del kept
    gc.collect()
    assert not list(temporary.iterdir())


def test_what_a_killed_process_left_is_swept_and_nothing_else(temporary):
    (temporary / "lenscast-notes").mkdir()
    code = "from lenscast.core.storage import Scratch; s = Scratch(); print(s.path, flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        theirs = Path(process.stdout.readline().decode().strip())
        storage.Scratch().close()
        assert theirs.is_dir()
        process.kill()
    storage.Scratch().close()
    assert [path.name for path in temporary.iterdir()] == ["lenscast-notes"]


def test_only_the_latest_masks_of_a_running_program_are_kept(temporary, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "KEPT_WHILE_RUNNING", 3)
    model, picture = tiny.segmenter(tmp_path / "model"), tmp_path / "blue.png"
    picture.write_bytes(tiny.encoded(tiny.scene([("blue", (16, 16, 64, 48))])))
    masks = [Path(lenscast.predict(model, picture)[0]["mask"]) for _ in range(5)]
    assert [mask.is_file() for mask in masks] == [False, False, True, True, True]
    assert len(list(temporary.glob("*/*"))) == 3


def test_results_outlive_their_process_until_newer_ones_replace_them(temporary):
    code = "from lenscast.core.storage import expiring_folder as new; [print(new('masks')) for _ in range(25)]"
    theirs = [Path(line) for line in subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()]
    assert all(folder.is_dir() for folder in theirs)
    storage.expiring_folder("masks")
    assert [folder for folder in theirs if folder.exists()] == theirs[-storage.KEPT_AFTERWARDS :]
