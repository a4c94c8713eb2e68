"""The `lenscast` command. Each command imports what it needs when it runs, so that the window opens at once."""

import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from lenscast.core.errors import Crashed, explain
from lenscast.core.processes import ignore_write_errors, open_standard_streams, raise_gc_threshold
from lenscast_studio.commands import data, export, labelling, line, models, runs, serve, system, train
from lenscast_studio.terminal import print_message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def _without_command(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """From a folder of images to a model proven in its target runtime. Without a command, opens the window."""
    if version:
        print(f"Lenscast {metadata.version('lenscast')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        open_(None)
    if context.invoked_subcommand != "open":  # the window wants short pauses, not few
        raise_gc_threshold()


@app.command("open")
def open_(
    path: Annotated[Path | None, typer.Argument(metavar="[PATH]", help="A project or a data set.")] = None,
) -> None:
    """Open the window."""
    from lenscast_studio.app import launch

    sys.exit(launch(path))


_COMMANDS: dict[str, Callable[..., None]] = {
    "import": data.import_,
    "undo-import": data.undo_import,
    "remove-source": data.remove_source,
    "change-task": data.change_task,
    "split": data.split,
    "write": data.write,
    "relocate": data.relocate,
    "render": data.render,
    "suggest": labelling.suggest,
    "train": train.train,
    "eval": models.evaluate,
    "predict": models.predict,
    "threshold": models.threshold,
    "shrink": export.shrink,
    "export": export.export,
    "watch": line.watch,
    "collect": line.collect,
    "compare-deployed": line.compare_deployed,
    "deploy": line.deploy,
    "runs": runs.runs,
    "compare": runs.compare,
    "queue": runs.queue,
    "report": runs.report,
    "trust": system.trust,
    "backbones": system.backbones,
    "fetch-weights": system.fetch_weights,
    "doctor": system.doctor,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
app.command("serve", cls=serve.ServeCommand)(serve.serve)

_bench = typer.Typer(help="Time a part of Lenscast on a project.", rich_markup_mode=None, no_args_is_help=True)
_bench.command("load")(system.bench_load)
app.add_typer(_bench, name="bench")


def main() -> None:
    open_standard_streams()
    sys.stderr = ignore_write_errors(sys.stderr)
    try:
        if not sys.argv[1:]:  # building the parser would delay the window
            open_(None)
        app(prog_name="lenscast")
    except ModuleNotFoundError as error:
        print_message(
            f"This needs the module '{error.name}'. Install its package, or install Lenscast again without --no-deps."
        )
        sys.exit(2)
    except Exception as error:
        if not (message := explain(error)):
            raise
        print_message(message)
        sys.exit(1 if isinstance(error, Crashed) else 2)
