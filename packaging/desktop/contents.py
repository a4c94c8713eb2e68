"""What the desktop app holds.

PyInstaller freezes only the libraries. Lenscast goes in as plain files, as it does from a wheel: its registries import
modules by name, and exports copy some of its sources. So a change to Lenscast needs no new analysis.
"""

import ast
import compileall
import shutil
import sys
import tomllib
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from py_compile import PycInvalidationMode

ROOT = Path(__file__).resolve().parents[2]
_SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
VERSION = _SETTINGS["project"]["version"]
PACKAGES = [ROOT / folder for folder in _SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]

LEFT_OUT = [
    *("MNN.tools", "openvino_telemetry"),  # they report usage
    "triton",  # 900 MB, for torch.compile
    *("_pytest", "gevent", "hypothesis", "mypy", "pycocotools", "pytest", "scipy", "sklearn"),  # the tests' tools
    *("antigravity", "ensurepip", "idlelib", "lib2to3", "test", "tkinter", "_tkinter", "turtle", "turtledemo"),
]
_IMPORTED_BY_NAME = {"httptools", "safetensors.torch", "torchvision.transforms.v2", "uvloop"}


def libraries() -> list[str]:
    """The installed modules that Lenscast imports, and the standard library for a project's own Python."""
    names = {name for package in PACKAGES for file in package.rglob("*.py") for name in _imports(file)}
    unwanted = {*LEFT_OUT, *(package.name for package in PACKAGES)}
    names |= _IMPORTED_BY_NAME | sys.stdlib_module_names
    return sorted(name for name in names if name.partition(".")[0] not in unwanted and _is_module(name))


def _imports(file: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _is_module(name: str) -> bool:
    """It looks at files, since importing would load torch and Qt."""
    top, *rest = name.split(".")
    if not (spec := find_spec(top)) or not rest:
        return bool(spec)
    paths = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    return any(path.is_dir() or any(path.parent.glob(f"{path.name}.*")) for path in paths)


def copy_lenscast(folder: Path) -> None:
    """With bytecode that stays valid whatever becomes of the files' dates, since the app writes none."""
    shutil.rmtree(folder, ignore_errors=True)
    for package in PACKAGES:
        shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    sys.pycache_prefix = None
    if not compileall.compile_dir(folder, quiet=1, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH):
        sys.exit("Lenscast does not compile.")


def draw_icon(path: Path) -> None:
    """PyInstaller makes the icons of Windows and macOS from a PNG."""
    from PySide6.QtCore import QSize
    from PySide6.QtGui import QImageReader

    reader = QImageReader(str(ROOT / "resources" / "lenscast_resources" / "icons" / "logo.svg"))
    reader.setScaledSize(QSize(512, 512))
    if not reader.read().save(str(path)):
        sys.exit(f"The icon could not be drawn: {reader.errorString()}")
