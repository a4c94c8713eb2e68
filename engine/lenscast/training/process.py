"""A run from start to end in this process: its lock, its status, and what follows training."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from lenscast.cast.export import export
from lenscast.cast.targets import switched_on
from lenscast.config import Config
from lenscast.core.errors import Cancelled, LenscastError, explain
from lenscast.models.device import is_out_of_memory
from lenscast.runs.events import Ended, Status
from lenscast.runs.report import write_report
from lenscast.runs.run import Run
from lenscast.runs.run_config import full_config
from lenscast.training import launch
from lenscast.training.baseline_run import control_run, report_gain
from lenscast.training.distributed import Team
from lenscast.training.journal import Journal, Listener
from lenscast.training.loop import Diverged
from lenscast.training.setup import Opening
from lenscast.training.trainer import Trainer

_KEPT = "The best model so far is kept."
_OUT_OF_MEMORY = "Out of memory. Close other programs, lower core.image_size, or take a smaller backbone."


def train_run(run: Run, listener: Listener | None = None, spent: float = 0, team: Team | None = None) -> None:
    """Train a new run or resume one. A stop is no error; a failure is recorded in the run, and raised."""
    if run.record.status == "finished":
        return
    team = team or Team.launched()
    journal = Journal(run, listener, spent, muted=bool(team and not team.is_chief))
    if team and not team.is_chief:
        _assist(run, team, journal)
        return
    with run.claim(), _stopping_on_signals(run), _recorded_failure(run, journal, team):
        config = full_config(run)
        if team or config.core.world_size == 1:
            run.update(status="running", message="")
            _lead(run, config, team or Team(), journal)
            return
    with _stopping_on_signals(run):
        launch.train_as_team(run, config, listener)


def _lead(run: Run, config: Config, team: Team, journal: Journal) -> None:
    if config.core.log_dir:
        journal.log_to(run.project_folder / config.core.log_dir / f"{run.name}.log")
    try:
        with team.joined(config.core.dist_url):
            _train(run, config, team, journal)
        if config.core.teacher:
            _measure_gain(run, config, journal)
    except Cancelled:
        _end(run, journal, "stopped", _KEPT if run.has_model else "")
        return
    for result in export(run, targets, progress=journal.progress) if (targets := switched_on(config)) else ():
        verdict = "The export failed its check in" if result.status == "failed" else "Exported to"
        journal.notice(f"{verdict} {result.path}. {result.message}")
        found = run.record.findings
        run.update(findings={**found, "bundles": [*found.get("bundles", []), result.model_dump()]})
    _end(run, journal, "finished")


def _assist(run: Run, team: Team, journal: Journal) -> None:
    try:
        config = full_config(run)
        with suppress(Cancelled), team.joined(config.core.dist_url):
            _train(run, config, team, journal)
    except Exception as error:
        launch.leave_reason(run, team, explain(error) or f"{type(error).__name__}: {error}")
        raise


def _train(run: Run, config: Config, team: Team, journal: Journal) -> None:
    kind = config.core.trainer or Trainer
    if not (isinstance(kind, type) and issubclass(kind, Trainer)):
        raise LenscastError("core.trainer should be a subclass of lenscast.Trainer: the class, not an object of it.")
    try:
        kind(Opening(run, config, team, journal)).train()
    except Diverged as error:
        raise Diverged(f"{error} {_KEPT if run.has_model else 'The run has no model.'}") from None


def _measure_gain(run: Run, config: Config, journal: Journal) -> None:
    alone = control_run(run, config)
    if alone:

        def relay(event: object) -> None:
            journal.working("Training the student alone, for comparison", fraction=getattr(event, "fraction", None))
            if run.stop_requested:
                alone.request_stop()

        train_run(alone, relay, team=Team())
        if alone.status != "finished":
            raise Cancelled
    journal.notice(report_gain(run, config, alone))


def _end(run: Run, journal: Journal, status: Status, message: str = "", details: str = "") -> None:
    run.withdraw_stop()
    run.update(status=status, message=message, seconds=journal.seconds)
    if run.has_model:
        with suppress(OSError):  # `lenscast report` can write it later
            write_report(run)
    journal.write(Ended(status=status, message=message, details=details))


@contextmanager
def _recorded_failure(run: Run, journal: Journal, team: Team | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = _OUT_OF_MEMORY if is_out_of_memory(error) else explain(error)
        if not message and team and launch.is_lost_contact(error):
            time.sleep(0.2)  # for the other process to write its reason
            message = launch.reason_left(run) or f"Contact with another training process was lost: {error}"
        details = "" if message else traceback.format_exc()
        with suppress(OSError):  # on a full disk the run stays 'interrupted', which can be resumed too
            _end(run, journal, "failed", message or f"{type(error).__name__}: {error}", details)
        if message and not isinstance(error, LenscastError):
            raise LenscastError(message) from error
        raise


@contextmanager
def _stopping_on_signals(run: Run) -> Iterator[None]:
    """Ctrl+C or a shutdown saves a checkpoint first. A second Ctrl+C does not wait."""

    def stop(number: int, frame: object) -> None:
        if number == signal.SIGINT and run.stop_requested and "TORCHELASTIC_RUN_ID" not in os.environ:
            raise KeyboardInterrupt
        run.request_stop()

    with _handling(stop) if threading.current_thread() is threading.main_thread() else nullcontext():
        yield


@contextmanager
def _handling(handler: "signal._HANDLER") -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
