"""Removes a run for good."""

import shutil

from lenscast.runs.queue import RunQueue
from lenscast.runs.run import FILE, Run


def delete_run(run: Run) -> None:
    """A run that is training is refused."""
    queue = RunQueue(run.project)
    with run.claim():
        queue.remove(run)
        (run.folder / FILE).unlink()  # from here on it is no run, even if some file cannot be removed
    shutil.rmtree(run.folder)
