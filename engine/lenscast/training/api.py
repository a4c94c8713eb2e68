"""Training from Python. The command line goes through here too."""

import signal
import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from lenscast.config import Config, Settings, resolve
from lenscast.config.layers import layer_of, stack
from lenscast.core.errors import LenscastError
from lenscast.project import Project, settings_in
from lenscast.project.trust import trust_script
from lenscast.runs.events import Event, EventReader
from lenscast.runs.folders import add_output_dir
from lenscast.runs.lifecycle import SCRIPT, create_run, discard_run
from lenscast.runs.run import Run
from lenscast.runs.run_config import run_script

PathName = str | PathLike[str]


def train(
    project: Project | PathName,
    preset: str | None = None,
    *,
    minutes: float | None = None,
    config: Config | PathName | None = None,
    settings: Settings | None = None,
    listener: Callable[[Event], None] | None = None,
) -> Run:
    """Train a new run in this process. `config` is a `Config`, a TOML file or a Python file; `settings` win over it."""
    started_at = time.perf_counter()
    run = prepare(project, preset, minutes=minutes, config=config, settings=settings)
    if carry_out(run, listener, started_at):
        signal.raise_signal(signal.SIGTERM)
    return run


def resume(run: Run | PathName, *, listener: Callable[[Event], None] | None = None) -> Run:
    """Continue from a run's last checkpoint. Given a project, it resumes the newest run."""
    started_at = time.perf_counter()
    if not isinstance(run, Run):
        run = Run.find(Project(run)) if Project.exists(Path(run).expanduser()) else Run(run)
    if carry_out(run, listener, started_at, new=False):
        signal.raise_signal(signal.SIGTERM)
    return run


def prepare(
    project: Project | PathName,
    preset: str | None = None,
    *,
    minutes: float | None = None,
    config: Config | PathName | None = None,
    settings: Settings | None = None,
) -> Run:
    """Create a run without training it."""
    project = project if isinstance(project, Project) else Project(project)
    layer, script = {}, None
    if isinstance(config, Config):
        layer = layer_of(config)
    elif config and Path(config).suffix.lower() == ".py":
        script = Path(config).expanduser().resolve()
        trust_script(script)  # naming it is asking for it to be run
    elif config:
        layer = settings_in(Path(config).expanduser())
    chosen = {
        key: value for key, value in {"core.preset": preset, "core.minutes": minutes}.items() if value is not None
    }
    given = stack(layer, chosen, settings or {})
    project.reload()
    seed = resolve(project.settings, given).core.seed
    paths = [path for path in (project.folder / SCRIPT, script) if path and path.is_file()]
    scripts = [run_script(project, path, path, seed) for path in paths]
    parent = add_output_dir(project, resolve(project.settings, *scripts, given).core.output_dir)
    run = create_run(project, given, script, parent=parent)
    run.scripts = scripts
    return run


def carry_out(run: Run, listener: Callable[[Event], None] | None, started_at: float, new: bool = True) -> bool:
    """Train the run, and return whether SIGTERM arrived, in which case the caller should end the program."""
    if not new and run.status != "running":
        run.withdraw_stop()
    from lenscast.training.process import train_run  # loads torch, so the config has been audited by now

    try:
        return train_run(run, listener, time.perf_counter() - started_at)
    except LenscastError:
        if new and not any(event.kind in ("stepped", "validated") for event in EventReader(run.events_path).read()):
            discard_run(run)  # refused before it had anything to keep
        raise
