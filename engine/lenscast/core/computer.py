"""Names this computer, so that a measurement can say where it was made."""

import platform
import re
from functools import cache
from pathlib import Path

from lenscast.core.parallel import cores
from lenscast.core.wording import counted


@cache
def processor_name() -> str:
    """Describe the CPU, so that a measurement can say where it was made."""
    info = Path("/proc/cpuinfo")
    match = re.search(r"^model name\s*: (.+)", info.read_text("utf-8"), re.MULTILINE) if info.exists() else None
    name = match[1] if match else platform.processor() or platform.machine()
    return f"{re.sub(r'[(](R|TM)[)]', '', name)}, {counted(cores(), 'core')}"
