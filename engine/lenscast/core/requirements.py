"""The versions of other packages that this Lenscast is tested with, as pyproject.toml states them."""

import re
from importlib import metadata

_SAME_RELEASES = {"opencv-python-headless": "opencv-python"}


def requirement(package: str) -> str:
    """Return the pip requirement for a package, such as 'torch<2.15,>=2.11'. Unknown packages have no bounds."""
    bounds = re.compile(rf"{re.escape(_SAME_RELEASES.get(package, package))} *([<>=][^;]*)", re.IGNORECASE)
    found = filter(None, map(bounds.match, metadata.requires("lenscast") or ()))
    return package + next((match[1].strip() for match in found), "")


def pip_install(*packages: str) -> str:
    """Return the pip command that installs the packages, quoted for any shell."""
    return " ".join(["pip install", *(f'"{requirement(package)}"' for package in packages)])


def release(package: str) -> str:
    """Return the installed major and minor version, such as '2.14'."""
    return ".".join(metadata.version(package).split(".")[:2])
