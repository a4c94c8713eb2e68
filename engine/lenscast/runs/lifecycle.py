"""Creates and deletes runs."""

import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from lenscast.config import Settings, merge, resolve
from lenscast.config.layers import split_live, stack
from lenscast.core import storage
from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.labels.task_spec import TASKS
from lenscast.project import Project
from lenscast.runs.folders import add_output_dir, claim_run, from_project, record_names, relative_path, release_name
from lenscast.runs.queue import RunQueue
from lenscast.runs.run import FILE, Run, RunRecord

SCRIPT = "config.py"
NAMED_SCRIPT = "named_config.py"


def create_run_like(run: Run, changes: Settings | None = None, keep_weights: bool = False) -> Run:
    """Create a run on the project's current data, with the settings of `run` and then `changes`.

    With `keep_weights`, it starts from that run's best model.
    """
    record, project, script = run.record, run.project, run.folder / NAMED_SCRIPT
    if record.live_keys and not (script.is_file() or (project.folder / SCRIPT).is_file()):
        raise LenscastError(
            f"{run.name} was given Python objects ({', '.join(record.live_keys)}) that were not saved with it. "
            "Train again from the program that gave them."
        )
    if keep_weights and not run.has_model:
        raise LenscastError(f"{run.name} has no model to start from.")
    start = {"core.model_path": from_project(project, run.folder)} if keep_weights else {}
    settings = stack(record.overrides, start, changes or {})
    parent = (
        None
        if "output_dir" in stack(changes or {}).get("core", {})
        else add_output_dir(project, run.config.core.output_dir)
    )
    origin = Path(record.script) if record.script else None
    return create_run(project, settings, script if script.is_file() else None, record.settings, parent, origin)


def create_run(
    project: Project,
    settings: Settings | None = None,
    script: Path | None = None,
    base: Settings | None = None,
    parent: Path | None = None,
    origin: Path | None = None,
) -> Run:
    """Create a run from the project's settings (or `base`), its `config.py`, another `script`, and then `settings`.

    The run goes into `parent`, or else into `core.output_dir` as set outside the scripts. If `script` is a copy,
    `origin` is the path of the original.
    """
    project.reload()
    TASKS.check(project.task)
    base = project.settings if base is None else merge(base)
    config = resolve(base, settings or {})
    overrides, live = split_live(stack(settings or {}))
    if live and config.core.world_size > 1:
        raise LenscastError("Several processes cannot share this program's objects. Give them in a config.py.")
    kind = config.core.preset if config.core.minutes is None else f"{config.core.minutes:g}min"
    kind = "small" if config.core.student else kind
    folder = claim_run(project, parent or add_output_dir(project, config.core.output_dir), kind)
    record = RunRecord(
        created=datetime.now(UTC).isoformat(),
        project=relative_path(project.folder, folder),
        task=project.task,
        classes=project.classes,
        settings=base,
        overrides=overrides,
        script=str(origin or script.resolve()) if script else None,
    )
    try:
        if (project.folder / SCRIPT).is_file():  # the run keeps the code that made it
            shutil.copyfile(project.folder / SCRIPT, folder / SCRIPT)
        if script:
            shutil.copyfile(script, folder / NAMED_SCRIPT)
        storage.write_text(folder / FILE, record.model_dump_json(indent=2))
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    run = Run(folder)
    run.live = live
    return run


def discard_run(run: Run) -> None:
    """Remove a run that was refused before it started. The next run reuses its number."""
    with suppress(LenscastError), explain_io_errors():
        release_name(run.project, run.name)
    shutil.rmtree(run.folder, ignore_errors=True)


def delete_run(run: Run) -> None:
    """Delete a run permanently. A run that is training is refused."""
    queue = RunQueue(run.project)
    with suppress(LenscastError), explain_io_errors():  # on a full disk, deleting a run is the way out
        record_names(run.project)
    with run.claim():
        (run.folder / FILE).unlink()  # from here on it is no run, even if some file cannot be removed
    try:
        shutil.rmtree(run.folder)
    finally:
        queue.remove(run)  # last, since on a full disk nothing can be written before
