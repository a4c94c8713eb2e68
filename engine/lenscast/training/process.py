"""Carries out a run in this process: it takes the lock, trains, exports, and records the status."""

import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from lenscast.cast.export import export
from lenscast.cast.targets import enabled_targets
from lenscast.config import Config
from lenscast.core.errors import Cancelled, LenscastError, explain
from lenscast.models.device import is_out_of_memory
from lenscast.runs.events import Ended, Status
from lenscast.runs.report import write_report
from lenscast.runs.run import Run
from lenscast.runs.run_config import full_config
from lenscast.training import launch
from lenscast.training.baseline_run import baseline_run, report_gain
from lenscast.training.distributed import DistributedGroup
from lenscast.training.loop import Diverged
from lenscast.training.recognizer import score_end_to_end, train_recognizer
from lenscast.training.run_log import Listener, RunLog
from lenscast.training.setup import RunSetup
from lenscast.training.signals import stopping_on_signals
from lenscast.training.trainer import Trainer

_MODEL_KEPT = "The best model so far is kept."
_OUT_OF_MEMORY = "Out of memory. Close other programs, lower core.image_size, or take a smaller backbone."


def train_run(run: Run, listener: Listener | None = None, spent: float = 0) -> bool:
    """Train a new run or resume one, and return whether SIGTERM arrived meanwhile.

    A stop is no error; a failure is recorded in the run, and raised.
    """
    if run.record.status == "finished":
        return False
    group = DistributedGroup.from_torchrun()
    if group and not group.is_main:
        _run_worker(run, group, RunLog(run, listener, spent, muted=True))
        return False
    with stopping_on_signals(run) as received:
        _run_locked(run, listener, spent, group)
    return signal.SIGTERM in received


def _run_locked(run: Run, listener: Listener | None, spent: float, group: DistributedGroup | None) -> None:
    log = RunLog(run, listener, spent)
    with run.claim(), _recorded_failure(run, log, group):
        config = full_config(run)
        if group or config.core.world_size == 1:
            run.update(status="running", message="")
            _run_main(run, config, group or DistributedGroup(), log)
            return
    launch.train_distributed(run, config, listener)


def _run_main(run: Run, config: Config, group: DistributedGroup, log: RunLog) -> None:
    if config.core.log_dir:
        log.log_to(run.project_folder / config.core.log_dir / f"{run.name}.log")
    try:
        with group.joined(config.core.dist_url):
            _train(run, config, group, log)
        score_end_to_end(run, log)
        if config.core.teacher:
            _measure_gain(run, config, log)
    except Cancelled:
        score_end_to_end(run, log)
        _end(run, log, "stopped", _MODEL_KEPT if run.has_model else "")
        return
    for result in export(run, targets, progress=log.progress) if (targets := enabled_targets(config)) else ():
        verdict = "The export failed its check in" if result.status == "failed" else "Exported to"
        log.notice(f"{verdict} {result.path}. {result.message}")
        found = run.record.findings
        run.update(findings={**found, "bundles": [*found.get("bundles", []), result.model_dump()]})
    _end(run, log, "finished")


def _run_worker(run: Run, group: DistributedGroup, log: RunLog) -> None:
    try:
        config = full_config(run)
        with suppress(Cancelled), group.joined(config.core.dist_url):
            _train(run, config, group, log)
    except Exception as error:
        launch.write_failure(run, group, explain(error) or f"{type(error).__name__}: {error}")
        raise


def _train(run: Run, config: Config, group: DistributedGroup, log: RunLog) -> None:
    trainer_class = config.core.trainer or Trainer
    if not (isinstance(trainer_class, type) and issubclass(trainer_class, Trainer)):
        raise LenscastError("core.trainer should be a subclass of lenscast.Trainer: the class, not an object of it.")
    setup = RunSetup(run, config, group, log)
    trainer = trainer_class(setup)  # it settles the splits, and refuses what cannot work
    if not setup.checkpoint:
        group.run_on_main(partial(train_recognizer, run, config, log, _train_alone))
    try:
        trainer.train()
    except Diverged as error:
        raise Diverged(f"{error} {_MODEL_KEPT if run.has_model else 'The run has no model.'}") from None


def _train_alone(run: Run, listener: Listener) -> None:
    """Train a run that serves another, in this process only."""
    _run_locked(run, listener, 0, DistributedGroup())


def _measure_gain(run: Run, config: Config, log: RunLog) -> None:
    baseline = baseline_run(run, config)
    if baseline:

        def relay(event: object) -> None:
            log.working("Training the student alone, for comparison", fraction=getattr(event, "fraction", None))
            if run.stop_requested:
                baseline.request_stop()

        if baseline.status != "finished":
            _train_alone(baseline, relay)
        if baseline.status != "finished":
            raise Cancelled
    log.notice(report_gain(run, config, baseline))


def _end(run: Run, log: RunLog, status: Status, message: str = "", details: str = "") -> None:
    run.withdraw_stop()
    run.update(status=status, message=message, seconds=log.seconds)
    if run.has_model:
        with suppress(OSError):  # `lenscast report` can write it later
            write_report(run)
    log.write(Ended(status=status, message=message, details=details))


@contextmanager
def _recorded_failure(run: Run, log: RunLog, group: DistributedGroup | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = _OUT_OF_MEMORY if is_out_of_memory(error) else explain(error)
        if not message and group and launch.is_connection_error(error):
            time.sleep(0.2)  # for the other process to write its reason
            message = launch.read_failure(run) or f"Contact with another training process was lost: {error}"
        details = "" if message else traceback.format_exc()
        with suppress(OSError):  # on a full disk the run stays 'interrupted', which can be resumed too
            _end(run, log, "failed", message or f"{type(error).__name__}: {error}", details)
        if message and not isinstance(error, LenscastError):
            raise LenscastError(message) from error
        raise
