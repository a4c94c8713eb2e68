"""Removes a run for good."""

import shutil

from lenscast.runs.queue import RunQueue
from lenscast.runs.run import FILE, Run


def delete_run(run: Run) -> None:
    """A run that is training is refused."""
    queue = RunQueue(run.project)
    with run.claim():
        (run.folder / FILE).unlink()  # from here on it is no run, even if some file cannot be removed
    try:
        shutil.rmtree(run.folder)
    finally:
        queue.remove(run)  # last, since on a full disk nothing can be written before
