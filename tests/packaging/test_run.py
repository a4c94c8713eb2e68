"""`run.py` sets up a stand-in project whose build needs no download."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lenscast_studio import system_libraries

ROOT = Path(__file__).resolve().parents[2]
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "lenscast"
version = "1"
optional-dependencies = {test = []}
[tool]
"""
BACKEND = """
import zipfile

def build_editable(folder, *args, **options):
    with open("builds", "a") as log:
        log.write("x")
    with zipfile.ZipFile(f"{folder}/lenscast-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tool.py", "import sys\\ndef main():\\n print(sys.argv[1:]); return 3")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\\nName: lenscast\\nVersion: 1\\n",
            "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n",
            "entry_points.txt": "[console_scripts]\\nlenscast = tool:main\\n",
            "RECORD": "",
        }.items():
            wheel.writestr(f"lenscast-1.dist-info/{name}", text)
    return "lenscast-1-py3-none-any.whl"
"""


@pytest.mark.full
def test_it_installs_once_and_hands_on_arguments_output_and_status(tmp_path):
    root = tmp_path / "my copy"
    (root / "packaging").mkdir(parents=True)
    shutil.copy(ROOT / "packaging" / "run.py", root / "packaging")
    (root / "pyproject.toml").write_text(PROJECT)
    (root / "backend.py").write_text(BACKEND)

    def start():
        command = [sys.executable, root / "packaging" / "run.py", "doctor", "a b"]
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert (result.returncode, result.stdout.strip()) == (3, "['doctor', 'a b']"), result.stderr
        return len((root / "builds").read_text())

    assert start() == start() == 1
    (root / "pyproject.toml").write_text(PROJECT.replace("[project]", '[project]\ndescription = "new"'))
    assert start() == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems bring their own libraries")
def test_a_missing_library_gets_the_line_that_installs_it(monkeypatch):
    monkeypatch.setattr(system_libraries, "_FOR_X11", {"libabsent.so.9": ("absent9",) * 3})
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    assert system_libraries.missing_libraries(window=False) is None
    assert system_libraries.missing_libraries(window=True).strip().endswith(("install absent9", "-S absent9"))


def test_ci_installs_every_library_that_is_asked_for():
    wanted = {names[0] for names in (system_libraries._ALWAYS | system_libraries._FOR_X11).values()}
    assert wanted <= set((ROOT / ".ci" / "run").read_text().split())
