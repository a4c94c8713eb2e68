"""Two real processes on this computer."""

import json
import os
import socket
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch

import lenscast
from lenscast import LenscastError
from lenscast.training.api import prepare
from support.training import TINY_NET, events, weights

SETTINGS = {"core.epoch_num": 3, "core.optimizer": "sgd", "core.ema": True, "core.val_batch_size": 3}
DYING = """
import os, signal, lenscast
class Dying(lenscast.Hook):
    def after_step(self, loop):
        if loop.step == 4 and os.environ["RANK"] == "1" and not os.path.exists({mark!r}):
            open({mark!r}, "w").close()
            {death}
config.core.hooks = [Dying()]
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "net.py").write_text(TINY_NET)
    return tmp_path / "net.py"


def alone(project, script):
    return lenscast.train(project, config=script, settings={**SETTINGS, "core.train_batch_size": 10})


def together(project, script):
    return lenscast.train(
        project, config=script, settings={**SETTINGS, "core.train_batch_size": 5, "core.world_size": 2}
    )


def test_two_processes_match_one_at_the_same_global_batch(shapes_project, script, tmp_path, monkeypatch):
    (tmp_path / "René's files").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "René's files"))  # they meet in a file there
    one, two = alone(shapes_project, script), together(shapes_project, script)
    assert events(two, "started")[0].device.startswith("2 × CPU")
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-5)
    ours, theirs = two.evaluation().outcomes, one.evaluation().outcomes
    assert [outcome.file for outcome in ours] == [record.path for record in shapes_project.index.records("val")]
    assert [outcome.score for outcome in ours] == pytest.approx([outcome.score for outcome in theirs], abs=1e-4)


@pytest.mark.skipif(os.name == "nt", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("death", "reason"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", "rank 1 was killed by SIGKILL"),
        pytest.param("raise ValueError('no more')", "rank 1 failed. ValueError: no more", marks=pytest.mark.full),
    ],
)
def test_a_dead_rank_ends_the_run_with_its_reason(shapes_project, script, tmp_path, death, reason):
    script.write_text(TINY_NET + DYING.format(mark=str(tmp_path / "died"), death=death))
    with pytest.raises(LenscastError, match=reason):
        lenscast.train(shapes_project, config=script, settings={"core.world_size": 2, "core.train_batch_size": 8})
    (run,) = lenscast.Run.all(shapes_project)
    assert run.status == "failed"
    assert reason in run.record.message
    assert reason in events(run, "ended")[-1].message


THREADS_AT_EXIT = """
import atexit, os, pathlib
def list_threads():
    names = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
    pathlib.Path({folder!r}, "threads-" + os.environ["RANK"]).write_text("".join(names))
if "RANK" in os.environ and "LISTING" not in os.environ:
    os.environ["LISTING"] = "1"
    atexit.register(list_threads)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        pytest.param("lenscast.Run(sys.argv[1]).request_stop()", marks=pytest.mark.full),
        pytest.param("raise ValueError('no more')", marks=pytest.mark.full),
    ],
)
def test_no_thread_of_gloo_is_left_to_abort_a_process_as_it_exits(shapes_project, script, tmp_path, ending):
    ends = DYING.format(mark=str(tmp_path / "ended"), death=f"import sys; {ending}")
    script.write_text(TINY_NET + THREADS_AT_EXIT.format(folder=str(tmp_path)) + ends)
    with pytest.raises(LenscastError, match="no more") if "raise" in ending else nullcontext():
        together(shapes_project, script)
    assert (tmp_path / "ended").exists()
    assert "gloo" not in (tmp_path / "threads-1").read_text()


@pytest.mark.full
def test_a_stop_before_fine_tuning_is_no_failure(shapes_project, script):
    def stop(event):
        if event.kind == "started":
            lenscast.Run.all(shapes_project)[-1].request_stop()

    script.write_text(
        f"{TINY_NET}import time\nconfig.loss.criterion = lambda a, b: time.sleep(1) or (a - b).abs().mean()"
    )
    settings = {"core.world_size": 2, "backbones.trainable": 0, "core.epoch_num": 1}
    run = lenscast.train(shapes_project, config=script, settings=settings, listener=stop)
    assert (run.status, run.record.plan.fine_tuning) == ("stopped", None)


@pytest.mark.full
def test_torchrun_trains_a_prepared_run(shapes_project, script):
    run = prepare(shapes_project, config=script, settings={**SETTINGS, "core.train_batch_size": 5})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    line = [*torchrun, f"--master-port={port}", "-m", "lenscast.training", run.folder]
    subprocess.run(line, check=True, timeout=300, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"})
    assert json.loads((run.folder / "run.json").read_text())["status"] == "finished"
    torch.testing.assert_close(weights(run), weights(alone(shapes_project, script)), rtol=0, atol=1e-5)


@pytest.mark.full
def test_the_processes_meet_at_dist_url(shapes_project, script):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"tcp://127.0.0.1:{free.getsockname()[1]}"
    shapes_project.configure({"core.dist_url": url})
    assert together(shapes_project, script).status == "finished"


SHORT_OF_MEMORY = """
import os, torch
def run_out(gradient):
    raise torch.OutOfMemoryError("CUDA out of memory")
def late_in_the_backward_pass(layer, inputs, outputs):
    if os.environ.get("RANK") == "1" and len(outputs) > 3 and outputs.requires_grad:
        outputs.register_hook(run_out)
config.backbones.net[0].register_forward_hook(late_in_the_backward_pass)
"""


@pytest.mark.full
def test_one_process_repeats_a_backward_pass_that_ran_out_of_memory(shapes_project, script):
    script.write_text(TINY_NET + SHORT_OF_MEMORY)
    one, two = alone(shapes_project, script), together(shapes_project, script)
    torch.testing.assert_close(weights(two), weights(one), rtol=0, atol=1e-5)
