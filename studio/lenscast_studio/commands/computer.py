"""The commands that describe this computer."""

from dataclasses import asdict
from typing import Annotated

import typer

from lenscast_studio.system_libraries import complaint
from lenscast_studio.terminal import JsonFlag, emit, progress_bar, table


def doctor(
    install: Annotated[
        str, typer.Option(metavar="TARGET[,TARGET...]", help="First install these export targets' converters.")
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show the devices, runtimes and converters, what is missing, and how to get it."""
    from lenscast.cast import installing
    from lenscast.doctor import checkup

    with progress_bar() as progress:
        for name in install.lower().replace(",", " ").split():
            installing.install(name, progress)
    found = checkup()
    if advice := complaint(window=True):
        found.missing.append(advice)
    rows = [("Lenscast", f"{found.lenscast}, Python {found.python}, {found.system}")]
    for device in found.devices:
        untested = "" if device.tested else "; this kind of device has not been tested by us"
        rows.append((device.name, f"{device.description}, trains in {device.precision}{untested}"))
    rows += [(runtime.name, f"{runtime.version or 'missing'}, for {runtime.use}") for runtime in found.runtimes]
    for each in found.converters:
        state = f"converts only. {each.absent}" if each.absent else "converts and verifies"
        untested = "" if each.tested or each.absent else "; its runtime has not been tested by us"
        state = f"needs {' and '.join(each.missing)}" if each.missing else state + untested
        rows.append((each.title, f"not available. {each.unavailable}" if each.unavailable else state))
    rows.append(("Weights", ", ".join(found.weights) or "none downloaded yet"))
    emit(found, as_json, "\n\n".join([table(rows), *(found.missing or ["Nothing is missing."])]))


def backbones(as_json: JsonFlag = False) -> None:
    """List the recommended backbones, with their latency on this computer at 224 px."""
    from lenscast.backbones.catalog import CATALOG
    from lenscast.backbones.timing import measure_latencies

    with progress_bar() as progress:
        latencies = measure_latencies(progress)
    rows = [("Name", "Parameters", "Latency", "Licence", "Use")]
    for name, entry in CATALOG.items():
        use = entry.use + ("" if entry.weights_tested else " (tested by us without its published weights)")
        rows.append((name, f"{entry.parameters} M", f"{latencies[name]} ms", entry.licence, use))
    emit([{**asdict(entry), "latency_ms": latencies[name]} for name, entry in CATALOG.items()], as_json, table(rows))
