"""Every library installed afresh: as pip takes them today, with the newest PyTorch, and at their lower bounds."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from lenscast.cast.targets import TARGETS
from support.drawing import QUICK
from support.installed import do_the_main_job, environment_of_a_stranger, needs_screen

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.full


class Installation:
    def __init__(self, folder):
        venv.create(folder / "env", with_pip=True)
        self.folder, self.scripts = folder, folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        unconstrained = {"PIP_CONSTRAINT": os.devnull}  # in place of any constraints that this computer sets
        self.pip_environment = {
            name: value for name, value in os.environ.items() if name != "PYTHONPATH"
        } | unconstrained
        self.environment = environment_of_a_stranger(folder / "home") | unconstrained

    def install(self, *arguments):
        command = [self.scripts / "python", "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
        subprocess.run(command, env=self.pip_environment, check=True, timeout=1800)

    def run(self, *arguments):
        command = [self.scripts / "lenscast", *arguments, "--json"]
        done = subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)
        assert "nanobind" not in done.stderr and "Traceback" not in done.stderr, done.stderr
        return done

    def answer(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def do_the_main_job(self, pictures, project, targets):
        """Gives the run, and each target's bundle."""
        self.answer("import", pictures, "--project", project)
        settings = [f"--set={key}={json.dumps(value)}" for key, value in QUICK.items()]
        run = self.answer("train", project, *settings)["run"]
        bundles = self.answer("export", run, "--to", ",".join([*targets, "onnx:int8"]), "--set=cast.max_loss=0.2")[
            "bundles"
        ]
        wanted = ["verified" if TARGETS[name].runs_here() else "converted" for name in (*targets, "onnx")]
        assert [bundle["status"] for bundle in bundles] == wanted, bundles
        paths = {name: bundle["path"] for name, bundle in zip(targets, bundles, strict=False)}
        assert self.labels(paths["pt2"], pictures) == self.labels(paths["onnx"], pictures)
        return run, paths

    def labels(self, model, pictures):
        return [answer["label"] for answer in self.answer("predict", model, pictures)]


@pytest.fixture
def installation(tmp_path):
    yield Installation(tmp_path)
    shutil.rmtree(tmp_path / "env")  # several GB


def test_every_target_works_within_the_bounds_and_on_the_newest_torch(installation, shapes):
    installation.install(f"{ROOT}[coreml,mnn,ncnn,openvino]")
    targets = [name for name in TARGETS if not TARGETS[name].unavailable()]
    assert "torchscript" in targets
    run, stored = installation.do_the_main_job(shapes, "bounded", targets)

    installation.install("--upgrade", "--no-warn-conflicts", "torch", "torchvision")
    refused = {each["target"] for each in installation.answer("doctor")["converters"] if each["unavailable"]}
    assert refused & set(targets) <= {"torchscript"}
    installation.do_the_main_job(shapes, "newest", [name for name in targets if name not in refused])
    assert installation.labels(stored["pt2"], shapes) == installation.labels(stored["onnx"], shapes)
    for command in ("export", run, "--to", "torchscript"), ("predict", stored["torchscript"], shapes):
        done = installation.run(*command)
        assert (done.returncode, "no longer has TorchScript" in done.stderr) == (
            (2, True) if "torchscript" in refused else (0, False)
        )


EVERY_MODULE = """
import importlib, pkgutil, lenscast, lenscast_studio, lenscast_ui
for package in lenscast, lenscast_ui, lenscast_studio:
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not module.name.endswith(("__main__", "targets.coreml", "targets.mnn", "targets.ncnn")):
            importlib.import_module(module.name)
"""


@needs_screen
def test_the_lowest_versions_that_are_declared_work(installation, shapes):
    python, uv = (
        installation.scripts / "python",
        [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-cache"],
    )
    lowest = ["--resolution=lowest-direct", "--only-binary=:all:", "--requirements", ROOT / "pyproject.toml"]
    subprocess.run([*uv, "--python", python, *lowest], check=True, timeout=1800)
    installation.install("--no-deps", ROOT)
    subprocess.run([python, "-c", EVERY_MODULE], env=installation.environment, check=True)
    installation.do_the_main_job(shapes, "lowest", ["onnx", "pt2", "torchscript"])
    do_the_main_job(installation.scripts / "lenscast", shapes, installation.folder / "window")
