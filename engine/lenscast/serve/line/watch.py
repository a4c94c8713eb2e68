"""Sets up an inspection station from the options of `lenscast watch`."""

import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike

from prometheus_client import start_http_server

from lenscast.core.errors import LenscastError, explain_io_errors
from lenscast.core.filenames import user_path
from lenscast.serve.deployed import definition_of
from lenscast.serve.limits import KEEP_MB, LOOPBACK, WATCH_TIMEOUT_S
from lenscast.serve.line.handshake import Handshake
from lenscast.serve.line.inspection import Counts
from lenscast.serve.line.kept_images import KeptImages
from lenscast.serve.line.records import Records
from lenscast.serve.line.sources import open_source
from lenscast.serve.line.station import Listener, Station
from lenscast.serve.line.triggers import make_trigger, parse_trigger
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.reloading import Reloader

_LAST_RESULT_S = 2.0


def watch(
    model: str | PathLike[str],
    source: str | PathLike[str] | int,
    *,
    out: str | PathLike[str] | None = None,
    count: int | None = None,
    trigger: str | float | None = None,
    mqtt: str | None = None,
    modbus: str | int | None = None,
    metrics: str | int | None = None,
    keep_mb: float = KEEP_MB,
    timeout: float = WATCH_TIMEOUT_S,
    trust: bool = False,
    listener: Listener | None = None,
    ready: Callable[[dict[str, str]], object] | None = None,
    stop: threading.Event | None = None,
) -> Counts:
    """Judge the images of a folder, a video or a camera, until it ends, `count` are judged or `stop` is set.

    `listener` gets each `Inspection`, and the `Status` when that changes. `ready` gets the addresses that are
    listened on, by option.
    """
    if (count is not None and count < 1) or not timeout > 0 or not keep_mb >= 0:
        raise LenscastError("The count and the timeout should be above 0, and the budget for images at least 0.")
    kind, addresses = parse_trigger(trigger, has_plc=modbus is not None), {}
    folder = None if out is None else user_path(out)
    with ExitStack() as stack, explain_io_errors():
        check = partial(_check_pipeline, needs_verdict=modbus is not None)
        reloader = stack.enter_context(Reloader([model], partial(definition_of, model), trust=trust, check=check))
        records = stack.enter_context(closing(Records(folder))) if folder else None
        frames = stack.enter_context(open_source(str(source) if isinstance(source, int) else source, records, folder))
        handshake = None if modbus is None else Handshake(kind == "plc", records.last_number if records else 0)
        station = Station(
            model=reloader,
            source=frames,
            trigger=make_trigger(kind, frames, handshake, timeout),
            timeout=timeout,
            records=records,
            kept=stack.enter_context(closing(KeptImages(folder, keep_mb))) if folder else None,
            handshake=handshake,
        )
        if mqtt is not None:
            from lenscast.serve.line.mqtt import MqttPublisher

            station.broker = stack.enter_context(closing(MqttPublisher(mqtt)))
            station.listeners.append(station.broker)
        if handshake and modbus is not None:
            from lenscast.serve.line.modbus import ModbusServer

            server = stack.enter_context(closing(ModbusServer(handshake, *parse_address(modbus))))
            stack.callback(handshake.finish, _LAST_RESULT_S)
            addresses["modbus"] = "{}:{}".format(*server.address)
        if metrics is not None:
            addresses["metrics"] = _serve_metrics(station, *parse_address(metrics), stack)
        if listener:
            station.listeners.append(listener)
        if ready:
            ready(addresses)
        return station.run(count, stop or threading.Event())


def parse_address(address: str | int) -> tuple[str, int]:
    """Read [HOST:]PORT. Without a host, only this computer can connect."""
    host, _, port = str(address).rpartition(":")
    if not (port.isdecimal() and int(port) <= 65535 and re.fullmatch(r"([^.]{1,63}(\.|$))*", host)):
        raise LenscastError(f"'{address}' should be a port, or HOST:PORT such as 0.0.0.0:5020.")
    return host.strip("[]") or LOOPBACK, int(port)


def _check_pipeline(pipeline: Pipeline, needs_verdict: bool) -> None:
    if pipeline.takes_rows:
        raise LenscastError("This model takes rows of a table, and not images.")
    if needs_verdict and "passes" not in pipeline.nodes[-1].schema.root:
        raise LenscastError(
            "This model passes no image, so a PLC would reject them all. Choose a threshold with 'lenscast threshold' "
            "and export it again, or end the pipeline with a rule."
        )


def _serve_metrics(station: Station, host: str, port: int, stack: ExitStack) -> str:
    try:
        server, _ = start_http_server(port, host, station.registry)
    except OSError as error:
        raise LenscastError(f"The metrics cannot be served on '{host}', port {port}: {error.strerror}.") from None
    stack.callback(server.server_close)
    stack.callback(server.shutdown)
    return f"{host}:{server.server_port}"
