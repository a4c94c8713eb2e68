"""Sets Lenscast up in .venv and starts it. It needs nothing but Python.

python packaging/run.py                   the window
python packaging/run.py ARGUMENTS         the same as 'lenscast ARGUMENTS'
python packaging/run.py --test [--full]   the checks and the tests; further arguments go to pytest
python packaging/run.py --desktop         builds the desktop app in dist/
"""

import sys

if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python meets first
    sys.exit(f"Lenscast needs Python 3.11 or later, and this is {sys.version.split()[0]}. See python.org/downloads.")

import hashlib
import os
import runpy
import subprocess
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
SIDE_BY_SIDE = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
EXTRAS = ("", "[desktop]", "[test]")  # each holds those before it


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--test"]:
        check_libraries(window=False)
        install("[test]")
        return test(arguments[1:])
    if arguments[:1] in ([], ["open"], ["--desktop"]):
        check_libraries(window=True)
    if arguments[:1] == ["--desktop"]:
        install("[desktop]")
        recipe = ROOT / "packaging" / "desktop" / "lenscast.spec"
        return subprocess.call([SCRIPTS / "pyinstaller", "--noconfirm", *arguments[1:], recipe], cwd=ROOT)
    install("")
    command = [str(SCRIPTS / "lenscast"), *arguments]
    if os.name != "nt":  # on Windows, exec would hand the prompt back at once
        os.execv(command[0], command)
    return subprocess.call(command)


def check_libraries(window: bool) -> None:
    libraries = runpy.run_path(str(ROOT / "studio" / "lenscast_studio" / "system_libraries.py"))
    if message := libraries["missing_libraries"](window):
        sys.exit(message)


def install(extra: str) -> None:
    """Does nothing when .venv already holds what pyproject.toml asks for."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    digest = hashlib.sha256(repr((ROOT, settings["project"], settings["tool"].get("hatch"))).encode()).hexdigest()
    stamp, python = VENV / "lenscast-installed.txt", SCRIPTS / ("python.exe" if os.name == "nt" else "python")
    enough = [digest + each for each in EXTRAS[EXTRAS.index(extra) :]]
    if python.exists() and stamp.is_file() and stamp.read_text("utf-8") in enough:
        return
    if not python.exists() or subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode:
        say(f"Making {VENV}")
        step([sys.executable, "-m", "venv", "--clear", str(VENV)], "On Debian or Ubuntu, install python3-venv first.")
    say("Installing Lenscast. The first time, this downloads several GB and takes a few minutes.")
    step(
        [str(python), "-m", "pip", "install", "--disable-pip-version-check", "--editable", f".{extra}"],
        "Check the network and the free disk space, then run this again; it goes on where it stopped.",
    )
    stamp.write_text(enough[0], "utf-8")


def test(pytest_arguments: list[str]) -> int:
    """Every check runs, so that one pass shows all that is wrong."""
    failed = []
    for tool, *options in (*CHECKS, ["pytest", *SIDE_BY_SIDE, *pytest_arguments]):
        say(f"\n== {' '.join([tool, *options])}")
        if subprocess.call([str(SCRIPTS / tool), *options], cwd=ROOT):
            failed.append(tool)
    if failed:
        say(f"\nFailed: {', '.join(dict.fromkeys(failed))}")
    return 1 if failed else 0


def step(command: list[str], advice: str) -> None:
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):  # standard output is kept for the command's JSON
        sys.exit(f"The set-up failed, as shown above. {advice}")


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
