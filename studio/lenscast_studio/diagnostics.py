"""What somebody who looks into a fault asks for first, as text for a bug report."""

import platform
import re
import shutil
from collections import deque
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from lenscast.core.computer import processor_name
from lenscast_studio.log import log_file
from lenscast_ui.wording import file_size

_LOG_LINES = 80


def diagnostics(screen: str, project: Path | None) -> str:
    """It reads versions without loading their packages. The user's home folder is written as ~."""
    memory = psutil.virtual_memory()
    lines = [
        f"Lenscast {metadata.version('lenscast')}, Python {platform.python_version()}, {platform.platform()}",
        f"Processor: {processor_name()}",
        f"Memory: {file_size(memory.available)} free of {file_size(memory.total)}",
        f"Screen: {screen}",
        f"Packages: {', '.join(_packages())}",
    ]
    if project:
        with suppress(OSError):
            lines.append(f"Project: {project}, with {file_size(shutil.disk_usage(project).free)} free on its disk")
    with suppress(OSError), log_file().open(encoding="utf-8", errors="replace") as log:
        lines += ["", f"The end of {log_file()}:", "".join(deque(log, _LOG_LINES))]
    return re.sub(rf"{re.escape(str(Path.home()))}(?![\w.-])", "~", "\n".join(lines))


def _packages() -> list[str]:
    """Those of Lenscast's requirements that are installed."""
    found = {}
    for requirement in metadata.requires("lenscast") or ():
        name = re.split(r"[^\w.-]", requirement)[0]
        with suppress(metadata.PackageNotFoundError):
            if "extra == 'test'" not in requirement:
                found[name] = metadata.version(name)
    return [f"{name} {version}" for name, version in found.items()]
