"""The commands that run a model on a line, and replace it there."""

import logging
import signal
import sys
import threading
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lenscast.core.errors import LenscastError
from lenscast.serve.limits import KEEP_MB, WATCH_TIMEOUT_S
from lenscast_studio.terminal import JsonFlag, emit, format_table, print_message, progress_bar


def watch(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A bundle, a pipeline, or where one is deployed.")],
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A folder, a video, a camera's number or rtsp://...")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep results.csv and images here.")] = None,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="End after so many images.")] = None,
    trigger: Annotated[
        str | None, typer.Option(metavar="every|rest|plc|SECONDS", help="Default: every, or plc with --modbus.")
    ] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", envvar="LENSCAST_MQTT", help="Publish to mqtt[s]://[USER@]HOST/TOPIC.")
    ] = None,
    modbus: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", envvar="LENSCAST_MODBUS", help="Listen for a PLC.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", envvar="LENSCAST_METRICS", help="Listen for Prometheus.")
    ] = None,
    keep_mb: Annotated[float, typer.Option(min=0, help="The disk budget for kept images.")] = KEEP_MB,
    timeout: Annotated[float, typer.Option(min=0.001, max=86400, help="Seconds for an answer.")] = WATCH_TIMEOUT_S,
    trust: Annotated[bool, typer.Option("--trust", help="Let the pipeline's own Python run, this once.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no line for each image.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Judge the images of a folder, a video or a camera as they come."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):  # before the slow imports
        signal.signal(number, lambda *_: None if stop.is_set() else stop.set())  # `set` is not reentrant

    from lenscast.serve.line import watch as line
    from lenscast.serve.line.inspection import Inspection, Status

    def show(event: Inspection | Status) -> None:
        if isinstance(event, Inspection):
            frame = event.frame
            name = Path(frame.file).name if frame.number is None else f"frame {frame.number}"
            print_message("".join(filter(str.isprintable, f"{event.number}  {name}  {event.text}")))

    def ready(addresses: dict[str, str]) -> None:
        listening = "".join(f" Listening for {name} on {address}." for name, address in addresses.items())
        print_message(f"Watching.{listening} Press Ctrl+C to end.")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with redirect_stdout(sys.stderr):  # a user's op may print
        counts = line.watch(
            model,
            source,
            out=out,
            count=count,
            trigger=trigger,
            mqtt=mqtt,
            modbus=modbus,
            metrics=metrics,
            keep_mb=keep_mb,
            timeout=timeout,
            trust=trust,
            listener=None if quiet else show,
            ready=ready,
            stop=stop,
        )
    emit(asdict(counts), as_json, ", ".join(f"{value:,} {name}" for name, value in asdict(counts).items()) + ".")


def collect(
    records: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that watch got as --out.")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="The project to add them to.")],
    as_json: JsonFlag = False,
) -> None:
    """Add the images that watch has kept to a project, with the model's answers as proposals."""
    from lenscast.serve.line.collect import collect

    with progress_bar() as progress:
        result = collect(records, project, progress)
    emit(result._asdict(), as_json, result.text)


def compare_deployed(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="Where a model is deployed.")],
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A run or a bundle.")],
    as_json: JsonFlag = False,
) -> None:
    """Compare a model with the deployed one, on images that neither has learnt from."""
    from lenscast.replacement import compare_deployed

    with progress_bar() as progress:
        result = compare_deployed(project, model, progress)
    rows = [[each.file, each.truth, each.deployed, each.candidate] for each in result.disagreements[:20]]
    images = format_table([["image", "label", "deployed", "new"], *rows]) if rows else ""
    emit(result, as_json, "\n\n".join(filter(None, [format_table(result.table()), result.message, images])))


def deploy(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A bundle or a pipeline; with --back, the folder.")],
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to record it; by default its project.")] = None,
    back: Annotated[bool, typer.Option("--back", help="Go back to the model that was deployed before.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Mark a model as deployed. A watch or serve that runs on that folder changes to it."""
    from lenscast.serve import deployed

    if back and to:
        raise LenscastError("With --back, name only the folder.")
    if back:
        deployed.roll_back(model)
    folder = model.expanduser().resolve() if back else deployed.deploy(model, to)
    current = deployed.model_path(folder)
    emit({"folder": str(folder), "model": str(current)}, as_json, f"{current} is deployed in {folder}.")
