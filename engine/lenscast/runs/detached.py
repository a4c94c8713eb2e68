"""Processes that outlive the window or the terminal that started them."""

import subprocess
import sys
from typing import BinaryIO


def start_detached(command: list[str], log: BinaryIO) -> "subprocess.Popen[bytes]":
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, creationflags=flags
    )
