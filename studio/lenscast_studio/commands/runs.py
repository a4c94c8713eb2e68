"""Commands that list, compare, queue and report on runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, SetOption, emit, format_table

if TYPE_CHECKING:  # the engine is imported by the command that needs it, so that the others start fast
    from lenscast.runs.compare import Summary

ProjectArgument = Annotated[Path, typer.Argument(help="The project's folder.", show_default=False)]


def runs(project: ProjectArgument, as_json: JsonFlag = False) -> None:
    """List a project's runs."""
    from lenscast.project import Project
    from lenscast.runs.compare import summaries

    rows = summaries(Project(project))
    emit(rows, as_json, lambda: _runs_table(rows) if rows else "The project has no runs yet.")


def compare(
    project: ProjectArgument,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Names or numbers; the newest two if none is given.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how runs differ, and whether the best is better by more than chance."""
    from lenscast.project import Project
    from lenscast.runs.compare import differences, setting_text, summarise, verdict_on_best
    from lenscast.runs.run import Run

    opened = Project(project)
    named = {run.folder: run for run in (Run.find(opened, name) for name in names or ())}
    chosen = list(named.values()) or Run.all(opened)[-2:]
    if len(chosen) < 2:
        raise LenscastError("A comparison takes two runs or more.")
    rows, different, verdict = summarise(chosen), differences(chosen), verdict_on_best(chosen)
    lines = [[key, *map(setting_text, values)] for key, values in different.items()]
    settings = (
        format_table([["setting", *(run.name for run in chosen)], *lines]) if lines else "Their settings are the same."
    )
    text = "\n\n".join(filter(None, [_runs_table(rows), settings, verdict.message if verdict else ""]))
    emit({"runs": rows, "differences": different, "verdict": verdict}, as_json, text)


def report(
    run: Annotated[Path, typer.Argument(help="The run's folder.", show_default=False)], as_json: JsonFlag = False
) -> None:
    """Write a run's HTML report, and its metrics as CSV."""
    from lenscast.runs.report import METRICS, write_report
    from lenscast.runs.run import Run

    path = write_report(Run(run))
    paths = {"report": str(path), "metrics": str(path.with_name(METRICS))}
    emit(paths, as_json, "\n".join(paths.values()))


def queue(
    project: ProjectArgument,
    add: Annotated[bool, typer.Option("--add", help="Add a run with the project's settings.")] = False,
    like: Annotated[str | None, typer.Option(metavar="RUN", help="Add a run with the settings of this one.")] = None,
    assignments: SetOption = None,
    remove: Annotated[str | None, typer.Option(metavar="RUN", help="Take a run off the queue.")] = None,
    start: Annotated[bool, typer.Option("--start", help="Go on with the queue, as after a restart.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or change the queue of runs. It trains in the background, one run after another."""
    from lenscast.config import parse_assignments
    from lenscast.project import Project
    from lenscast.runs.compare import summarise
    from lenscast.runs.lifecycle import create_run, create_run_like
    from lenscast.runs.queue import RunQueue
    from lenscast.runs.run import Run

    opened, changes = Project(project), parse_assignments(assignments or ())
    if changes and not (add or like):
        raise LenscastError("--set changes a new run, so give --add or --like with it.")
    waiting = RunQueue(opened)
    if remove:
        unwanted = Run.find(opened, remove)
        if all(run.folder != unwanted.folder for run in waiting.runs()):
            raise LenscastError(f"{unwanted.name} is not in the queue.")
        waiting.remove(unwanted)
    if add or like:
        waiting.add(create_run_like(Run.find(opened, like), changes) if like else create_run(opened, changes))
    elif start and waiting.runs():
        waiting.start()
    rows = summarise(waiting.runs(), waiting.runs())
    stalled = "" if add or like or start or waiting.is_working else "\nThe queue is not working; go on with --start."
    emit(rows, as_json, _runs_table(rows) + stalled if rows else "The queue is empty.")


def _runs_table(rows: "list[Summary]") -> str:
    def cells(row: "Summary") -> list[str]:
        score = row.score_text + " (best)" * row.best
        return [row.name, row.status, row.backbone or "", score, f"{row.seconds:,.0f}" if row.seconds else ""]

    return format_table([["run", "status", "network", rows[0].metric, "seconds"], *map(cells, rows)])
