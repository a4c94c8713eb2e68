"""The versions of other packages that this Lenscast is tested with, as pyproject.toml states them."""

import re
from importlib import metadata

_SAME_RELEASES = {"opencv-python-headless": "opencv-python"}


def requirement(package: str) -> str:
    """What to ask pip for, such as 'torch<2.15,>=2.11'. A package that Lenscast does not use has no bounds."""
    bounds = re.compile(rf"{re.escape(_SAME_RELEASES.get(package, package))} *([<>=][^;]*)", re.IGNORECASE)
    found = filter(None, map(bounds.match, metadata.requires("lenscast") or ()))
    return package + next((match[1].strip() for match in found), "")


def pip_install(*packages: str) -> str:
    """The command, quoted for any shell."""
    return " ".join(["pip install", *(f'"{requirement(package)}"' for package in packages)])


def release(package: str) -> str:
    """The major and minor version that is installed, such as '2.14'."""
    return ".".join(metadata.version(package).split(".")[:2])
