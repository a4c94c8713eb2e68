"""Describes this installation: its CPU, and the package versions that it is tested with."""

import platform
import re
from functools import cache
from importlib import metadata
from pathlib import Path

from lenscast.core.parallel import cores
from lenscast.core.wording import counted

_SAME_RELEASES = {"opencv-python-headless": "opencv-python"}


def requirement(package: str) -> str:
    """Return the pip requirement for a package, such as 'torch<2.15,>=2.11'. Unknown packages have no bounds."""
    bounds = re.compile(rf"{re.escape(_SAME_RELEASES.get(package, package))} *([<>=][^;]*)", re.IGNORECASE)
    found = filter(None, map(bounds.match, metadata.requires("lenscast") or ()))
    return package + next((match[1].strip() for match in found), "")


def pip_install(*packages: str) -> str:
    """Return the pip command that installs the packages, quoted for any shell."""
    return " ".join(["pip install", *(f'"{requirement(package)}"' for package in packages)])


def installed_version(package: str) -> str:
    """Return the installed major and minor version, such as '2.14'."""
    return ".".join(metadata.version(package).split(".")[:2])


@cache
def processor_name() -> str:
    """Describe the CPU, so that a measurement can say where it was made."""
    info = Path("/proc/cpuinfo")
    match = re.search(r"^model name\s*: (.+)", info.read_text("utf-8"), re.MULTILINE) if info.exists() else None
    name = match[1] if match else platform.processor() or platform.machine()
    return f"{re.sub(r'[(](R|TM)[)]', '', name)}, {counted(cores(), 'core')}"
