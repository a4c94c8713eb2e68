"""Sets Lenscast up in .venv and starts it. It needs nothing but Python.

python packaging/run.py                   the window
python packaging/run.py ARGUMENTS         the same as 'lenscast ARGUMENTS'
python packaging/run.py --test [--full]   the checks and the tests; further arguments go to pytest
python packaging/run.py --desktop         builds the desktop app in dist/
"""

import sys

if not (3, 11) <= sys.version_info < (3, 15):  # this file is what another Python meets first
    sys.exit(
        f"Lenscast needs Python 3.11 to 3.14, and this is {sys.version.split()[0]}, for which not all of its libraries "
        "are built. Install one of those from python.org/downloads, and start this script with it."
    )

import hashlib
import os
import platform
import runpy
import subprocess
import sysconfig
import tomllib
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
CHECKS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
SIDE_BY_SIDE = ("--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile")
EXTRAS = ("", "[desktop]", "[test]")  # each holds those before it


def main(arguments: list[str]) -> int:
    if reason := why_unsupported(sysconfig.get_platform(), platform.machine()):
        sys.exit(reason)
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


def why_unsupported(built_for: str, machine: str) -> str | None:
    """Why PyTorch or Qt has no wheels for this Python. `built_for` is its platform, such as 'win-amd64'."""
    if built_for.startswith("macosx") and machine != "arm64":
        return (
            "PyTorch is no longer built for Macs with an Intel processor, so Lenscast cannot run on them. On Apple "
            "silicon, this Python runs under Rosetta: install one from python.org/downloads."
        )
    if not built_for.startswith("macosx") and built_for not in ("linux-x86_64", "linux-aarch64", "win-amd64"):
        return (
            f"This Python is built for {built_for}, and PyTorch is not. Lenscast needs a 64-bit Python: for x86-64 on "
            "Windows, and for x86-64 or ARM on Linux."
        )
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "This is a free-threaded Python, for which Qt is not built. Start this script with the usual one."
    return None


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
    pip = [str(python), "-m", "pip", "install", "--disable-pip-version-check"]
    advice = "Check the network and the free disk space, then run this again; it goes on where it stopped."
    torch = [each for each in settings["project"]["dependencies"] if each.startswith("torch")]
    if torch and (index := torch_index()):
        if is_reachable(f"{index}/torch/"):
            step([*pip, "--force-reinstall", "--index-url", index, *torch], advice)
        else:
            say(f"{index} cannot be reached, so PyTorch's default build is installed.")
    step([*pip, "--editable", f".{extra}"], advice)
    stamp.write_text(enough[0], "utf-8")


def torch_index() -> str | None:
    """The index of the build of PyTorch for this computer, unless that is PyPI's or a suitable one is installed."""
    nvidia = runpy.run_path(str(ROOT / "engine" / "lenscast" / "core" / "nvidia.py"))
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)}))
    installed = next((each.stem for each in packages.glob("torch-*.dist-info")), "")
    build = nvidia["torch_build"](nvidia["first_gpu"]())
    return nvidia["torch_index"](build) if needs_own_build(build, installed, sys.platform) else None


def needs_own_build(build: str, installed: str, system: str) -> bool:
    """`installed` is PyTorch's version, if it is there. A CUDA build that the user has chosen is left alone."""
    on_pypi = "cu130" if system == "linux" else "cpu"
    if build == "cpu":
        return not installed and build != on_pypi
    return "+cu" not in installed and (build != on_pypi or "+cpu" in installed)


def is_reachable(url: str) -> bool:
    try:
        urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=10).close()
    except OSError:
        return False
    return True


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
