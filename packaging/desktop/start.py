"""The desktop app's one program. It is the `lenscast` command, and it stands in for Python in Lenscast's children."""

import multiprocessing
import os
import runpy
import sys


def main() -> None:
    _give_back_environment()
    if sys.stdout is None:  # on Windows, a program without a console
        _open_standard_streams()
    multiprocessing.freeze_support()
    module = "lenscast_studio"
    if sys.argv[1:2] == ["-m"] and sys.argv[2:]:  # see lenscast.core.processes.module_command
        module = sys.argv[2]
        del sys.argv[1:3]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def _give_back_environment() -> None:
    """A browser or a file manager that is started from here must load its own libraries, and not the app's."""
    os.environ["PYINSTALLER_RESET_ENVIRONMENT"] = "1"  # each of the app's children sets itself up, and may outlive it
    for name in ("LD_LIBRARY_PATH", "QT_PLUGIN_PATH", "QML2_IMPORT_PATH"):
        os.environ.pop(name, None)
    if original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None):
        os.environ["LD_LIBRARY_PATH"] = original


def _open_standard_streams() -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in (1, 2):
        os.dup2(nothing, number)
    sys.stdout, sys.stderr = (os.fdopen(number, "w", encoding="utf-8") for number in (1, 2))


if __name__ == "__main__":
    main()
