"""The command that trains."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from lenscast.core.errors import LenscastError
from lenscast.core.processes import ignore_write_errors
from lenscast_studio.terminal import (
    STARTED,
    JsonFlag,
    SetOption,
    elapsed,
    emit,
    format_metrics,
    print_message,
    progress_bar,
)


def train(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    run_name: Annotated[str | None, typer.Argument(metavar="[RUN]", help="With --resume; the newest if none.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="fast|balanced|accurate", help="balanced unless set.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="Use this much time, and no more.")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML or in Python.")] = None,
    assignments: SetOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from a run's last checkpoint.")] = False,
    create_only: Annotated[bool, typer.Option("--create-only", help="Make the run for torchrun to train.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on a project. Ctrl+C saves a checkpoint and stops."""
    from lenscast.config import parse_assignments
    from lenscast.project import Project
    from lenscast.runs.cross_validation import cross_validation_of, no_skill_of
    from lenscast.runs.events import Event, Working, format_event
    from lenscast.runs.run import Run
    from lenscast.training import api

    sys.stdout = ignore_write_errors(sys.stdout)  # the result is the run, whether or not anybody reads the summary
    if resume and (preset or minutes is not None or config or assignments or create_only):
        raise LenscastError("A resumed run keeps its own settings, so --resume goes with no option but --json.")
    if run_name and not resume:
        raise LenscastError(f"'{run_name}' is one argument too many. To go on with that run, add --resume.")
    if resume:
        run = Run.find(Project(project), run_name)
        if run.status == "finished":
            print_message(f"{run.name} has finished already.")
    else:
        with progress_bar():  # a config.py may print
            settings = parse_assignments(assignments or ())
            run = api.prepare(project, preset, minutes=minutes, config=config, settings=settings)
    if create_only:
        emit({"run": str(run.folder)}, as_json, str(run.folder))
        return

    with progress_bar() as progress:

        def show(event: Event) -> None:
            if isinstance(event, Working):
                progress(event.message, round(1000 * (event.fraction or 0)), 0 if event.fraction is None else 1000)
            elif (words := format_event(event)) and getattr(event, "status", "") != "failed":
                print_message(words)

        api.carry_out(run, show, STARTED, new=not resume)
    record, scored, warning = run.record, cross_validation_of(run) or run.evaluation(), no_skill_of(run)
    result: dict[str, Any] = {
        "run": str(run.folder),
        "status": record.status,
        "seconds": elapsed(),
        "images_per_s": round(record.images_per_s, 1),
        "metrics": record.metrics,
        "no_skill": warning,
        **record.findings,
    }
    lines = [str(run.folder), f"{format_metrics(record.metrics) or 'No model yet'}, in {elapsed():.0f} s"]
    if scored:
        how = " with cross-validation" if scored.folds else ""
        lines += [f"{name}{how}: {rate.success_text}" for name, rate in scored.rates.items()]
    emit(result, as_json, "\n".join([*lines, warning] if warning else lines))
    if record.status == "stopped":
        print_message(f'To go on: lenscast train "{project}" --resume {run.name}')
    if record.status == "stopped" or any(bundle["status"] == "failed" for bundle in result.get("bundles", ())):
        raise typer.Exit(1)
