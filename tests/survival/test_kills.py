"""A process is killed in the midst of its work: by the clock, or between two of its writes."""

import itertools
import random
import shutil
import sys

import pytest
from safetensors.numpy import load_file

from lenscast import Bundle, Project, Run, import_data, predict
from lenscast.cast.result import exports_of
from lenscast.datasets import edits
from lenscast.datasets.importing.warnings import partial_imports
from lenscast.runs.history import LOSS, History
from lenscast.runs.lifecycle import create_run
from support import killing
from support.drawing import QUICK, draw_masks, draw_shapes
from support.drawn_projects import by_name, state
from support.killing import Moment, perform

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
_ENOUGH = 25  # kills, for some to fall in every phase of the work
how_often = pytest.mark.parametrize("count", [2, pytest.param(_ENOUGH, marks=pytest.mark.full)])


def kills(count, whole, attempt):
    """What is left after each of `count` kills, spread over the work. One that comes too late is drawn again."""
    chance = random.Random(count)
    for number in range(count):
        share = (number + chance.random()) / count
        moment = Moment(writes=1 + int(share * whole.writes)) if number % 2 else Moment(share * whole.seconds)
        while not (death := attempt(moment)).killed:
            share = chance.random()
            moment = Moment(0.8 * share * moment.seconds, int(share * moment.writes) + bool(moment.writes))
        yield death


def anew(original, copy):
    shutil.rmtree(copy, ignore_errors=True)
    return shutil.copytree(original, copy) if original.exists() else copy


def sound(folder):
    project = Project(folder)
    assert project.index.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    assert all(record.classes <= set(project.classes) for record in project.index.records())
    return project


def contents(project):
    query = "SELECT path, label, split, excluded, digest FROM samples ORDER BY path"
    return project.index.db.execute(query).fetchall(), sorted(project.classes)


@how_often
def test_a_killed_import_says_so_and_can_be_finished(tmp_path, count):
    folder, data = tmp_path / "project", draw_shapes(tmp_path / "data", 45, size=(24, 24))
    more = shutil.make_archive(tmp_path / "more", "zip", draw_shapes(tmp_path / "packed", 5, seed=1))
    whole = perform(killing.importing, [data, more], folder)
    expected = contents(sound(folder))

    def attempt(moment):
        shutil.rmtree(folder)
        return perform(killing.importing, [data, more], folder, until=moment)

    for _ in kills(count, whole.at, attempt):
        if Project.exists(folder):
            project = sound(folder)
            assert project.index.count() in (0, 150) or partial_imports(project)
            project.index.close()
        project = import_data([data, more], folder)
        assert contents(project) == expected and not partial_imports(project)
        assert not list(folder.glob("media/.*/unfinished"))
        project.index.close()


@pytest.mark.parametrize("step", [5, pytest.param(1, marks=pytest.mark.full)])
def test_edits_outlive_a_kill_of_the_import_that_follows_their_files(tmp_path, step):
    data, folder = draw_shapes(tmp_path / "data", 3), tmp_path / "project"
    project = import_data(data, tmp_path / "edited")
    edits.set_label(project, [by_name(project)["bar/0-000.png"].id], "pole")
    project.index.close()
    (data / "bar/0-000.png").rename(data / "bar/renamed.png")
    for writes in itertools.count(1, step):
        death = perform(killing.importing, data, anew(project.folder, folder), until=Moment(writes=writes))
        sound(folder).index.close()
        assert by_name(import_data(data, folder))["bar/renamed.png"].label == "pole"
        if not death.killed:
            break
    assert writes > 10


@pytest.mark.parametrize(
    "count", [6, pytest.param(25, marks=pytest.mark.full), pytest.param(0, marks=pytest.mark.full)]
)
def test_each_edit_is_whole_or_absent_and_none_that_was_confirmed_is_lost(tmp_path, count):
    """With no count, a kill falls before each write in turn."""
    original, folder = import_data(draw_masks(tmp_path / "data", 12), tmp_path / "original"), tmp_path / "project"
    original.index.close()
    states = [state(original), *(state(Project(folder)) for _ in killing.labelling(anew(original.folder, folder)))]

    def attempt(moment):
        return perform(killing.labelling, anew(original.folder, folder), until=moment)

    whole, steps = attempt(Moment()).at, set()
    each = (attempt(Moment(writes=writes)) for writes in range(1, whole.writes + 1))
    for death in kills(count, whole, attempt) if count else each:
        assert death.killed and state(sound(folder)) in states[death.confirmed : death.confirmed + 2]
        steps.add(death.confirmed)
    assert len(steps) > 2


@how_often
def test_a_killed_run_resumes_and_ends_as_an_unbroken_one(shapes_project, count):
    settings = QUICK | {"core.epoch_num": 3, "core.save_seconds": 0.001, "core.precision": "fp32"}
    unbroken = create_run(shapes_project, settings)
    whole, weights = perform(killing.training, unbroken), load_file(unbroken.model_path)
    seen = set()

    def attempt(moment):
        shutil.rmtree(shapes_project.cache, ignore_errors=True)
        return perform(killing.training, create_run(shapes_project, settings), until=moment)

    for _ in kills(count, whole.at, attempt):
        run = Run.find(sound(shapes_project.folder))
        assert run.status in ("new", "interrupted", "finished")
        seen.add((run.status, any(run.checkpoints.glob("*.safetensors"))))
        perform(killing.training, run)
        assert run.status == "finished" and run.metrics == unbroken.metrics
        assert all((value == weights[name]).all() for name, value in load_file(run.model_path).items())
        assert History(run).curves[LOSS].values == History(unbroken).curves[LOSS].values
        assert not [*run.folder.glob(".model*"), *run.folder.rglob(".tmp*"), *run.checkpoints.glob(".*")]
    assert ("interrupted", True) in seen or count < _ENOUGH


def test_the_temporary_files_of_a_killed_save_are_removed(shapes_project):
    run = create_run(shapes_project)
    run.checkpoints.mkdir(exist_ok=True)
    for folder in run.folder, run.checkpoints:
        (folder / ".tmpu2XnB1").touch()
    with run.claim():
        assert not list(run.folder.rglob(".tmp*"))


@how_often
def test_a_killed_export_leaves_no_bundle_that_is_not_whole(shapes, shapes_project, count):
    run, exports = create_run(shapes_project, QUICK | {"core.epoch_num": 0}), shapes_project.folder / "exports"
    perform(killing.training, run)
    whole, drafts = perform(killing.exporting, run), 0
    (first,) = exports.iterdir()
    files, answers = sorted(path.name for path in first.iterdir()), predict(first, shapes / "bar/0-000.png")
    for _ in kills(count, whole.at, lambda moment: perform(killing.exporting, run, until=moment)):
        bundles = [path.parent for path in exports.glob("*/bundle.json")]
        assert sorted(bundles) == sorted(exports.glob("[!.]*")) and len(exports_of(shapes_project)) == len(bundles)
        for bundle in bundles:
            assert sorted(path.name for path in bundle.iterdir()) == files
            assert Bundle(bundle).manifest.verification["status"] == "verified"
            assert predict(bundle, shapes / "bar/0-000.png") == answers
        drafts += any(exports.glob(".*/unfinished"))
    assert drafts or count < _ENOUGH
    perform(killing.exporting, run)
    assert not list(exports.glob(".*/unfinished"))
