"""Output for all commands. Results go to standard output, and messages and progress to standard error."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated, Any

import typer

from lenscast.core.progress import Progress

STARTED = time.perf_counter()

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in core.seed=1.")
]


def elapsed() -> float:
    """Return the seconds since the command started."""
    return round(time.perf_counter() - STARTED, 2)


def emit(value: Any, as_json: bool, show: Callable[[], object] | str) -> None:
    """Print `value` (plain data or pydantic models) as JSON, or else `show`: a text, or a function that makes one."""
    if as_json:
        print(json.dumps(value, indent=2, default=lambda model: model.model_dump(mode="json")))
    elif (text := show if isinstance(show, str) else show()) is not None:
        encoding = sys.stdout.encoding  # on Windows, a pipe has a code page that lacks most letters
        print(str(text).encode(encoding, "backslashreplace").decode(encoding))


def format_table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def format_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:,.{0 if abs(value) >= 1000 else 4}f}" for name, value in metrics.items())


def print_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress, and meanwhile send whatever other code or a child process prints to standard error."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), _bar() as progress:
            yield progress
    finally:
        os.dup2(kept, 1)
        os.close(kept)


@contextmanager
def _bar() -> Iterator[Progress]:
    """Draw a live bar on a terminal. Elsewhere, log a line every few seconds."""
    if not sys.stderr.isatty():
        last = time.perf_counter()

        def log(message: str, done: int, total: int) -> None:
            nonlocal last
            if time.perf_counter() - last >= 5:
                last = time.perf_counter()
                print_message(f"{message} ({done / total:.0%})" if total else message)

        yield log
        return

    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TaskProgressColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda message, done, total: bar.update(task, description=message, completed=done, total=total or None)
