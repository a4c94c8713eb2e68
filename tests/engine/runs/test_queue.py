import time

import pytest

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runs.lifecycle import create_run, create_run_like, delete_run
from lenscast.runs.queue import RunQueue
from support.drawing import QUICK
from support.written_runs import waiting_queue, write_run


def names(queue):
    return [run.name[:3] for run in queue.runs()]


def test_runs_can_be_moved_taken_off_and_deleted(shapes_project):
    runs = [create_run(shapes_project) for _ in range(3)]
    with waiting_queue(shapes_project) as queue:
        for run in (*runs, runs[0]):
            queue.add(run)
        assert names(queue) == ["001", "002", "003"] and queue.is_working
        queue.move(runs[2], -5)
        queue.move(runs[0], 1)
        assert names(queue) == ["003", "002", "001"]
        queue.remove(runs[1])
        delete_run(runs[2])
        assert names(queue) == ["001"] and runs[1].folder.exists() and not runs[2].folder.exists()


def test_what_cannot_be_queued_or_deleted_says_why(shapes_project):
    finished, queue = write_run(shapes_project), RunQueue(shapes_project)
    with pytest.raises(LenscastError, match="is finished"):
        queue.add(finished)
    with finished.claim(), pytest.raises(LenscastError, match="being trained"):
        delete_run(finished)
    (shapes_project.folder / "runs" / "queue.json").write_text("{")
    with pytest.raises(LenscastError, match=r"queue\.json is damaged"):
        queue.runs()


def test_training_again_takes_the_old_settings_and_then_the_changes(shapes_project):
    shapes_project.configure({"core.seed": 3})
    old = write_run(shapes_project, settings={"core.ema": True, "core.lr": 0.1})
    shapes_project.configure({"core.seed": 4, "core.minutes": 9})
    core = create_run_like(old, {"core.lr": 0.2}).config.core
    assert (core.seed, core.ema, core.lr, core.minutes) == (3, True, 0.2, None)
    with pytest.raises(LenscastError, match="no model to start from"):
        create_run_like(old, keep_weights=True)


@pytest.mark.full
def test_the_queue_trains_in_order_and_goes_on_after_a_failure(shapes_project):
    first = lenscast.train(shapes_project, settings=QUICK)
    bad, good = create_run_like(first, {"backbones.name": "no_such_net"}), create_run_like(first, keep_weights=True)
    queue = RunQueue(shapes_project)
    queue.add(bad)
    queue.add(good)
    deadline = time.perf_counter() + 300
    while queue.runs() and time.perf_counter() < deadline:
        time.sleep(0.2)
    assert (bad.status, good.status) == ("failed", "finished")
    assert "no_such_net" in bad.record.message and good.config.core.model_path == f"runs/{first.name}"
    assert bad.events_path.stat().st_mtime < good.events_path.stat().st_mtime
