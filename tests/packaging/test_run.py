"""`run.py` sets up a stand-in project whose build needs no download."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lenscast_studio import system_libraries

ROOT = Path(__file__).resolve().parents[2]
RUN = runpy.run_path(ROOT / "packaging" / "run.py")
PROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "lenscast"
version = "1"
dependencies = []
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


@pytest.mark.parametrize(
    ("built_for", "machine", "cause"),
    [
        ("macosx-10.13-universal2", "x86_64", "Intel"),
        ("win32", "AMD64", "64-bit"),
        ("win-arm64", "ARM64", "x86-64 on Windows"),
        ("linux-armv7l", "armv7l", "64-bit"),
    ],
)
def test_a_python_without_wheels_is_told_the_cause(built_for, machine, cause):
    assert cause in RUN["why_unsupported"](built_for, machine)


def test_the_usual_pythons_are_supported():
    for each in (("macosx-10.13-universal2", "arm64"), ("win-amd64", "AMD64"), ("linux-aarch64", "aarch64")):
        assert RUN["why_unsupported"](*each) is None


@pytest.mark.parametrize(
    ("build", "installed", "system", "needed"),
    [
        ("cu130", "", "win32", True),
        ("cu130", "torch-2.14.1", "win32", True),
        ("cu130", "torch-2.14.1+cu132", "win32", False),
        ("cpu", "", "win32", False),
        ("cpu", "", "darwin", False),
        ("cpu", "", "linux", True),
        ("cpu", "torch-2.14.1", "linux", False),
        ("cu130", "", "linux", False),
        ("cu130", "torch-2.14.1+cpu", "linux", True),
        ("cu126", "torch-2.14.1", "linux", True),
    ],
)
def test_torch_comes_from_its_own_index_only_where_pypis_build_is_wrong(build, installed, system, needed):
    assert RUN["needs_own_build"](build, installed, system) == needed
