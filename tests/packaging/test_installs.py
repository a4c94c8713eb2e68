"""Installed with pip, in new environments outside the checkout."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from support import tiny_bundles as tiny
from support.installed import do_the_main_job, environment_of_a_stranger, needs_screen, new_environment, pip

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_packages(wheel):
    files = {file for top in ("engine", "ui", "studio", "resources") for file in ROOT.glob(f"{top}/lenscast*/**/*")}
    names = {"/".join(file.relative_to(ROOT).parts[1:]) for file in files if file.is_file() and file.suffix != ".pyc"}
    with zipfile.ZipFile(wheel) as packed:
        assert {name for name in packed.namelist() if ".dist-info/" not in name} == names


@needs_screen
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_window_does_the_main_job(source, wheel, shapes, tmp_path):
    """The libraries, which are several GB, are borrowed from this environment. Lenscast is not."""
    if source == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is no git repository")
    python = new_environment(tmp_path / "new env")
    pip(python, "install", "--no-deps", wheel if source == "wheel" else f"git+{ROOT.as_uri()}")
    (packages,) = (tmp_path / "new env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    paths = subprocess.check_output([python, "-Ic", "import sys; print(*sys.path, sep='\\n')"], text=True).splitlines()
    assert [path for path in paths if Path(path, "lenscast").exists()] == [str(packages)]
    do_the_main_job(python.with_name("lenscast"), shapes, tmp_path / "home")


def test_a_device_needs_only_what_the_manual_lists(wheel, tmp_path):
    section = (ROOT / "docs" / "install.md").read_text("utf-8").partition("## On a device")[2]
    itself, for_bundles, for_the_server = map(shlex.split, re.findall(r"^pip (install .*)", section, re.MULTILINE))
    python, environment = new_environment(tmp_path / "device"), environment_of_a_stranger(tmp_path / "home")
    program, picture = python.with_name("lenscast.exe" if os.name == "nt" else "lenscast"), tmp_path / "blue.png"
    picture.write_bytes(tiny.encoded(tiny.scene([("blue", (16, 16, 64, 48))])))

    def run(*arguments):
        return subprocess.run([program, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True)

    def answer(*arguments):
        done = run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    pip(python, *itself[:-1], wheel)
    pip(python, *for_bundles, "--no-warn-conflicts")
    for make in (tiny.classifier, tiny.detector, tiny.segmenter, tiny.line_finder, tiny.line_reader):
        (found,) = answer("predict", make(tmp_path / make.__name__), picture, "--out", tmp_path / "drawn")
        assert found["file"] == str(picture)
    assert answer("predict", "detector", picture)[0]["objects"][0]["box"] == pytest.approx([16, 16, 64, 48], abs=1)

    pip(python, *for_the_server, "--no-warn-conflicts")
    serving = [program, "serve", "--model", "detector", "classifier", "--port", "0", "--json"]
    with subprocess.Popen(serving, env=environment, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            with urlopen(Request(f"{url}/predict", picture.read_bytes(), {"Content-Type": "image/png"})) as reply:
                assert [each["label"] for each in json.load(reply)["objects"]] == ["blue"]
        finally:
            server.kill()

    assert not [name for name in ("torch", "PySide6") if list((tmp_path / "device").rglob(f"site-packages/{name}"))]
    loads = {runtime["name"].partition("-")[0]: bool(runtime["version"]) for runtime in answer("doctor")["runtimes"]}
    assert loads["onnxruntime"] and not loads["torch"]
    refused = run("train", "anything")
    assert refused.returncode == 2 and "--no-deps" in refused.stderr and "Traceback" not in refused.stderr
