"""What other systems insist on, as far as Linux can show it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import tiny_bundles as tiny
from support.training import command

ROOT = Path(__file__).resolve().parents[2]
STRICT_JOB = '''
import os, sys, warnings
from contextlib import closing, suppress
from pathlib import Path

def refuse_what_is_open(event, arguments):
    """Windows moves and deletes no file that is open or mapped, nor a folder that holds one."""
    if event in ("os.rename", "os.remove", "shutil.rmtree") and not isinstance(arguments[0], int):
        held = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("utf-8").splitlines()}
        for number in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                held.add(os.readlink(f"/proc/self/fd/{number}"))
        for path in map(os.fsdecode, arguments[: 1 + (event == "os.rename")]):
            faults.extend(f"{event} {each}" for each in held if f"{each}/".startswith(f"{path}/"))

faults = []
sys.addaudithook(refuse_what_is_open)
warnings.filterwarnings("error", category=EncodingWarning, module="lenscast")

import lenscast
from support.drawing import QUICK
from lenscast.runs.lifecycle import delete_run

source, folder = sys.argv[1:]
project = lenscast.import_data(source, folder)
lenscast.import_data(source, folder)
run = lenscast.train(project, settings=QUICK)
for bundle in lenscast.export(run, "onnx,torchscript"):
    assert bundle.status == "verified", bundle.message
    lenscast.evaluate(bundle.path, source)
delete_run(run)
assert not faults, faults
'''


def test_an_answer_that_the_output_cannot_spell_is_still_printed(tmp_path):
    model, picture = tiny.classifier(tmp_path / "model", ("赤", "緑", "青")), tmp_path / "é.png"
    picture.write_bytes(tiny.encoded(tiny.scene([("blue", (0, 0, 256, 192))])))
    done = command("predict", model, picture, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert "é.png" in done.stdout and "\\u9752" in done.stdout, done.stderr


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_main_job_names_every_encoding_and_moves_no_open_file(shapes, tmp_path):
    job = [sys.executable, "-X", "warn_default_encoding", "-c", STRICT_JOB, shapes, tmp_path / "förms"]
    subprocess.run(job, cwd=ROOT / "tests", check=True, timeout=600)


@pytest.mark.full
@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_the_code_uses_nothing_that_another_system_lacks(system, tmp_path):
    check = [sys.executable, "-m", "mypy", "--platform", system, "--cache-dir", tmp_path]
    done = subprocess.run(check, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
