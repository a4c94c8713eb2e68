"""The commands that shrink a trained model and export it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast.core.errors import Cancelled, LenscastError
from lenscast_studio.terminal import (
    JsonFlag,
    SetOption,
    elapsed,
    emit,
    format_metrics,
    format_table,
    print_message,
    progress_bar,
)

if TYPE_CHECKING:
    from lenscast.cast.candidates import Shrunk
    from lenscast.cast.result import Exported

_TARGETS_HELP = (
    "onnx, pt2, torchscript, tensorrt, openvino, ncnn, mnn, tnn or coreml. As openvino:int8, one has its own precision."
)


RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
PlaceOption = Annotated[
    str | None,
    typer.Option("--for", metavar="PLACE", help="here, server, intel, nvidia, raspberry, android or apple."),
]


def shrink(
    run: RunArgument,
    place: PlaceOption = None,
    max_ms: Annotated[float | None, typer.Option(metavar="MS", help="From file to answer, on this computer.")] = None,
    max_mb: Annotated[float | None, typer.Option(metavar="MB", help="The size of the model's file.")] = None,
    minutes: Annotated[float | None, typer.Option(metavar="M", help="The most time to use; 12 unless set.")] = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a new run with a small, fast model that gives the same answers. Ctrl+C saves a checkpoint and stops."""
    from lenscast.cast.candidates import Budget
    from lenscast.config import parse_assignments
    from lenscast.runs.run import Run

    found, settings, _ = Run(run), parse_assignments(assignments or ()), Budget.of(place, max_ms, max_mb)
    from lenscast.training.shrinking.api import shrink

    if minutes and minutes > elapsed() / 30:  # loading torch has used some of them
        minutes -= elapsed() / 60
    try:
        with progress_bar() as progress:
            shrunk = shrink(
                found, place, max_ms=max_ms, max_mb=max_mb, minutes=minutes, settings=settings, progress=progress
            )
    except Cancelled:
        print_message("Stopped. To go on, give the same command again.")
        raise typer.Exit(1) from None
    emit({**shrunk.model_dump(), "seconds": elapsed()}, as_json, lambda: _shrink_report(shrunk))
    for note in shrunk.notes:
        print_message(note)
    if not shrunk.meets_budget:
        print_message(f"No model meets the budget of {shrunk.budget.text}. The nearest is {shrunk.run}.")
        raise typer.Exit(1)


def _shrink_report(shrunk: "Shrunk") -> str:
    def figures(metrics: dict[str, float], latency: float, size: int) -> tuple[str, ...]:
        return f"{metrics[shrunk.metric]:.4g}", f"{latency:,.1f} ms", f"{size / 1e6:,.1f} MB"

    rows = [
        ("Model", shrunk.metric, "Latency", "Size", f"Budget: {shrunk.budget.text}"),
        ("The teacher", *figures(shrunk.teacher_metrics, shrunk.teacher_latency_ms, shrunk.teacher_bytes), ""),
    ]
    for index, each in enumerate(shrunk.candidates):
        verdict = ("Within" if each.meets_budget else "Over") + ", chosen" * (index == shrunk.chosen)
        rows.append((each.title(), *figures(each.metrics, each.latency_ms, each.bytes), each.fault or verdict))
    measured = f"Scored on {shrunk.samples:,} validation samples, and timed in ONNX Runtime on {shrunk.computer}."
    return "\n\n".join([format_table(rows), f"{shrunk.message}\n{measured}", shrunk.run])


def export(
    context: typer.Context,
    run: RunArgument,
    to: Annotated[str, typer.Option(metavar="TARGET[,TARGET...]", help=_TARGETS_HELP)] = "onnx",
    place: PlaceOption = None,
    precision: Annotated[str | None, typer.Option(metavar="fp32|fp16|int8")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the bundles' folders go.")] = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Convert a run's model, reload it in its runtime, and check it there on the validation samples."""
    from lenscast.cast.candidates import too_heavy
    from lenscast.cast.destinations import recommend
    from lenscast.config import parse_assignments
    from lenscast.runs.run import Run

    found, settings = Run(run), parse_assignments(assignments or ())
    if place and (source := context.get_parameter_source("to")) and source.name == "COMMANDLINE":
        raise LenscastError("--for chooses the target itself, so give either --for or --to.")
    heavy = too_heavy(found, place) if place else None
    from lenscast.cast.export import export

    with progress_bar() as progress:
        bundles = export(found, to, precision, out, progress, settings, place)
    result: dict[str, object] = {"bundles": bundles}
    parts, (best, reason) = [*map(_export_report, bundles), *_comparison_table(bundles)], recommend(bundles)
    if place:
        result |= {"recommended": best and best.path, "too_heavy": heavy}
        parts.append(f"Use {best.path}. {reason}" if best else reason)
    emit(result, as_json, "\n\n".join(parts))
    if heavy:
        print_message(f'{heavy} To make a small model from it: lenscast shrink "{run}" --for {place}')
    if failed := [bundle.target for bundle in bundles if bundle.status == "failed"]:
        if place and best:  # the place's INT8 is only a try
            return
        print_message(f"The export to {' and '.join(dict.fromkeys(failed))} failed its check.")
        raise typer.Exit(1)


def _export_report(bundle: "Exported") -> str:
    rows = [(bundle.status.capitalize(), bundle.message), ("Bundle", bundle.path)]
    if bundle.samples:
        rows += [
            ("Scores", format_metrics(bundle.metrics)),
            ("Outputs", f"within {bundle.max_abs_diff:.2g} of the checkpoint's"),
        ]
    if bundle.float_layers:
        rows.append(("In float", ", ".join(bundle.float_layers)))
    if bundle.latency_ms:
        rows.append(
            ("Latency", f"{bundle.latency_ms:.3g} ms from file to answer, with {bundle.provider} ({bundle.computer})")
        )
    if bundle.bytes:
        rows.append(("Size", f"{bundle.bytes / 1e6:.1f} MB, {bundle.precision}"))
    return format_table(rows)


def _comparison_table(bundles: list["Exported"]) -> list[str]:
    rows = [("Target", "Precision", "Status", bundles[0].metric, "Latency", "Size")]
    for each in bundles:
        score = f"{each.metrics[each.metric]:.4g}" if each.metrics else ""
        latency = f"{each.latency_ms:.3g} ms" if each.latency_ms else ""
        rows.append((each.target, each.precision, each.status, score, latency, f"{each.bytes / 1e6:.1f} MB"))
    return [format_table(rows)] if len(bundles) > 1 else []
