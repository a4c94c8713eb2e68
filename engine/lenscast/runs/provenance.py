"""What a run was made from."""

import hashlib
import subprocess
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any

from lenscast.labels.records import Record


def data_digest(*splits: Iterable[Record]) -> str:
    """Hash the samples' names, labels and splits. The folder that they are in does not count."""
    digest = hashlib.sha256()
    for records in splits:
        for record in records:
            digest.update(ascii((PurePath(record.path).name, record.part, record.label, record.annotation())).encode())
        digest.update(b"|")
    return digest.hexdigest()[:16]


def git_state(folder: Path) -> dict[str, Any] | None:
    """Return the commit of the repository that holds the folder, and whether a tracked file is modified."""

    def git(*arguments: str) -> str:
        command = ["git", "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments]
        return subprocess.run(
            command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", check=True, timeout=10
        ).stdout.strip()

    try:
        return {"commit": git("rev-parse", "HEAD"), "dirty": bool(git("status", "--porcelain", "--untracked-files=no"))}
    except (OSError, subprocess.SubprocessError):  # no git, or no repository
        return None
