"""A lock file tells whether a process is alive, since the system lets go of it however the process ends."""

from pathlib import Path

from filelock import FileLock, Timeout


def is_held(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0.02, poll_interval=0.005):  # somebody else who asks holds it for an instant
            return False
    except Timeout:
        return True
    except OSError:  # a read-only copy
        return False
