"""A release that has not been tested is never installed."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from lenscast.core.environment import requirement

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = [each for name, group in PROJECT["optional-dependencies"].items() if name != "test" for each in group]
SHIPPED = [need for need in map(Requirement, PROJECT["dependencies"] + EXTRAS) if need.name != "lenscast"]


def test_every_dependency_has_an_upper_bound():
    assert [need.name for need in SHIPPED if not any(each.operator in ("<", "<=") for each in need.specifier)] == []


def test_pip_is_asked_for_those_same_bounds():
    assert [Requirement(requirement(need.name)).specifier for need in SHIPPED] == [need.specifier for need in SHIPPED]
    assert metadata.version("opencv-python") in Requirement(requirement("opencv-python-headless")).specifier


def test_the_manual_gives_a_device_those_same_bounds():
    named = list(map(Requirement, re.findall(r'"([\w-]+<[\d.]+)"', (ROOT / "docs" / "install.md").read_text("utf-8"))))
    assert len(named) > 10
    assert [
        need for need in named if not set(need.specifier) <= set(Requirement(requirement(need.name)).specifier)
    ] == []


def test_predicting_imports_no_library_of_the_readers():
    """A device has neither; `test_installs.py` checks that in a new environment, with --full."""
    code = "import sys, lenscast.inference; print({'defusedxml', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
