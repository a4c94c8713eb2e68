"""Converters that crash, hang or are missing."""

import contextlib
import importlib
import itertools
import os
import time
import zipfile
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch
from torch import nn

import lenscast
from lenscast import LenscastError
from lenscast.cast import isolation
from lenscast.cast.installing import install
from lenscast.cast.targets import TARGETS
from lenscast.core.errors import Cancelled
from lenscast.core.progress import silent
from lenscast.doctor import converters
from lenscast.runtime.backends import availability

FAULTY = """
import os, subprocess, sys
from pathlib import Path

def crash(job, path):
    print("on its way down", os.environ["OPENVINO_TELEMETRY_OPTOUT"], "torch" in sys.modules, flush=True)
    os._exit(9)

def own_pid(progress):
    return os.getpid()

def junk(job, path):
    path.write_text("junk")

def hang(job, path):
    tool = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    Path(__file__).with_name("part").write_text(str(tool.pid))
    Path(__file__).with_name("part").rename(Path(__file__).with_name("pid"))
    tool.wait()
"""


@pytest.fixture
def change(tmp_path, monkeypatch):
    (tmp_path / "faulty.py").write_text(FAULTY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("OPENVINO_TELEMETRY_OPTOUT", raising=False)
    return lambda name, **fields: monkeypatch.setitem(TARGETS._entries, name, replace(TARGETS[name], **fields))


def test_one_failure_does_not_stop_the_others(fitted_run, tmp_path, change):
    change("mnn", converter="faulty:crash")
    change("ncnn", converter="faulty:junk")
    crashed, junk, sound = lenscast.export(fitted_run, "mnn,ncnn,onnx", out=tmp_path)
    assert [each.status for each in (crashed, junk, sound)] == ["failed", "failed", "verified"]
    assert crashed.message.endswith("crashed, with exit status 9. on its way down 1 False")
    assert "its runtime cannot run it" in junk.message


@pytest.fixture
def pid(tmp_path, monkeypatch):
    """The file in which a hanging process names itself. Once it is there, each look at the clock is a minute later."""
    path, minutes = tmp_path / "pid", itertools.count()
    clock = SimpleNamespace(time=time.time, perf_counter=lambda: 60 * next(minutes) if path.exists() else 0)
    monkeypatch.setattr(isolation, "time", clock)
    return path


def has_ended(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        left = psutil.wait_procs([psutil.Process(int(pid.read_text()))], 5)[1]
        return all(process.status() == psutil.STATUS_ZOMBIE for process in left)
    return True


def test_a_converter_that_hangs_is_stopped(fitted_run, tmp_path, change, pid):
    change("mnn", converter="faulty:hang")
    (bundle,) = lenscast.export(fitted_run, "mnn", out=tmp_path, settings={"cast.time_limit": 100})
    assert bundle.status == "failed" and has_ended(pid)
    assert "stopped after 100 s" in bundle.message


def test_a_network_that_hangs_onnxs_exporter_is_stopped_once_and_still_traced(shapes_project, tmp_path, pid):
    class Stuck(nn.Linear):
        def forward(self, images):
            if torch.onnx.is_in_onnx_export():
                with (tmp_path / "part").open("x") as file:
                    file.write(str(os.getpid()))
                pid.hardlink_to(tmp_path / "part")
                time.sleep(600)
            return super().forward(images.mean((2, 3)))

    def watch(doing, *_):
        if pid.exists() and not psutil.pid_exists(int(pid.read_text())):
            pid.unlink()

    pairs = "tnn,tensorrt,torchscript"
    *stuck, sound = lenscast.export_module(Stuck(3, 3), shapes_project, pairs, out=tmp_path, size=8, progress=watch)
    assert all(each.status == "failed" and "stopped after 600 s" in each.message for each in stuck)
    assert sound.status == "verified" and has_ended(tmp_path / "part")


def test_the_shared_child_is_used_again_unless_it_has_died(change, tmp_path, monkeypatch):
    def child_pid():
        return isolation.IsolatedCaller(60, silent, "shared").call("Asking", importlib.import_module("faulty").own_pid)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(isolation, "_idle_children", defaultdict(list))
    first = child_pid()
    assert child_pid() == first != os.getpid()
    psutil.Process(first).kill()
    psutil.Process(first).wait(5)
    second = child_pid()
    isolation.stop_idle_children()
    assert second != first and not psutil.pid_exists(second)


def test_cancelling_leaves_no_process_and_no_folder(fitted_run, tmp_path, change):
    def cancel_once_it_hangs(*_):
        if (tmp_path / "pid").exists():
            raise Cancelled

    change("mnn", converter="faulty:hang")
    with pytest.raises(Cancelled):
        lenscast.export(fitted_run, "mnn", out=tmp_path / "out", progress=cancel_once_it_hangs)
    assert has_ended(tmp_path / "pid")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(("driver", "missing"), [(True, ["tensorrt"]), (False, [])])
def test_tensorrt_is_offered_where_there_is_a_driver(driver, missing, monkeypatch):
    monkeypatch.setattr(availability, "nvidia_driver", lambda: driver)
    monkeypatch.setattr(availability, "find_spec", lambda module: None)
    assert TARGETS["tensorrt"].missing() == missing
    assert TARGETS["tensorrt"].converts_here()


def test_a_missing_converter_is_named_and_installed(fitted_run, tmp_path, change, monkeypatch):
    site = tmp_path / "site"
    for name, value in {"NO_INDEX": 1, "FIND_LINKS": tmp_path, "TARGET": site}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.syspath_prepend(site)
    change("mnn", needs={"made_up": "made-up"})
    with pytest.raises(LenscastError, match=r"MNN needs made-up\. Run: lenscast doctor --install mnn"):
        lenscast.export(fitted_run, "onnx,mnn")
    assert [each.missing for each in converters() if each.target == "mnn"] == [["made-up"]]
    with pytest.raises(LenscastError, match=r"Installing made-up failed.*No matching distribution"):
        install("mnn")

    with zipfile.ZipFile(tmp_path / "made_up-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("made_up.py", "")
        wheel.writestr("made_up-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: made-up\nVersion: 1\n")
        wheel.writestr("made_up-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("made_up-1.dist-info/RECORD", "")
    install("mnn")
    assert TARGETS["mnn"].missing() == []
