"""The command that serves a pipeline, or exports it as one folder."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from lenscast.core.errors import LenscastError
from lenscast.serve.limits import LOOPBACK, PORT, Limits
from lenscast_studio.terminal import JsonFlag, emit

if TYPE_CHECKING:
    from lenscast.serve.definition import Definition

_LIST_OPTIONS = "--model", "--op"


class ServeCommand(TyperCommand):
    """Reads `--model A B` as `--model A --model B`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = ""
        for word in args:
            if word.startswith("-"):
                flag = word.partition("=")[0]
            elif flag in _LIST_OPTIONS and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"


def serve(
    pipeline: Annotated[Path | None, typer.Argument(metavar="[PIPELINE]", help="Its TOML file or folder.")] = None,
    model: Annotated[list[Path] | None, typer.Option(metavar="BUNDLE...", help="Chain these, in order.")] = None,
    op: Annotated[list[str] | None, typer.Option(metavar="NAME...", help="Their ops; else their tasks.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = PORT,
    host: Annotated[str, typer.Option(help="Beyond loopback, it needs a token or --no-token.")] = LOOPBACK,
    token: Annotated[str | None, typer.Option(envvar="LENSCAST_TOKEN", help="What callers must send.")] = None,
    no_token: Annotated[bool, typer.Option("--no-token", help="Let anybody who reaches the host call.")] = False,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Without a token, also answer under this name.")
    ] = None,
    trust: Annotated[bool, typer.Option("--trust", help="Let the pipeline's own Python run, this once.")] = False,
    max_body_mb: Annotated[float, typer.Option(min=0.001, max=4096, help="A larger body gets 413.")] = Limits.body_mb,
    max_megapixels: Annotated[float, typer.Option(min=0.001, max=150, help="More get 413.")] = Limits.megapixels,
    max_queue: Annotated[int, typer.Option(min=0, help="With this many waiting, the next gets 503.")] = Limits.queue,
    timeout: Annotated[float, typer.Option(min=0.001, max=86400, help="Seconds until 504.")] = Limits.seconds,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Requests worked on together.")] = Limits.workers,
    log: Annotated[LogLevel, typer.Option(help="info logs each request, and debug each op.")] = LogLevel.info,
    export: Annotated[Path | None, typer.Option(metavar="DIR", help="Write it as one folder; do not serve.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Answer HTTP requests with a pipeline, or with bundles in a row."""
    define = partial(_definition, pipeline, model or (), op or ())
    definition = define()
    limits = Limits(max_body_mb, max_megapixels, max_queue, timeout, workers)
    if export:
        from lenscast.serve.deploy import write_deployment
        from lenscast.serve.export import export_pipeline

        folder = export_pipeline(definition, export, lambda draft: write_deployment(draft, definition, port, limits))
        emit({"path": str(folder)}, as_json, f"The pipeline is in {folder}, and what runs its replicas in deploy/.")
        return

    from lenscast.serve import server
    from lenscast.serve.reloading import Reloader

    results, ops = sys.stdout, ", ".join(step.name for step in definition.steps)

    def ready(url: str) -> None:
        line = json.dumps({"url": url, "name": definition.name, "pid": os.getpid()})
        print(line if as_json else f"Serving {ops} at {url}/predict. See {url}/docs.", file=results, flush=True)

    server.log_to_stderr(log)
    sources = [pipeline] if pipeline else model or []
    with redirect_stdout(sys.stderr), Reloader(sources, define, trust=trust) as reloader:  # a user's op may print
        server.serve(
            lambda: reloader.current.pipeline,
            host,
            port,
            ready=ready,
            token=token,
            no_token=no_token,
            allowed_hosts=allow_host or (),
            limits=limits,
        )


def _definition(pipeline: Path | None, models: Sequence[Path], ops: Sequence[str]) -> "Definition":
    from lenscast.serve.chain import chain
    from lenscast.serve.deployed import definition_of, model_path

    if bool(pipeline) == bool(models) or (pipeline and ops):
        raise LenscastError("Name either a pipeline's TOML file, or bundles with --model and, if need be, --op.")
    return definition_of(pipeline) if pipeline else chain(list(map(model_path, models)), ops)
