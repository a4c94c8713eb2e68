"""Each kind of write meets a full disk at several points. It says so, spoils nothing, and works once there is room."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import lenscast
from lenscast import Project, Run, import_data
from lenscast.core.errors import explain
from lenscast.datasets.writing import write
from lenscast.runs.lifecycle import create_run, delete_run
from lenscast.serve.definition import Definition, PipelineStep
from lenscast.serve.export import export_pipeline
from support import killing, tiny_bundles
from support.drawing import QUICK, draw_masks, draw_shapes
from support.drawn_projects import state
from support.written_runs import waiting_queue

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a small disk or a limit on file size")


class Disk:
    def __init__(self, folder, mounted):
        self.folder, self.mounted = folder, mounted

    @contextmanager
    def with_room(self, size):
        import resource

        limits, filler = resource.getrlimit(resource.RLIMIT_FSIZE), self.folder / ".filler"
        try:
            if self.mounted:
                with filler.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.folder).free - size)
            else:
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            filler.unlink(missing_ok=True)

    def failures(self, work, growth=2):
        """Try with ever more room, and yield after each failure."""
        for size in (0, *(4096 * round(growth**power) for power in range(60))):
            try:
                with self.with_room(size):
                    work()
            except Exception as error:
                assert "Free some space" in (explain(error) or ""), repr(error)
                yield
            else:
                assert size, "it needed no room"
                return


@pytest.fixture(params=["limit", pytest.param("tmpfs", marks=pytest.mark.full)])
def disk(request, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mounted = request.param == "tmpfs"
    if mounted and subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folder], check=False).returncode:
        pytest.skip("this user may not mount a disk")
    yield Disk(folder, mounted)
    if mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def project(disk, shapes):
    return import_data(shapes, disk.folder / "project")


def test_a_first_import_leaves_nothing(disk, tmp_path):
    packed = shutil.make_archive(tmp_path / "data", "zip", draw_shapes(tmp_path / "data", 3))
    for _ in disk.failures(lambda: import_data(packed, disk.folder / "project")):
        assert not list(disk.folder.iterdir())
    assert Project(disk.folder / "project").index.count() == 9


def test_a_second_import_keeps_what_was_there(disk, project, tmp_path):
    more, before = draw_shapes(tmp_path / "more", 3, seed=1), project.index.get(ids := project.index.ids())
    for _ in disk.failures(lambda: import_data(more, project.folder)):
        assert Project(project.folder).index.get(ids) == before
    assert project.index.count() == 69


def test_an_edit_is_whole_or_absent(disk, tmp_path):
    original = import_data(draw_masks(tmp_path / "data", 12), tmp_path / "original")
    original.index.close()
    folder = shutil.copytree(original.folder, disk.folder / "project")
    project = Project(folder)
    for edit in killing.EDITS:
        before = state(project)
        for _ in disk.failures(lambda edit=edit: edit(project), 3):
            assert state(project) == before and project.classes == before[1]
        edit(original)
        assert state(project) == state(original)


def test_a_written_data_set_is_whole_or_absent(disk, shapes_project):
    for _ in disk.failures(lambda: write(shapes_project, disk.folder / "out", "tfrecord")):
        assert not list(disk.folder.iterdir())
    assert import_data(disk.folder / "out", disk.folder / "back").index.count() == 60


def test_a_run_is_made_or_not_and_can_be_deleted_to_make_room(disk, project, monkeypatch):
    for _ in disk.failures(lambda: create_run(project)):
        assert not list(project.folder.glob("runs/0*"))
    first, second = Run.find(project), create_run(project)
    with waiting_queue(project) as queue:
        monkeypatch.setattr(queue, "start", lambda: None)
        for _ in disk.failures(lambda: queue.add(second)):
            assert queue.runs() == []
        with disk.with_room(0):
            delete_run(first)
        assert [run.name for run in Run.all(project)] == [run.name for run in queue.runs()] == [second.name]


def test_a_run_resumes_to_the_same_end(disk, project):
    run = create_run(project, QUICK)
    for _ in disk.failures(lambda: lenscast.resume(run), 8):
        assert run.status in ("new", "failed", "interrupted")
    assert run.status == "finished" and run.metrics == lenscast.train(project, settings=QUICK).metrics


def test_a_bundle_is_whole_or_absent(disk, fitted_run):
    with killing.converting_here():
        for _ in disk.failures(lambda: lenscast.export(fitted_run, out=disk.folder), 16):
            assert not list(disk.folder.iterdir())
    (bundle,) = disk.folder.iterdir()
    assert lenscast.load(bundle).classes == fitted_run.classes


def test_a_pipeline_keeps_its_file_and_is_exported_whole_or_not(disk, tmp_path):
    step, path = (
        PipelineStep(name="a", op="classify", model=tiny_bundles.classifier(tmp_path / "model")),
        disk.folder / "a.toml",
    )
    Definition(name="old", steps=[step]).save(path)
    for _ in disk.failures(lambda: Definition(name="new", steps=[step]).save(path)):
        assert Definition.load(path).name == "old"
    for _ in disk.failures(lambda: export_pipeline(Definition.load(path), disk.folder / "out")):
        assert list(disk.folder.iterdir()) == [path]
    assert Definition.load(disk.folder / "out").name == "new"
