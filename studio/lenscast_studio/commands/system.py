"""The commands about this computer: what it has, how fast it is, and which code it may run."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from lenscast_studio.system_libraries import missing_libraries
from lenscast_studio.terminal import JsonFlag, SetOption, emit, format_table, progress_bar


def doctor(
    install: Annotated[
        str, typer.Option(metavar="TARGET[,TARGET...]", help="First install these export targets' converters.")
    ] = "",
    self_test: Annotated[
        bool, typer.Option("--self-test", help="Train, export and reload each task on each device, with drawn data.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the devices, runtimes and converters, what is missing, and how to get it."""
    from lenscast.cast import installing
    from lenscast.doctor import system_report

    with progress_bar() as progress:
        for name in install.lower().replace(",", " ").split():
            installing.install(name, progress)
    if self_test:
        _self_test(as_json)
        return
    found = system_report()
    if advice := missing_libraries(window=True):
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
    if found.weights_folder:
        rows.append(("Folder of weights", found.weights_folder))
    emit(found, as_json, "\n\n".join([format_table(rows), *(found.missing or ["Nothing is missing."])]))


def _self_test(as_json: bool) -> None:
    from lenscast.self_test import self_test

    with progress_bar() as progress:
        result = self_test(progress=progress)
    emit(result, as_json, result.report)
    if not result.passed:
        raise typer.Exit(1)


def fetch_weights(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Such as a USB stick's.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Backbones or repositories; by default, all that Lenscast takes."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Download pretrained weights for a computer without a network."""
    from lenscast.backbones import offline

    with progress_bar() as progress:
        files = [str(file) for file in offline.fetch_weights(folder, names or (), progress=progress)]
    next_step = f"Copy what {folder} holds into the other computer's folder of weights; 'lenscast doctor' names it."
    emit({"folder": str(folder.expanduser().resolve()), "files": files}, as_json, "\n".join([*files, next_step]))


def backbones(as_json: JsonFlag = False) -> None:
    """List the recommended backbones, with their latency on this computer at 224 px."""
    from lenscast.backbones.build import measure_latencies
    from lenscast.backbones.catalog import CATALOG

    with progress_bar() as progress:
        latencies = measure_latencies(progress)
    rows = [("Name", "Parameters", "Latency", "Licence", "Use")]
    for name, entry in CATALOG.items():
        use = entry.use + ("" if entry.weights_tested else " (tested by us without its published weights)")
        rows.append((name, f"{entry.parameters} M", f"{latencies[name]} ms", entry.licence, use))
    emit(
        [{**asdict(entry), "latency_ms": latencies[name]} for name, entry in CATALOG.items()],
        as_json,
        format_table(rows),
    )


def trust(
    project: Annotated[Path, typer.Argument(help="A project's folder, or a pipeline's file or folder.")],
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a project's config.py and aug/aug.py, or a pipeline's ops, run. They can do all that you can: read them."""
    from lenscast.project import Project
    from lenscast.project import trust as records
    from lenscast.serve.definition import Definition

    if not Project.exists(project) and Definition.exists(project):
        _trust_ops(project, Definition.load(project).code_files(), revoke, as_json)
        return
    opened = Project(project)
    (records.distrust if revoke else records.trust)(opened)
    files = [str(path) for path in records.code_files(opened)]
    verdict = f"The code in {opened.folder} {'will not run' if revoke else 'may now run, also after it is edited'}."
    emit({"project": str(opened.folder), "trusted": not revoke, "files": files}, as_json, "\n".join([verdict, *files]))


def _trust_ops(pipeline: Path, code: list[Path], revoke: bool, as_json: bool) -> None:
    from lenscast.project.trust import distrust_script, trust_script

    for path in code:
        (distrust_script if revoke else trust_script)(path)
    files = list(map(str, code))
    verdict = "These will not run:" if revoke else "These may now run, until they are edited:"
    shown = "\n".join([verdict, *files]) if files else "The pipeline has no code of its own."
    emit({"pipeline": str(pipeline.resolve()), "trusted": not revoke, "files": files}, as_json, shown)


def bench_load(
    project: Annotated[Path, typer.Argument(help="A project's folder.")],
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Time the training loader alone, warm, up to normalised float batches."""
    from lenscast.config import parse_assignments
    from lenscast.project import Project

    opened, settings = Project(project), parse_assignments(assignments or ())

    from lenscast.training.data.load_timing import time_loader

    with progress_bar() as progress:
        timing = time_loader(opened, settings, progress)
    emit(
        timing,
        as_json,
        f"{timing.images_per_s:,.0f} images/s at {timing.image_size} px, in batches of {timing.batch_size}, with "
        f"{timing.workers} threads, for {timing.device} ({timing.first_pass_images_per_s:,.0f} while decoding).\n"
        f"Chain: {timing.chain or 'none'}",
    )
