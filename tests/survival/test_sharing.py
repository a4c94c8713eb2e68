"""Two windows, or a window and the command line, on one project. Each has a `Project` and connections of its own."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lenscast
from lenscast import LenscastError, Project, Run, import_data
from lenscast.core import storage
from lenscast.datasets import edits
from lenscast.datasets.loading.samples import SampleReader
from lenscast.runs.lifecycle import create_run, delete_run
from support.drawing import draw_masks, draw_shapes
from support.drawn_projects import by_name
from support.killing import converting_here
from support.written_runs import waiting_queue


def together(*works):
    start = threading.Barrier(len(works))
    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(lambda work: (start.wait(), work())[1], works))


def on(message, action):
    """A progress callback that lets somebody else act, once, in the midst of the work."""
    waiting = [action]
    return lambda said, done, total: said == message and waiting and waiting.pop()()


def test_nobody_undoes_the_others_edits_classes_or_settings(shapes_project):
    folder, ids = shapes_project.folder, shapes_project.index.ids()

    def label(start):
        project = Project(folder)
        for number in range(start, 20, 2):
            edits.set_label(project, [ids[number]], f"class {number}")

    def configure(start):
        project = Project(folder)
        for number in range(start, 20, 2):
            project.configure({f"feature.key{number}": number})

    together(lambda: label(0), lambda: label(1), lambda: configure(0), lambda: configure(1))
    project, names = Project(folder), [f"class {number}" for number in range(20)]
    assert [record.label for record in project.index.get(ids[:20])] == names and set(names) < set(project.classes)
    assert project.config.feature == {f"key{number}": number for number in range(20)}


def test_the_command_line_and_an_open_project_build_on_each_other(shapes_project, lenscast_):
    assert lenscast_("split", shapes_project.folder, "--val", "0.5")[0] == 0
    shapes_project.configure({"core.seed": 3})
    edits.rename_class(shapes_project, "bar", "pole")
    project = Project(shapes_project.folder)
    assert (project.config.datasets.val_fraction, project.config.core.seed, project.classes[0]) == (0.5, 3, "pole")


def test_a_mask_keeps_its_meaning_when_classes_were_merged_elsewhere(tmp_path):
    window = import_data(draw_masks(tmp_path / "data", 4), tmp_path / "project")
    edits.add_class(window, "nut")
    edits.rename_class(Project(window.folder), "disc", "nut")
    mask, sample = np.zeros((64, 96), np.uint8), window.index.ids()[0]
    mask[0, :3] = 1, 2, 3  # disc, square and nut, as this window numbers them
    edits.set_mask(window, sample, mask)
    stored = SampleReader(window)(*window.index.get([sample])).mask
    assert [window.classes[number] for number in stored[0, :4]] == ["nut", "square", "nut", "background"]


def test_a_class_that_is_renamed_during_an_import_stays_renamed(tmp_path):
    data, folder = draw_shapes(tmp_path / "data", {"bar": 110, "disc": 5}, size=(16, 16)), tmp_path / "project"
    renaming = on("Reading labels", lambda: edits.rename_class(Project(folder), "bar", "pole"))
    project = import_data(data, folder, progress=renaming)
    assert project.classes == ["pole", "disc"] and len(project.index.ids(label="pole")) == 110


@pytest.mark.parametrize("stage", ["Listing files", "Checking images"])
def test_a_second_import_is_refused_and_spoils_nothing(shapes, tmp_path, stage):
    def second():
        with pytest.raises(LenscastError, match="Another import"):
            import_data(shapes, tmp_path / "project")

    assert len(by_name(import_data(shapes, tmp_path / "project", progress=on(stage, second)))) == 60


def test_runs_that_are_made_at_once_get_numbers_and_places_of_their_own(shapes_project):
    def make(preset):
        project, settings = Project(shapes_project.folder), {"core.preset": preset}
        return [create_run(project, settings | {"core.output_dir": f"{preset}{number}"}) for number in range(4)]

    together(*(lambda preset=preset: make(preset) for preset in ("fast", "balanced", "accurate")))
    assert sorted(int(run.name[:3]) for run in Run.all(shapes_project)) == list(range(1, 13))


def test_a_number_that_an_export_bears_is_not_given_again(shapes_project):
    run = create_run(shapes_project)
    (shapes_project.folder / "exports" / f"{run.name}-onnx").mkdir(parents=True)
    delete_run(run)
    assert create_run(shapes_project).name == "002-balanced"


def test_runs_that_are_queued_at_once_all_wait(shapes_project, monkeypatch):
    runs = [create_run(shapes_project) for _ in range(4)]
    with waiting_queue(shapes_project) as queue:
        monkeypatch.setattr(queue, "start", lambda: None)
        together(*(lambda run=run: queue.add(run) for run in runs))
        assert sorted(run.name for run in queue.runs()) == [run.name for run in runs]


def test_two_exports_of_one_run_give_two_bundles(fitted_run, tmp_path):
    results = []

    def export(**options):
        results.extend(lenscast.export(fitted_run, out=tmp_path, **options))

    with converting_here():
        export(progress=on("Converting to ONNX", export))
    assert [result.path for result in results] == [str(path) for path in sorted(tmp_path.iterdir())]
    assert [lenscast.load(result.path).classes for result in results] == [fitted_run.classes] * 2


def test_a_folder_that_was_filled_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(OSError, match="out"), storage.atomic_folder(tmp_path / "out") as first:
        (first / "first").touch()
        with storage.atomic_folder(tmp_path / "out") as second:
            (second / "second").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "second"]
