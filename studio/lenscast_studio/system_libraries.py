"""The libraries that Qt and OpenCV need from a Linux system. `packaging/run.py` asks before anything is installed."""

import ctypes
import os
import shutil
import sys

# A library, and its package for apt, dnf and pacman. The dnf and pacman names have not been tried by us.
_ALWAYS = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libgthread-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
}
_FOR_X11 = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
}
_INSTALLERS = ("apt-get install", "dnf install", "pacman -S")


def missing_libraries(window: bool) -> str | None:
    """What is missing, with the line that installs it. Without `window`, only what tests and commands need."""
    if sys.platform != "linux":
        return None
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    needed = {**_ALWAYS, **(_FOR_X11 if window and platform.startswith("xcb") else {})}
    missing = {library: packages for library, packages in needed.items() if not _loads(library)}
    if not missing:
        return None
    system = next((number for number, line in enumerate(_INSTALLERS) if shutil.which(line.split()[0])), 0)
    packages = " ".join(dict.fromkeys(packages[system] for packages in missing.values()))
    return (
        f"Lenscast needs system libraries that this computer lacks ({', '.join(missing)}). Install them with:\n\n"
        f"    sudo {_INSTALLERS[system]} {packages}\n"
    )


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
