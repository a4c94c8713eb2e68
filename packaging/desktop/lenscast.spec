"""PyInstaller's recipe for the desktop app. Its parts for Windows and macOS have not been run."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_dynamic_libs, copy_metadata

sys.path.insert(0, SPECPATH)
import contents

here, work = Path(SPECPATH), Path(workpath)
icon = work / "lenscast.png"
contents.draw_icon(icon)
contents.copy_lenscast(work / "own")

# These open libraries while they run, which no analysis can see.
openers = [name for name in ("coremltools", "nvidia", "openvino", "torchvision") if find_spec(name)]
patterns = ["*.so", "*.so.*", "*.dll", "*.dylib", "*.pyd"]
analysis = Analysis(
    [str(here / "start.py")],
    hiddenimports=contents.libraries(),
    excludes=contents.LEFT_OUT + [package.name for package in contents.PACKAGES],
    binaries=sorted(each for name in openers for each in collect_dynamic_libs(name, search_patterns=patterns)),
    datas=sorted(copy_metadata("lenscast", recursive=True) + collect_data_files("pnnx", include_py_files=True)),
)


def is_wanted(name, source, kind):
    if name in ("libstdc++.so.6", "libgcc_s.so.1"):  # the computer's own are as new, and its graphics drivers need them
        return False
    return not (kind == "SYMLINK" and Path(source).parts[0] in openers)  # through a link, they miss their neighbours


files = [each for each in analysis.binaries + analysis.datas if sys.platform != "linux" or is_wanted(*each)]
frozen = PYZ(analysis.pure)


def program(name, console):
    options = [("X utf8", None, "OPTION")]
    picture = None if sys.platform == "linux" else str(icon)
    return EXE(frozen, analysis.scripts, options, exclude_binaries=True, name=name, console=console, icon=picture)


programs = [program("lenscast", console=sys.platform != "darwin")]
if sys.platform == "win32":  # where a program either always has a console, or never
    programs.append(program("lenscast-window", console=False))
app = COLLECT(*programs, files, Tree(str(work / "own")), name="lenscast")

if sys.platform == "darwin":
    BUNDLE(app, name="Lenscast.app", icon=str(icon), bundle_identifier="Lenscast", version=contents.VERSION)
shutil.copy(contents.ROOT / "LICENSE", app.name)
if sys.platform == "linux":
    for file in (icon, here / "lenscast.desktop", here / "add-to-menu"):
        shutil.copy(file, app.name)
