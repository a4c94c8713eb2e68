"""Removes a run for good."""

import shutil
from contextlib import suppress

from lenscast.core.errors import LenscastError, plain_errors
from lenscast.runs.names import record_names, release_name
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import FILE, Run


def discard_run(run: Run) -> None:
    """Remove a run that was refused before it started. The next run reuses its number."""
    with suppress(LenscastError), plain_errors():
        release_name(run.project, run.name)
    shutil.rmtree(run.folder, ignore_errors=True)


def delete_run(run: Run) -> None:
    """Delete a run permanently. A run that is training is refused."""
    queue = RunQueue(run.project)
    with suppress(LenscastError), plain_errors():  # on a full disk, deleting a run is the way out
        record_names(run.project)
    with run.claim():
        (run.folder / FILE).unlink()  # from here on it is no run, even if some file cannot be removed
    try:
        shutil.rmtree(run.folder)
    finally:
        queue.remove(run)  # last, since on a full disk nothing can be written before
