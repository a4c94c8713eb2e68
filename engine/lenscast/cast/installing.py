"""Installs the converter of a target into the environment that Lenscast runs in."""

import importlib
import subprocess

from lenscast.cast.isolation import IsolatedCaller
from lenscast.cast.targets import TARGETS
from lenscast.core.environment import requirement
from lenscast.core.errors import ConversionError, LenscastError
from lenscast.core.processes import FROZEN, module_command
from lenscast.core.progress import Progress, silent

_SILENT_SECONDS = 1800  # pip says nothing during a download


def install(target: str, progress: Progress = silent) -> None:
    """Does nothing if nothing is missing."""
    packages = TARGETS[target].missing()
    if not packages:
        return
    if FROZEN:
        raise LenscastError(TARGETS[target].how_to_install())
    message = f"Installing {' and '.join(packages)}"
    try:
        IsolatedCaller(_SILENT_SECONDS, progress).call(message, _pip, list(map(requirement, packages)))
    except ConversionError as error:
        raise LenscastError(f"{message} failed. Check the network and the free disk space. {error}") from error
    importlib.invalidate_caches()


def _pip(packages: list[str], progress: Progress) -> None:
    command = module_command("pip", "install", "--disable-pip-version-check", "--no-input", *packages)
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if process.returncode:
        raise ConversionError("pip said: " + process.stderr.strip().rpartition("\n")[2])
