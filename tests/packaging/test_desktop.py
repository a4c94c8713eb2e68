"""The desktop app. It is built here, unless LENSCAST_DESKTOP_APP names the folder of one."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

import lenscast
from support import tiny_bundles as tiny
from support.drawing import QUICK, draw_boxes
from support.installed import do_the_main_job, environment_of_a_stranger, needs_screen, processes_of

RECIPE = Path(__file__).resolve().parents[2] / "packaging" / "desktop"
SETTINGS = [f"--set={key}={json.dumps(value).strip(chr(34))}" for key, value in QUICK.items()]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="written for Linux")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if built := os.environ.get("LENSCAST_DESKTOP_APP"):
        yield Path(built, "lenscast").absolute()
        return
    folder = tmp_path_factory.mktemp("desktop")
    places = ["--distpath", folder / "built", "--workpath", RECIPE.parents[1] / "build"]
    subprocess.run([sys.executable, "-m", "PyInstaller", "--noconfirm", *places, RECIPE / "lenscast.spec"], check=True)
    yield (folder / "built" / "lenscast").rename(folder / "my programs") / "lenscast"
    shutil.rmtree(folder)  # several GB


@pytest.fixture
def app(program, tmp_path):
    def run(*arguments):
        environment = environment_of_a_stranger(tmp_path / "home")
        done = subprocess.run([program, *arguments, "--json"], env=environment, cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return json.loads(done.stdout)

    return run


@pytest.mark.full
@needs_screen
def test_it_imports_trains_and_exports_in_one_window(program, shapes, tmp_path):
    do_the_main_job(program, shapes, tmp_path / "home")


@pytest.mark.full
def test_it_converts_to_every_target_and_serves(program, app, tmp_path):
    app("import", draw_boxes(tmp_path / "boxes"), "--project", "förms")
    run = app("train", "förms", *SETTINGS, "--set=core.image_size=64")["run"]
    bundles = app("export", run, "--to", "onnx,pt2,torchscript,openvino,ncnn,mnn,tnn,coreml")["bundles"]
    assert [bundle["status"] for bundle in bundles] == 6 * ["verified"] + 2 * ["converted"], bundles
    assert Path(bundles[0]["path"], "decoding", "boxes.py").is_file()

    picture = next((tmp_path / "boxes" / "images").iterdir())
    (tmp_path / "pipeline.toml").write_text(f'[[ops]]\nop = "detect"\nmodel = "{bundles[0]["path"]}"\n', "utf-8")
    serving = [program, "-m", "lenscast.serve", tmp_path / "pipeline.toml", "0"]  # as the window starts it
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(serving, env=environment_of_a_stranger(tmp_path / "home"), **pipes) as server:
        url = json.loads(server.stdout.readline())["url"]
        with urlopen(Request(f"{url}/predict", picture.read_bytes(), {"Content-Type": "image/png"})) as reply:
            assert len(json.load(reply)["objects"]) == len(lenscast.predict(bundles[0]["path"], picture)[0]["objects"])
    assert not processes_of(tmp_path / "home")


@pytest.mark.full
def test_it_watches_a_folder_reads_codes_and_speaks_to_the_line(app, tmp_path):
    tiny.detector(tmp_path / "model", inspects=True)
    (tmp_path / "camera").mkdir()
    (tmp_path / "camera" / "part.png").write_bytes(tiny.encoded(tiny.scene()))
    (tmp_path / "pipeline.toml").write_text('[[ops]]\nop = "barcode"\n', "utf-8")
    assert app("predict", "pipeline.toml", "camera")[0]["codes"] == []
    with socket.create_server(("127.0.0.1", 0)) as broker:  # it never answers, which must not stop the judging
        line = "--mqtt", f"mqtt://127.0.0.1:{broker.getsockname()[1]}", "--modbus", "0", "--trigger", "every"
        assert app("watch", "model", "camera", "--count", "1", *line)["pictures"] == 1


@pytest.mark.full
def test_it_runs_a_users_python_in_two_processes_with_the_users_environment(app, shapes, tmp_path):
    (tmp_path / "config.py").write_text(
        "import colorsys, os, lenscast.config\n"
        "paths = ':'.join(os.environ.get(name, '') for name in ('LD_LIBRARY_PATH', 'QT_PLUGIN_PATH')).split(':')\n"
        "assert not any('_internal' in path for path in paths if os.path.isdir(path)), paths\n"  # OpenCV adds a lib64
        "config = lenscast.config.new()\n"
        "config.core.world_size = 2\n"
        "config.aug.chain = 'RandomGrayscale'\n"
    )
    app("import", shapes, "--project", "shapes")
    run = lenscast.Run(app("train", "shapes", "--config", "config.py", *SETTINGS)["run"])
    assert run.status == "finished" and "2 × CPU" in run.events_path.read_text("utf-8")


@pytest.mark.parametrize("name", ["lenscast", 'my "$5" 100% \\ `apps`'])
def test_the_menu_entry_starts_the_app_wherever_it_lies(name, tmp_path):
    folder, data = shutil.copytree(RECIPE, tmp_path / name), tmp_path / "data"
    (folder / "lenscast.png").write_text("icon")
    subprocess.run([folder / "add-to-menu"], env=os.environ | {"XDG_DATA_HOME": str(data)}, check=True)
    entry = data / "applications" / "lenscast.desktop"
    (line,) = re.findall("^Exec=(.*)", entry.read_text("utf-8"), re.MULTILINE)
    unescaped = line.replace("\\\\", "\\").replace("%%", "%")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {unescaped}"], text=True)  # it quotes as a shell does
    assert words.splitlines() == [str(folder / "lenscast"), "open", "%f"]
    assert (data / "icons" / "hicolor" / "512x512" / "apps" / "lenscast.png").read_text() == "icon"
    if validator := shutil.which("desktop-file-validate"):
        subprocess.run([validator, entry], check=True)
